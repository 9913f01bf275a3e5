use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use super::paths::{folder_of, is_stream, links};
use crate::{Error, Result};

/// How the name of an unfinished file starts.
const PARTIAL: &str = ".partial-";

/// Lets `write` fill a temporary file beside `path`, then renames it into place.
///
/// Readers see the old file or the whole new one, and a failure leaves the old one as it was.
/// Missing parent folders are created. A link stays a link, and a pipe or device is written to.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    replace(path, true, write)
}

/// As [`write_atomically`], for contents that are at hand.
pub fn write_bytes(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace(path, true, |file| file.write_all(bytes.as_ref()).map_err(unwritable(path)))
}

/// As [`write_bytes`], without waiting for the disk: for many small files that can be made again.
#[doc(hidden)]
pub fn write_unsynced(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, false, |file| file.write_all(bytes).map_err(unwritable(path)))
}

/// Whether it is what a kill in the middle of a write leaves behind.
#[doc(hidden)]
pub fn is_partial(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PARTIAL.as_bytes()))
}

/// Whether what is written to `path` comes out as this process's standard output.
#[doc(hidden)]
pub fn is_standard_output(path: &Path) -> bool {
    links(path).nth(1).is_some()
        && is_stream(path)
        && shared_stream(path, std::io::stdout()).is_some()
}

fn replace(path: &Path, sync: bool, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    if is_stream(path) {
        let shared =
            shared_stream(path, std::io::stdout()).or(shared_stream(path, std::io::stderr()));
        let stream = shared.map_or_else(|| File::options().append(true).open(path), Ok);
        return write(&mut stream.map_err(unwritable(path))?);
    }
    let target = links(path).last().filter(|last| !last.is_symlink());
    let target = target.ok_or_else(|| Error::file(path, "is a link that never leads to a file"))?;
    let folder = folder_of(&target);
    fs::create_dir_all(folder).map_err(unwritable(path))?;
    // Created like any other file, because a temporary file's owner-only mode would outlive the rename.
    let mut partial = tempfile::Builder::new()
        .prefix(PARTIAL)
        .make_in(folder, |name| File::create_new(name))
        .map_err(unwritable(path))?;
    if let Ok(old) = target.metadata() {
        // Some file systems have no permissions to keep.
        let _ = partial.as_file().set_permissions(old.permissions());
    }
    write(partial.as_file_mut())?;
    if sync {
        partial.as_file().sync_all().map_err(unwritable(path))?;
    }
    partial.persist(&target).map_err(|failure| unwritable(path)(failure.error))?;
    Ok(())
}

pub(super) fn unwritable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |cause| Error::unwritable(path, cause)
}

/// `stream`, if `path` leads to it. Opened afresh, a redirected one would have a second position in its file.
#[cfg(unix)]
fn shared_stream(path: &Path, stream: impl std::os::fd::AsFd) -> Option<File> {
    let stream = File::from(stream.as_fd().try_clone_to_owned().ok()?);
    super::paths::is_same_file(&path.metadata().ok()?, &stream.metadata().ok()?).then_some(stream)
}

#[cfg(not(unix))]
fn shared_stream<S>(_: &Path, _: S) -> Option<File> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_no_litter() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/file");
        write_atomically(&path, |file| {
            file.write_all(b"old").unwrap();
            Ok(())
        })
        .unwrap();

        let failed = write_atomically(&path, |file| {
            file.write_all(b"half").unwrap();
            Err(Error::invalid("stopped"))
        });

        assert!(failed.is_err());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }

    #[test]
    #[cfg(unix)]
    fn links_pipes_and_permissions_outlast_a_write() {
        use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

        let folder = tempfile::tempdir().unwrap();
        let [link, file, circle, pipe] =
            ["link", "new/file", "circle", "pipe"].map(|name| folder.path().join(name));
        symlink("new/file", &link).unwrap();
        write_bytes(&link, "first").unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        write_bytes(&link, "second").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&file).unwrap(), b"second");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

        symlink("circle", &circle).unwrap();
        assert!(write_bytes(&circle, "lost").is_err() && circle.is_symlink());

        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let reader = std::thread::spawn({
            let pipe = pipe.clone();
            move || fs::read(pipe).unwrap()
        });
        write_bytes(&pipe, "through").unwrap();
        assert!(pipe.metadata().unwrap().file_type().is_fifo());
        assert_eq!(reader.join().unwrap(), b"through");
    }
}
