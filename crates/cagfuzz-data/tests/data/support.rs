use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use cagfuzz_core::{Dataset, ImageShape, Loaded, Result};
use cagfuzz_data::Reader;
use flate2::write::GzEncoder;
use image::{DynamicImage, GrayImage, ImageFormat, Luma};
use zip::write::SimpleFileOptions;

pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Plain images of the shades 0, 1, 2 and so on, so that a pixel tells which file was read.
    pub(crate) fn with_images(names: &[&str]) -> Self {
        let scratch = Self::new();
        for (shade, name) in (0..).zip(names) {
            scratch.file(name, plain_png(shade));
        }
        scratch
    }
}

pub(crate) fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub(crate) fn plain_png(shade: u8) -> Vec<u8> {
    encoded(GrayImage::from_pixel(2, 2, Luma([shade])), ImageFormat::Png)
}

pub(crate) fn idx(sizes: &[u32], values: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0, 0, 8, sizes.len() as u8];
    bytes.extend(sizes.iter().flat_map(|size| size.to_be_bytes()));
    [&bytes, values].concat()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn npy_ordered(descr: &str, fortran: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), values].concat()
}

pub(crate) fn npy(descr: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    npy_ordered(descr, "False", shape, values)
}

pub(crate) fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, array) in arrays {
        archive.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
        archive.write_all(array).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub(crate) fn shape(channels: usize, height: usize, width: usize) -> ImageShape {
    ImageShape::new(channels, height, width).unwrap()
}

pub(crate) fn open(path: impl AsRef<Path>) -> Box<dyn Dataset> {
    Reader::new().open(path).unwrap()
}

pub(crate) fn with_classes(names: &[&str]) -> Reader {
    Reader::new().class_names(names.iter().map(|&name| name.into()).collect())
}

pub(crate) fn load_all(data: &dyn Dataset) -> Loaded {
    data.load(&(0..data.len()).collect::<Vec<_>>()).unwrap()
}

pub(crate) fn pixels(data: &dyn Dataset) -> Vec<u8> {
    load_all(data).images().bytes().to_vec()
}

/// The first byte of each image.
pub(crate) fn shades(data: &dyn Dataset) -> Vec<u8> {
    load_all(data).images().iter().map(|image| image[0]).collect()
}

pub(crate) fn labels(data: &dyn Dataset) -> Vec<usize> {
    (0..data.len()).map(|index| data.label(index).unwrap()).collect()
}

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T>, words: &str) {
    let Err(error) = result else { panic!("accepted, though `{words}` was due") };
    assert!(error.to_string().contains(words), "`{words}` is not in: {error}");
}

#[track_caller]
pub(crate) fn refused(path: impl AsRef<Path>, words: &str) {
    assert_refused(Reader::new().open(path), words);
}
