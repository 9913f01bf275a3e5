//! Brings a picture to the size that a model takes.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, ImageShape, Result, Window, advice};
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
/// `crop=FRACTION`, `stretch`, `stretch=FRACTION`, `letterbox`, `letterbox=SIDE` or `pad`, and `bilinear` or `bicubic`, with a comma between:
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
    bars: Option<Bars>,
}

/// How large a whole picture is made, before grey bars fill up the rest.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Bars {
    /// As large as fits, and with no antialiasing, as YOLO has it.
    Fitting,
    /// To this shorter side if that fits, as DETR has it.
    Shorter(u16),
    /// Its own size if that fits.
    Own,
}

impl Default for Resize {
    fn default() -> Self {
        Self { fraction: 1.0, stretches: false, filter: Filter::default(), bars: None }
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

    /// Keeps the whole image and its proportions: makes it as large as fits, between grey bars.
    pub fn letterbox() -> Self {
        Self { bars: Some(Bars::Fitting), ..Self::default() }
    }

    /// The same, with its shorter side at most `side`.
    pub fn letterbox_at(side: u16) -> Self {
        Self { bars: Some(Bars::Shorter(side)), ..Self::default() }
    }

    /// The same, but it is never enlarged.
    pub fn pad() -> Self {
        Self { bars: Some(Bars::Own), ..Self::default() }
    }

    /// Where a whole picture of this width and height comes to lie in `frame`. A crop is refused.
    pub fn window(self, [width, height]: [usize; 2], frame: ImageShape) -> Result<Window> {
        let fitting =
            (frame.width() as f64 / width as f64).min(frame.height() as f64 / height as f64);
        let rounded = |scale: f64| {
            [height, width].map(|side| (side as f64 * scale).round_ties_even() as usize)
        };
        let [height, width] = match self.bars {
            Some(Bars::Shorter(side)) if f64::from(side) <= fitting * width.min(height) as f64 => {
                [height, width].map(|own| own * usize::from(side) / width.min(height))
            }
            Some(Bars::Own) => rounded(fitting.min(1.0)),
            Some(_) => rounded(fitting),
            None if self.stretches && self.fraction == 1.0 => [frame.height(), frame.width()],
            None => {
                return Err(advice!(
                    "a crop would cut objects off; give {} or {}",
                    resize = "letterbox",
                    resize = "stretch"
                )
                .error());
            }
        };
        Ok(Window::centred(frame, height, width))
    }

    /// One image of shape `from`, brought to the shape `to`.
    pub fn apply(self, from: ImageShape, image: &[u8], to: ImageShape) -> Result<Vec<u8>> {
        if image.len() != from.values() {
            return Err(Error::invalid(format!(
                "a {from} image does not have {} values",
                image.len()
            )));
        }
        let picture = Picture {
            channels: from.channels(),
            height: from.height(),
            width: from.width(),
            bytes: image.into(),
        };
        self.fit(picture, to).map(Cow::into_owned).map_err(Error::invalid)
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
        if self.bars.is_none() {
            return self.fill(picture, shape);
        }
        let window = self
            .window([picture.width, picture.height], shape)
            .map_err(|cause| cause.to_string())?;
        let mut bytes = vec![Window::BAR; shape.values()];
        window.paste(
            &Self { stretches: true, fraction: 1.0, ..self }.fill(picture, window.shape)?,
            &mut bytes,
        );
        Ok(bytes.into())
    }

    fn fill(self, picture: Picture<'_>, shape: ImageShape) -> Result<Cow<'_, [u8]>, String> {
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
            .resize_alg(if self.bars == Some(Bars::Fitting) {
                ResizeAlg::Interpolation(kernel)
            } else {
                ResizeAlg::Convolution(kernel)
            })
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
                "`{text}` is not a way to resize; give `crop`, `crop=FRACTION`, `stretch`, `letterbox` or `pad`, \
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
                "letterbox" => geometry.replace(Self::letterbox()).is_some(),
                "pad" => geometry.replace(Self::pad()).is_some(),
                _ if word.starts_with("letterbox=") => {
                    let side = word["letterbox=".len()..].parse().ok().filter(|&side| side > 0);
                    geometry.replace(Self::letterbox_at(side.ok_or_else(unknown)?)).is_some()
                }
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
        match (self.bars, self.stretches, self.fraction) {
            (Some(Bars::Fitting), ..) => write!(f, "letterbox,{filter}"),
            (Some(Bars::Shorter(side)), ..) => write!(f, "letterbox={side},{filter}"),
            (Some(Bars::Own), ..) => write!(f, "pad,{filter}"),
            (_, true, 1.0) => write!(f, "stretch,{filter}"),
            (_, true, fraction) => write!(f, "stretch={fraction},{filter}"),
            (_, false, fraction) => write!(f, "crop={fraction},{filter}"),
        }
    }
}
