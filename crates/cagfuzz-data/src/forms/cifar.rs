//! CIFAR's binary batches: records of one or two label bytes, then a red, a green and a blue plane.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use cagfuzz_core::{Error, ImageShape, Result};

use crate::files::{damaged, unreadable};
use crate::labels::Labels;
use crate::source::{Held, Source};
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

    /// Fills `start` from the start of a record.
    fn read(self, file: &mut File, record: usize, start: &mut [u8]) -> io::Result<()> {
        file.seek(SeekFrom::Start(record as u64 * self.record_size() as u64))?;
        file.read_exact(start)
    }

    fn has_valid_labels(self, record: &[u8]) -> bool {
        record.iter().zip(self.classes).all(|(label, classes)| label < classes)
    }
}

pub(super) fn open(path: &Path, variant: Variant) -> Result<Source> {
    let mut file = File::open(path).map_err(unreadable(path))?;
    let length = file.metadata().map_err(unreadable(path))?.len();
    let count = (length / variant.record_size() as u64) as usize;
    limits::check_array(count, length, 0).map_err(|cause| Error::file(path, cause))?;

    let mut labels = Vec::new();
    let mut label_bytes = vec![0; variant.classes.len()];
    for index in 0..count {
        variant.read(&mut file, index, &mut label_bytes).map_err(unreadable(path))?;
        if !variant.has_valid_labels(&label_bytes) {
            return Err(Error::file(path, damaged(format!("record {index} has no CIFAR label"))));
        }
        labels.extend(label_bytes.last().map(|&label| usize::from(label)));
    }
    let names_file = Some(path.with_file_name(variant.names_file)).filter(|file| file.is_file());
    let names = names_file.as_ref().map_or(Ok(Vec::new()), read_class_names)?;
    let paths = [path.into()].into_iter().chain(names_file).collect();

    let path = path.to_owned();
    let images =
        Held::new(&path.clone(), count, ImageShape::new(3, SIDE, SIDE)?, move |positions| {
            limits::check_array(count, length, positions.len() as u64 * 3 * PLANE as u64)
                .map_err(|cause| Error::file(&path, cause))?;
            let mut file = File::open(&path).map_err(unreadable(&path))?;
            let (mut record, mut pixels) = (vec![0; variant.record_size()], Vec::new());
            for &index in positions {
                variant.read(&mut file, index, &mut record).map_err(unreadable(&path))?;
                let planes = &record[variant.classes.len()..];
                pixels.extend((0..PLANE).flat_map(|at| [0, 1, 2].map(|c| planes[c * PLANE + at])));
            }
            Ok(pixels)
        });
    Ok(Source { images, labels: Labels::numbers(labels, names), paths, notes: Vec::new() })
}
