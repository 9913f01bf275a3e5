//! NumPy's `.npz`: a zip archive of arrays.

pub(crate) mod activations;
mod array;
mod images;
mod labels;
mod layer;

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use cagfuzz_core::{Error, Result};
use zip::ZipArchive;

use self::array::Header;
use super::headings::label_rank;
use crate::files::{damaged, explain};
use crate::labels::Labels;
use crate::source::Source;
use crate::text::{listed, quoted};

const MAX_ARRAYS: usize = 1024;
const IMAGE_WORDS: [&str; 8] = ["x", "image", "images", "img", "imgs", "data", "inputs", "pixels"];

/// Reads the array called `wanted`, or else the only array of images, and its labels.
pub(super) fn open(path: &Path, wanted: Option<&str>, limit: usize) -> Result<Source> {
    read(path, wanted, limit).map_err(|cause| Error::file(path, cause))
}

fn read(path: &Path, wanted: Option<&str>, limit: usize) -> Result<Source, String> {
    let mut archive = Archive::open(path)?;
    let names = archive.names()?;
    let images_name = choose_images(&mut archive, &names, wanted)?;
    let labels_name = choose_labels(&names, images_name)?;
    let about = |name: &str, cause| format!("array {} {cause}", quoted(name));

    let (images, count) = images::read(&mut archive, images_name, limit)
        .map_err(|cause| about(images_name, cause))?;
    let labels = match labels_name {
        Some(name) => {
            labels::read(&mut archive, name, count).map_err(|cause| about(name, cause))?
        }
        None => Labels::none(),
    };
    Ok(Source { images: Box::new(images), labels })
}

fn choose_images<'a>(
    archive: &mut Archive,
    names: &'a [String],
    wanted: Option<&str>,
) -> Result<&'a str, String> {
    let all = names.iter().map(String::as_str);
    if let Some(wanted) = wanted {
        let missing = || format!("has no array {}; choose from {}", quoted(wanted), listed(names));
        return all.clone().find(|&name| name == wanted).ok_or_else(missing);
    }
    let mut candidates: Vec<_> =
        all.clone().filter(|name| split_of(name, is_image_word).is_some()).collect();
    if candidates.is_empty() {
        for name in all {
            if names.len() == 1 || archive.array(name)?.0.shape.len() > 2 {
                candidates.push(name);
            }
        }
    }
    match candidates[..] {
        [name] => Ok(name),
        [] => Err(format!("has no images among {}; name their array `images`", listed(names))),
        [first, ..] => Err(format!(
            "has several arrays of images ({}); add one to the path, as in FILE.npz:{first}",
            listed(&candidates)
        )),
    }
}

/// `y_test` for `x_test`, `train_labels` for `train_images`, or the other array of a pair.
fn choose_labels<'a>(names: &'a [String], images: &str) -> Result<Option<&'a str>, String> {
    let others = || names.iter().map(String::as_str).filter(|&name| name != images);
    let split = split_of(images, is_image_word).unwrap_or_default();
    let is_label_word = |word: &str| label_rank(word).is_some();
    let named = others().filter(|name| split_of(name, is_label_word).as_ref() == Some(&split));
    if let Some(name) = named.min_by_key(|name| label_rank(name)) {
        return Ok(Some(name));
    }
    // Arrays that belong to another split say nothing about this one.
    let unexplained: Vec<_> = others()
        .filter(|name| split_of(name, is_image_word).is_none())
        .filter(|name| {
            split.is_empty() || split_of(name, is_label_word).is_none_or(|of| of.is_empty())
        })
        .collect();
    match unexplained[..] {
        [] | [_] => Ok(unexplained.first().copied()),
        _ => Err(format!(
            "its labels could be any of {}; name the arrays `images` and `labels`",
            listed(unexplained)
        )),
    }
}

fn is_image_word(word: &str) -> bool {
    IMAGE_WORDS.contains(&word)
}

/// The rest of a name that has the given kind of word in it: `test` for `X_test`.
fn split_of(name: &str, is_kind: impl Fn(&str) -> bool) -> Option<String> {
    let name = name.to_lowercase();
    let (kinds, rest): (Vec<_>, Vec<_>) =
        name.split(['_', '-', ' ']).partition(|word| is_kind(word));
    (!kinds.is_empty()).then(|| rest.concat())
}

struct Archive(ZipArchive<BufReader<File>>);

impl Archive {
    fn open(path: &Path) -> Result<Self, String> {
        let file = BufReader::new(File::open(path).map_err(explain)?);
        ZipArchive::new(file)
            .map(Self)
            .map_err(|cause| format!("is a zip archive that is cut short or {}", damaged(cause)))
    }

    fn names(&self) -> Result<Vec<String>, String> {
        let mut names = Vec::new();
        for entry in self.0.file_names() {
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

    /// An array's header, and its values, which are as many as the header says.
    fn array(&mut self, name: &str) -> Result<(Header, impl Read), String> {
        let mut entry = self.0.by_name(&format!("{name}.npy")).map_err(damaged)?;
        let size = entry.size();
        Ok((Header::read(&mut entry, size)?, entry))
    }
}
