//! A folder of class folders, or of unlabelled images.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result};

use crate::files::{name_of, start_of, unreadable};
use crate::labels::{Classes, Labels};
use crate::pixels::{has_image_extension, starts_like_image};
use crate::source::Source;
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
const SPLITS: [&str; 7] = ["train", "training", "test", "testing", "val", "valid", "validation"];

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
    if in_classes == 0 {
        let found = !loose.is_empty();
        return Ok(found.then(|| Source { images: Box::new(loose), labels: Labels::none() }));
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
    if are_splits(&names) {
        let cause = format!("holds splits ({}), not classes; pass one of them", listed(&names));
        return Err(Error::file(root, cause));
    }
    let labels = labels(&folders, names, &by_class)?;
    let files: Vec<_> = by_class.into_iter().flatten().collect();
    Ok(Some(Source { images: Box::new(files), labels }))
}

/// It takes two different words, since `bullet_train` and `freight_train` are classes.
fn are_splits(names: &[String]) -> bool {
    let split_of = |name: &String| {
        let name = name.to_lowercase();
        SPLITS.into_iter().find(|&split| name.split(['_', '-', ' ']).any(|word| word == split))
    };
    let splits: Option<HashSet<_>> = names.iter().map(split_of).collect();
    let exact = names.iter().filter(|name| SPLITS.contains(&name.to_lowercase().as_str()));
    exact.count() > 1 || splits.is_some_and(|splits| splits.len() > 1)
}

fn labels(folders: &[PathBuf], names: Vec<String>, by_class: &[Vec<PathBuf>]) -> Result<Labels> {
    let positions = || by_class.iter().enumerate().flat_map(|(at, files)| vec![at; files.len()]);
    // Only folders with images count here, so `logs` beside `0` to `11` changes nothing.
    let numbers: Option<Vec<usize>> = positions().map(|at| names[at].parse().ok()).collect();
    if let Some(numbers) = numbers {
        return Ok(Labels::numbers(numbers, Vec::new()));
    }
    // An empty folder is a class with no images here. One with other files may be no class at all.
    let mut doubt = None;
    for (folder, _) in folders.iter().zip(by_class).filter(|(_, images)| images.is_empty()) {
        let Listing { folders, files } = list(folder)?;
        if !folders.is_empty() || !files.is_empty() {
            doubt = Some(format!(
                "its folder {} holds no images, so it may not be a class; \
                 move it away, or pass --classes",
                quoted(&name_of(folder))
            ));
        }
    }
    let classes = Classes { of_image: positions().map(Some).collect(), names };
    Ok(match doubt {
        Some(doubt) => Labels::Doubtful { classes, doubt },
        None => Labels::Numbered(classes),
    })
}

/// The images at any depth. Links are followed, but never into a folder already seen.
fn images_under(class_folder: &Path, root: &Path) -> Result<Vec<PathBuf>> {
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
