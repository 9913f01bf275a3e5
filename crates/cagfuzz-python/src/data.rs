//! The package's data sets, which the library's reader resizes and numbers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use cagfuzz::Sample;
use cagfuzz::data::{Reader, Row, RowLabels, Rows};
use cagfuzz::spec::OpenData;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::bridge::Remote;

#[derive(FromPyObject)]
struct Description {
    count: usize,
    numbers: Vec<Option<f64>>,
    written: Vec<String>,
    names: Vec<String>,
    columns: BTreeMap<String, Vec<String>>,
}

struct Held {
    name: PathBuf,
    rows: Remote,
    own: Description,
}

/// Each of the host's, by name. A table is there as a manifest's text.
pub(crate) fn all(host: &Remote) -> BTreeMap<PathBuf, Arc<OpenData>> {
    let (tables, held) = host.call(|host| {
        let tables: BTreeMap<PathBuf, String> = host.getattr("tables")?.extract()?;
        let held: BTreeMap<PathBuf, Bound<'_, PyAny>> = host.getattr("rows")?.extract()?;
        let held = held
            .into_iter()
            .map(|(name, rows)| Ok((name, rows.extract::<Description>()?, rows.unbind())));
        Ok((tables, held.collect::<PyResult<Vec<_>>>()?))
    });
    let tables = tables.into_iter().map(|(name, manifest)| {
        (
            name.clone(),
            Arc::new(move |reader: Reader| reader.open_manifest(&name, &manifest)) as Arc<OpenData>,
        )
    });
    let held = held.into_iter().map(|(name, own, rows)| {
        let held = Arc::new(Held { name: name.clone(), rows: host.beside(rows), own });
        (
            name,
            Arc::new(move |reader: Reader| reader.open_rows(&held.name, held.clone()))
                as Arc<OpenData>,
        )
    });
    tables.chain(held).collect()
}

impl Rows for Held {
    fn count(&self) -> usize {
        self.own.count
    }

    fn labels(&self) -> RowLabels {
        if self.own.written.is_empty() {
            return RowLabels::Numbers(self.own.numbers.clone(), self.own.names.clone());
        }
        RowLabels::Names(self.own.written.clone())
    }

    fn sample(&self, index: usize) -> Sample {
        let mut sample = Sample::in_file(&self.name, index);
        let cells = self
            .own
            .columns
            .iter()
            .filter_map(|(name, cells)| Some((name.clone(), cells.get(index)?.clone())));
        sample.columns = cells.collect();
        sample.source =
            sample.columns.remove("source").filter(|own| !own.is_empty()).unwrap_or(sample.source);
        sample
    }

    fn fetch(&self, indices: &[usize]) -> Vec<Row> {
        let indices = indices.to_vec();
        self.rows.call(|rows| {
            let rows: Vec<(Option<[usize; 3]>, PyBackedBytes)> =
                rows.call_method1("fetch", (indices,))?.extract()?;
            let row = |(sides, bytes): (Option<_>, PyBackedBytes)| match sides {
                Some(sides) => Row::Pixels(sides, bytes[..].into()),
                None => Row::Encoded(bytes[..].into()),
            };
            Ok(rows.into_iter().map(row).collect())
        })
    }
}
