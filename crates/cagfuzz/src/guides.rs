use std::collections::BTreeMap;

use cagfuzz_core::{Feedback, Result, State, Trials};

/// Keeps a mutant that is nearer to failing than any before it of the same seed and generator.
#[derive(Debug, Clone, Default)]
pub struct MarginGuide {
    /// The lowest margin so far, by seed and generator.
    lowest: BTreeMap<(usize, Option<usize>), f32>,
}

impl MarginGuide {
    /// The margin that a row must go below: its generator's record, else its seed's own.
    fn record(&self, trials: &Trials, row: usize) -> Option<f32> {
        let trial = trials.rows()[row];
        [trial.generator, None]
            .iter()
            .find_map(|&generator| self.lowest.get(&(trial.seed, generator)).copied())
    }

    fn gain(&self, trials: &Trials, row: usize) -> f64 {
        self.record(trials, row)
            .map_or(0.0, |record| f64::from(record - trials.margin(row)).max(0.0))
    }
}

impl Feedback for MarginGuide {
    fn name(&self) -> String {
        "margin".into()
    }

    fn replaces_parent(&self) -> bool {
        true
    }

    fn gains(&self, trials: &Trials) -> Result<Vec<f64>> {
        Ok((0..trials.rows().len()).map(|row| self.gain(trials, row)).collect())
    }

    fn commit(&mut self, trials: &Trials) -> Result<Vec<f64>> {
        let mut gains = Vec::new();
        for (row, trial) in trials.rows().iter().enumerate() {
            gains.push(self.gain(trials, row));
            let lowest = self.record(trials, row).unwrap_or(f32::INFINITY).min(trials.margin(row));
            self.lowest.insert((trial.seed, trial.generator), lowest);
        }
        Ok(gains)
    }

    fn save(&self) -> Result<State> {
        State::of(&self.lowest)
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.lowest = state.read()?;
        Ok(())
    }
}
