//! What a user gave a command, in flags and in any `--config` file, as the settings of a spec.

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use cagfuzz::spec::{Job, Settings, read_settings};
use cagfuzz::{Error, Result, Spec};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Value, json};

use crate::{flags, shell};

/// The settings whose value may be a second model, followed by flags of its own.
const MODELS: [&str; 6] = ["witness", "against", "surrogate", "transfer_to", "before", "model"];

pub(crate) struct Given {
    typed: Settings,
    /// Empty if there is no file.
    config: (PathBuf, Settings),
}

impl Given {
    /// `command` must have been built, so that it has the flags that every command takes.
    pub(crate) fn new(command: &Command, matches: &ArgMatches) -> Result<Self> {
        let mut typed = typed(command, matches);
        let path = typed
            .remove("config")
            .and(matches.try_get_raw("config").ok().flatten().and_then(Iterator::last));
        let settings =
            path.map(|path| read_settings(path.as_ref())).transpose()?.unwrap_or_default();
        let settings =
            settings.into_iter().map(|(key, value)| (key.replace('-', "_"), value)).collect();
        Ok(Self { typed, config: (path.unwrap_or_default().into(), settings) })
    }

    /// Takes out the values of a setting that is the command's own, and no spec's.
    pub(crate) fn take_all<T: FromStr<Err: Display>>(&mut self, key: &str) -> Result<Vec<T>> {
        let stored = self.config.1.remove(key);
        let values = self.typed.remove(key).or(stored).map_or(Vec::new(), items);
        let parse = |value: Value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            text.parse().map_err(|cause| {
                Error::invalid(format!(
                    "`{text}` is refused: {cause}; correct {}",
                    shell::flag(key)
                ))
            })
        };
        values.into_iter().map(parse).collect()
    }

    pub(crate) fn take<T: FromStr<Err: Display>>(&mut self, key: &str) -> Result<Option<T>> {
        Ok(self.take_all(key)?.pop())
    }

    /// The rest, as the spec of the job called `name`. Flags win over the file.
    pub(crate) fn spec(self, name: &str) -> Result<Spec> {
        let (path, mut stored) = self.config;
        stored.retain(|key, _| !self.typed.contains_key(key));
        let lay = |spec: Spec, settings, folder| spec.with(nested(settings, name, folder)?, folder);
        let spec =
            lay(Spec::new(Job::named(name)?), stored, path.parent().unwrap_or(Path::new("")));
        lay(spec.map_err(|cause| Error::file(&path, cause))?, self.typed, Path::new(""))
    }
}

fn typed(command: &Command, matches: &ArgMatches) -> Settings {
    // A path need not be UTF-8; this is how serde writes one that is not.
    let value =
        |word: &OsStr| word.to_str().map_or_else(|| json!({"Unix": word.as_bytes()}), Value::from);
    let setting = |flag: &Arg| {
        let name = flag.get_id().as_str();
        let mut values = matches.try_get_raw(name).ok()??.map(value);
        let value = if matches!(flag.get_action(), ArgAction::Append) {
            values.collect()
        } else {
            values.next_back()?
        };
        let setting = if name == "rgb" {
            ("bgr".into(), false.into())
        } else {
            (name.replace('-', "_"), value)
        };
        (matches.value_source(name) == Some(ValueSource::CommandLine)).then_some(setting)
    };
    command.get_arguments().filter_map(setting).collect()
}

fn items(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { vec![value] }
}

/// `settings`, with a table for each value that is itself a line of flags.
fn nested(mut settings: Settings, job: &str, folder: &Path) -> Result<Settings> {
    let has_own_model = !["replay", "transfer", "metrics"].contains(&job);
    for (key, value) in &mut settings {
        let is_model = MODELS.contains(&key.as_str()) && !(key == "model" && has_own_model);
        for item in match value {
            Value::Array(items) => items.as_mut_slice(),
            value => std::slice::from_mut(value),
        } {
            let Some(text) = item.as_str() else { continue };
            let table = match text.find(" --").filter(|_| is_model && !folder.join(text).exists()) {
                Some(at) => parse(flags::model(), &text[at..], ("model", text[..at].trim_end())),
                None if key == "setup" => parse(flags::search(), text, ("name", text))
                    .and_then(|own| nested(own, job, folder)),
                None => continue,
            };
            *item = table
                .map_err(|cause| Error::context(format!("{} '{text}'", shell::flag(key)), cause))?
                .into();
        }
    }
    Ok(settings)
}

/// The settings in a `line` of these `flags`, and one `more`.
fn parse(flags: Vec<Arg>, line: &str, more: (&str, &str)) -> Result<Settings> {
    let flags = flags.into_iter().filter(|flag| flag.get_id() != more.0);
    let mut command = Command::new("flags")
        .args(flags)
        .args_override_self(true)
        .no_binary_name(true)
        .disable_help_flag(true);
    let matches = command.try_get_matches_from_mut(shell::split(line)?).map_err(|cause| {
        // Its advice on usage would be about a command that does not exist.
        let text = cause.to_string();
        let paragraph = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        Error::invalid(Vec::from_iter(paragraph.split_whitespace()).join(" "))
    })?;
    Ok(typed(&command, &matches).into_iter().chain([(more.0.into(), more.1.into())]).collect())
}
