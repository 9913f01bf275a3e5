use std::io::Write;
use std::path::Path;

use cagfuzz_core::{Error, ImageShape, Result, write_atomically};
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

/// Saves one image of an [`ImageBatch`](cagfuzz_core::ImageBatch) as a PNG file, without loss.
///
/// The file appears whole or not at all, and missing folders are created.
pub fn write_png(path: impl AsRef<Path>, shape: ImageShape, bytes: &[u8]) -> Result<()> {
    let path = path.as_ref();
    let unwritable = |cause: String| Error::unwritable(path, cause);
    if bytes.len() != shape.values() {
        let (due, given) = (shape.values(), bytes.len());
        return Err(unwritable(format!("a {shape} image has {due} bytes, not {given}")));
    }
    let colour =
        if shape.channels() == 1 { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
    let mut encoded = Vec::new();
    PngEncoder::new(&mut encoded)
        .write_image(bytes, shape.width() as u32, shape.height() as u32, colour)
        .map_err(|cause| unwritable(cause.to_string()))?;
    write_atomically(path, |file| {
        file.write_all(&encoded).map_err(|cause| unwritable(cause.to_string()))
    })
}
