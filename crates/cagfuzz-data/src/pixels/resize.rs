//! Brings a picture to the size that a model takes.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, ImageShape, Result};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

use super::picture::Picture;

/// How pixels are interpolated. Both filters are antialiased, as Pillow's are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Filter {
    /// torchvision's default.
    #[default]
    Bilinear,
    /// What most timm models use.
    Bicubic,
}

/// How an image of another size is brought to the wanted one. One of that size is left alone.
///
/// The default is the largest centre crop, with [`Filter::Bilinear`]. As text, it is `crop`,
/// `crop=FRACTION`, `stretch` or `stretch=FRACTION`, and `bilinear` or `bicubic`, with a comma between:
///
/// ```
/// use cagfuzz_data::{Filter, Resize};
///
/// let resize: Resize = "crop=0.95,bicubic".parse()?;
/// assert_eq!(resize, Resize::crop(0.95)?.filter(Filter::Bicubic));
/// # Ok::<(), cagfuzz_core::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub struct Resize {
    fraction: f64,
    stretches: bool,
    filter: Filter,
}

impl Default for Resize {
    fn default() -> Self {
        Self { fraction: 1.0, stretches: false, filter: Filter::default() }
    }
}

impl Resize {
    /// Keeps proportions: scales the image to cover the wanted size divided by `fraction`, then
    /// cuts out the centre. `fraction` is timm's `crop_pct`, from 0.01 to 1.
    pub fn crop(fraction: f64) -> Result<Self> {
        if !(0.01..=1.0).contains(&fraction) {
            return Err(Error::invalid(format!(
                "a crop fraction is from 0.01 to 1, such as 0.875, not {fraction}"
            )));
        }
        Ok(Self { fraction, ..Self::default() })
    }

    /// Keeps the whole image, and changes its proportions if need be.
    pub fn stretch() -> Self {
        Self::default().stretching()
    }

    /// Changes proportions in place of cutting the longer side. It keeps the same fraction.
    pub fn stretching(self) -> Self {
        Self { stretches: true, ..self }
    }

    /// Interpolates with this filter.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// The picture's bytes in `shape`.
    pub(crate) fn fit(
        self,
        picture: Picture<'_>,
        shape: ImageShape,
    ) -> Result<Cow<'_, [u8]>, String> {
        // Grey is widened last, so that only one channel is resized.
        let channels = picture.channels.min(shape.channels());
        let mut picture = picture.with_channels(channels);
        let (height, width) = (shape.height(), shape.width());
        if (picture.height, picture.width) != (height, width) {
            let resample =
                if channels == 1 { Self::resample::<U8> } else { Self::resample::<U8x3> };
            let bytes = resample(self, &picture, shape)
                .map_err(|cause| format!("an image cannot be resized to {shape}: {cause}"))?;
            picture = Picture { channels, height, width, bytes: bytes.into() };
        }
        Ok(picture.with_channels(shape.channels()).bytes)
    }

    /// Computes only the part that the crop keeps, so a long thin image costs no extra memory.
    fn resample<Pixel: PixelTrait>(
        self,
        picture: &Picture<'_>,
        shape: ImageShape,
    ) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let (scaled_height, scaled_width) = self.size_before_crop(picture, shape);
        let (top, height) = centre(picture.height, scaled_height, shape.height());
        let (left, width) = centre(picture.width, scaled_width, shape.width());
        let kernel = match self.filter {
            Filter::Bilinear => FilterType::Bilinear,
            Filter::Bicubic => FilterType::CatmullRom,
        };
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(kernel))
            .crop(left, top, width, height);
        let (from_width, from_height) = (picture.width as u32, picture.height as u32);
        let from = TypedImageRef::<Pixel>::from_buffer(from_width, from_height, &picture.bytes)?;
        let mut bytes = vec![0; picture.channels * shape.height() * shape.width()];
        let mut to =
            TypedImage::from_buffer(shape.width() as u32, shape.height() as u32, &mut bytes)?;
        Resizer::new().resize_typed(&from, &mut to, &options)?;
        Ok(bytes)
    }

    /// Rounds as timm and torchvision do, so that the same pixels are kept.
    fn size_before_crop(self, picture: &Picture<'_>, shape: ImageShape) -> (u64, u64) {
        let enlarged = |side: usize| (side as f64 / self.fraction) as u64;
        let (least_height, least_width) = (enlarged(shape.height()), enlarged(shape.width()));
        if self.stretches {
            return (least_height, least_width);
        }
        let (height, width) = (picture.height as u64, picture.width as u64);
        // A square goes through torchvision's `Resize`, which truncates; timm rounds the rest.
        let round = if least_height == least_width { f64::floor } else { f64::round_ties_even };
        let scaled = |side: u64, by: u64, over: u64| round((side * by) as f64 / over as f64) as u64;
        if least_height * width >= least_width * height {
            (least_height, scaled(width, least_height, height))
        } else {
            (scaled(height, least_width, width), least_width)
        }
    }
}

/// The start and length, in stored pixels, of the middle `kept` of `scaled` pixels.
fn centre(stored: usize, scaled: u64, kept: usize) -> (f64, f64) {
    let (stored, scaled, kept) = (stored as f64, scaled as f64, kept as f64);
    // torchvision places the crop with Python's `round`.
    let start = ((scaled - kept) / 2.0).round_ties_even() * stored / scaled;
    let length = kept * stored / scaled;
    // Rounding must not push the end past the edge.
    (start, if start + length > stored { (stored - start).next_down() } else { length })
}

impl FromStr for Resize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || {
            Error::invalid(format!(
                "`{text}` is not a way to resize; give `crop`, `crop=FRACTION` or `stretch`, \
                 and `bilinear` or `bicubic`, as in `crop=0.875,bicubic`"
            ))
        };
        let (mut geometry, mut filter) = (None, None);
        for word in text.split(',').map(str::trim) {
            let repeated = match word {
                "bilinear" => filter.replace(Filter::Bilinear).is_some(),
                "bicubic" => filter.replace(Filter::Bicubic).is_some(),
                "stretch" => geometry.replace(Self::stretch()).is_some(),
                "crop" => geometry.replace(Self::default()).is_some(),
                _ => {
                    let (kind @ ("crop" | "stretch"), fraction) =
                        word.split_once('=').ok_or_else(unknown)?
                    else {
                        return Err(unknown());
                    };
                    let own = Self::crop(fraction.parse().map_err(|_| unknown())?)?;
                    geometry.replace(Self { stretches: kind == "stretch", ..own }).is_some()
                }
            };
            if repeated {
                return Err(unknown());
            }
        }
        Ok(geometry.unwrap_or_default().filter(filter.unwrap_or_default()))
    }
}

/// Writes the text that [`FromStr`] reads.
impl fmt::Display for Resize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filter = match self.filter {
            Filter::Bilinear => "bilinear",
            Filter::Bicubic => "bicubic",
        };
        match (self.stretches, self.fraction) {
            (true, 1.0) => write!(f, "stretch,{filter}"),
            (true, fraction) => write!(f, "stretch={fraction},{filter}"),
            (false, fraction) => write!(f, "crop={fraction},{filter}"),
        }
    }
}
