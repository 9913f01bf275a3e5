use std::fmt::Display;
use std::sync::atomic::AtomicBool;

use crate::device::Device;
use cagfuzz_core::{Advice, Setting, Skipped, as_keys};

use super::fields::Settings;
use super::lent::Lent;
use crate::{Event, OnEvent};

/// The front end that a job runs for: it hears of progress, and has its own words for settings.
#[must_use]
pub struct Host<'a> {
    pub(super) on_event: &'a mut OnEvent<'a>,
    pub(super) word: fn(&[Setting]) -> String,
    pub(super) command: String,
    pub(super) stop: Option<&'a AtomicBool>,
    pub(super) lent: Lent,
}

impl<'a> Host<'a> {
    /// One that names settings as a spec does, and is never stopped.
    pub fn new(on_event: &'a mut OnEvent<'a>) -> Self {
        Self { on_event, word: as_keys, command: String::new(), stop: None, lent: Lent::default() }
    }

    /// Sets how warnings and reports write settings, in backticks if they have values.
    pub fn wording(self, word: fn(&[Setting]) -> String) -> Self {
        Self { word, ..self }
    }

    /// Sets what pages give for repeating the job. By default that is the spec, as TOML.
    pub fn command(self, command: impl Into<String>) -> Self {
        Self { command: command.into(), ..self }
    }

    /// Ends a campaign that has a folder after the round during which `stop` is set.
    pub fn stop_when(self, stop: &'a AtomicBool) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// Lends the job parts that are in no file.
    pub fn lending(self, lent: Lent) -> Self {
        Self { lent, ..self }
    }

    pub(super) fn stage(&mut self, name: &str) {
        (self.on_event)(Event::Stage(name));
    }

    pub(super) fn progress(&mut self, done: usize, total: usize) {
        (self.on_event)(Event::Reading { done, total });
    }

    pub(super) fn warn(&mut self, warnings: impl IntoIterator<Item = impl Display>) {
        warnings
            .into_iter()
            .for_each(|warning| (self.on_event)(Event::Warning(&warning.to_string())));
    }

    pub(super) fn skipped(&mut self, images: &[Skipped]) {
        images.iter().for_each(|image| (self.on_event)(Event::Skipped(image)));
    }

    /// `advice` as a sentence.
    pub(super) fn say(&self, advice: Advice) -> String {
        let mut sentence = advice.worded(&self.word) + ".";
        sentence.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        sentence
    }
}

/// What every job has from its spec.
pub(super) struct Common {
    pub(super) seed: u64,
    pub(super) device: Device,
    /// The whole spec, with absolute paths.
    pub(super) spec: Settings,
}
