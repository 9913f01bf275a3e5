//! The one place that tells from a model's values what they are.

use cagfuzz_core::{Error, Result, advice};

use super::{LEAST_NORMAL_LOG, Scores};

/// How far rounding may take a probability below 0.
const BELOW: f32 = 1e-6;
/// How far rounding, in 16 bits too, may take a probability above 1, or a sum away from it.
const ROUNDING: f32 = 5e-3;
/// A probability this near to 0 or 1 is at the end of its range, or has been clipped there.
const END: f32 = 0.101;
/// The least that a score must move to show more than a bias.
const MOVEMENT: f32 = 0.05;

/// What some batches of a model's outputs have shown.
#[derive(Debug, Clone)]
pub(crate) struct Seen {
    /// The least and greatest value of each score.
    ranges: Vec<[f32; 2]>,
    sums_to_one: bool,
    powers_sum_to_one: bool,
    sums_to_hundred: bool,
}

impl Seen {
    pub(crate) fn nothing(width: usize) -> Self {
        let ranges = vec![[f32::INFINITY, f32::NEG_INFINITY]; width];
        Self { ranges, sums_to_one: true, powers_sum_to_one: true, sums_to_hundred: width > 1 }
    }

    /// Takes in a batch, row after row. A row with a NaN or an overflow tells nothing.
    pub(crate) fn add(&mut self, batch: &[f32]) {
        let rows = batch.chunks_exact(self.ranges.len());
        let rows = Vec::from_iter(rows.filter(|row| is_legible(row)));
        for row in &rows {
            for ([least, most], &value) in self.ranges.iter_mut().zip(*row) {
                (*least, *most) = (least.min(value), most.max(value));
            }
        }
        self.sums_to_one &= sum_to_one(&rows, |value| value);
        self.sums_to_hundred &=
            rows.iter().all(|row| (row.iter().sum::<f32>() - 100.0).abs() < 0.01);
        self.powers_sum_to_one &= sum_to_one(&rows, f32::exp);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.least() > self.most()
    }

    pub(crate) fn least(&self) -> f32 {
        self.ranges.iter().map(|range| range[0]).fold(f32::INFINITY, f32::min)
    }

    pub(crate) fn most(&self) -> f32 {
        self.ranges.iter().map(|range| range[1]).fold(f32::NEG_INFINITY, f32::max)
    }

    /// What the values could be.
    pub(crate) fn form(&self) -> Scores {
        let single = self.ranges.len() == 1;
        if self.is_empty() || self.most() > 1.0 + ROUNDING {
            Scores::Logits
        } else if self.least() >= -BELOW {
            if single || self.sums_to_one { Scores::Probabilities } else { Scores::Sigmoids }
        } else if self.most() <= ROUNDING && (single || self.powers_sum_to_one) {
            Scores::LogProbabilities
        } else {
            Scores::Logits
        }
    }

    /// Refuses values that reach 100 and no further, or whose every row sums to 100.
    pub(crate) fn check_not_percentages(&self, at_any_size: bool) -> Result<()> {
        let is_hundred = |value: f32| (value / 100.0 - 1.0).abs() <= ROUNDING;
        let bounded = at_any_size && is_hundred(self.most());
        if !self.is_empty() && self.least() >= -BELOW && (bounded || self.sums_to_hundred) {
            return Err(Error::invalid("gives percentages").advise(advice!(
                "export it without the factor of 100, or give {} if they are logits",
                scores = "logits"
            )));
        }
        Ok(())
    }

    /// Whether no further values could show them to be anything but logits.
    pub(crate) fn proves_logits(&self) -> bool {
        !self.is_empty() && self.form() == Scores::Logits
    }

    /// Whether they are logarithms too low to have been probabilities, and so as exact as any logits.
    pub(crate) fn are_exact_logs(&self) -> bool {
        let is_low = (f64::MIN..2.0 * LEAST_NORMAL_LOG).contains(&self.least().into());
        self.form() == Scores::LogProbabilities && self.ranges.len() > 1 && is_low
    }

    /// The furthest that one score has moved, as a probability.
    fn swing(&self) -> f32 {
        let logs = self.form() == Scores::LogProbabilities;
        let swing =
            |&[least, most]: &[f32; 2]| if logs { most.exp() - least.exp() } else { most - least };
        self.ranges.iter().map(swing).fold(0.0, f32::max)
    }

    pub(crate) fn moves(&self) -> bool {
        self.swing() > MOVEMENT
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.swing() <= BELOW
    }

    /// Their [form](Self::form), if logits could not have that by chance, and else `Logits`.
    ///
    /// Where the layers are `hidden`, values are all that there is to go by, so fewer signs will do.
    pub(crate) fn verdict(&self, hidden: bool) -> Scores {
        let (form, single) = (self.form(), self.ranges.len() == 1);
        let spans = self.swing() >= 1.0 - 2.0 * END;
        let shown = match form {
            Scores::LogProbabilities if single => spans && self.most() >= -ROUNDING,
            Scores::LogProbabilities => hidden || self.moves(),
            Scores::Probabilities if !single => self.moves() || (hidden && self.least() > 0.0),
            _ => {
                let saturates = self.most() >= 1.0 - ROUNDING && (single || !self.is_constant());
                spans || (hidden && saturates)
            }
        };
        if shown { form } else { Scores::Logits }
    }
}

pub(super) fn is_legible(row: &[f32]) -> bool {
    row.iter().all(|&value| value < f32::INFINITY) && row.iter().any(|&value| value > f32::MIN)
        || row == [f32::NEG_INFINITY]
}

/// Whether nine in ten hold. A softmax that is spelled out can lose a row to underflow.
pub(super) fn mostly(checks: impl Iterator<Item = bool>) -> bool {
    let (held, all) =
        checks.fold((0, 0), |(held, all), holds| (held + usize::from(holds), all + 1));
    10 * held >= 9 * all
}

/// Whether the `share`s of each row sum to 1, or would if they had not been clipped.
fn sum_to_one(rows: &[&[f32]], share: fn(f32) -> f32) -> bool {
    let all = || rows.iter().flat_map(|row| row.iter().copied().map(share));
    let (least, most) = (all().fold(1.0, f32::min), all().fold(0.0, f32::max));
    let floor = if least <= END { least } else { 0.0 };
    let sums = rows.iter().map(|row| {
        let shares = || row.iter().copied().map(share);
        let sum: f32 = shares().sum();
        let unclipped: f32 = shares().filter(|&share| share > floor).sum();
        let capped = most >= 1.0 - END && shares().any(|share| share >= most);
        let whole =
            (capped || sum >= 1.0 - ROUNDING) && (END..=1.0 + ROUNDING).contains(&unclipped);
        (sum > 0.0).then_some(whole || (sum - 1.0).abs() <= ROUNDING)
    });
    mostly(sums.flatten())
}
