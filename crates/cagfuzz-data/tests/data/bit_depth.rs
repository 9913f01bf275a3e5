//! Values of fewer bits in 16-bit images and arrays.

use std::path::PathBuf;

use cagfuzz_data::Reader;
use image::{ImageBuffer, ImageFormat, Luma, Rgba};

use crate::support::*;

fn png(value: u16) -> Vec<u8> {
    encoded(ImageBuffer::from_pixel(2, 2, Luma([value])), ImageFormat::Png)
}

/// Plain images of these values: as grey PNG, as opaque colour TIFF, and as arrays.
fn forms(scratch: &Scratch, values: &[u16]) -> [PathBuf; 4] {
    for (at, &value) in values.iter().enumerate() {
        scratch.file(&format!("png/{at}.png"), png(value));
        let opaque = ImageBuffer::from_pixel(2, 2, Rgba([value, value, value, u16::MAX]));
        scratch.file(&format!("tiff/{at}.tif"), encoded(opaque, ImageFormat::Tiff));
    }
    let shape = format!("({}, 1, 1)", values.len());
    let narrow = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    [
        scratch.path("png"),
        scratch.path("tiff"),
        scratch.file("x.npz", npz(&[("x", npy("<u2", &shape, &narrow))])),
        scratch.file("x.npy", npy("<u2", &shape, &narrow)),
    ]
}

#[test]
fn fewer_bits_are_refused_until_their_number_is_given() {
    for bits in [10, 12, 14] {
        let (scratch, white) = (Scratch::new(), (1 << bits) - 1);
        for path in forms(&scratch, &[white / 15, white / 3, white]) {
            let at = |bits| Reader::new().bit_depth(bits).open(&path);
            assert_refused(
                Reader::new().limit(1).open(&path),
                &format!("give `bit_depth = {bits}`,"),
            );
            assert_eq!(shades(&*at(bits).unwrap()), [17, 85, 255]);
            assert_eq!(shades(&*at(16).unwrap())[2], (f32::from(white) / 257.0).round() as u8);
            assert_refused(at(bits - 1), &format!("hold; give `bit_depth = {bits}`"));
            assert_refused(at(17), "from 8 to 16");
        }
    }
}

#[test]
fn a_dark_image_in_a_bright_set_stays_dark() {
    for path in forms(&Scratch::new(), &[1000, 60_000]) {
        assert_eq!(shades(&*Reader::new().limit(1).open(path).unwrap()), [4]);
    }
}

#[test]
fn other_types_of_array_take_the_depth_too() {
    let scratch = Scratch::new();
    for (descr, value) in [("<i2", &4095_i16.to_le_bytes()[..]), ("<f4", &4095_f32.to_le_bytes())] {
        let path = scratch.file("x.npy", npy(descr, "(1, 1, 1)", value));
        refused(&path, "bit_depth = 12");
        assert_eq!(shades(&*Reader::new().bit_depth(12).open(path).unwrap()), [255]);
    }
}

#[test]
fn one_deep_image_among_many_is_noticed_when_it_is_loaded() {
    let scratch = Scratch::new();
    for at in 10..40 {
        scratch.file(&format!("{at}.png"), if at == 39 { png(4095) } else { plain_png(7) });
    }
    assert_refused(open(scratch.path("")).load(&[29]), "bit_depth = 12");
    let data = Reader::new().bit_depth(12).open(scratch.path("")).unwrap();
    assert_eq!(shades(&*data)[28..], [7, 255]);
}
