//! Moving a graph's weights: from random ones, or on from a model's own.

mod learner;
mod roles;
mod trainer;
mod tuner;

use std::f64::consts::PI;

use cagfuzz_core::{Error, Result};

pub use trainer::{Trainer, TrainingStep};
pub use tuner::Tuner;

/// The share of steps over which the learning rate rises.
const WARM_UP: f64 = 0.25;

/// The share of the peak learning rate at `step`: a straight rise, then half a cosine down.
fn one_cycle(step: usize, steps: usize) -> f64 {
    let done = (step as f64 + 0.5) / steps as f64;
    if done < WARM_UP {
        return done / WARM_UP;
    }
    0.5 + 0.5 * (PI * (done - WARM_UP) / (1.0 - WARM_UP)).cos()
}

fn check_rate(rate: f64) -> Result<()> {
    if rate.is_finite() && rate > 0.0 {
        return Ok(());
    }
    Err(Error::invalid(format!("the learning rate must be above 0, not {rate}")))
}

fn diverged(step: usize) -> Error {
    Error::invalid(format!(
        "the loss is not finite at step {step}; lower the learning rate or check the normalisation"
    ))
}
