//! A manifest beside the files `a` and `b.png`, and the same text as a list of classes.

#![no_main]

use std::fs;

use cagfuzz_core::ImageShape;
use cagfuzz_data::{Reader, read_class_names};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let manifest = folder.path().join("list.csv");
    fs::write(&manifest, text).unwrap();
    for name in ["a", "b.png"] {
        fs::write(folder.path().join(name), []).unwrap();
    }
    // With shape and depth given and nothing loaded, no file that the fuzzer names is ever opened.
    let plain = Reader::new().shape(ImageShape::new(1, 1, 1).unwrap()).bit_depth(16);
    let with_classes = read_class_names(&manifest).map(|names| plain.clone().class_names(names));
    for reader in with_classes.into_iter().chain([plain]) {
        if let Ok(data) = reader.open(&manifest) {
            assert!(!data.is_empty());
            assert_eq!(data.label(data.len()), None);
        }
    }
});
