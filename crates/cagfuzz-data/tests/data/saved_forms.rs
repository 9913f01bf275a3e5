//! Files that other programs wrote, from the folder that `CAGFUZZ_TEST_DATA` names.

use std::fs;
use std::path::{Path, PathBuf};

use approx::assert_abs_diff_eq;
use cagfuzz_data::Reader;

use crate::support::*;

fn test_data(name: &str) -> PathBuf {
    let root = std::env::var_os("CAGFUZZ_TEST_DATA").expect("CAGFUZZ_TEST_DATA is not set");
    Path::new(&root).join(name)
}

fn entries(name: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(test_data(name)).unwrap().map(|entry| entry.unwrap().path())
}

fn mean_difference(a: &[u8], b: &[u8]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a.abs_diff(b))).sum::<f64>() / a.len() as f64
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn every_saved_form_holds_the_same_twenty_digits() {
    // Taken straight from the bytes, past the headers.
    let images = fs::read(test_data("saved-forms/idx/t10k-images.idx3-ubyte")).unwrap();
    let labels = fs::read(test_data("saved-forms/idx/t10k-labels.idx1-ubyte")).unwrap();
    let digits: Vec<_> = images[16..].chunks(28 * 28).zip(&labels[8..]).collect();

    let is_group =
        |path: &PathBuf| ["arrays", "manifests", "refuse"].iter().any(|g| path.ends_with(g));
    let files = entries("saved-forms/arrays").chain(entries("saved-forms/manifests"));
    let forms: Vec<_> = (entries("saved-forms").filter(|path| !is_group(path)))
        .chain(files.filter(|path| path.is_file()))
        .collect();
    assert!(forms.len() >= 28);
    for form in forms {
        let data = Reader::new().shape(shape(1, 28, 28)).open(&form).unwrap();
        let loaded = load_all(&*data);
        let damaged = if form.ends_with("two-damaged") { 2 } else { 0 };
        assert_eq!((loaded.images().len(), loaded.skipped().len()), (20, damaged), "{form:?}");
        for &(digit, &label) in &digits {
            let mut read = loaded.images().iter().zip(loaded.indices());
            let found = read.find(|(image, _)| mean_difference(image, digit) < 10.0);
            let found_label = found.and_then(|(_, &index)| data.label(index));
            assert_eq!(found_label, Some(label.into()), "{form:?}");
        }
    }
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn each_refusal_names_its_cause() {
    refused(test_data("saved-forms/refuse/idx-cut-short"), "cut short");
    refused(test_data("saved-forms/refuse/normalised.npz"), "normalised");
    refused(test_data("saved-forms/refuse/too-few-labels.npz"), "17 labels for 20 images");
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn all_eight_orientations_come_out_upright() {
    let data = Reader::new().shape(shape(3, 24, 32)).open(test_data("images/exif")).unwrap();
    let loaded = load_all(&*data);
    assert_eq!(loaded.images().len(), 8);
    for image in loaded.images().iter() {
        // Each shows its own number in the middle.
        assert_abs_diff_eq!(mean_difference(image, loaded.images().image(0)), 0.0, epsilon = 3.0);
    }
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn every_valid_png_and_photograph_is_read() {
    for (name, count) in [("images/pngsuite", 161), ("imagenet/labels.csv", 125)] {
        let data = Reader::new().shape(shape(3, 32, 32)).open(test_data(name)).unwrap();
        let loaded = load_all(&*data);
        assert_eq!((loaded.images().len(), loaded.skipped()), (count, &[][..]));
    }
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn mnist_has_its_published_labels_and_mean() {
    let data = open(test_data("mnist/train-images-idx3-ubyte.gz"));
    assert_eq!((data.len(), &labels(&*data)[..5]), (60_000, &[5, 0, 4, 1, 9][..]));
    let pixels = pixels(&*data);
    let sum: u64 = pixels.iter().map(|&value| u64::from(value)).sum();
    assert_abs_diff_eq!(sum as f64 / 255.0 / pixels.len() as f64, 0.1307, epsilon = 1e-4);
}
