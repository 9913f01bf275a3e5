//! The loop that every attack runs in: it batches the images that still stand, and keeps the best.

use cagfuzz_core::{Matrix, Model, Result, RngKey, margin};
use rayon::prelude::*;

use super::ball::Ball;
use crate::logits;

/// Logits move in their last bits with the batch, so a search goes on until it is past a tie.
pub(super) const CLEAR_MARGIN: f32 = 1e-4;

/// An image that the model gets right.
#[derive(Clone, Copy)]
pub(super) struct Victim<'a> {
    pub(super) original: &'a [f32],
    pub(super) label: usize,
    pub(super) logits: &'a [f32],
    pub(super) key: RngKey,
    pub(super) ball: Ball,
}

/// One attack's path from one image.
pub(super) trait Walker: Send + Sync {
    /// Where the model is to be asked next.
    fn point(&self) -> &[f32];

    /// Fills `slopes` with the gradient, with respect to `logits`, of its loss number `loss`.
    fn cotangent(&self, loss: usize, logits: &[f32], slopes: &mut [f32]);

    /// Moves on, given the logits at its point and the gradient of each loss. False ends the walk.
    fn advance(&mut self, logits: &[f32], gradients: &[f32]) -> bool;
}

/// The lowest-margin point of the ball seen so far.
pub(super) struct Best {
    pub(super) point: Vec<f32>,
    margin: f32,
}

pub(super) struct Search<'a> {
    model: &'a dyn Model,
    victims: Vec<Victim<'a>>,
    pub(super) best: Vec<Best>,
    stop_early: bool,
    pub(super) queries: usize,
}

impl<'a> Search<'a> {
    pub(super) fn new(model: &'a dyn Model, victims: Vec<Victim<'a>>, stop_early: bool) -> Self {
        let unmoved = |victim: &Victim| Best { point: victim.original.to_vec(), margin: f32::MAX };
        let best = victims.iter().map(unmoved).collect();
        Self { model, victims, best, stop_early, queries: 0 }
    }

    fn is_done(&self, row: usize) -> bool {
        self.stop_early && self.best[row].margin < -CLEAR_MARGIN
    }

    /// Takes up to `steps` steps inside the ball from each image that still stands.
    pub(super) fn walk<W: Walker>(
        &mut self,
        steps: usize,
        losses: usize,
        start: impl Fn(Victim<'a>) -> W + Sync,
    ) -> Result<()> {
        let mut walkers = self.start(start);
        for step in 0..=steps {
            if walkers.is_empty() {
                break;
            }
            let (logits, gradients) = self.ask(&walkers, if step < steps { losses } else { 0 })?;
            for ((row, walker), logits) in walkers.iter().zip(logits.iter()) {
                self.keep_if_better(*row, walker.point(), logits);
            }
            if step < steps {
                advance(&mut walkers, &logits, &gradients);
                walkers.retain(|(row, _)| !self.is_done(*row));
            }
        }
        Ok(())
    }

    fn start<W: Walker>(&self, start: impl Fn(Victim<'a>) -> W + Sync) -> Vec<(usize, W)> {
        let standing = (0..self.victims.len()).into_par_iter().filter(|&row| !self.is_done(row));
        standing.map(|row| (row, start(self.victims[row]))).collect()
    }

    fn keep_if_better(&mut self, row: usize, point: &[f32], logits: &[f32]) {
        let (best, margin) = (&mut self.best[row], margin(logits, self.victims[row].label));
        if margin < best.margin {
            best.margin = margin;
            best.point.copy_from_slice(point);
        }
    }

    /// A row of logits for each walker, and its `losses` gradients, one after another.
    fn ask<W: Walker>(
        &mut self,
        walkers: &[(usize, W)],
        losses: usize,
    ) -> Result<(Matrix, Vec<f32>)> {
        let copies = losses.max(1);
        let points = walkers.iter().flat_map(|(_, walker)| vec![walker.point(); copies]);
        let points = points.collect::<Vec<_>>().concat();
        let pixels = Matrix::new(self.model.input_shape().values(), points)?;
        if losses == 0 {
            return Ok((self.logits(&pixels)?, Vec::new()));
        }
        self.queries += 2 * pixels.rows();
        let (logits, gradients) = logits::with_gradient(self.model, &pixels, |row, at, slopes| {
            walkers[row / losses].1.cotangent(row % losses, at, slopes);
        })?;
        let firsts: Vec<usize> = (0..logits.rows()).step_by(losses).collect();
        Ok((logits.select(&firsts), gradients.into_values()))
    }

    pub(super) fn logits(&mut self, pixels: &Matrix) -> Result<Matrix> {
        self.queries += pixels.rows();
        logits::of_pixels(self.model, pixels)
    }
}

/// Moves every walker on. Those that have ended are taken out and returned.
fn advance<W: Walker>(
    walkers: &mut Vec<(usize, W)>,
    logits: &Matrix,
    gradients: &[f32],
) -> Vec<(usize, W)> {
    let width = gradients.len() / walkers.len();
    let step = |(index, (_, walker)): (usize, &mut (usize, W))| {
        walker.advance(logits.row(index), &gradients[index * width..][..width])
    };
    let mut going = walkers.par_iter_mut().enumerate().map(step).collect::<Vec<_>>().into_iter();
    walkers.extract_if(.., |_| going.next() == Some(false)).collect()
}
