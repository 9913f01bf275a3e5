//! Writes small ONNX files, and rewrites the entries of `.pt2` archives.

use std::io::{Cursor, Read, Write};

use prost::encoding::encode_varint;
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

fn number(field: u64, value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(field << 3, &mut bytes);
    encode_varint(value as u64, &mut bytes);
    bytes
}

pub(crate) fn record(field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(field << 3 | 2, &mut bytes);
    encode_varint(content.as_ref().len() as u64, &mut bytes);
    [&bytes, content.as_ref()].concat()
}

fn numbers(field: u64, values: &[i64]) -> Vec<u8> {
    values.iter().flat_map(|&value| number(field, value)).collect()
}

/// The fields of an ONNX graph whose input is `x`.
#[derive(Debug, Clone)]
pub(crate) struct Onnx(pub(crate) Vec<u8>);

impl Onnx {
    /// A side of 0 is open.
    pub(crate) fn taking(sides: &[i64]) -> Self {
        Self(Vec::new()).value(11, "x", sides)
    }

    pub(crate) fn giving(self, name: &str, sides: &[i64]) -> Self {
        self.value(12, name, sides)
    }

    fn value(self, field: u64, name: &str, sides: &[i64]) -> Self {
        let shape: Vec<u8> = sides.iter().flat_map(|&side| record(1, number(1, side))).collect();
        let tensor = record(1, [number(1, 1), record(2, shape)].concat());
        self.with(field, &[record(1, name), record(2, tensor)])
    }

    /// `call` is as in `y = Add x bias`. An attribute of one number is an integer, else a list.
    pub(crate) fn node(self, call: &str, attributes: &[(&str, &[i64])]) -> Self {
        let words: Vec<&str> = call.split(' ').collect();
        let mut fields = vec![record(2, words[0]), record(4, words[2])];
        fields.extend(words[3..].iter().map(|input| record(1, input)));
        for (name, values) in attributes {
            let (field, kind) = if values.len() == 1 { (3, 2) } else { (8, 7) };
            let attribute = [record(1, name), numbers(field, values), number(20, kind)];
            fields.push(record(5, attribute.concat()));
        }
        self.with(1, &fields)
    }

    pub(crate) fn floats(self, name: &str, shape: &[i64], values: &[f32]) -> Self {
        let raw: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.with(5, &[record(8, name), numbers(1, shape), number(2, 1), record(9, raw)])
    }

    pub(crate) fn integers(self, name: &str, values: &[i64]) -> Self {
        let length = number(1, values.len() as i64);
        self.with(5, &[record(8, name), length, number(2, 7), numbers(7, values)])
    }

    pub(crate) fn external(self, name: &str, shape: &[i64], location: &str) -> Self {
        let entry = record(13, [record(1, "location"), record(2, location)].concat());
        self.with(5, &[record(8, name), numbers(1, shape), number(2, 1), entry, number(14, 1)])
    }

    fn with(mut self, field: u64, content: &[Vec<u8>]) -> Self {
        self.0.extend(record(field, content.concat()));
        self
    }

    pub(crate) fn file(&self, opset: i64) -> Vec<u8> {
        [number(1, 9), record(7, &self.0), record(8, number(2, opset))].concat()
    }
}

/// A zip archive of `entries`.
pub(crate) fn zipped(entries: &[(String, Vec<u8>)], method: CompressionMethod) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        writer.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub(crate) fn unzipped(archive: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut archive = ZipArchive::new(Cursor::new(archive)).unwrap();
    let indices = 0..archive.len();
    let entry = |index| {
        let (mut entry, mut content) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut content).unwrap();
        (String::from_utf8(entry.name_raw().into()).unwrap(), content)
    };
    indices.map(entry).collect()
}

/// `archive` with the JSON entry whose name ends in `ending` changed, and its checksum right.
pub(crate) fn edited(archive: &[u8], ending: &str, edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let mut entries = unzipped(archive);
    let (_, text) = entries.iter_mut().find(|(name, _)| name.ends_with(ending)).unwrap();
    let mut json = serde_json::from_slice(text).unwrap();
    edit(&mut json);
    *text = serde_json::to_vec(&json).unwrap();
    zipped(&entries, CompressionMethod::Stored)
}
