//! CIFAR's binary batches: records of one or two label bytes, then a red, a green and a blue plane.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use cagfuzz_core::{Error, ImageBatch, ImageShape, Result};

use crate::files::{damaged, unreadable};
use crate::labels::Labels;
use crate::source::Source;
use crate::{limits, read_class_names};

const SIDE: usize = 32;
const PLANE: usize = SIDE * SIDE;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Variant {
    /// The number of classes for each label byte. The last byte is the one used.
    classes: &'static [u8],
    names_file: &'static str,
}

impl Variant {
    const TEN: Self = Self { classes: &[10], names_file: "batches.meta.txt" };
    const HUNDRED: Self = Self { classes: &[20, 100], names_file: "fine_label_names.txt" };

    /// The variant that a file of this length and start can be.
    pub(super) fn of(length: u64, start: &[u8]) -> Option<Self> {
        [Self::TEN, Self::HUNDRED].into_iter().find(|variant| {
            length.is_multiple_of(variant.record_size() as u64) && variant.has_valid_labels(start)
        })
    }

    fn record_size(self) -> usize {
        self.classes.len() + 3 * PLANE
    }

    fn has_valid_labels(self, record: &[u8]) -> bool {
        record.iter().zip(self.classes).all(|(label, classes)| label < classes)
    }
}

pub(super) fn open(path: &Path, variant: Variant, limit: usize) -> Result<Source> {
    let file = File::open(path).map_err(unreadable(path))?;
    let length = file.metadata().map_err(unreadable(path))?.len();
    let count = (length / variant.record_size() as u64) as usize;
    limits::check_array(count, length, count.min(limit) as u64 * 3 * PLANE as u64)
        .map_err(|cause| Error::file(path, cause))?;

    let mut file = BufReader::new(file);
    let mut record = vec![0; variant.record_size()];
    let (mut labels, mut pixels) = (Vec::new(), Vec::new());
    for index in 0..count {
        file.read_exact(&mut record).map_err(unreadable(path))?;
        if !variant.has_valid_labels(&record) {
            return Err(Error::file(path, damaged(format!("record {index} has no CIFAR label"))));
        }
        let (label_bytes, planes) = record.split_at(variant.classes.len());
        labels.extend(label_bytes.last().map(|&label| usize::from(label)));
        if index < limit {
            pixels.extend((0..PLANE).flat_map(|at| [0, 1, 2].map(|c| planes[c * PLANE + at])));
        }
    }
    let names_file = path.with_file_name(variant.names_file);
    let names = if names_file.is_file() { read_class_names(names_file)? } else { Vec::new() };
    let images = ImageBatch::new(ImageShape::new(3, SIDE, SIDE)?, pixels)?;
    Ok(Source { images: Box::new(images), labels: Labels::numbers(labels, names) })
}
