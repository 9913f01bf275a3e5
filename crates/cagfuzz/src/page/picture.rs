//! Images as files, and as addresses that a page can hold.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cagfuzz_core::{Error, ImageShape, Result};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::imageops::FilterType;
use image::{DynamicImage, ExtendedColorType, GrayImage, ImageEncoder, RgbImage};

const JPEG_QUALITY: u8 = 72;

pub(crate) fn png(shape: ImageShape, pixels: &[u8]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    encode(PngEncoder::new(&mut file), shape, pixels)?;
    Ok(file)
}

/// A `data:` address: a PNG if it is to be `exact`, and else a JPEG.
pub(crate) fn address(shape: ImageShape, pixels: &[u8], exact: bool) -> Result<String> {
    if exact {
        return Ok(format!(
            "data:image/png;base64,{}",
            BASE64_STANDARD.encode(png(shape, pixels)?)
        ));
    }
    let mut file = Vec::new();
    encode(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY), shape, pixels)?;
    Ok(format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(file)))
}

pub(crate) fn reduced(
    shape: ImageShape,
    pixels: &[u8],
    side: Option<usize>,
) -> Result<(ImageShape, Vec<u8>)> {
    let Some(side) = side.filter(|&side| side < shape.height().max(shape.width())) else {
        return Ok((shape, pixels.into()));
    };
    let (width, height) = (shape.width() as u32, shape.height() as u32);
    let image = match shape.channels() {
        1 => GrayImage::from_raw(width, height, pixels.into()).map(DynamicImage::from),
        _ => RgbImage::from_raw(width, height, pixels.into()).map(DynamicImage::from),
    };
    let small = image.ok_or_else(|| unfit(shape, pixels))?.resize(
        side as u32,
        side as u32,
        FilterType::Triangle,
    );
    Ok((
        ImageShape::new(shape.channels(), small.height() as usize, small.width() as usize)?,
        small.into_bytes(),
    ))
}

fn encode(encoder: impl ImageEncoder, shape: ImageShape, pixels: &[u8]) -> Result<()> {
    if pixels.len() != shape.values() {
        return Err(unfit(shape, pixels));
    }
    let colour =
        if shape.channels() == 1 { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
    let written = encoder.write_image(pixels, shape.width() as u32, shape.height() as u32, colour);
    written.map_err(|cause| Error::context(format!("a {shape} image cannot be encoded"), cause))
}

fn unfit(shape: ImageShape, pixels: &[u8]) -> Error {
    Error::invalid(format!("{} bytes are not a {shape} image", pixels.len()))
}
