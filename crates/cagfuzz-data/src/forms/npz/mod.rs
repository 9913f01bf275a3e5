//! NumPy's arrays: an `.npz` archive, or `.npy` files side by side.

pub(crate) mod activations;
mod archive;
mod array;
mod images;
mod labels;
mod layer;

use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result};

use self::archive::Archive;
use super::choices::Choices;
use super::columns::{Choice, Column, Columns};
use super::folder::list;
use super::headings::{is_metadata, label_rank, suggests_labels, words};
use crate::files::folder_of;
use crate::source::{Held, Source};
use crate::text::{listed, quoted};

const IMAGE_WORDS: [&str; 8] = ["x", "image", "images", "img", "imgs", "data", "inputs", "pixels"];

/// Reads the array called `wanted`, or else the only array of images, and its labels.
pub(super) fn open(path: &Path, wanted: Option<&str>, choices: &Choices) -> Result<Source> {
    let source = Archive::open(path)
        .map_err(Error::invalid)
        .and_then(|archive| read(path, archive, wanted, choices));
    source.map_err(|cause| Error::file(path, cause))
}

/// Reads an `.npy` file of images, with the labels from another beside it.
pub(super) fn open_npy(path: &Path, choices: &Choices) -> Result<Source> {
    let mut files = list(folder_of(path))?.files;
    files.retain(|file| file.extension().is_some_and(|end| end == "npy") && file.is_file());
    files.retain(|file| file.file_stem() != path.file_stem());
    files.insert(0, path.into());
    read(path, Archive::Files(files), Some(&archive::name_of_array(path)), choices)
        .map_err(|cause| Error::file(path, cause))
}

/// Whether an `.npy` file may hold images, and not just labels.
pub(super) fn may_hold_images(path: &Path) -> bool {
    let mut archive = Archive::Files(vec![path.into()]);
    let array = archive.array(&archive::name_of_array(path));
    array.map_or(true, |(header, _)| header.shape.len() > 2)
}

fn about(name: &str, cause: Error) -> Error {
    Error::context(format!("array {}", quoted(name)), cause)
}

fn read(
    path: &Path,
    mut archive: Archive,
    wanted: Option<&str>,
    choices: &Choices,
) -> Result<Source> {
    let names = archive.names().map_err(Error::invalid)?;
    let name = choose_images(&mut archive, &names, wanted)?.to_owned();
    let (count, shape) =
        images::measure(&mut archive, &name).map_err(|cause| about(&name, cause))?;

    let mut named = path.as_os_str().to_owned();
    if wanted.is_some() && matches!(archive, Archive::Zip(_)) {
        named.push(format!(":{name}"));
    }
    let wanted = choices.label_column.as_deref();
    let all = label_arrays(&mut archive, &names, &name, count, wanted);
    let arrays: Vec<_> = all.iter().map(|column| column.name.clone()).collect();
    let mut paths: Vec<PathBuf> = vec![path.into()];
    let mut read = |at: usize| {
        paths.extend(archive.file(&arrays[at]).filter(|file| !paths.contains(file)).cloned());
        labels::read(&mut archive, &arrays[at], count).map_err(|cause| about(&arrays[at], cause))
    };
    let Choice { labels, note, .. } = Columns { all, read: &mut read, lines: &[] }.labels(wanted);

    let (path, bit_depth) = (path.to_owned(), choices.bit_depth);
    let images = Held::new(Path::new(&named), count, shape, move |positions| {
        images::read(&mut archive, &name, positions, bit_depth)
            .map_err(|cause| Error::file(&path, about(&name, cause)))
    });
    Ok(Source { images, labels, paths, notes: Vec::from_iter(note) })
}

fn choose_images<'a>(
    archive: &mut Archive,
    names: &'a [String],
    wanted: Option<&str>,
) -> Result<&'a str> {
    let all = names.iter().map(String::as_str);
    if let Some(wanted) = wanted {
        let missing = || {
            Error::invalid(format!(
                "has no array {}; choose from {}",
                quoted(wanted),
                listed(names)
            ))
        };
        return all.clone().find(|&name| name == wanted).ok_or_else(missing);
    }
    let mut candidates: Vec<_> =
        all.clone().filter(|name| split_of(name, is_image_word).is_some()).collect();
    if candidates.is_empty() {
        for name in all {
            if names.len() == 1 || archive.array(name).map_err(Error::invalid)?.0.shape.len() > 2 {
                candidates.push(name);
            }
        }
    }
    match candidates[..] {
        [name] => Ok(name),
        [] => Err(Error::invalid(format!(
            "has no images among {}; name their array `images`",
            listed(names)
        ))),
        [first, ..] => Err(Error::invalid(format!(
            "has several arrays of images ({}); add one to the path, as in FILE.npz:{first}",
            listed(&candidates)
        ))),
    }
}

/// The arrays that could label the `count` in `images`: `y_test` for `x_test`, but not `y_train`.
fn label_arrays(
    archive: &mut Archive,
    names: &[String],
    images: &str,
    count: usize,
    wanted: Option<&str>,
) -> Vec<Column> {
    let split = split_of(images, is_image_word);
    let is_pair = names.len() == 2 && matches!(archive, Archive::Zip(_));
    // As `np.savez(file, x, y)` writes them, with names that say nothing.
    let is_nameless_pair = is_pair && split.is_none();
    let split = split.unwrap_or_default();
    let (mut own, mut others) = (Vec::new(), Vec::new());
    for name in names.iter().filter(|&name| name != images) {
        let mut column = Column::new(name);
        let of = split_of(name, |word| label_rank(word).is_some());
        if of.as_ref() == Some(&split) {
            let kind = words(name).into_iter().filter(|word| label_rank(word).is_some());
            column.heading = kind.collect();
            own.push(column);
            continue;
        }
        let is_of_another_split = !split.is_empty() && of.is_some_and(|of| !of.is_empty());
        let fits = is_pair
            || suggests_labels(name)
            || archive
                .array(name)
                .is_ok_and(|(header, _)| header.shape.len() < 3 && header.shape.contains(&count));
        let is_images = split_of(name, is_image_word).is_some() && !suggests_labels(name);
        if wanted == Some(name) || fits && !is_of_another_split && !is_images {
            column.is_declared = is_nameless_pair && !is_metadata(name);
            others.push(column);
        }
    }
    // Beside `y_test`, an array `labels` is not that of `x_test`.
    if !own.is_empty() && !split.is_empty() {
        others.retain(|column| wanted == Some(&column.name));
    }
    own.into_iter().chain(others).collect()
}

fn is_image_word(word: &str) -> bool {
    IMAGE_WORDS.contains(&word)
}

/// The rest of a name that has the given kind of word in it: `test` for `X_test`.
fn split_of(name: &str, is_kind: impl Fn(&str) -> bool) -> Option<String> {
    let (kinds, rest): (Vec<_>, Vec<_>) = words(name).into_iter().partition(|word| is_kind(word));
    (!kinds.is_empty()).then(|| rest.concat())
}
