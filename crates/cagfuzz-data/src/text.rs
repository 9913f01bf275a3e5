//! Text files in the encodings that editors and spreadsheets write.

use std::borrow::Cow;
use std::fs;
use std::io::{self, Read};
use std::path::Path;

use cagfuzz_core::{Error, Result};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use crate::files::unreadable;
use crate::limits;

/// Reads a text file in any usual encoding, with every line ending turned into `\n`.
#[doc(hidden)]
pub fn read_text(path: &Path) -> Result<String> {
    let metadata = fs::metadata(path).map_err(unreadable(path))?;
    if !metadata.is_file() {
        return Err(Error::file(path, "is not a regular file; pass a text file"));
    }
    limits::check_bytes("its text", metadata.len(), limits::TEXT_BYTES)
        .map_err(|cause| Error::file(path, cause + "; split it"))?;
    let bytes = fs::read(path).map_err(unreadable(path))?;
    let (text, malformed) = decode(&bytes);
    if malformed || text.contains(is_binary) {
        return Err(Error::file(path, "is damaged or is not text; save it as UTF-8"));
    }
    // Python's csv module doubles the carriage return on Windows; DOS tools end with Ctrl-Z.
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    Ok(text.replace(['\u{feff}', '\u{200b}', '\u{1a}'], ""))
}

/// Enough of a text file to hold its first line.
pub(crate) fn start_of_text(path: &Path) -> io::Result<String> {
    let mut start = Vec::new();
    fs::File::open(path)?.take(1 << 16).read_to_end(&mut start)?;
    Ok(decode(&start).0.replace('\r', "\n"))
}

/// Whether a file that starts with these bytes may be text.
pub(crate) fn starts_like_text(start: &[u8]) -> bool {
    !decode(start).0.contains(is_binary)
}

fn is_binary(character: char) -> bool {
    character < ' ' && !matches!(character, '\t' | '\n' | '\r' | '\x0c' | '\x1a')
}

/// The text, and whether any of it was malformed.
fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    // A few accents are too little to guess by, and a Western domain settles them as Windows-1252.
    let (text, _, malformed) = detector.guess(Some(b"fr"), Utf8Detection::Allow).decode(bytes);
    (text, malformed)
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

/// Lower-case letters and digits only, so that `File name` and `file_name` are one heading.
pub(crate) fn simplified(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
