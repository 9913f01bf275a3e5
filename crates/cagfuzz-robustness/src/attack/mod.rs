//! The wrapper that clips and re-checks every result, so that no attack grades itself.

mod attacked;
mod ball;
mod loss;
mod method;
mod pgd;
mod search;

use cagfuzz_core::{Error, ImageBatch, Matrix, Model, Result, RngKey, predicted_class};

use crate::{Norm, logits};
use ball::Ball;
use pgd::Pgd;
use search::{Search, Victim};

pub use attacked::{Attacked, Outcome};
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
        if norm == Norm::L1 {
            return Err(Error::invalid("attacks take the norm linf or l2, not l1"));
        }
        if !(eps >= 0.0 && eps.is_finite()) {
            return Err(Error::invalid(format!("eps must be a number from 0 up, not {eps}")));
        }
        if norm == Norm::Linf && eps > 1.0 {
            return Err(Error::invalid(format!(
                "eps is measured on pixels in [0, 1], so {eps} is too large; did you mean {eps}/255?"
            )));
        }
        Ok(Self { method, ball: Ball { norm, eps }, steps: None, restarts: 1, stop_early: true })
    }

    /// Sets the number of steps, at least 1, in place of the method's own (PGD: 40). FGSM takes one.
    #[must_use]
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps.max(1)), ..self }
    }

    /// Sets how often, at least once, a method with a random start is tried. The default is 1.
    #[must_use]
    pub fn restarts(self, restarts: usize) -> Self {
        Self { restarts: restarts.max(1), ..self }
    }

    /// Whether an image leaves the batch once it is broken, as it does by default. Taking every
    /// step is slower and gives more confident mistakes, which adversarial training wants.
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
        if shape != model.input_shape() {
            let wanted = model.input_shape();
            return Err(Error::invalid(format!("the model takes {wanted} images, not {shape}")));
        }
        logits::check_labels(labels, images.len(), model.classes())?;
        let (originals, clean) = (images.to_pixels(), logits::of_images(model, images)?);
        let is_right = |&row: &usize| predicted_class(clean.row(row)) == labels[row];
        let rows: Vec<usize> = (0..images.len()).filter(is_right).collect();
        let victim = |&row: &usize| Victim {
            original: originals.row(row),
            label: labels[row],
            logits: clean.row(row),
            key: keys[row],
            ball,
        };
        let mut search = Search::new(model, rows.iter().map(victim).collect(), self.stop_early);
        self.search(&mut search)?;

        let (mut found, mut rounded) = (Vec::new(), Vec::new());
        for (&row, best) in rows.iter().zip(&mut search.best) {
            ball.project(originals.row(row), &mut best.point);
            found.extend_from_slice(&best.point);
            rounded.extend(ball.round(images.image(row), &best.point));
        }
        let (found, rounded) =
            (Matrix::new(shape.values(), found)?, ImageBatch::new(shape, rounded)?);
        let found_logits =
            if rows.is_empty() { clean.select(&[]) } else { search.logits(&found)? };
        let outcomes = |logits: &Matrix| {
            let mut outcomes = vec![Outcome::AlreadyWrong; images.len()];
            for (&row, logits) in rows.iter().zip(logits.iter()) {
                let stands = predicted_class(logits) == labels[row];
                outcomes[row] = if stands { Outcome::Robust } else { Outcome::Broken };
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
            queries: images.len() + search.queries + rows.len(),
        })
    }

    fn search(&self, search: &mut Search<'_>) -> Result<()> {
        match self.method {
            Method::Fgsm => search.walk(1, 1, Pgd::fgsm),
            Method::Pgd => {
                let steps = self.steps.unwrap_or(40);
                // Madry's 2.5 eps in all can cross the ball; a tenth keeps long runs moving.
                let step = self.ball.eps * (2.5 / steps as f32).max(0.1);
                (0..self.restarts).try_for_each(|restart| {
                    search.walk(steps, 1, |victim| Pgd::from_random_start(victim, restart, step))
                })
            }
        }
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
