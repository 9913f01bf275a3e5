//! Reads chosen rows of one Parquet column, touching only their row groups.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cagfuzz_core::Sample;
use parquet::basic::Compression;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArrayType, DataType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::files::{contained, damaged, explain};
use crate::limits;
use crate::source::{Images, Stored, fetch_by_part};

pub(super) struct Column {
    path: PathBuf,
    /// One for each row group.
    chunks: Vec<ColumnChunkMetaData>,
    ends: Vec<usize>,
}

impl Column {
    pub(super) fn new(path: &Path, metadata: &ParquetMetaData, at: usize) -> Result<Self, String> {
        let file_size = fs::metadata(path).map_err(explain)?.len();
        let mut column = Self { path: path.to_owned(), chunks: Vec::new(), ends: Vec::new() };
        for group in metadata.row_groups() {
            let chunk = group.columns().get(at).filter(|chunk| lies_within(chunk, file_size));
            let (Some(chunk), Ok(rows)) = (chunk, usize::try_from(group.num_rows())) else {
                return Err(damaged("a row group lies outside the file"));
            };
            if matches!(chunk.compression(), Compression::BROTLI(_) | Compression::LZO) {
                return Err("is compressed with Brotli or LZO; save it with Snappy or zstd".into());
            }
            let expanded = chunk.uncompressed_size() as u64;
            limits::check_bytes("a row group", expanded, limits::KEPT_BYTES)
                .map_err(|cause| cause + "; save it with a smaller `row_group_size`")?;
            let end = column.count().saturating_add(rows);
            limits::check_count(end)?;
            column.ends.push(end);
            column.chunks.push(chunk.clone());
        }
        Ok(column)
    }

    /// Every row's value, or `None` where it is null.
    pub(super) fn read_all<Physical: DataType, Value>(
        &self,
        convert: impl Fn(Physical::T) -> Value,
    ) -> Result<Vec<Option<Value>>, String> {
        let mut values = Vec::new();
        for group in 0..self.chunks.len() {
            let rows: Vec<_> = (0..self.rows_in(group)).collect();
            self.read::<Physical>(group, &rows, &mut |value| values.push(value.map(&convert)))?;
        }
        Ok(values)
    }

    /// Passes `visit` the value of each of `rows`, which ascend and count from the group's start.
    fn read<Physical: DataType>(
        &self,
        group: usize,
        rows: &[usize],
        visit: &mut dyn FnMut(Option<Physical::T>),
    ) -> Result<(), String> {
        // Opened anew, because clones of one handle share a position across threads.
        let file = Arc::new(File::open(&self.path).map_err(explain)?);
        let chunk = &self.chunks[group];
        let read = || {
            let pages = SerializedPageReader::new(file.clone(), chunk, self.rows_in(group), None)?;
            let mut reader =
                ColumnReaderImpl::<Physical>::new(chunk.column_descr_ptr(), Box::new(pages));
            let (mut next, mut levels, mut values) = (0, Vec::new(), Vec::new());
            for &row in rows {
                let skipped = reader.skip_records(row - next)?;
                levels.clear();
                let (read, ..) = reader.read_records(1, Some(&mut levels), None, &mut values)?;
                if (skipped, read) != (row - next, 1) {
                    return Err(ParquetError::EOF("a column ends early".into()));
                }
                visit(values.pop());
                next = row + 1;
            }
            Ok(())
        };
        contained(read)?.map_err(damaged)
    }

    fn start_of(&self, group: usize) -> usize {
        group.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    fn rows_in(&self, group: usize) -> usize {
        self.ends[group] - self.start_of(group)
    }
}

fn lies_within(chunk: &ColumnChunkMetaData, file_size: u64) -> bool {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    match (u64::try_from(start), u64::try_from(chunk.compressed_size())) {
        (Ok(start), Ok(size)) => start + size <= file_size,
        _ => false,
    }
}

impl Images for Column {
    fn count(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    fn sample(&self, index: usize) -> Sample {
        Sample::in_file(&self.path, index)
    }

    fn fetch(&self, indices: &[usize]) -> Vec<Stored<'_>> {
        fetch_by_part(&self.ends, indices, |group, rows| {
            let mut found = Vec::new();
            // Copied, because a value keeps its whole page alive.
            let outcome = self.read::<ByteArrayType>(group, rows, &mut |bytes| {
                found.push(bytes.map(|bytes| bytes.data().into()));
            });
            let cause = outcome.err();
            let mut found = found.into_iter();
            let stored = rows.iter().map(|row| Stored::Encoded {
                name: format!("{}, row {}", self.path.display(), self.start_of(group) + row),
                bytes: match found.next() {
                    Some(bytes) => bytes.ok_or_else(|| NO_BYTES.into()),
                    None => Err(cause.clone().unwrap_or_default()),
                },
            });
            stored.collect()
        })
    }
}

const NO_BYTES: &str = "holds no image bytes, at most a path; embed the images in the file";
