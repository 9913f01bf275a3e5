use cagfuzz_core::Loaded;
use cagfuzz_data::{Reader, write_png};
use image::{GrayImage, ImageBuffer, ImageFormat, Luma, RgbImage, RgbaImage};

use crate::support::*;

fn load(bytes: &[u8], [channels, height, width]: [usize; 3]) -> Loaded {
    let scratch = Scratch::new();
    scratch.file("picture.png", bytes);
    let reader = Reader::new().shape(shape(channels, height, width));
    load_all(&*reader.open(scratch.path("")).unwrap())
}

/// Puts an APP1 segment straight after a JPEG's first marker.
fn with_app1(jpeg: &[u8], payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u16 + 2).to_be_bytes();
    [&jpeg[..2], &[0xFF, 0xE1], &length, payload, &jpeg[2..]].concat()
}

#[test]
fn a_written_png_holds_exactly_its_pixels() {
    let scratch = Scratch::new();
    let path = scratch.path("new/finding.png");
    let bytes: Vec<u8> = (0..18).collect();
    write_png(&path, shape(3, 2, 3), &bytes).unwrap();
    assert_eq!(
        image::open(&path).unwrap(),
        RgbImage::from_raw(3, 2, bytes.clone()).unwrap().into()
    );
    write_png(&path, shape(1, 3, 6), &bytes).unwrap();
    assert_eq!(image::open(&path).unwrap(), GrayImage::from_raw(6, 3, bytes).unwrap().into());
    assert_refused(write_png(&path, shape(1, 2, 2), &[0]), "4 bytes, not 1");
}

#[test]
fn lossless_formats_agree_and_turn_grey_as_in_pillow() {
    let primaries = RgbImage::from_raw(3, 1, vec![255, 0, 0, 0, 255, 0, 0, 0, 255]).unwrap();
    use ImageFormat::{Bmp, Gif, Png, Pnm, Tiff, WebP};
    for format in [Bmp, Gif, Png, Pnm, Tiff, WebP] {
        let bytes = encoded(primaries.clone(), format);
        assert_eq!(load(&bytes, [3, 1, 3]).images().bytes(), *primaries.as_raw(), "{format:?}");
        assert_eq!(load(&bytes, [1, 1, 3]).images().bytes(), [76, 150, 29], "{format:?}");
    }
}

#[test]
fn sixteen_bits_are_scaled_not_clipped() {
    let image = ImageBuffer::<Luma<u16>, _>::from_raw(3, 1, vec![0, 100 * 257, 65535]).unwrap();
    assert_eq!(load(&encoded(image, ImageFormat::Png), [1, 1, 3]).images().bytes(), [0, 100, 255]);
}

#[test]
fn alpha_is_dropped_unless_it_holds_the_whole_drawing() {
    for (rgba, rgb) in [
        ([1, 2, 3, 0, 4, 5, 6, 128], [1, 2, 3, 4, 5, 6]),
        ([0, 0, 0, 0, 0, 0, 0, 255], [255, 255, 255, 0, 0, 0]),
        ([255, 255, 255, 0, 255, 255, 255, 51], [0, 0, 0, 51, 51, 51]),
    ] {
        let bytes = encoded(RgbaImage::from_raw(2, 1, rgba.into()).unwrap(), ImageFormat::Png);
        assert_eq!(load(&bytes, [3, 1, 2]).images().bytes(), rgb);
    }
}

#[test]
fn exif_orientation_6_turns_the_left_side_to_the_top() {
    let left_white = GrayImage::from_fn(16, 8, |x, _| Luma([if x < 8 { 255 } else { 0 }]));
    let exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let loaded = load(&with_app1(&encoded(left_white, ImageFormat::Jpeg), exif), [1, 16, 8]);
    let is_white: Vec<_> = loaded.images().bytes().iter().map(|&value| value > 127).collect();
    assert_eq!(is_white, [[true; 64], [false; 64]].concat());
}

#[test]
fn a_jpeg_cut_anywhere_is_skipped_but_one_with_a_trailer_is_not() {
    let noise = GrayImage::from_fn(16, 16, |x, y| Luma([(x * 97 + y * y * 31) as u8]));
    let thumbnail_end = [0xFF, 0xD9];
    let jpeg = with_app1(&encoded(noise, ImageFormat::Jpeg), &thumbnail_end);
    for length in 3..jpeg.len() {
        let reason = load(&jpeg[..length], [1, 16, 16]).skipped()[0].reason.clone();
        assert!(reason.ends_with("picture.png: is cut short"), "{length}: {reason}");
    }
    assert_eq!(load(&[&jpeg[..], b"trailer"].concat(), [1, 16, 16]).indices(), [0]);
}

#[test]
fn damaged_and_oversized_images_are_skipped_with_their_cause() {
    for (bytes, words) in [
        (&b""[..], "is empty"),
        (b"<html>Not found</html>", "is not a PNG"),
        (&plain_png(0)[..45], "is cut short"),
        (b"P5\n20000 20000\n255\n", "20000 by 20000"),
    ] {
        let reason = load(bytes, [1, 2, 2]).skipped()[0].reason.clone();
        assert!(reason.contains("picture.png") && reason.contains(words), "{reason}");
    }
}
