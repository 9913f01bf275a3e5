//! Fetches model files from the Hugging Face Hub, into the cache that Hugging Face's own tools use.
//!
//! ```
//! let hub = cagfuzz_hub::Hub::from_env()?;
//! match hub.cached("timm/resnet18.a1_in1k", "model.safetensors")? {
//!     Some(path) => println!("ready at {}", path.display()),
//!     None => println!("`hub.fetch` would download it"),
//! }
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```

mod cache;
mod client;
mod repository;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use cagfuzz_core::{Error, Result};

use client::Client;
pub use repository::Repository;

/// The default gate's weights, which set-up fetches ahead of time. The commit is pinned, since stored runs depend on them.
#[doc(hidden)]
pub const GATE_WEIGHTS: (&str, &str) =
    ("timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf", "model.safetensors");

/// A hub and its cache. A repository is `OWNER/NAME`, or `OWNER/NAME@REVISION` for a branch, tag or commit.
#[derive(Clone)]
pub struct Hub {
    cache: PathBuf,
    client: Client,
    offline: bool,
}

impl Hub {
    /// Reads the variables for the cache, the endpoint, the token, proxies and working offline, with
    /// the meanings and defaults that `huggingface_hub` gives them.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| env::var(name).ok())
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = |name: &str| {
            lookup(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let is_set = |name| {
            variable(name)
                .is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase()))
        };
        let folder = |name| {
            let path = PathBuf::from(variable(name)?);
            match (path.strip_prefix("~"), variable("HOME")) {
                (Ok(rest), Some(home)) => Some(Path::new(&home).join(rest)),
                _ => Some(path),
            }
        };
        let user_cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        let home = folder("HF_HOME").or_else(|| Some(user_cache?.join("huggingface")));
        let in_home = |name| Some(home.as_ref()?.join(name));
        let cache = folder("HF_HUB_CACHE")
            .or_else(|| folder("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| in_home("hub"));
        let stored = || {
            Some(
                fs::read_to_string(folder("HF_TOKEN_PATH").or_else(|| in_home("token"))?)
                    .ok()?
                    .trim()
                    .to_owned(),
            )
        };
        let token =
            variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(stored);
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_uppercase()));
        let client = Client {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: token
                .filter(|token| !token.is_empty() && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            proxies: ["http_proxy", "https_proxy"]
                .map(|name| either_case(name).or_else(|| either_case("all_proxy"))),
            no_proxy: either_case("no_proxy").unwrap_or_default(),
        };
        let cache = cache.ok_or_else(|| {
            Error::invalid("there is nowhere to cache weights: set HF_HOME or HOME")
        })?;
        Ok(Self {
            cache,
            client,
            offline: is_set("HF_HUB_OFFLINE") || is_set("TRANSFORMERS_OFFLINE"),
        })
    }

    /// One revision of a model's repository. Nothing is asked of the hub yet.
    pub fn repository(&self, name: &str) -> Result<Repository> {
        Repository::new((!self.offline).then(|| self.client.clone()), &self.cache, name)
    }

    /// The cached copy of `file`, if there is one.
    pub fn cached(&self, repository: &str, file: &str) -> Result<Option<PathBuf>> {
        self.repository(repository)?.cached(file)
    }

    /// As [`Repository::fetch`], for a single file.
    pub fn fetch(
        &self,
        repository: &str,
        file: &str,
        on_progress: &mut dyn FnMut(u64, Option<u64>),
    ) -> Result<PathBuf> {
        self.repository(repository)?.fetch(file, on_progress)
    }
}

/// Leaves the token and the proxies' passwords out.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("cache", &self.cache).finish_non_exhaustive()
    }
}
