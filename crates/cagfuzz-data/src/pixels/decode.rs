//! Decodes one image, whatever its name claims it to be.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::Path;

use cagfuzz_core::Fingerprint;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::jpeg;
use super::picture::Picture;
use crate::files::{LFS_MAGIC, LFS_POINTER, contained};
use crate::source::Stored;
use crate::{depth, limits};

/// With formats that cannot be decoded, so that such files are reported and not passed over.
const IMAGE_EXTENSIONS: [&str; 20] = [
    "avif", "bmp", "dcm", "gif", "heic", "heif", "jfif", "jp2", "jpe", "jpeg", "jpg", "jxl", "pbm",
    "pgm", "png", "pnm", "ppm", "tif", "tiff", "webp",
];

pub(crate) fn has_image_extension(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| {
        IMAGE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
    })
}

/// Whether a file starts with the signature of a format that can be decoded.
pub(crate) fn starts_like_image(start: &[u8]) -> bool {
    match image::guess_format(start) {
        // Two letters are no proof: a note may start with "BMI" or "P1".
        Ok(ImageFormat::Bmp) => start.contains(&0),
        Ok(ImageFormat::Pnm) => start.get(2) == Some(&b'\n'),
        Ok(format) => format.reading_enabled(),
        Err(_) => false,
    }
}

/// A picture and, if it was stored in 16 bits, what its values show about their depth.
type Decoded<'a> = (Picture<'a>, Option<depth::Values>);

/// The image's pixels, or its name and what is wrong with it. 16-bit values use `bits` bits.
pub(crate) fn decode<'a>(stored: &Stored<'a>, bits: u8) -> Result<Decoded<'a>, String> {
    let decoded = match stored {
        Stored::File(path) => check_file(path)
            .and_then(|()| fs::read(path).map_err(|cause| format!("cannot be read: {cause}")))
            .and_then(|bytes| contained(|| decode_bytes(&bytes, bits))?),
        Stored::Encoded { bytes, .. } => {
            bytes.clone().and_then(|bytes| contained(|| decode_bytes(&bytes, bits))?)
        }
        Stored::Pixels(shape, bytes) => {
            let (channels, height, width) = (shape.channels(), shape.height(), shape.width());
            Ok((Picture { channels, height, width, bytes: (*bytes).into() }, None))
        }
        &Stored::Lent([channels, height, width], ref bytes) => {
            Ok((Picture { channels, height, width, bytes: bytes.to_vec().into() }, None))
        }
    };
    decoded.map_err(|cause| format!("{}: {cause}", stored.name()))
}

/// That of the image's stored bytes, if they can be read.
pub(crate) fn fingerprint(stored: &Stored<'_>) -> Option<Fingerprint> {
    match stored {
        Stored::File(path) => check_file(path).ok().and_then(|()| Fingerprint::of_file(path).ok()),
        Stored::Encoded { bytes, .. } => bytes.as_ref().ok().map(Fingerprint::of),
        Stored::Pixels(shape, bytes) => Some(Fingerprint::of(bytes).and(shape.to_string())),
        Stored::Lent(sides, bytes) => Some(Fingerprint::of(bytes).and(format!("{sides:?}"))),
    }
}

/// Whether the image's header says that it is in colour. A damaged image is not.
pub(crate) fn is_colour(stored: &Stored<'_>) -> bool {
    fn header_says_colour(mut input: impl Input) -> bool {
        contained(|| decoder(&mut input).is_ok_and(|own| own.color_type().has_color()))
            .unwrap_or(false)
    }
    match stored {
        Stored::File(path) => {
            check_file(path).is_ok()
                && File::open(path).is_ok_and(|file| header_says_colour(BufReader::new(file)))
        }
        Stored::Encoded { bytes, .. } => {
            bytes.as_ref().is_ok_and(|bytes| header_says_colour(Cursor::new(bytes)))
        }
        Stored::Pixels(shape, _) => shape.channels() == 3,
        Stored::Lent([channels, ..], _) => *channels == 3,
    }
}

/// The width and height of the upright image, from its header alone.
pub(crate) fn size_of(path: &Path) -> Result<[usize; 2], String> {
    let read = || {
        let mut input = BufReader::new(File::open(path).map_err(crate::files::explain)?);
        let mut decoder = decoder(&mut input)?;
        let mut size = <[u32; 2]>::from(decoder.dimensions()).map(|side| side as usize);
        // In EXIF's numbers, those that lay it on its side.
        if decoder.orientation().is_ok_and(|own| own.to_exif() > 4) {
            size.reverse();
        }
        Ok(size)
    };
    check_file(path)
        .and_then(|()| contained(read)?)
        .map_err(|cause| format!("{}: {cause}", path.display()))
}

/// Reading a pipe or a device might never end.
fn check_file(path: &Path) -> Result<(), String> {
    let metadata = fs::metadata(path).map_err(|cause| format!("cannot be read: {cause}"))?;
    if !metadata.is_file() {
        return Err("is not a regular file".into());
    }
    limits::check_bytes("the file", metadata.len(), limits::IMAGE_BYTES)
}

/// Used as a trait object, so that the decoders are compiled once and not for each input.
trait Input: BufRead + Seek {}
impl<T: BufRead + Seek> Input for T {}

fn decoder(input: &mut dyn Input) -> Result<impl ImageDecoder, String> {
    let mut reader =
        ImageReader::new(input).with_guessed_format().map_err(|cause| explain(cause.into()))?;
    if !reader.format().is_some_and(|format| format.reading_enabled()) {
        return Err("is not a PNG, JPEG, BMP, GIF, PNM, TIFF or WebP image; convert it".into());
    }
    let mut allowed = Limits::default();
    allowed.max_alloc = Some(limits::IMAGE_BYTES);
    reader.limits(allowed);
    let decoder = reader.into_decoder().map_err(explain)?;
    let (width, height) = decoder.dimensions();
    if !(1..=limits::IMAGE_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        let limit = limits::IMAGE_PIXELS;
        return Err(format!("is {width} by {height} pixels, and an image may have 1 to {limit}"));
    }
    limits::check_bytes("its pixels", decoder.total_bytes(), limits::IMAGE_BYTES)?;
    Ok(decoder)
}

fn decode_bytes(bytes: &[u8], bits: u8) -> Result<Decoded<'static>, String> {
    if bytes.is_empty() {
        return Err("is empty".into());
    }
    if bytes.starts_with(LFS_MAGIC) {
        return Err(LFS_POINTER.into());
    }
    if matches!(image::guess_format(bytes), Ok(ImageFormat::Jpeg)) && !jpeg::is_complete(bytes) {
        return Err("is cut short".into());
    }
    let mut input = Cursor::new(bytes);
    let mut decoder = decoder(&mut input)?;
    // Viewers, too, show an image as stored when its metadata is broken.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(explain)?;
    check_floats(&image)?;
    let values = stretch(&mut image, bits);
    image.apply_orientation(orientation);
    let (height, width) = (image.height() as usize, image.width() as usize);
    let channels = if image.color().has_color() { 3 } else { 1 };
    let bytes = match (channels, image.color().has_alpha()) {
        (3, true) => without_alpha(&image.into_rgba8(), channels),
        (3, false) => image.into_rgb8().into_raw(),
        (_, true) => without_alpha(&image.into_luma_alpha8(), channels),
        (_, false) => image.into_luma8().into_raw(),
    };
    Ok((Picture { channels, height, width, bytes: bytes.into() }, values))
}

/// Brings 16-bit values that use `bits` bits to the full range, and tells of them as stored.
fn stretch(image: &mut DynamicImage, bits: u8) -> Option<depth::Values> {
    let (samples, stride, colours): (&mut [u16], _, _) = match image {
        DynamicImage::ImageLuma16(image) => (image, 1, 1),
        DynamicImage::ImageLumaA16(image) => (image, 2, 1),
        DynamicImage::ImageRgb16(image) => (image, 3, 3),
        DynamicImage::ImageRgba16(image) => (image, 4, 3),
        _ => return None,
    };
    let (white, mut values) = (depth::white(bits), depth::Values::default());
    for sample in samples.chunks_exact_mut(stride).flat_map(|pixel| &mut pixel[..colours]) {
        let value = u32::from(*sample);
        values = values.and(depth::Values::of(value));
        if bits < depth::FULL {
            // Rounded to 8 bits here, so that narrowing does not round a second time.
            *sample = ((value.min(white) * 255 + white / 2) / white * 257) as u16;
        }
    }
    Some(values)
}

/// Drops alpha, as torchvision's loader does, so the model sees what it was trained on.
///
/// That would leave nothing of a one-colour drawing, which goes on white or, if light, on black.
fn without_alpha(pixels: &[u8], channels: usize) -> Vec<u8> {
    let ink = &pixels[..channels];
    let each = || pixels.chunks_exact(channels + 1);
    let is_drawing = each().all(|pixel| pixel[..channels] == *ink)
        && each().any(|pixel| pixel[channels] != pixels[channels]);
    if !is_drawing {
        return each().flat_map(|pixel| &pixel[..channels]).copied().collect();
    }
    let is_light = ink.iter().map(|&value| usize::from(value)).sum::<usize>() >= 128 * channels;
    let paper = if is_light { 0 } else { 255 };
    let blend = |ink: u32, alpha: u32| ((ink * alpha + paper * (255 - alpha) + 127) / 255) as u8;
    each()
        .flat_map(|pixel| ink.iter().map(|&ink| blend(ink.into(), pixel[channels].into())))
        .collect()
}

/// Narrowing to 8 bits would clip them.
fn check_floats(image: &DynamicImage) -> Result<(), String> {
    let floats = image.as_flat_samples_f32();
    if floats.is_some_and(|floats| floats.samples.iter().any(|x| !(0.0..=1.0).contains(x))) {
        return Err("has float pixels outside 0 to 1; save it with 8 or 16 bits".into());
    }
    Ok(())
}

fn explain(error: ImageError) -> String {
    match error {
        ImageError::IoError(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {
            "is cut short".into()
        }
        ImageError::Unsupported(cause) => format!("cannot be decoded ({cause}); save it as PNG"),
        ImageError::Limits(_) => "is too large to decode; scale it down".into(),
        other => format!("is damaged ({})", other.to_string().trim()),
    }
}
