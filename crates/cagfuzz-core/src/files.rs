use std::fs::{self, File};
use std::path::Path;

use crate::{Error, Result};

/// Lets `write` fill a temporary file beside `path`, then renames it into place.
///
/// Readers see the old file or the whole new one, and a failure leaves the old one as it was.
/// Missing parent folders are created.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let unwritable = |cause| Error::file(path, format!("cannot be written: {cause}"));
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(unwritable)?;
    // Created like any other file, because a temporary file's owner-only mode would outlive the rename.
    let mut partial = tempfile::Builder::new()
        .prefix(".partial-")
        .make_in(folder, |name| File::create_new(name))
        .map_err(unwritable)?;
    write(partial.as_file_mut())?;
    partial.as_file().sync_all().map_err(unwritable)?;
    partial.persist(path).map_err(|failure| unwritable(failure.error))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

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
}
