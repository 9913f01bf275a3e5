use std::fmt::Display;
use std::io::{Read, Write};
use std::path::PathBuf;

use cagfuzz_core::{Error, Result};
use serde::Deserialize;

use crate::cache::{self, Cache, is_plain};
use crate::client::{Answer, Client, Failure};

const MAX_FILE_BYTES: u64 = 8 << 30;

/// One revision of a model's repository.
///
/// A branch or tag is looked up once, so that all files come from one commit. Where the hub cannot
/// be reached, it stands for the commit that is cached. A commit that is cached needs no network.
pub struct Repository {
    name: String,
    revision: String,
    /// Whether the cache can be believed without asking the hub.
    settled: bool,
    /// None if offline.
    client: Option<Client>,
    cache: Cache,
}

#[derive(Deserialize)]
struct Listing {
    sha: Option<String>,
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

impl Repository {
    pub(crate) fn new(
        client: Option<Client>,
        cache: &std::path::Path,
        written: &str,
    ) -> Result<Self> {
        let (name, revision) = written.split_once('@').unwrap_or((written, "main"));
        if !is_plain(name) || name.split('/').count() != 2 || !is_plain(revision) {
            return Err(Error::invalid(format!(
                "`{written}` is not a hub model: write OWNER/NAME, or OWNER/NAME@REVISION"
            )));
        }
        let is_commit =
            revision.len() == 40 && revision.chars().all(|digit| digit.is_ascii_hexdigit());
        let cache = Cache(cache.join(format!("models--{}", name.replace('/', "--"))));
        Ok(Self {
            name: name.into(),
            revision: revision.into(),
            settled: is_commit || client.is_none(),
            client,
            cache,
        })
    }

    pub(crate) fn cached(&self, file: &str) -> Result<Option<PathBuf>> {
        if !is_plain(file) {
            return Err(Error::invalid(format!(
                "`{file}` is not the name of a file in a hub model"
            )));
        }
        Ok(Some(self.cache.snapshot(&self.revision).join(file)).filter(|path| path.is_file()))
    }

    /// The cached copy of `file`, downloaded first if need be.
    ///
    /// `on_progress` is told the bytes received so far and, if known, the total.
    pub fn fetch(
        &mut self,
        file: &str,
        on_progress: &mut dyn FnMut(u64, Option<u64>),
    ) -> Result<PathBuf> {
        let cached = self.cached(file)?;
        if let Some(path) = cached.clone().filter(|_| self.settled) {
            return Ok(path);
        }
        let wanted = format!("{file} of {}@{}", self.name, self.revision);
        let failed = |cause: &dyn Display| {
            Error::Download(format!("{wanted} cannot be downloaded: {cause}"))
        };
        let Answer { body, commit, etag } =
            match (self.get(&format!("{}/resolve", self.name), &format!("/{file}")), cached) {
                (Ok(answer), _) => answer,
                (Err(Failure::Unreachable(_)), Some(path)) => {
                    self.settled = true;
                    return Ok(path);
                }
                (Err(Failure::Refused(cause) | Failure::Unreachable(cause)), _) => {
                    return Err(failed(&cause));
                }
            };
        self.settle(commit)?;
        if let Some(path) = self.cached(file)? {
            return Ok(path);
        }
        let (path, total) = (self.cache.snapshot(&self.revision).join(file), body.content_length());
        if total > Some(MAX_FILE_BYTES) {
            return Err(failed(&format!("it is over the limit of {} GiB", MAX_FILE_BYTES >> 30)));
        }
        let mut reader = body.into_with_config().limit(MAX_FILE_BYTES).reader();
        self.cache.store(&path, etag.as_deref(), |partial| {
            let (mut buffer, mut received) = (vec![0; 1 << 16], 0);
            while let count @ 1.. = reader.read(&mut buffer).map_err(|cause| failed(&cause))? {
                partial
                    .write_all(&buffer[..count])
                    .map_err(|cause| Error::unwritable(&path, cause))?;
                received += count as u64;
                on_progress(received, total);
            }
            Ok(())
        })?;
        Ok(path)
    }

    /// The names of its files. Where the hub cannot be reached, those that are cached.
    pub fn files(&mut self) -> Result<Vec<String>> {
        let (cached, name) =
            (cache::files(&self.cache.snapshot(&self.revision)), self.name.clone());
        let failed = |cause: &dyn Display| {
            Error::Download(format!("the files of {name} cannot be listed: {cause}"))
        };
        let answer = match self.get(&format!("api/models/{}/revision", self.name), "") {
            Ok(answer) => answer,
            Err(Failure::Unreachable(_)) if !cached.is_empty() => return Ok(cached),
            Err(Failure::Refused(cause) | Failure::Unreachable(cause)) => {
                return Err(failed(&cause));
            }
        };
        let text = answer
            .body
            .into_with_config()
            .limit(64 << 20)
            .read_to_string()
            .map_err(|cause| failed(&cause))?;
        let Listing { sha, siblings } =
            serde_json::from_str(&text).map_err(|cause| failed(&cause))?;
        self.settle(sha)?;
        Ok(siblings.into_iter().map(|sibling| sibling.rfilename).collect())
    }

    /// Asks for the path that has its revision between these two.
    fn get(&self, before: &str, after: &str) -> Result<Answer, Failure> {
        let client = self.client.as_ref().ok_or_else(|| {
            Failure::Unreachable("it is not cached, and HF_HUB_OFFLINE is set".into())
        })?;
        client.get(&format!("{before}/{}{after}", self.revision.replace('/', "%2F")))
    }

    fn settle(&mut self, commit: Option<String>) -> Result<()> {
        if let Some(commit) = commit.filter(|commit| is_plain(commit)) {
            self.cache.remember(&self.revision, &commit)?;
            self.revision = commit;
        }
        self.settled = true;
        Ok(())
    }
}
