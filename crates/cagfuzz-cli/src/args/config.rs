//! `--config FILE.toml`: each key is a long flag, and is added to the command line unless it is there already.

use std::ffi::OsString;
use std::path::Path;

use cagfuzz::{Error, Result};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use toml::{Table, Value};

/// The flags whose values may be paths.
const PATHS: [&str; 14] = [
    "image-folder",
    "findings",
    "state-dict",
    "model",
    "data",
    "train",
    "out",
    "aeg",
    "prepared",
    "surrogate",
    "against",
    "transfer-to",
    "features",
    "classes",
];
/// Of those, the ones that name a file only if there is one.
const PATHS_OR_NAMES: [&str; 2] = ["features", "classes"];

/// `words`, with any `--config` replaced by the flags in its file.
pub(crate) fn expand(mut cli: Command, words: Vec<OsString>) -> Result<Vec<OsString>> {
    cli.build();
    let Ok(typed) = cli.clone().ignore_errors(true).try_get_matches_from(&words) else {
        return Ok(words);
    };
    let Some((command, typed)) =
        typed.subcommand().and_then(|(name, typed)| Some((cli.find_subcommand(name)?, typed)))
    else {
        return Ok(words);
    };
    let Ok(Some(path)) = typed.try_get_one::<std::path::PathBuf>("config") else {
        return Ok(words);
    };
    let table: Table = cagfuzz::data::read_text(path)?
        .parse()
        .map_err(|cause| Error::file(path, format!("is not TOML: {cause}")))?;
    let mut added = Vec::new();
    for (key, value) in &table {
        let name = key.replace('_', "-");
        let flag = command.get_arguments().find(|flag| {
            flag.get_long() == Some(&name) && !["config", "help"].contains(&name.as_str())
        });
        let flag = flag.ok_or_else(|| {
            Error::file(
                path,
                format!("`{key}` is not a flag of `{}`; --help lists them", command.get_name()),
            )
        })?;
        if typed.value_source(flag.get_id().as_str()) != Some(ValueSource::CommandLine) {
            let own = words_for(flag, &name, value, path.parent().unwrap_or(Path::new("")));
            added.extend(own.map_err(|cause| Error::file(path, format!("`{key}` {cause}")))?);
        }
    }
    // They go first, so that a typed flag such as `--rgb` overrides its opposite.
    let mut expanded = super::without_flag(&words, "config");
    let first = expanded.iter().skip(1).position(|word| word == command.get_name());
    let first = first.map_or(expanded.len(), |name| name + 2);
    expanded.splice(first..first, added);
    Ok(expanded)
}

/// Relative paths are taken from `folder`, the file's own.
fn words_for(
    flag: &Arg,
    name: &str,
    value: &Value,
    folder: &Path,
) -> Result<Vec<OsString>, String> {
    if matches!(flag.get_action(), ArgAction::SetTrue) {
        let set = value.as_bool().ok_or("takes true or false")?;
        return Ok(Vec::from_iter(set.then(|| format!("--{name}").into())));
    }
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        _ => Err("takes a text or a number, or a list of those"),
    };
    let mut texts = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .map(text)
        .collect::<Result<Vec<_>, _>>()?;
    if !matches!(flag.get_action(), ArgAction::Append) {
        texts = vec![texts.join(",")];
    }
    let word = |text: String| {
        let is_path = PATHS.contains(&name)
            && !text.starts_with("hf:")
            && (!PATHS_OR_NAMES.contains(&name) || folder.join(&text).exists());
        let mut word = OsString::from(format!("--{name}="));
        word.push(if is_path { folder.join(text).into_os_string() } else { text.into() });
        // Checked here, so that the message can name the file.
        let alone = Arg::new("value")
            .long(name.to_owned())
            .value_parser(flag.get_value_parser().clone())
            .value_delimiter(flag.get_value_delimiter());
        let checked =
            Command::new("config").no_binary_name(true).arg(alone).try_get_matches_from([&word]);
        checked.map(|_| word).map_err(|cause| format!("is refused: {}", super::first_line(&cause)))
    };
    texts.into_iter().map(word).collect()
}
