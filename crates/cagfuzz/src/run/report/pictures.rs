//! Findings as pictures small enough to embed by the thousand.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cagfuzz_core::{Error, ImageShape, Result};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::imageops::FilterType;
use image::{DynamicImage, ExtendedColorType, GrayImage, ImageEncoder, RgbImage};

use crate::Finding;

pub(crate) const DIFFERENCE_GAIN: u8 = 4;
/// Up to this many bytes of pixels in all, pictures are exact.
const EXACT_BYTES: usize = 24 << 20;
/// Beyond that, they share this many pixels, as JPEG.
const THUMBNAIL_PIXELS: usize = 60_000_000;
const THUMBNAIL_SIDE: (usize, usize) = (32, 224);
const JPEG_QUALITY: u8 = 80;

pub(crate) fn difference(seed: &[u8], mutant: &[u8]) -> Vec<u8> {
    seed.iter().zip(mutant).map(|(a, b)| a.abs_diff(*b).saturating_mul(DIFFERENCE_GAIN)).collect()
}

pub(crate) fn png(shape: ImageShape, pixels: &[u8]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    encode(PngEncoder::new(&mut file), shape, pixels)?;
    Ok(file)
}

/// The longest side that each of `findings` pictures is reduced to, or `None` if they can be exact.
pub(super) fn thumbnail_side(shape: ImageShape, findings: usize) -> Option<usize> {
    let side = (THUMBNAIL_PIXELS / (3 * findings).max(1))
        .isqrt()
        .clamp(THUMBNAIL_SIDE.0, THUMBNAIL_SIDE.1);
    (3 * findings * shape.values() > EXACT_BYTES).then_some(side)
}

/// Seed, mutant and difference from left to right, as a `data:` address.
pub(super) fn strip(
    shape: ImageShape,
    finding: &Finding,
    thumbnail_side: Option<usize>,
) -> Result<String> {
    let difference = difference(finding.seed.image(), &finding.mutant);
    let [seed, mutant, difference] = [finding.seed.image(), &finding.mutant, &difference]
        .map(|pixels| reduced(shape, pixels, thumbnail_side));
    let ((tile, seed), (_, mutant), (_, difference)) = (seed?, mutant?, difference?);
    let line = tile.width() * tile.channels();
    let lines = (0..tile.height())
        .flat_map(|y| [&seed, &mutant, &difference].map(|pixels| &pixels[y * line..][..line]));
    let (shape, pixels) = (
        ImageShape::new(tile.channels(), tile.height(), 3 * tile.width())?,
        lines.collect::<Vec<_>>().concat(),
    );
    if thumbnail_side.is_none() {
        return Ok(format!(
            "data:image/png;base64,{}",
            BASE64_STANDARD.encode(png(shape, &pixels)?)
        ));
    }
    let mut file = Vec::new();
    encode(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY), shape, &pixels)?;
    Ok(format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(file)))
}

fn reduced(shape: ImageShape, pixels: &[u8], side: Option<usize>) -> Result<(ImageShape, Vec<u8>)> {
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
