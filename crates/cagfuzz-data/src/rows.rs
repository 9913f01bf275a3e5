//! Images that a program holds, and that are in no file.

use std::sync::Arc;

use cagfuzz_core::{Error, Result, Sample};

use crate::labels::Labels;
use crate::source::{Images, Source, Stored};

/// A source of images of any sizes, for [`Reader::open_rows`](crate::Reader::open_rows).
pub trait Rows: Send + Sync {
    /// How many there are.
    fn count(&self) -> usize;

    /// Their labels.
    fn labels(&self) -> RowLabels;

    /// What the user knows an image by.
    fn sample(&self, index: usize) -> Sample;

    /// One image for each of `indices`.
    fn fetch(&self, indices: &[usize]) -> Vec<Row>;
}

/// A label for each image, or none at all.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum RowLabels {
    /// Class numbers, and the names of the classes if they have any.
    Numbers(Vec<Option<f64>>, Vec<String>),
    /// Names, as a manifest would hold them.
    Names(Vec<String>),
}

/// One image.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Row {
    /// The bytes of an image file.
    Encoded(Arc<[u8]>),
    /// Its channels (1 or 3), height and width, and its values by row, column and channel.
    Pixels([usize; 3], Arc<[u8]>),
}

pub(crate) fn source(name: &std::path::Path, rows: Arc<dyn Rows>) -> Result<Source> {
    let (count, labels) = match rows.labels() {
        RowLabels::Numbers(numbers, names) => {
            (numbers.len(), Labels::from_floats(numbers, names).unwrap_or_else(Labels::Refused))
        }
        RowLabels::Names(labels) => (labels.len(), Labels::Written { labels, lines: Vec::new() }),
    };
    if ![0, rows.count()].contains(&count) {
        return Err(Error::file(name, format!("has {} images and {count} labels", rows.count())));
    }
    Ok(Source { images: Box::new(rows), labels, paths: vec![name.into()], notes: Vec::new() })
}

impl Images for Arc<dyn Rows> {
    fn count(&self) -> usize {
        self.as_ref().count()
    }

    /// They may come decoded, at a camera's full size.
    fn most_at_once(&self) -> usize {
        64
    }

    fn sample(&self, index: usize) -> Sample {
        self.as_ref().sample(index)
    }

    fn fetch(&self, indices: &[usize]) -> Vec<Stored<'_>> {
        let mut rows = self.as_ref().fetch(indices).into_iter();
        let stored = |&index: &usize| {
            let bytes = match rows.next() {
                Some(Row::Pixels(
                    sides @ [channels @ (1 | 3), height @ (1..), width @ (1..)],
                    bytes,
                )) if Some(bytes.len())
                    == height.checked_mul(width).map(|own| own.saturating_mul(channels)) =>
                {
                    return Stored::Lent(sides, bytes);
                }
                Some(Row::Encoded(bytes)) => Ok(bytes),
                _ => Err("is no grey or RGB image".into()),
            };
            Stored::Encoded { name: self.as_ref().sample(index).source, bytes }
        };
        indices.iter().map(stored).collect()
    }
}
