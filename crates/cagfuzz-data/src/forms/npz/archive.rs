//! Arrays by name, wherever they lie.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use super::array::Header;
use crate::files::{damaged, explain};
use crate::text::quoted;

const MAX_ARRAYS: usize = 1024;

pub(super) enum Archive {
    Zip(ZipArchive<BufReader<File>>),
    /// `.npy` files.
    Files(Vec<PathBuf>),
}

pub(super) fn name_of_array(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

impl Archive {
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        let file = BufReader::new(File::open(path).map_err(explain)?);
        ZipArchive::new(file)
            .map(Self::Zip)
            .map_err(|cause| format!("is a zip archive that is cut short or {}", damaged(cause)))
    }

    pub(super) fn names(&self) -> Result<Vec<String>, String> {
        let zip = match self {
            Self::Zip(zip) => zip,
            Self::Files(files) if files.len() > MAX_ARRAYS => {
                return Err(format!(
                    "lies among more than {MAX_ARRAYS} .npy files; \
                     stack the images in one array, in a folder of its own"
                ));
            }
            Self::Files(files) => {
                return Ok(files.iter().map(|file| name_of_array(file)).collect());
            }
        };
        let mut names = Vec::new();
        for entry in zip.file_names() {
            let entry = entry.map_err(damaged)?;
            let Some(name) = entry.strip_suffix(".npy") else {
                return Err(format!(
                    "is a zip archive with {} in it, not an .npz; unpack an archive of images, \
                     save a spreadsheet as CSV, or save tensors with `np.savez`",
                    quoted(&entry)
                ));
            };
            names.push(name.to_owned());
        }
        if !(1..=MAX_ARRAYS).contains(&names.len()) {
            let count = names.len();
            return Err(format!("has {count} arrays; save from 1 to {MAX_ARRAYS}"));
        }
        Ok(names)
    }

    /// The file of an array that has one to itself.
    pub(super) fn file(&self, name: &str) -> Option<&PathBuf> {
        let Self::Files(files) = self else { return None };
        files.iter().find(|file| name_of_array(file) == name)
    }

    /// An array's header, and its values, which are as many as the header says.
    pub(super) fn array(&mut self, name: &str) -> Result<(Header, Box<dyn Read + '_>), String> {
        let (size, mut values): (u64, Box<dyn Read>) = match self {
            Self::Zip(zip) => {
                let entry = zip.by_name(&format!("{name}.npy")).map_err(damaged)?;
                (entry.size(), Box::new(entry))
            }
            Self::Files(_) => {
                let file = File::open(self.file(name).ok_or("has no file")?).map_err(explain)?;
                (file.metadata().map_err(explain)?.len(), Box::new(file))
            }
        };
        Ok((Header::read(&mut values, size)?, values))
    }
}
