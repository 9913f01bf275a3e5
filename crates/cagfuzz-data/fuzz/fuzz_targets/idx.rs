//! An IDX pair: the first byte says how many of the rest are the labels file.

#![no_main]

use std::fs;

use cagfuzz_data::Reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&length, files)) = bytes.split_first() else { return };
    let Some((labels, images)) = files.split_at_checked(length.into()) else { return };
    // Anything else would be read as another form.
    if !images.starts_with(&[0, 0]) && !images.starts_with(&[0x1F, 0x8B]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("labels"), labels).unwrap();
    fs::write(folder.path().join("images"), images).unwrap();
    if let Ok(data) = Reader::new().open(folder.path().join("images")) {
        let last = data.len() - 1;
        assert_eq!(data.load(&[0, last]).unwrap().images().len(), 2);
        assert!(data.label(last).is_some());
    }
});
