//! Truncated and altered files are refused by name or read soundly, and never panic.

use std::path::Path;

use cagfuzz_data::Reader;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::support::*;

const PIXELS: &[u8; 24] = b"two images of 12 pixels.";
const MANIFEST: &str = "Title\npath,label,note\na.png,7,\"x, y\"\nb.png,2,z\n";

fn arrays() -> [(&'static str, Vec<u8>); 2] {
    [("images", npy("|u1", "(2, 2, 6)", PIXELS)), ("labels", npy("<i2", "(2,)", &[7, 0, 2, 0]))]
}

/// Up to three bytes to overwrite, often with ones that mean something to a parser.
fn edits() -> impl Strategy<Value = Vec<(Index, u8)>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\0\xFF\n\",;()019"[..])];
    prop::collection::vec((any::<Index>(), byte), 1..4)
}

fn altered(mut bytes: Vec<u8>, edits: &[(Index, u8)]) -> Vec<u8> {
    for (at, byte) in edits {
        *at.get_mut(&mut bytes) = *byte;
    }
    bytes
}

/// The pixels, if the file is accepted.
fn read_soundly(path: &Path) -> Option<Vec<u8>> {
    match Reader::new().open(path) {
        Ok(data) => {
            let loaded = load_all(&*data);
            assert_eq!(loaded.images().len() + loaded.skipped().len(), data.len());
            assert!(!data.is_empty());
            Some(loaded.images().bytes().to_vec())
        }
        Err(error) => {
            assert!(error.to_string().starts_with(path.to_str().unwrap()), "{error}");
            None
        }
    }
}

#[test]
fn binary_files_cut_anywhere_are_refused_even_under_a_limit() {
    let scratch = Scratch::new();
    let plain = idx(&[2, 2, 6], PIXELS);
    for whole in [gzip(&plain), plain, npz(&arrays())] {
        assert_eq!(read_soundly(&scratch.file("digits", &whole)).unwrap(), PIXELS);
        for length in 0..whole.len() {
            let path = scratch.file("digits", &whole[..length]);
            assert_refused(Reader::new().limit(1).open(path), "digits: ");
        }
    }
}

#[test]
fn a_manifest_cut_anywhere_gives_its_first_images_or_is_refused() {
    let scratch = Scratch::with_images(&["a.png", "b.png"]);
    for length in 0..=MANIFEST.len() {
        let pixels = read_soundly(&scratch.file("list", &MANIFEST[..length]));
        assert!([0, 0, 0, 0, 1, 1, 1, 1].starts_with(&pixels.unwrap_or_default()), "{length}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn altered_idx_gives_the_bytes_after_its_header(edits in edits()) {
        let (scratch, bytes) = (Scratch::new(), altered(idx(&[2, 2, 6], PIXELS), &edits));
        if let Some(pixels) = read_soundly(&scratch.file("digits", &bytes)) {
            prop_assert!(bytes.ends_with(&pixels));
        }
    }

    #[test]
    fn checksums_catch_every_altered_pixel(edits in edits()) {
        let scratch = Scratch::new();
        for whole in [gzip(&idx(&[2, 2, 6], PIXELS)), npz(&arrays())] {
            if let Some(pixels) = read_soundly(&scratch.file("digits", altered(whole, &edits))) {
                prop_assert_eq!(pixels, PIXELS);
            }
        }
    }

    #[test]
    fn altered_arrays_in_a_sound_archive_are_read_soundly(edits in edits(), which in 0..2_usize) {
        let mut arrays = arrays();
        arrays[which].1 = altered(arrays[which].1.clone(), &edits);
        if let Some(pixels) = read_soundly(&Scratch::new().file("digits", npz(&arrays))) {
            prop_assert_eq!(pixels.len(), PIXELS.len());
        }
    }

    #[test]
    fn altered_manifests_give_only_listed_images(edits in edits()) {
        let scratch = Scratch::with_images(&["a.png", "b.png"]);
        if let Some(pixels) = read_soundly(&scratch.file("list", altered(MANIFEST.into(), &edits))) {
            prop_assert!(pixels.len() <= 8 && pixels.iter().all(|&shade| shade < 2));
        }
    }
}
