//! The bytes of saved state: a signature, a version, little-endian lists, and a BLAKE3 checksum.

use std::fs;
use std::io::Write;
use std::path::Path;

use cagfuzz_core::{Error, Fingerprint, Layout, Result, write_atomically};

const VERSION: u8 = 1;

pub(crate) trait Number: Copy {
    const BYTES: usize = size_of::<Self>();
    fn put(self, bytes: &mut Vec<u8>);
    fn get(bytes: &[u8]) -> Option<Self>;
}

macro_rules! numbers {
    ($($kind:ty),*) => {$(
        impl Number for $kind {
            fn put(self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_le_bytes());
            }

            fn get(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(Self::from_le_bytes)
            }
        }
    )*};
}
numbers!(u8, u64, i128, f32, f64);

/// `fingerprint`, and then all of `values`.
pub(crate) fn fingerprint_with<T: Number>(fingerprint: Fingerprint, values: &[T]) -> Fingerprint {
    let mut bytes = Vec::new();
    values.chunks(1 << 14).fold(fingerprint, |fingerprint, values| {
        bytes.clear();
        values.iter().for_each(|value| value.put(&mut bytes));
        fingerprint.and(&bytes)
    })
}

/// The model and the layers, as text to be stored and compared.
fn owner(layout: &Layout) -> [(&'static str, String); 2] {
    let layers = layout.layers().iter().fold(Fingerprint::of("layers"), |all, layer| {
        all.and(layer.name()).and((layer.neurons().len() as u64).to_le_bytes())
    });
    [("layout of layers", layers.to_string()), ("model", text_of(layout.model()))]
}

pub(crate) fn text_of(fingerprint: Option<Fingerprint>) -> String {
    fingerprint.map(|fingerprint| fingerprint.to_string()).unwrap_or_default()
}

pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn new(signature: &str, layout: &Layout) -> Self {
        let mut writer = Self([signature.as_bytes(), &[VERSION]].concat());
        owner(layout).iter().for_each(|(_, text)| writer.text(text));
        writer
    }

    pub(crate) fn count(&mut self, count: usize) {
        (count as u64).put(&mut self.0);
    }

    pub(crate) fn list<T: Number>(&mut self, values: impl ExactSizeIterator<Item = T>) {
        self.count(values.len());
        self.0.reserve(values.len() * T::BYTES);
        values.for_each(|value| value.put(&mut self.0));
    }

    pub(crate) fn text(&mut self, text: &str) {
        self.list(text.bytes());
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        let checksum = blake3::hash(&self.0);
        self.0.extend_from_slice(checksum.as_bytes());
        self.0
    }
}

pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Refuses bytes of another kind, version, model or layout, and damaged ones.
    pub(crate) fn new(signature: &str, layout: &Layout, bytes: &'a [u8]) -> Result<Self> {
        let Some([version, rest @ ..]) = bytes.strip_prefix(signature.as_bytes()) else {
            return Err(Error::invalid(format!("this is not a saved {signature}")));
        };
        if *version != VERSION {
            return Err(Error::invalid(format!(
                "the saved state has format {version}, and this release reads {VERSION}; measure again"
            )));
        }
        let (body, checksum) = rest.split_last_chunk::<32>().ok_or_else(damaged)?;
        if blake3::hash(&bytes[..bytes.len() - checksum.len()]) != *checksum {
            return Err(damaged());
        }
        let mut reader = Self(body);
        owner(layout).iter().try_for_each(|(what, text)| reader.expect(what, text))?;
        Ok(reader)
    }

    fn take(&mut self, bytes: usize) -> Result<&'a [u8]> {
        self.0.split_off(..bytes).ok_or_else(damaged)
    }

    pub(crate) fn count(&mut self) -> Result<usize> {
        u64::get(self.take(8)?).and_then(|count| count.try_into().ok()).ok_or_else(damaged)
    }

    pub(crate) fn list<T: Number>(&mut self) -> Result<Vec<T>> {
        let bytes = self.count()?.checked_mul(T::BYTES).ok_or_else(damaged)?;
        Ok(self.take(bytes)?.chunks_exact(T::BYTES).filter_map(T::get).collect())
    }

    pub(crate) fn list_of<T: Number>(&mut self, count: usize) -> Result<Vec<T>> {
        Some(self.list()?).filter(|list| list.len() == count).ok_or_else(damaged)
    }

    pub(crate) fn text(&mut self) -> Result<String> {
        String::from_utf8(self.list()?).map_err(|_| damaged())
    }

    pub(crate) fn expect(&mut self, what: &str, text: &str) -> Result<()> {
        if self.text()? == text {
            return Ok(());
        }
        Err(Error::invalid(format!("the saved state belongs to another {what}; measure again")))
    }
}

pub(crate) fn damaged() -> Error {
    Error::invalid("the saved state is damaged or cut short; measure again")
}

pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |file| {
        file.write_all(bytes).map_err(|cause| Error::unwritable(path, cause))
    })
}

pub(crate) fn read_file<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let bytes = fs::read(path).map_err(|cause| Error::unreadable(path, cause))?;
    parse(&bytes).map_err(|cause| Error::file(path, cause))
}
