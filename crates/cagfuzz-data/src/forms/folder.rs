//! A folder of class folders, or of unlabelled images.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result, advice};

use super::splits;
use crate::files::{name_of, start_of, unreadable};
use crate::labels::{Classes, Labels, several_in_one};
use crate::pixels::{has_image_extension, starts_like_image};
use crate::source::{Files, Source};
use crate::text::{listed, quoted};

/// Made by archivers, file servers and Python, never by the user.
const LITTER: [&str; 6] = [
    "__MACOSX",
    "__pycache__",
    "@eaDir",
    "$RECYCLE.BIN",
    "lost+found",
    "System Volume Information",
];

/// What a folder holds, less hidden entries and litter, sorted by name.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) folders: Vec<PathBuf>,
    pub(super) files: Vec<PathBuf>,
}

pub(super) fn list(folder: &Path) -> Result<Listing> {
    let mut listing = Listing::default();
    for entry in fs::read_dir(folder).map_err(unreadable(folder))? {
        let entry = entry.map_err(unreadable(folder))?;
        let path = entry.path();
        let name = name_of(&path);
        if name.starts_with('.') || LITTER.contains(&name.as_str()) {
            continue;
        }
        let kind = entry.file_type().map_err(unreadable(&path))?;
        let is_folder = kind.is_dir() || kind.is_symlink() && path.is_dir();
        if is_folder { &mut listing.folders } else { &mut listing.files }.push(path);
    }
    listing.folders.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    listing.files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(listing)
}

/// The images under `root` in torchvision's order, or `None` if there are none.
pub(super) fn open(root: &Path) -> Result<Option<Source>> {
    let Listing { folders, files } = list(root)?;
    let loose: Vec<_> = files.into_iter().filter(|file| is_image(file)).collect();
    let names: Vec<_> = folders.iter().map(|folder| name_of(folder)).collect();
    let by_class: Vec<_> =
        folders.iter().map(|folder| images_under(folder, root)).collect::<Result<_>>()?;
    let in_classes: usize = by_class.iter().map(Vec::len).sum();
    let source = |files: Vec<PathBuf>, labels| Source {
        images: Box::new(Files { files, columns: Vec::new() }),
        labels,
        paths: vec![root.into()],
        notes: Vec::new(),
    };
    if in_classes == 0 {
        return Ok((!loose.is_empty()).then(|| source(loose, Labels::none())));
    }
    // A preview beside the class folders is a stray file. Most of the images cannot be.
    if loose.len() >= in_classes {
        return Err(Error::file(
            root,
            format!(
                "holds {} images of its own and {in_classes} in folders ({}); move them all into \
                 class folders, or list the wanted ones in a CSV manifest",
                loose.len(),
                listed(&names)
            ),
        ));
    }
    if splits::are_named_as_splits(&names) {
        let cause = format!("holds splits ({}), not classes; pass one of them", listed(&names));
        return Err(Error::file(root, cause));
    }
    let labels = labels(&folders, names, &by_class)?;
    Ok(Some(source(by_class.into_iter().flatten().collect(), labels)))
}

fn labels(folders: &[PathBuf], names: Vec<String>, by_class: &[Vec<PathBuf>]) -> Result<Labels> {
    let positions = || by_class.iter().enumerate().flat_map(|(at, files)| vec![at; files.len()]);
    let mut doubt = splits::doubt(folders, by_class);
    // Only folders with images count here, so `logs` beside `0` to `11` changes nothing.
    let numbers: Option<Vec<_>> = positions().map(|at| names[at].parse().ok().map(Some)).collect();
    let classes = if let Some(of_image) = numbers {
        let numerals = names.into_iter().filter_map(|name| Some((name.parse().ok()?, name)));
        Classes { of_image, names: Vec::new(), numerals: numerals.collect() }
    } else {
        if doubt.is_none() {
            doubt = doubt_about_names(folders, &names, by_class)?;
        }
        Classes { of_image: positions().map(Some).collect(), names, ..Classes::default() }
    };
    Ok(match doubt {
        Some(doubt) => Labels::Doubtful { classes, doubt },
        None => Labels::Numbered(classes),
    })
}

/// Why one of the folders may be no class, and so shift the numbers of the others.
fn doubt_about_names(
    folders: &[PathBuf],
    names: &[String],
    by_class: &[Vec<PathBuf>],
) -> Result<Option<Error>> {
    let doubt = |cause| {
        Error::Invalid(cause).advise(advice!("move it away, or list every class in {}", classes))
    };
    // An empty folder is a class with no images here. One with other files may be no class at all.
    for (folder, _) in folders.iter().zip(by_class).filter(|(_, images)| images.is_empty()) {
        let Listing { folders, files } = list(folder)?;
        if !folders.is_empty() || !files.is_empty() {
            let name = quoted(&name_of(folder));
            let cause = format!("its folder {name} holds no images, so it may not be a class");
            return Ok(Some(doubt(cause)));
        }
    }
    Ok(several_in_one(&names.iter().map(String::as_str).collect()).map(|name| {
        doubt(format!(
            "its folder {} looks like a list of classes, and multi-label data is not supported",
            quoted(name)
        ))
    }))
}

/// The images at any depth. Links are followed, but never into a folder already seen.
pub(super) fn images_under(class_folder: &Path, root: &Path) -> Result<Vec<PathBuf>> {
    let real = |folder: &Path| fs::canonicalize(folder).map_err(unreadable(folder));
    let mut seen = HashSet::from([real(root)?]);
    let mut pending = vec![class_folder.to_owned()];
    let mut found = Vec::new();
    while let Some(folder) = pending.pop() {
        if seen.insert(real(&folder)?) {
            let Listing { folders, files } = list(&folder)?;
            pending.extend(folders);
            found.push((folder.into_os_string(), files));
        }
    }
    found.sort();
    Ok(found.into_iter().flat_map(|(_, files)| files).filter(|file| is_image(file)).collect())
}

/// By name too, so that a damaged image is reported and not taken for a stray file.
fn is_image(file: &Path) -> bool {
    has_image_extension(&name_of(file))
        || file.is_file() && start_of(file).is_ok_and(|start| starts_like_image(&start))
}
