//! Finds the files that the cells of a table stand for.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result, advice};

use crate::files::{folder_of, name_of};
use crate::forms::folder::list;
use crate::pixels::has_image_extension;
use crate::selection::spread;
use crate::text::listed;

/// How many of a table's rows decide which folder holds its images.
const SAMPLE_ROWS: usize = 100;

/// The images of one folder, by their names less the extension.
type Ids = HashMap<String, Vec<PathBuf>>;

pub(in crate::forms) struct Finder<'a> {
    table: &'a Path,
    /// The folder that the user named, which is then the only one.
    given: Option<PathBuf>,
    beside: OnceCell<Vec<PathBuf>>,
    ids: RefCell<HashMap<PathBuf, Ids>>,
    kinds: RefCell<HashMap<String, Option<Kind>>>,
}

/// How a cell stands for a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Path,
    Id,
}

impl<'a> Finder<'a> {
    pub(in crate::forms) fn new(table: &'a Path, given: Option<&Path>) -> Result<Self> {
        let given = given.map(|given| {
            let places = [given.to_owned(), folder_of(table).join(given)];
            places.into_iter().find(|place| place.is_dir()).ok_or_else(|| {
                Error::file(given, "is not a folder").advise(advice!("check {}", image_folder))
            })
        });
        let (beside, ids, kinds) = Default::default();
        Ok(Self { table, given: given.transpose()?, beside, ids, kinds })
    }

    /// Where paths start unless the images turn out to lie elsewhere.
    pub(in crate::forms) fn home(&self) -> &Path {
        self.given.as_deref().unwrap_or(self.table.parent().unwrap_or(Path::new("")))
    }

    fn beside(&self) -> &[PathBuf] {
        self.beside.get_or_init(|| match self.given {
            Some(_) => Vec::new(),
            None => list(folder_of(self.table)).unwrap_or_default().folders,
        })
    }

    /// How `cell` stands for a file in any folder that may hold the images, if it does.
    pub(super) fn kind(&self, cell: &str) -> Option<Kind> {
        let folders =
            || [self.home()].into_iter().chain(self.beside().iter().map(PathBuf::as_path));
        *self.kinds.borrow_mut().entry(cell.into()).or_insert_with(|| {
            if folders().any(|folder| locate(folder, cell).is_file()) {
                return Some(Kind::Path);
            }
            folders().any(|folder| !self.files(folder, cell).is_empty()).then_some(Kind::Id)
        })
    }

    /// The file at the path `cell`, or else the images that are called so, but for an extension.
    pub(super) fn files(&self, folder: &Path, cell: &str) -> Vec<PathBuf> {
        let path = locate(folder, cell);
        if cell.is_empty() {
            return Vec::new();
        } else if path.is_file() {
            return vec![path];
        }
        let mut ids = self.ids.borrow_mut();
        let ids = ids.entry(folder_of(&path).into()).or_insert_with_key(|folder| ids_in(folder));
        ids.get(&name_of(&path)).cloned().unwrap_or_default()
    }

    /// The folder from which `cells` lead to images: the table's own, or the one beside it.
    pub(in crate::forms) fn folder(&self, cells: &[&str]) -> Result<&Path> {
        let sample: Vec<_> = spread(cells.len(), SAMPLE_ROWS).map(|at| cells[at]).collect();
        let held = |folder: &Path| {
            sample.iter().filter(|cell| !self.files(folder, cell).is_empty()).count()
        };
        let at_home = held(self.home());
        if 2 * at_home >= sample.len() {
            return Ok(self.home());
        }
        let counts: Vec<_> = self.beside().iter().map(|folder| (folder, held(folder))).collect();
        let most = counts.iter().map(|&(_, count)| count).max().unwrap_or(0);
        if 2 * at_home >= most {
            return Ok(self.home());
        }
        // A folder with a few of the names is no rival. One with many may be another split.
        let rivals = counts.iter().filter(|&&(_, count)| 2 * count >= most);
        let rivals: Vec<_> = rivals.map(|&(folder, _)| folder).collect();
        let namesake = rivals.iter().find(|folder| folder.file_name() == self.table.file_stem());
        match (namesake, &rivals[..]) {
            (Some(folder), _) | (None, [folder]) => Ok(folder),
            _ => Err(Error::invalid(format!(
                "its images could be those in any of {}",
                listed(rivals.iter().map(|folder| name_of(folder)))
            ))
            .advise(advice!("choose with {}", image_folder = "DIR"))),
        }
    }
}

/// A folder that cannot be listed holds nothing that could be read.
fn ids_in(folder: &Path) -> Ids {
    let mut ids = Ids::new();
    for file in list(folder).unwrap_or_default().files {
        let name = name_of(&file);
        if let Some((id, _)) = name.rsplit_once('.').filter(|_| has_image_extension(&name)) {
            ids.entry(id.into()).or_default().push(file);
        }
    }
    ids
}

/// A backslash separates folders, unless a file really has one in its name.
pub(in crate::forms) fn locate(folder: &Path, name: &str) -> PathBuf {
    let literal = folder.join(name);
    if name.contains('\\') && !literal.is_file() {
        return folder.join(name.replace('\\', "/"));
    }
    literal
}
