//! Where a path really leads.

use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};

/// Linux follows as many.
const MAX_LINKS: usize = 40;

/// `path`, and then what each link at its end points to. The last may not exist.
pub(super) fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(folder_of(link).join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS + 1)
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// One spelling for a place, whether or not anything is there yet.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let target = links(path).last().unwrap_or_default();
    let mut place = PathBuf::new();
    for part in std::path::absolute(&target).unwrap_or(target).components() {
        match part {
            Component::ParentDir => _ = place.pop(),
            part => place.push(part),
        }
        place = place.canonicalize().unwrap_or(place);
    }
    place
}

/// Where `path` and the folders on the way to it lead, since a link in a folder may lead out of it again.
pub(super) fn places(path: &Path) -> Vec<PathBuf> {
    let is_on_the_way = |folder: &&Path| {
        let rest = path.strip_prefix(folder).unwrap_or(path);
        !folder.as_os_str().is_empty() && rest.components().all(|part| part != Component::ParentDir)
    };
    path.ancestors().filter(is_on_the_way).map(resolved).collect()
}

/// Whether it is a pipe, a device, or an open file of some process such as `/dev/stdout`.
pub(super) fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
        || links(path)
            .any(|link| link.is_symlink() && resolved(folder_of(&link)).starts_with("/proc"))
}

#[cfg(unix)]
pub(super) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

#[cfg(not(unix))]
pub(super) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    one.created().ok() == other.created().ok()
}
