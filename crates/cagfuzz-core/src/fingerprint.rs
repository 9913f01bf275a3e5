use std::fmt;
use std::fs::File;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A BLAKE3 hash that identifies a model, a generator or a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub(crate) [u8; 32]);

impl Fingerprint {
    /// The fingerprint of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(*blake3::hash(bytes.as_ref()).as_bytes())
    }

    /// The fingerprint of a file's bytes.
    pub fn of_file(path: impl AsRef<Path>) -> Result<Self> {
        let hash = File::open(&path)
            .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
        hash.map(|hash| Self(*hash.as_bytes())).map_err(|cause| Error::unreadable(path, cause))
    }

    /// The fingerprint of all that came before, then `bytes`. Order and grouping both matter.
    #[must_use]
    pub fn and(self, bytes: impl AsRef<[u8]>) -> Self {
        Self(*blake3::keyed_hash(&self.0, bytes.as_ref()).as_bytes())
    }
}

/// Writes 64 hexadecimal digits.
impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_hash_of_no_bytes() {
        assert_eq!(
            Fingerprint::of([]).to_string(),
            "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262"
        );
    }

    #[test]
    fn grouping_matters() {
        assert_ne!(Fingerprint::of("ab").and("c"), Fingerprint::of("a").and("bc"));
    }
}
