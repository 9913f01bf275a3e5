//! Text files in the encodings that editors and spreadsheets write.

use std::fs;
use std::path::Path;

use cagfuzz_core::{Error, Result};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::files::unreadable;
use crate::limits;

/// Reads a text file in UTF-8, UTF-16 or Windows-1252, with every line ending turned into `\n`.
#[doc(hidden)]
pub fn read_text(path: &Path) -> Result<String> {
    let metadata = fs::metadata(path).map_err(unreadable(path))?;
    if !metadata.is_file() {
        return Err(Error::file(path, "is not a regular file; pass a text file"));
    }
    limits::check_bytes("its text", metadata.len(), limits::TEXT_BYTES)
        .map_err(|cause| Error::file(path, cause + "; split it"))?;
    let bytes = fs::read(path).map_err(unreadable(path))?;
    let (encoding, mark) = encoding_of(&bytes);
    let text = encoding
        .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
        .filter(|text| !text.contains(is_binary))
        .ok_or_else(|| Error::file(path, "is damaged or is not text; save it as UTF-8"))?;
    // Python's csv module doubles the carriage return on Windows; DOS tools end with Ctrl-Z.
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    Ok(text.replace(['\u{feff}', '\u{200b}', '\u{1a}'], ""))
}

/// Whether a file that starts with these bytes may be text.
pub(crate) fn starts_like_text(start: &[u8]) -> bool {
    let (encoding, mark) = encoding_of(start);
    !encoding.decode_without_bom_handling(&start[mark..]).0.contains(is_binary)
}

fn is_binary(character: char) -> bool {
    character < ' ' && !matches!(character, '\t' | '\n' | '\r' | '\x0c' | '\x1a')
}

/// The encoding, and the length of its byte order mark.
fn encoding_of(bytes: &[u8]) -> (&'static Encoding, usize) {
    Encoding::for_bom(bytes).unwrap_or_else(|| match bytes {
        [1..=127, 0, 1..=127, 0, ..] => (UTF_16LE, 0),
        [0, 1..=127, 0, 1..=127, ..] => (UTF_16BE, 0),
        _ if str::from_utf8(bytes).is_ok() => (UTF_8, 0),
        _ => (WINDOWS_1252, 0),
    })
}

/// A value from a file, made short and printable for a message.
pub(crate) fn quoted(value: &str) -> String {
    const SHOWN: usize = 80;
    let shown: String = value.chars().take(SHOWN).collect();
    let more = if shown.len() < value.len() { "..." } else { "" };
    format!("`{}{more}`", shown.replace(char::is_control, " "))
}

/// The first few of `values`, quoted, for a message.
pub(crate) fn listed<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 8;
    let mut values = values.into_iter().map(|value| quoted(value.as_ref()));
    let shown: Vec<_> = values.by_ref().take(SHOWN).collect();
    shown.join(", ") + if values.next().is_some() { ", ..." } else { "" }
}

/// A value for a flag that is meant to be pasted.
pub(crate) fn for_shell(word: &str) -> String {
    if word.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace(char::is_control, " ").replace('\'', r"'\''"))
}

/// Lower-case letters and digits only, so that `File name` and `file_name` are one heading.
pub(crate) fn simplified(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
