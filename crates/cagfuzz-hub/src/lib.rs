//! Fetches model files from the Hugging Face Hub, once.
//!
//! ```
//! let hub = cagfuzz_hub::Hub::from_env()?;
//! match hub.cached("timm/resnet18.a1_in1k", "model.safetensors")? {
//!     Some(path) => println!("ready at {}", path.display()),
//!     None => println!("`hub.fetch` would download it"),
//! }
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs};

use cagfuzz_core::{Error, Result, write_atomically};
use ureq::tls::{RootCerts, TlsConfig};

#[cfg(test)]
mod tests;

/// The repository and file of the default gate's weights, which set-up fetches ahead of time.
#[doc(hidden)]
pub const GATE_WEIGHTS: (&str, &str) = ("timm/resnet18.a1_in1k", "model.safetensors");

const MAX_FILE_BYTES: u64 = 8 << 30;
const CONNECT_PATIENCE: Duration = Duration::from_secs(20);
/// A mirror may have to fetch the whole file itself before it answers.
const READ_PATIENCE: Duration = Duration::from_secs(300);

/// A hub and its cache.
///
/// A file that Hugging Face's own tools have cached is used where it lies. Downloads go to
/// `cagfuzz/` in the same home, since that cache has locks and links that only they keep right.
#[derive(Clone)]
pub struct Hub {
    downloads: PathBuf,
    shared_cache: PathBuf,
    endpoint: String,
    token: Option<String>,
    offline: bool,
}

impl Hub {
    /// Reads `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`, `HF_TOKEN` and `HF_HUB_OFFLINE`, with
    /// the meanings and defaults that `huggingface_hub` gives them.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| env::var(name).ok())
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = |name| lookup(name).filter(|value| !value.trim().is_empty());
        let folder = |name| {
            let path = PathBuf::from(variable(name)?);
            match (path.strip_prefix("~"), variable("HOME")) {
                (Ok(rest), Some(home)) => Some(Path::new(&home).join(rest)),
                _ => Some(path),
            }
        };
        let user_cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        let home = folder("HF_HOME").or_else(|| Some(user_cache?.join("huggingface")));
        let home = home.ok_or_else(|| {
            Error::invalid("there is nowhere to cache weights: set HF_HOME or HOME")
        })?;
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok());
        let offline = variable("HF_HUB_OFFLINE").unwrap_or_default().to_uppercase();
        Ok(Self {
            downloads: home.join("cagfuzz"),
            shared_cache: folder("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            offline: ["1", "ON", "YES", "TRUE"].contains(&offline.as_str()),
        })
    }

    /// The cached copy of `file` in the model repository `OWNER/NAME`, if there is one.
    pub fn cached(&self, repository: &str, file: &str) -> Result<Option<PathBuf>> {
        let ours = self.download_path(repository, file)?;
        let shared = self.shared_cache.join(format!("models--{}", repository.replace('/', "--")));
        let commit = fs::read_to_string(shared.join("refs/main")).ok();
        let theirs = commit.map(|commit| shared.join("snapshots").join(commit.trim()).join(file));
        Ok([Some(ours), theirs].into_iter().flatten().find(|path| path.is_file()))
    }

    /// The cached copy, downloaded from the main branch first if need be.
    ///
    /// `on_progress` is told the bytes received so far and, if known, the total.
    pub fn fetch(
        &self,
        repository: &str,
        file: &str,
        on_progress: &mut dyn FnMut(u64, Option<u64>),
    ) -> Result<PathBuf> {
        if let Some(path) = self.cached(repository, file)? {
            return Ok(path);
        }
        let path = self.download_path(repository, file)?;
        let url = format!("{}/{repository}/resolve/main/{file}", self.endpoint);
        let failed = |cause: &dyn fmt::Display| {
            Error::Download(format!("{url} is not cached and cannot be downloaded: {cause}"))
        };
        let body = self.request(&url).map_err(|cause| failed(&cause))?;
        let total = body.content_length();
        let mut reader = body.into_with_config().limit(MAX_FILE_BYTES).reader();
        write_atomically(&path, |partial| {
            let (mut buffer, mut received) = (vec![0; 1 << 16], 0);
            loop {
                let count = reader.read(&mut buffer).map_err(|cause| failed(&cause))?;
                if count == 0 {
                    return Ok(());
                }
                partial.write_all(&buffer[..count]).map_err(|cause| Error::file(&path, cause))?;
                received += count as u64;
                on_progress(received, total);
            }
        })?;
        Ok(path)
    }

    fn request(&self, url: &str) -> Result<ureq::Body, String> {
        if self.offline {
            return Err("HF_HUB_OFFLINE is set".into());
        }
        // The system's roots, so that a company's own certificate is trusted.
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let agent = ureq::Agent::config_builder()
            .tls_config(tls)
            .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(CONNECT_PATIENCE))
            .timeout_per_read(Some(READ_PATIENCE))
            .build()
            .new_agent();
        let mut request = agent.get(url);
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let body = match request.call() {
            Ok(response) => response.into_body(),
            Err(ureq::Error::StatusCode(code @ (401 | 403 | 404))) => {
                return Err(format!(
                    "the hub answered {code}; check the name, and set HF_TOKEN if the model is private"
                ));
            }
            Err(cause) => return Err(cause.to_string()),
        };
        if body.mime_type() == Some("text/html") {
            return Err("the answer was a web page; check HF_ENDPOINT and any proxy".into());
        }
        if body.content_length().is_some_and(|bytes| bytes > MAX_FILE_BYTES) {
            return Err(format!("it is over the limit of {} GiB", MAX_FILE_BYTES >> 30));
        }
        Ok(body)
    }

    /// Names become part of a path and a URL, so only plain ones are taken.
    fn download_path(&self, repository: &str, file: &str) -> Result<PathBuf> {
        let plain = |part: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            !part.is_empty() && !part.starts_with('.') && part.chars().all(allowed)
        };
        if !repository.split_once('/').is_some_and(|(owner, name)| plain(owner) && plain(name)) {
            return Err(Error::invalid(format!(
                "`{repository}` is not a hub model: write OWNER/NAME"
            )));
        }
        if !file.split('/').all(plain) {
            return Err(Error::invalid(format!(
                "`{file}` is not the name of a file in a hub model"
            )));
        }
        Ok(self.downloads.join(repository).join(file))
    }
}

/// Leaves the token out.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("endpoint", &self.endpoint)
            .field("downloads", &self.downloads)
            .finish_non_exhaustive()
    }
}
