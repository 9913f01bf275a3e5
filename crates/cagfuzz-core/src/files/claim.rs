use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Lock;
use super::paths::{is_stream, places, resolved};
use crate::{Error, Result};

/// The files and folders that a job reads, which it must not write over or into.
#[derive(Debug, Clone, Default)]
pub struct Inputs {
    paths: Vec<PathBuf>,
    claimed: Vec<PathBuf>,
}

/// Leave to write one file, which no other process gets for as long as this lives.
#[derive(Debug)]
pub struct Claim {
    path: PathBuf,
    /// A pipe or device has none.
    lock: Option<Lock>,
    seen: Option<(u64, SystemTime)>,
}

impl<P: Into<PathBuf>> Extend<P> for Inputs {
    fn extend<I: IntoIterator<Item = P>>(&mut self, paths: I) {
        let there = paths.into_iter().map(P::into).filter(|path| path.exists());
        self.paths.extend(there.map(|path| resolved(&path)));
        self.paths.sort();
        self.paths.dedup();
    }
}

impl<P: Into<PathBuf>> FromIterator<P> for Inputs {
    fn from_iter<I: IntoIterator<Item = P>>(paths: I) -> Self {
        let mut inputs = Self::default();
        inputs.extend(paths);
        inputs
    }
}

impl Inputs {
    /// Where they really lie, as absolute paths.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Takes `path` for a result, before the work on that starts.
    ///
    /// It must be no input, and lie in none. A file that is there already must be empty, or one that
    /// `is_own` knows for an earlier result of the same job.
    pub fn claim(&mut self, path: &Path, is_own: impl FnOnce(&Path) -> bool) -> Result<Claim> {
        let refuse = |cause: &str| Err(Error::file(path, format!("{cause}; give another name")));
        if path.is_dir() || path.file_name().is_none() || path.to_string_lossy().ends_with('/') {
            return refuse("is a folder, and a file is to be written");
        }
        if is_stream(path) {
            return Ok(Claim { path: path.into(), lock: None, seen: None });
        }
        self.check_apart(path)?;
        if self.claimed.contains(&resolved(path)) {
            return refuse("is named for two results");
        }
        let (lock, seen) = (Lock::file(path)?, last_change(path));
        if path.metadata().is_ok_and(|file| file.permissions().readonly()) {
            return refuse("is read-only, and is left as it is");
        }
        if seen.is_some_and(|(bytes, _)| bytes > 0) && !is_own(path) {
            return refuse("is not an earlier result of this command, and is left as it is");
        }
        self.claimed.push(resolved(path));
        Ok(Claim { path: path.into(), lock: Some(lock), seen })
    }

    /// Refuses a folder for results that lies in an input, or in which an input lies under one of
    /// the names that the job writes there.
    pub fn check_folder(&self, folder: &Path, written: &[&str]) -> Result<()> {
        self.check_apart(folder)?;
        let own = Vec::from_iter(written.iter().map(|name| resolved(&folder.join(name))));
        match self.paths.iter().find(|input| own.iter().any(|place| input.starts_with(place))) {
            Some(input) => Err(Error::file(
                input,
                format!(
                    "is an input, and lies inside {}, where it could be replaced; copy it elsewhere",
                    folder.display()
                ),
            )),
            None => Ok(()),
        }
    }

    fn check_apart(&self, path: &Path) -> Result<()> {
        let places = places(path);
        let holds_it = |input: &&PathBuf| places.iter().any(|place| place.starts_with(input));
        let Some(input) = self.paths.iter().find(holds_it) else {
            return Ok(());
        };
        let cause = if *input == resolved(path) {
            "is an input, which is never changed; give another name".into()
        } else {
            format!(
                "lies inside {}, where it would be read as data; give a place outside it",
                input.display()
            )
        };
        Err(Error::file(path, cause))
    }
}

impl Claim {
    /// The file, as it was named.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name of the side file that goes on with `.ending`. Nothing goes beside a pipe or device.
    pub fn beside(&self, ending: &str) -> Option<PathBuf> {
        let mut name = self.path.clone().into_os_string();
        name.push(format!(".{ending}"));
        self.lock.as_ref().map(|_| name.into())
    }

    /// Lets `save` write the file, unless another program has put something there since the claim.
    pub fn write<T>(&mut self, save: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        if self.lock.is_some() && last_change(&self.path).is_some_and(|now| Some(now) != self.seen)
        {
            return Err(Error::file(
                &self.path,
                "was written by another program while this one ran, and is left as it is",
            ));
        }
        let saved = save(&self.path)?;
        self.seen = last_change(&self.path);
        Ok(saved)
    }
}

fn last_change(path: &Path) -> Option<(u64, SystemTime)> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::write_bytes;

    #[test]
    fn no_spelling_reaches_an_input_or_the_inside_of_one() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        for file in ["data/cat/0.png", "elsewhere/0.png", "model"] {
            write_bytes(&at(file), "kept").unwrap();
        }
        for (link, target) in [
            ("alias", "model"),
            ("cats", "data/cat"),
            ("soon", "data/new"),
            ("data/dog", "../elsewhere"),
        ] {
            symlink(target, at(link)).unwrap();
        }
        let claim = |name| Inputs::from_iter([at("data"), at("model")]).claim(&at(name), |_| true);
        for (name, cause) in [
            ("alias", "is an input"),
            ("new/../model", "is an input"),
            ("data/new/out", "lies inside"),
            ("cats/out", "lies inside"),
            ("cats/../out", "lies inside"),
            ("soon", "lies inside"),
            ("data/dog/out", "lies inside"),
        ] {
            assert!(claim(name).unwrap_err().to_string().contains(cause), "{name}");
        }
        assert!(!at("data/new").exists());
        assert!(claim("data/../out").is_ok() && claim("data-2/out").is_ok());

        let inputs = Inputs::from_iter([at("data/cat/0.png")]);
        assert!(inputs.check_folder(&at("data"), &["cat"]).is_err());
        assert!(inputs.check_folder(&at("data"), &["bird"]).is_ok());
    }

    #[test]
    fn a_claim_is_one_writers_and_spares_what_is_not_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let refusal = |inputs: &mut Inputs| inputs.claim(&path, |_| false).unwrap_err().to_string();
        let mut inputs = Inputs::default();
        let mut claim = inputs.claim(&path, |_| false).unwrap();
        assert!(refusal(&mut inputs).contains("two results"));
        assert!(refusal(&mut Inputs::default()).contains("another process"));

        for text in ["ours", "ours again"] {
            claim.write(|path| write_bytes(path, text)).unwrap();
        }
        fs::write(&path, "theirs").unwrap();
        assert!(claim.write(|path| write_bytes(path, "ours")).is_err());
        drop(claim);
        assert!(refusal(&mut Inputs::default()).contains("not an earlier result"));
        assert_eq!(fs::read(&path).unwrap(), b"theirs");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
