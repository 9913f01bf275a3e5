//! The zip files that PyTorch writes, whose entries all lie in one folder of any name.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};

use cagfuzz_core::{Error, Result};
use zip::read::{ArchiveOffset, Config};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::limits;

pub(super) struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// The folder, with its slash.
    root: String,
}

impl<'a> Archive<'a> {
    /// Opens an archive whose stated sizes are within the limits. Reading never goes past those.
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self> {
        // PyTorch always writes zip64's end records. Left to detect where the archive starts, the
        // reader overlooks them, and is misled if the first entry's header is as long as they are.
        let config = Config { archive_offset: ArchiveOffset::Known(0) };
        let mut zip = ZipArchive::with_config(config, Cursor::new(bytes)).map_err(damaged)?;
        let (mut unpacked, mut root) = (0u64, None);
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).map_err(damaged)?;
            unpacked = unpacked.saturating_add(entry.size());
            root.get_or_insert_with(|| {
                let name = String::from_utf8_lossy(entry.name_raw());
                name.split_once('/').map_or(String::new(), |(folder, _)| format!("{folder}/"))
            });
        }
        let in_proportion = (bytes.len() as u64).saturating_mul(limits::EXPANSION);
        let limit = in_proportion.clamp(limits::FREE_EXPANSION, limits::FILE_BYTES);
        if unpacked > limit {
            return Err(Error::invalid(format!(
                "unpacks to {unpacked} bytes, over the limit of {limit} for an archive of its size"
            )));
        }
        Ok(Self { zip, root: root.unwrap_or_default() })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.index(name).is_some()
    }

    fn index(&self, name: &str) -> Option<usize> {
        self.zip.index_for_name(&format!("{}{name}", self.root))
    }

    /// The entry `name`, of at most `limit` bytes.
    pub(super) fn read(&mut self, name: &str, limit: u64) -> Result<Vec<u8>> {
        let index = self.index(name).ok_or_else(|| damaged(format!("`{name}` is missing")))?;
        let size = self.zip.by_index_raw(index).map_err(damaged)?.size();
        if size > limit {
            return Err(Error::invalid(format!("`{name}` is over the limit of {limit} bytes")));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        self.unpack(index, &mut bytes)?;
        Ok(bytes)
    }

    /// A copy in which some entries have other bytes.
    pub(super) fn with_entries(mut self, entries: &BTreeMap<String, Vec<u8>>) -> Result<Vec<u8>> {
        let replaced: BTreeMap<_, _> =
            entries.iter().filter_map(|(name, bytes)| Some((self.index(name)?, bytes))).collect();
        let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
        for index in 0..self.zip.len() {
            let entry = self.zip.by_index_raw(index).map_err(damaged)?;
            let (name, size) =
                (String::from_utf8_lossy(entry.name_raw()).into_owned(), entry.size());
            drop(entry);
            // As PyTorch writes them, so that tensors can be mapped from the file.
            let options = SimpleFileOptions::default()
                .compression_method(CompressionMethod::Stored)
                .with_alignment(64);
            copy.start_file(name, options.large_file(size >= u32::MAX.into())).map_err(damaged)?;
            match replaced.get(&index) {
                Some(bytes) => copy.write_all(bytes).map_err(damaged)?,
                None => self.unpack(index, &mut copy)?,
            }
        }
        Ok(copy.finish().map_err(damaged)?.into_inner())
    }

    /// Checks every entry against its checksum.
    pub(super) fn verify(&mut self) -> Result<()> {
        (0..self.zip.len()).try_for_each(|index| self.unpack(index, &mut std::io::sink()))
    }

    fn unpack(&mut self, index: usize, into: &mut impl std::io::Write) -> Result<()> {
        let entry = self.zip.by_index(index).map_err(damaged)?;
        let size = entry.size();
        // The checksum is compared on reading past the end.
        if std::io::copy(&mut entry.take(size + 1), into).map_err(damaged)? != size {
            return Err(damaged("an entry is not of its stated size"));
        }
        Ok(())
    }
}

fn damaged(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::context("is a damaged or incomplete archive", cause)
}
