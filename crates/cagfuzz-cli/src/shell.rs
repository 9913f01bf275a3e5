//! Words as a shell reads and writes them.

use std::ffi::OsStr;

use cagfuzz::{Error, Result, Setting};

/// Splits `text` as a shell would.
pub(crate) fn split(text: &str) -> Result<Vec<String>> {
    shlex::split(text)
        .ok_or_else(|| Error::invalid(format!("`{text}` has a quote that is never closed")))
}

/// The flag for a spec's `key`.
pub(crate) fn flag(key: &str) -> String {
    format!("--{}", key.replace('_', "-"))
}

/// Some settings as flags, ready to be pasted.
pub(crate) fn as_flags(settings: &[Setting]) -> String {
    let words = settings.iter().flat_map(|own| match (own.name, own.value.as_deref()) {
        ("bgr", Some("false")) => vec![flag("rgb")],
        (name, None | Some("true")) => vec![flag(name)],
        (name, Some(value)) => vec![flag(name), value.into()],
    });
    let text = String::from_utf8_lossy(&line(words)).into_owned();
    if settings.iter().any(|own| own.value.is_some()) { format!("`{text}`") } else { text }
}

/// One line that a POSIX shell reads back as exactly these words.
pub(crate) fn line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let quote = |word: &[u8]| {
        if !word.is_empty()
            && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_=/.,:+@".contains(byte))
        {
            return word.to_vec();
        }
        [
            &b"'"[..],
            &word.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&b"'\\''"[..]),
            b"'",
        ]
        .concat()
    };
    words
        .into_iter()
        .map(|word| quote(word.as_ref().as_encoded_bytes()))
        .collect::<Vec<_>>()
        .join(&b' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_shell_reads_back_every_word() {
        let words =
            ["", "a b", "it's", "$(echo x)`y`", "new\nline", "*", "~", "\\", "!;#\"é", "--out=a/b"];
        let script = format!("printf '%s\\0' {}", String::from_utf8(line(words)).unwrap());
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(
            Vec::from_iter(String::from_utf8(output.stdout).unwrap().split_terminator('\0')),
            words
        );
    }
}
