//! The wrapper that clips and re-checks every result, so that no attack grades itself.

mod apgd;
mod attacked;
mod ball;
mod carlini_wagner;
mod deepfool;
mod evaluation;
mod jsma;
mod loss;
mod method;
mod not_finite;
mod pgd;
mod plan;
mod search;
mod square;
mod victim;

use std::fmt;

use cagfuzz_core::{Error, ImageBatch, Matrix, Model, Result, RngKey};

use crate::{Norm, logits};
use ball::Ball;
use search::{Search, Victim};

pub use attacked::{AttackOutcome, Attacked};
pub use evaluation::Evaluation;
pub use method::Method;

/// An untargeted attack within a budget.
#[derive(Debug, Clone, PartialEq)]
pub struct Attack {
    method: Method,
    ball: Ball,
    steps: Option<usize>,
    restarts: usize,
    stop_early: bool,
}

impl Attack {
    /// An attack that changes an image by at most `eps`, on pixels in `[0, 1]`.
    pub fn new(method: Method, norm: Norm, eps: f32) -> Result<Self> {
        if !(eps >= 0.0 && eps.is_finite()) {
            return Err(Error::invalid(format!("eps must be a number from 0 up, not {eps}")));
        }
        if norm == Norm::Linf && eps > 1.0 {
            return Err(Error::invalid(format!(
                "eps is measured on pixels in [0, 1], so {eps} is too large; did you mean {eps}/255?"
            )));
        }
        Self::within(method, Ball { norm, eps })
    }

    /// An attack with no budget, for the methods that keep their change small themselves:
    /// Carlini-Wagner, DeepFool and JSMA.
    pub fn unbounded(method: Method, norm: Norm) -> Result<Self> {
        if !matches!(method, Method::CarliniWagner | Method::DeepFool | Method::Jsma) {
            return Err(Error::invalid(format!(
                "`{method}` needs a budget: give eps, such as 8/255"
            )));
        }
        Self::within(method, Ball { norm, eps: f32::INFINITY })
    }

    fn within(method: Method, ball: Ball) -> Result<Self> {
        if ball.norm == Norm::L1 {
            return Err(Error::invalid("attacks take the norm linf or l2, not l1"));
        }
        if method == Method::CarliniWagner && ball.norm != Norm::L2 {
            return Err(Error::invalid("`cw` takes only the norm l2; for linf, use `auto`"));
        }
        Ok(Self { method, ball, steps: None, restarts: 1, stop_early: true })
    }

    /// Sets the number of steps, at least 1. FGSM always takes one.
    ///
    /// The defaults are 40 for PGD, 50 for DeepFool, 100 for each run of APGD and for each of
    /// Carlini-Wagner's 8 rounds, and 5,000 for Square, which in `auto` takes ten times APGD's.
    #[must_use]
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps.max(1)), ..self }
    }

    /// Sets how often, at least once, a method with a random start is tried. The default is 1.
    #[must_use]
    pub fn restarts(self, restarts: usize) -> Self {
        Self { restarts: restarts.max(1), ..self }
    }

    /// Whether an image leaves the batch once it is broken, in 8 bits too, as it does by default.
    /// Taking every step is slower and gives more confident mistakes, which adversarial training wants.
    #[must_use]
    pub fn stop_early(self, stop_early: bool) -> Self {
        Self { stop_early, ..self }
    }

    /// Attacks those of `images` that `model` gets right. Row `i` draws from `key.index(i)`.
    pub fn run(
        &self,
        model: &dyn Model,
        images: &ImageBatch,
        labels: &[usize],
        key: RngKey,
    ) -> Result<Attacked> {
        let keys: Vec<_> = (0..images.len()).map(|row| key.index(row)).collect();
        self.run_keyed(model, images, labels, &keys)
    }

    fn run_keyed(
        &self,
        model: &dyn Model,
        images: &ImageBatch,
        labels: &[usize],
        keys: &[RngKey],
    ) -> Result<Attacked> {
        let (shape, ball) = (images.shape(), self.ball);
        logits::check_labels(labels, images.len(), model.classes())?;
        let (originals, clean) = (images.to_pixels(), logits::of_images(model, images)?);
        let is_right = |&row: &usize| logits::is_right(clean.row(row), labels[row]);
        let rows: Vec<usize> = (0..images.len()).filter(is_right).collect();
        let victim = |&row: &usize| Victim {
            original: originals.row(row),
            bytes: images.image(row),
            label: labels[row],
            logits: clean.row(row),
            key: keys[row],
            ball,
        };
        let mut search = Search::new(model, rows.iter().map(victim).collect(), self.stop_early);
        if self.method == Method::Square {
            search.round_if_needed()?;
        }
        let stages = self.search(&mut search)?;

        let (found, rounded, found_logits) = search.results()?;
        let outcomes = |logits: &Matrix| {
            let mut outcomes = vec![AttackOutcome::AlreadyWrong; images.len()];
            for (&row, logits) in rows.iter().zip(logits.iter()) {
                let stands = logits::is_right(logits, labels[row]);
                outcomes[row] = if stands { AttackOutcome::Robust } else { AttackOutcome::Broken };
            }
            outcomes
        };
        let classes = clean.columns();
        Ok(Attacked {
            pixels: Matrix::new(shape.values(), replace(originals.values(), &rows, found.iter()))?,
            logits: Matrix::new(classes, replace(clean.values(), &rows, found_logits.iter()))?,
            outcomes: outcomes(&found_logits),
            images: ImageBatch::new(shape, replace(images.bytes(), &rows, rounded.iter()))?,
            rounded_outcomes: outcomes(&logits::of_images(model, &rounded)?),
            stages,
            lost_gradients: search.lost_gradients,
            queries: images.len() + search.queries + rows.len(),
        })
    }
}

/// A copy of `all` with new contents in the given rows.
fn replace<'a, T: Copy + 'a>(
    all: &[T],
    rows: &[usize],
    contents: impl Iterator<Item = &'a [T]>,
) -> Vec<T> {
    let mut all = all.to_vec();
    for (row, content) in rows.iter().zip(contents) {
        all[row * content.len()..][..content.len()].copy_from_slice(content);
    }
    all
}

/// Writes all of its settings, as in `pgd linf 0.1, 20 steps`.
impl fmt::Display for Attack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.ball.norm)?;
        if self.ball.eps.is_finite() {
            write!(f, " {}", self.ball.eps)?;
        }
        self.steps.iter().try_for_each(|steps| write!(f, ", {steps} steps"))?;
        if self.restarts > 1 {
            write!(f, ", {} restarts", self.restarts)?;
        }
        f.write_str(if self.stop_early { "" } else { ", no early stop" })
    }
}
