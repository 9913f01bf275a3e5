use approx::assert_abs_diff_eq;
use cagfuzz_data::{Reader, Resize};

use crate::support::*;

fn pattern([height, width]: [u32; 2]) -> Vec<u8> {
    let value = |x: u32, y: u32| (60 + (x * x * 7 + y * 29) % 140) as u8;
    (0..height).flat_map(|y| (0..width).map(move |x| value(x, y))).collect()
}

fn resized(resize: &str, from: [u32; 2], [height, width]: [usize; 2]) -> Vec<u8> {
    let scratch = Scratch::new();
    let path = scratch.file("digits", idx(&[1, from[0], from[1]], &pattern(from)));
    let reader = Reader::new().shape(shape(1, height, width)).resize(resize.parse().unwrap());
    pixels(&*reader.open(path).unwrap())
}

/// The expected pixels are those of `timm.data.create_transform` on the same pattern.
#[test]
fn pixels_are_within_one_level_of_timms() {
    for (resize, from, to, expected) in [
        ("crop", [9, 13], [3, 3], &[113, 121, 119, 125, 123, 121, 129, 129, 132][..]),
        ("crop=0.7,bicubic", [17, 10], [3, 3], &[123, 131, 125, 126, 125, 130, 140, 135, 131][..]),
        ("crop=0.8", [15, 11], [2, 4], &[108, 118, 123, 118, 130, 136, 127, 136][..]),
        (
            "stretch,bicubic",
            [2, 3],
            [3, 4],
            &[58, 61, 73, 87, 75, 78, 90, 104, 91, 94, 106, 120][..],
        ),
    ] {
        assert_abs_diff_eq!(resized(resize, from, to)[..], expected, epsilon = 1);
    }
}

#[test]
fn an_image_of_the_wanted_size_is_left_alone() {
    assert_eq!(resized("crop=0.5,bicubic", [5, 7], [5, 7]), pattern([5, 7]));
}

#[test]
fn every_size_fits_every_other() {
    let sizes = [[1, 1], [1, 3000], [3000, 1], [7, 3], [10, 49], [29, 31]];
    for (from, to) in sizes.iter().flat_map(|&from| sizes.map(|to| (from, to))) {
        for resize in ["crop", "crop=0.01", "crop=0.875", "stretch"] {
            let pixels = resized(resize, from, to.map(|side| side as usize));
            assert_eq!(pixels.len() as u32, to[0] * to[1], "{resize} from {from:?} to {to:?}");
            assert!(pixels.iter().all(|value| (60..200).contains(value)), "{from:?} to {to:?}");
        }
    }
}

#[test]
fn settings_survive_as_text_and_nonsense_is_refused() {
    for text in ["crop=0.95,bicubic", "stretch,bilinear"] {
        assert_eq!(text.parse::<Resize>().unwrap().to_string(), text);
    }
    assert_eq!("bilinear".parse::<Resize>().unwrap(), Resize::default());
    for text in ["", "lanczos", "crop,stretch", "crop=87.5", "crop=NaN"] {
        assert_refused(text.parse::<Resize>(), "0.875");
    }
}
