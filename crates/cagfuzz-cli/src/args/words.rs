//! Command lines as data: parsed from a text, edited, and written for a shell.

use std::ffi::{OsStr, OsString};

use cagfuzz::{Error, Result};
use clap::{Args, Command, FromArgMatches};

/// Splits `text` as a shell would.
pub(crate) fn split_words(text: &str) -> Result<Vec<String>> {
    shlex::split(text)
        .ok_or_else(|| Error::invalid(format!("`{text}` has a quote that is never closed")))
}

/// Reads one group of flags.
pub(crate) fn parse_words<T: Args + FromArgMatches>(words: Vec<String>) -> Result<T> {
    let command = T::augment_args(
        Command::new("flags").args_override_self(true).no_binary_name(true).disable_help_flag(true),
    );
    let parsed =
        command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|cause| Error::invalid(first_line(&cause)))
}

/// What clap has to say, without its advice on usage.
pub(super) fn first_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraph = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    paragraph.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `words` without any `--name VALUE` or `--name=VALUE`.
pub(crate) fn without_flag(words: &[OsString], name: &str) -> Vec<OsString> {
    let (alone, joined) = (format!("--{name}"), format!("--{name}="));
    let (mut kept, mut rest) = (Vec::new(), words.iter());
    while let Some(word) = rest.next() {
        if *word == *alone {
            rest.next();
        } else if !word.as_encoded_bytes().starts_with(joined.as_bytes()) {
            kept.push(word.clone());
        }
    }
    kept
}

/// One line that a POSIX shell reads back as exactly these words.
pub(crate) fn shell_line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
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
        let script = format!("printf '%s\\0' {}", String::from_utf8(shell_line(words)).unwrap());
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(
            Vec::from_iter(String::from_utf8(output.stdout).unwrap().split_terminator('\0')),
            words
        );
    }
}
