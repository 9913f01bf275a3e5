use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::matrix::{select_rows, whole_rows};
use crate::{Error, Matrix, Result};

/// The size of an image: grey or RGB, of at most [`ImageShape::MAX_PIXELS`] pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "[usize; 3]", into = "[usize; 3]")]
pub struct ImageShape {
    channels: usize,
    height: usize,
    width: usize,
}

impl ImageShape {
    /// The most pixels in a model's input: 4,096 by 4,096.
    pub const MAX_PIXELS: usize = 1 << 24;

    /// Checks that `channels` is 1 or 3 and that the size is within bounds.
    pub fn new(channels: usize, height: usize, width: usize) -> Result<Self> {
        if channels != 1 && channels != 3 {
            return Err(Error::invalid(format!(
                "an image has 1 channel (grey) or 3 (RGB), not {channels}"
            )));
        }
        if !(1..=Self::MAX_PIXELS).contains(&height.saturating_mul(width)) {
            return Err(Error::invalid(format!(
                "an image has 1 to {} pixels, not {height} by {width}",
                Self::MAX_PIXELS
            )));
        }
        Ok(Self { channels, height, width })
    }

    /// 1 for grey, 3 for RGB.
    pub fn channels(self) -> usize {
        self.channels
    }

    /// Rows of pixels.
    pub fn height(self) -> usize {
        self.height
    }

    /// Pixels in a row.
    pub fn width(self) -> usize {
        self.width
    }

    /// The values in one image: channels times height times width.
    pub fn values(self) -> usize {
        self.channels * self.height * self.width
    }

    /// Whether it has 64 pixels a side or more. Defaults differ between such images and small ones.
    pub fn is_photograph(self) -> bool {
        self.height.min(self.width) >= 64
    }

    /// How many such images to handle at a time: 256, or as many as fit in 8 MiB. Up to 64 MiB are taken to have 8, for the threads to share.
    pub fn batch_len(self) -> usize {
        ((8 << 20) / self.values()).clamp(((64 << 20) / self.values()).clamp(1, 8), 256)
    }
}

/// Writes channels, height and width, as in `1x28x28`.
impl fmt::Display for ImageShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.channels, self.height, self.width)
    }
}

impl TryFrom<[usize; 3]> for ImageShape {
    type Error = Error;

    fn try_from([channels, height, width]: [usize; 3]) -> Result<Self> {
        Self::new(channels, height, width)
    }
}

impl From<ImageShape> for [usize; 3] {
    fn from(shape: ImageShape) -> Self {
        [shape.channels, shape.height, shape.width]
    }
}

/// 8-bit images of one shape: exactly the pixels that their PNG files would hold.
///
/// Bytes are ordered by image, row, column, then channel.
#[derive(Clone, PartialEq, Eq)]
pub struct ImageBatch {
    shape: ImageShape,
    bytes: Vec<u8>,
}

impl ImageBatch {
    /// Takes `bytes` as consecutive images.
    pub fn new(shape: ImageShape, bytes: Vec<u8>) -> Result<Self> {
        whole_rows(bytes.len(), shape.values())?;
        Ok(Self { shape, bytes })
    }

    /// A batch of no images, to [`push`](Self::push) to.
    pub fn empty(shape: ImageShape) -> Self {
        Self { shape, bytes: Vec::new() }
    }

    /// Clamps float pixels to `[0, 1]` and rounds them to 8 bits. A NaN is an error.
    pub fn from_pixels(shape: ImageShape, pixels: &[f32]) -> Result<Self> {
        if pixels.iter().any(|value| value.is_nan()) {
            return Err(Error::invalid("an image's pixels hold a NaN"));
        }
        let round = |value: &f32| (value.clamp(0.0, 1.0) * 255.0 + 0.5) as u8;
        Self::new(shape, pixels.iter().map(round).collect())
    }

    /// The images as floats in `[0, 1]`, one a row, in the order of the bytes.
    pub fn to_pixels(&self) -> Matrix {
        let pixels = self.bytes.iter().map(|&byte| f32::from(byte) / 255.0);
        Matrix::new(self.shape.values(), pixels.collect()).expect("a batch holds whole images")
    }

    /// The mean absolute difference from `other`, on pixels in `[0, 1]`. Both hold as many images, and some.
    #[doc(hidden)]
    pub fn mean_difference(&self, other: &Self) -> Result<f64> {
        if self.is_empty() || (self.shape, self.len()) != (other.shape, other.len()) {
            return Err(Error::invalid(format!("{self:?} cannot be compared with {other:?}")));
        }
        let changes = self.bytes.iter().zip(&other.bytes).map(|(a, b)| f64::from(a.abs_diff(*b)));
        Ok(changes.sum::<f64>() / 255.0 / self.bytes.len() as f64)
    }

    /// The shape of every image.
    pub fn shape(&self) -> ImageShape {
        self.shape
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.shape.values()
    }

    /// Whether there are no images.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// One image. Panics if there is no such image, as slice indexing does.
    pub fn image(&self, index: usize) -> &[u8] {
        &self.bytes[index * self.shape.values()..][..self.shape.values()]
    }

    /// The images in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.bytes.chunks_exact(self.shape.values())
    }

    /// All bytes, image after image.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Adds one image.
    pub fn push(&mut self, image: &[u8]) -> Result<()> {
        if image.len() != self.shape.values() {
            return Err(Error::invalid(format!(
                "a {} image has {} bytes, not {}",
                self.shape,
                self.shape.values(),
                image.len()
            )));
        }
        self.bytes.extend_from_slice(image);
        Ok(())
    }

    /// A copy of the given images. Panics if one does not exist.
    #[must_use]
    pub fn select(&self, indices: &[usize]) -> Self {
        Self { shape: self.shape, bytes: select_rows(&self.bytes, self.shape.values(), indices) }
    }

    /// Windows of the given `shape`, each named by an image and its `[top, left]` corner there.
    #[doc(hidden)]
    pub fn crop(
        &self,
        shape: ImageShape,
        windows: impl IntoIterator<Item = (usize, [usize; 2])>,
    ) -> Result<Self> {
        let ImageShape { channels, height, width } = self.shape;
        let mut bytes = Vec::new();
        for (image, [top, left]) in windows {
            let fits = top.saturating_add(shape.height) <= height
                && left.saturating_add(shape.width) <= width;
            if !fits || shape.channels != channels || image >= self.len() {
                return Err(Error::invalid(format!(
                    "{self:?} has no {shape} window at row {top}, column {left} of image {image}"
                )));
            }
            for row in self.image(image).chunks(width * channels).skip(top).take(shape.height) {
                bytes.extend_from_slice(&row[left * channels..][..shape.width * channels]);
            }
        }
        Ok(Self { shape, bytes })
    }

    /// A copy of a run of images. Panics if one does not exist.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        let size = self.shape.values();
        Self { shape: self.shape, bytes: self.bytes[range.start * size..range.end * size].to_vec() }
    }
}

impl fmt::Debug for ImageBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ImageBatch({} of {})", self.len(), self.shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_the_trip_through_floats() {
        let shape = ImageShape::new(1, 16, 16).unwrap();
        let images = ImageBatch::new(shape, (0..=255).collect()).unwrap();
        let back = ImageBatch::from_pixels(shape, images.to_pixels().values()).unwrap();
        assert_eq!(back, images);
    }

    #[test]
    fn pixels_out_of_range_saturate_and_nan_is_refused() {
        let shape = ImageShape::new(3, 1, 1).unwrap();
        let images = ImageBatch::from_pixels(shape, &[-0.2, 0.5, 1.7]).unwrap();
        assert_eq!(images.bytes(), [0, 128, 255]);
        assert!(ImageBatch::from_pixels(shape, &[0.0, f32::NAN, 0.0]).is_err());
    }

    #[test]
    fn impossible_shapes_are_refused() {
        for shape in [[2, 8, 8], [1, 0, 8], [3, 4097, 4096], [1, usize::MAX, 2]] {
            assert!(ImageShape::try_from(shape).is_err(), "{shape:?}");
        }
    }
}
