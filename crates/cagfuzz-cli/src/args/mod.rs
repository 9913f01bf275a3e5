//! Groups of flags that several commands share, and what they are turned into.

mod companion;
pub(crate) mod config;
mod data;
mod gate;
mod model;
mod search;
mod task;
mod words;

use std::num::NonZeroU16;

use cagfuzz::{Error, ImageShape, Result};

pub(crate) use companion::Companion;
pub(crate) use data::DataArgs;
pub(crate) use gate::{GateArgs, open_gate};
pub(crate) use model::{ForceArg, ModelArgs, NormalizationArgs};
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
