//! Groups of flags that several commands share, and what they are turned into.

mod companion;
pub(crate) mod config;
mod data;
mod gate;
mod model;
mod search;
mod task;
mod words;

use std::fs;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use cagfuzz::{Error, ImageShape, Result};

pub(crate) use companion::Companion;
pub(crate) use data::{DataArgs, class_names_of};
pub(crate) use gate::{GateArgs, open_gate};
pub(crate) use model::{ModelArgs, NormalizationArgs, Subject};
pub(crate) use search::{GeneratorName, Preset, SchedulerName, SearchArgs, SearchName, name_of};
pub(crate) use task::{OracleName, TaskArgs};
use words::first_line;
pub(crate) use words::{parse_words, shell_line, split_words, without_flag};

pub(crate) fn threads(text: &str) -> Result<NonZeroU16> {
    let count = text.parse().ok().filter(|count: &NonZeroU16| count.get() <= 1024);
    count.ok_or_else(|| Error::invalid("give a number from 1 to 1024"))
}

/// Reads `CxHxW`.
pub(crate) fn image_shape(text: &str) -> Result<ImageShape> {
    let sides: Option<Vec<usize>> =
        text.split(['x', ',']).map(|side| side.trim().parse().ok()).collect();
    match sides.as_deref() {
        Some(&[channels, height, width]) => ImageShape::new(channels, height, width),
        _ => Err(Error::invalid("give channels, height and width, as in 3x224x224")),
    }
}

/// Finds out before minutes of training, not after, that `out` cannot or must not be written.
/// A file that is already there is replaced only if it `is_same_kind`.
pub(crate) fn check_output_file(out: &Path, is_same_kind: impl Fn(&Path) -> bool) -> Result<()> {
    if out.is_dir() || out.file_name().is_none() {
        return Err(Error::file(out, "is a folder; give `--out` the name of a file"));
    }
    if out.exists() && !is_same_kind(out) {
        return Err(Error::file(
            out,
            "is another kind of file, and is left as it is; give `--out` another name",
        ));
    }
    let folder = Path::new(".").join(out.parent().unwrap_or(Path::new("")));
    let probe = fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
    probe.map(drop).map_err(|cause| Error::file(out, format!("cannot be written: {cause}")))
}

/// The file beside `out` whose name goes on with `.ending`.
pub(crate) fn beside(out: &Path, ending: &str) -> PathBuf {
    let mut name = out.as_os_str().to_owned();
    name.push(format!(".{ending}"));
    name.into()
}
