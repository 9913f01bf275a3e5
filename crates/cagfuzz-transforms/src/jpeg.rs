use cagfuzz_core::{Error, ImageShape, Result};
use image::codecs::jpeg::JpegEncoder;
use image::{ExtendedColorType, ImageFormat};

/// Replaces `pixels` with what a JPEG file of them would hold, at a `quality` from 1 to 100.
pub(crate) fn round_trip(shape: ImageShape, quality: u8, pixels: &mut [u8]) -> Result<()> {
    let failed = |cause| Error::context(format!("a {shape} image cannot pass through JPEG"), cause);
    let grey = shape.channels() == 1;
    let colour = if grey { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
    let mut file = Vec::new();
    JpegEncoder::new_with_quality(&mut file, quality)
        .encode(pixels, shape.width() as u32, shape.height() as u32, colour)
        .map_err(failed)?;
    let decoded = image::load_from_memory_with_format(&file, ImageFormat::Jpeg).map_err(failed)?;
    pixels.copy_from_slice(&if grey {
        decoded.into_luma8().into_raw()
    } else {
        decoded.into_rgb8().into_raw()
    });
    Ok(())
}
