//! Any bytes as the program in a sound `.pt2` archive, whose checksums would stop most changes.
#![no_main]

use std::io::{Cursor, Write};

use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

const ARCHIVE: &[u8] = include_bytes!("../../tests/fixtures/windows/dynamic.pt2");
const PROGRAM: &str = "dynamic/models/model.json";

fn archive_with(program: &[u8]) -> ZipResult<Vec<u8>> {
    let mut original = ZipArchive::new(Cursor::new(ARCHIVE))?;
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    let replaced = original.index_for_name(PROGRAM).expect("the fixture holds a program");
    for index in (0..original.len()).filter(|&index| index != replaced) {
        writer.raw_copy_file(original.by_index_raw(index)?)?;
    }
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    writer.start_file(PROGRAM, stored)?;
    writer.write_all(program)?;
    Ok(writer.finish()?.into_inner())
}

libfuzzer_sys::fuzz_target!(|program: &[u8]| {
    let archive = archive_with(program).expect("the fixture is sound");
    let _ = cagfuzz_torch::Loader::new().parse("fuzzed", &archive);
});
