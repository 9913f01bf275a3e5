use cagfuzz_core::{Error, Matrix, Result};
use serde::Serialize;

use super::Mean;
use crate::logits::{check_labels, is_right, softmax};

/// What a defence, such as retraining, did to a model's answers on clean inputs.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DefenceMetrics {
    /// Rectify ratio: the share of all inputs that were wrong before and are right after.
    pub crr: Mean,
    /// Sacrifice ratio: the share of all inputs that were right before and are wrong after.
    pub csr: Mean,
    /// Accuracy variance: the change in accuracy, which is CRR minus CSR.
    pub cav: Mean,
    /// Confidence variance: on inputs right both times, how far the true class's probability moved.
    pub ccv: Mean,
    /// Output stability: on inputs right both times, the Jensen-Shannon divergence, in nats.
    pub cos: Mean,
}

impl DefenceMetrics {
    /// Compares two models' logits for the same labelled inputs.
    pub fn new(before: &Matrix, after: &Matrix, labels: &[usize]) -> Result<Self> {
        let [old, new] = [before, after].map(|logits| (logits.rows(), logits.columns()));
        if old != new {
            return Err(Error::invalid(format!(
                "{} by {} logits cannot be compared with {} by {}",
                old.0, old.1, new.0, new.1
            )));
        }
        check_labels(labels, before.rows(), before.columns())?;
        let (mut rectified, mut sacrificed) = (0.0, 0.0);
        let (mut moves, mut divergences) = (Vec::new(), Vec::new());
        for ((before, after), &label) in before.iter().zip(after.iter()).zip(labels) {
            match [before, after].map(|logits| is_right(logits, label)) {
                [false, true] => rectified += 1.0,
                [true, false] => sacrificed += 1.0,
                [false, false] => {}
                [true, true] => {
                    let [before, after] = [before, after].map(softmax);
                    moves.push((before[label] - after[label]).abs());
                    divergences.push(jensen_shannon(&before, &after));
                }
            }
        }
        Ok(Self {
            crr: Mean::ratio(rectified, labels.len()),
            csr: Mean::ratio(sacrificed, labels.len()),
            cav: Mean::ratio(rectified - sacrificed, labels.len()),
            ccv: Mean::of(moves),
            cos: Mean::of(divergences),
        })
    }
}

fn jensen_shannon(first: &[f64], second: &[f64]) -> f64 {
    let term = |own: f64, other: f64| {
        if own > 0.0 { own * (2.0 * own / (own + other)).ln() } else { 0.0 }
    };
    let sum: f64 = first.iter().zip(second).map(|(&p, &q)| term(p, q) + term(q, p)).sum();
    (sum / 2.0).max(0.0)
}
