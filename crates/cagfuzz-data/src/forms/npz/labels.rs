//! An array of class numbers, class names or one-hot rows.

use cagfuzz_core::{Error, Result};

use super::archive::Archive;
use crate::labels::{Labels, multi_label};
use crate::limits;

pub(super) fn read(archive: &mut Archive, name: &str, images: usize) -> Result<Labels> {
    let (header, mut values) = archive.array(name).map_err(Error::invalid)?;
    let element = header.element;
    let (count, columns) = match header.shape[..] {
        [count] | [count, 1] => (count, 1),
        [1, count] if images > 1 => (count, 1),
        [count, columns @ (2..)] if !element.is_text() => (count, columns),
        _ => {
            return Err(Error::invalid(format!(
                "has shape {:?}; save one label an image",
                header.shape
            )));
        }
    };
    if count != images {
        return Err(Error::invalid(format!(
            "has {count} labels for {images} images; save one label an image"
        )));
    }

    if element.is_text() {
        limits::check_bytes("is too large: it", header.bytes, limits::TEXT_BYTES)
            .map_err(|cause| cause + "; save class numbers")
            .map_err(Error::invalid)?;
        let mut labels = Vec::new();
        header
            .read_runs(&mut values, &mut |run| {
                labels.extend(run.chunks_exact(element.size).map(|bytes| element.text(bytes)));
            })
            .map_err(Error::invalid)?;
        return Ok(Labels::Written { labels, lines: Vec::new() });
    }
    if columns == 1 {
        let mut numbers = Vec::new();
        header
            .read_numbers(&mut values, |number| numbers.push(Some(number)))
            .map_err(Error::invalid)?;
        return Labels::from_floats(numbers, Vec::new());
    }

    let mut rows = vec![OneHot::default(); count];
    let mut at = 0;
    header
        .read_numbers(&mut values, |value| {
            let (row, column) = if header.fortran_order {
                (at % count, at / count)
            } else {
                (at / columns, at % columns)
            };
            rows[row].add(column, value);
            at += 1;
        })
        .map_err(Error::invalid)?;
    let numbers = rows.iter().enumerate().map(|(index, row)| {
        row.class
            .filter(|_| !row.is_broken)
            .ok_or_else(|| multi_label(format!("is not one-hot in row {index}")))
    });
    Ok(Labels::numbers(numbers.collect::<Result<Vec<_>, _>>()?, Vec::new()))
}

/// One row, so far. Smoothed labels pass: one value above a half, and none outside 0 to 1.
#[derive(Clone, Default)]
struct OneHot {
    class: Option<usize>,
    is_broken: bool,
}

impl OneHot {
    fn add(&mut self, column: usize, value: f64) {
        self.is_broken |= !(0.0..=1.0).contains(&value);
        self.is_broken |= value > 0.5 && self.class.replace(column).is_some();
    }
}
