use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use cagfuzz_core::{Error, Fingerprint, Result};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::{OrBackend, WeightsFile};

const KIND: &str = "checkpoint";
const FORMAT: u32 = 1;
/// The least time between checkpoints. When they fall has no effect on the result.
const INTERVAL: Duration = Duration::from_secs(5);
/// A slow checkpoint is followed by this many times as much training.
const TRAINING_PER_CHECKPOINT: u32 = 30;

#[derive(Serialize, Deserialize)]
struct Header {
    training: String,
    /// Absent where `training` covers every image, and from the first release's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    images: Option<String>,
    step: usize,
}

/// Keeps a training's tensors in a file as it goes. With no file, it does nothing.
#[derive(Debug)]
pub struct Checkpoints {
    path: Option<PathBuf>,
    training: Fingerprint,
    images: Option<String>,
    due: Instant,
}

impl Checkpoints {
    /// `training` identifies the data and every setting.
    pub fn new(path: Option<PathBuf>, training: Fingerprint) -> Self {
        Self { path, training, images: None, due: Instant::now() }
    }

    /// Adds the contents of the data, of which `training` covers only a sample.
    #[must_use]
    pub fn of_images(self, images: Fingerprint) -> Self {
        Self { images: Some(images.to_string()), ..self }
    }

    /// The steps that were done at the last checkpoint, and its tensors, if there is one.
    pub fn last(&self) -> Result<Option<(usize, Saved)>> {
        let Some(path) = self.path.as_ref().filter(|path| path.exists()) else {
            return Ok(None);
        };
        let file = WeightsFile::read(path)?;
        let is_own = |header: &Header| {
            header.training == self.training.to_string()
                && (header.images.is_none() || header.images == self.images)
        };
        match file.header::<Header>(KIND, FORMAT)? {
            Some(header) if is_own(&header) => Ok(Some((header.step, Saved(file)))),
            _ => Err(file.error("is the checkpoint of a training with other data or settings; give the same ones, or remove it")),
        }
    }

    /// Copies the last checkpoint into `state`, and returns the steps that were done by then.
    pub fn resume(&self, state: &[Tensor]) -> Result<usize> {
        self.last()?.map_or(Ok(0), |(step, saved)| saved.copy_into(state).map(|()| step))
    }

    /// Whether it is time for another.
    pub fn is_due(&self) -> bool {
        self.path.is_some() && Instant::now() >= self.due
    }

    /// Writes `state` as it is after `step` steps.
    pub fn save(&mut self, step: usize, state: Vec<Tensor>) -> Result<()> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        let started = Instant::now();
        let named: Vec<_> = state
            .into_iter()
            .enumerate()
            .map(|(place, tensor)| (place.to_string(), tensor))
            .collect();
        WeightsFile::write(
            path,
            KIND,
            FORMAT,
            &Header { training: self.training.to_string(), images: self.images.clone(), step },
            &named,
        )?;
        self.due = Instant::now() + INTERVAL.max(started.elapsed() * TRAINING_PER_CHECKPOINT);
        Ok(())
    }

    /// Removes the file, once the result is safe.
    pub fn remove(self) -> Result<()> {
        match self.path.as_ref().map(|path| (path, std::fs::remove_file(path))) {
            Some((path, Err(cause))) if cause.kind() != ErrorKind::NotFound => {
                Err(Error::file(path, Error::context("cannot be removed", cause)))
            }
            _ => Ok(()),
        }
    }
}

/// The tensors of one checkpoint.
#[derive(Debug)]
pub struct Saved(WeightsFile);

impl Saved {
    /// Overwrites each of `state` with the tensor that was saved in its place.
    pub fn copy_into(mut self, state: &[Tensor]) -> Result<()> {
        let _no_grad = tch::no_grad_guard();
        state.iter().enumerate().try_for_each(|(place, tensor)| {
            tensor
                .shallow_clone()
                .f_copy_(&self.0.take(&place.to_string(), &tensor.size())?)
                .or_backend()
        })
    }
}
