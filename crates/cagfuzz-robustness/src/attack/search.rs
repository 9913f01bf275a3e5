//! The loop that every attack runs in: it batches the images that still stand, and keeps the best.

use cagfuzz_core::{Error, ImageBatch, Matrix, Model, Result, margin};
use rayon::prelude::*;

use super::not_finite::{legible, mend};
pub(super) use super::victim::{CLEAR_MARGIN, Victim};
use crate::logits;

/// One attack's path from one image.
pub(super) trait Walker: Send + Sync {
    /// Where the model is to be asked next.
    fn point(&self) -> &[f32];

    /// Fills `slopes` with the gradient, with respect to `logits`, of its loss number `loss`.
    fn cotangent(&self, _loss: usize, _logits: &[f32], _slopes: &mut [f32]) {}

    /// Moves on, given the logits at its point and the gradient of each loss. False ends the walk.
    fn advance(&mut self, logits: &[f32], gradients: &[f32]) -> bool;
}

/// A walker that looks for the smallest change, and may leave the ball on its way.
pub(super) trait Seeker: Walker {
    /// What it has found.
    fn answer(&self) -> &[f32] {
        self.point()
    }
}

/// The lowest-margin point of the ball seen so far.
struct Best {
    point: Vec<f32>,
    margin: f32,
    /// Whether the point is a mistake both as it is and in 8 bits.
    settled: bool,
}

pub(super) struct Search<'a> {
    pub(super) model: &'a dyn Model,
    victims: Vec<Victim<'a>>,
    best: Vec<Best>,
    stop_early: bool,
    /// Whether the model is sent every point rounded to 8 bits.
    rounds: bool,
    pub(super) queries: usize,
    /// How many gradients were not finite, at points whose logits were.
    pub(super) lost_gradients: usize,
}

impl<'a> Search<'a> {
    pub(super) fn new(model: &'a dyn Model, victims: Vec<Victim<'a>>, stop_early: bool) -> Self {
        let unmoved = |victim: &Victim| Best {
            point: victim.original.to_vec(),
            margin: f32::MAX,
            settled: false,
        };
        let best = victims.iter().map(unmoved).collect();
        Self { model, victims, best, stop_early, rounds: false, queries: 0, lost_gradients: 0 }
    }

    /// Rounds every point from now on if the model gives no gradients, and so takes no floats.
    pub(super) fn round_if_needed(&mut self) -> Result<()> {
        let Some(first) = self.victims.first() else { return Ok(()) };
        match logits::of_pixels(self.model, &self.matrix([first.original])?) {
            Ok(_) => self.queries += 1,
            Err(error) if matches!(error.root(), Error::Unsupported(_)) => self.rounds = true,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(super) fn broken(&self) -> usize {
        self.best.iter().filter(|best| best.margin < 0.0).count()
    }

    /// The best point of each image, clipped once more, and the model's logits for it afresh.
    pub(super) fn results(&mut self) -> Result<(Matrix, ImageBatch, Matrix)> {
        for (victim, best) in self.victims.iter().zip(&mut self.best) {
            victim.ball.project(victim.original, &mut best.point);
        }
        let rows: Vec<usize> = (0..self.victims.len()).collect();
        let found = self.matrix(self.best.iter().map(|best| &best.point[..]))?;
        let (rounded, logits) = (self.rounded(&rows, &found)?, self.logits(&rows, &found)?);
        Ok((if self.rounds { rounded.to_pixels() } else { found }, rounded, logits))
    }

    /// Marks those of `rows` whose best point, a clear mistake, survives rounding. They drop out.
    fn settle(&mut self, rows: &[usize]) -> Result<()> {
        let points = self.matrix(rows.iter().map(|&row| &self.best[row].point[..]))?;
        let logits = logits::of_images(self.model, &self.rounded(rows, &points)?)?;
        self.queries += rows.len();
        for (&row, logits) in rows.iter().zip(logits.iter()) {
            self.best[row].settled = self.margin(row, logits) < -CLEAR_MARGIN;
        }
        Ok(())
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
            let mut mistakes = Vec::new();
            for ((row, walker), logits) in walkers.iter().zip(logits.iter()) {
                let better = self.keep_if_better(*row, walker.point(), logits);
                if self.stop_early && better && self.best[*row].margin < -CLEAR_MARGIN {
                    mistakes.push(*row);
                }
            }
            self.settle(&mistakes)?;
            if step < steps {
                advance(&mut walkers, &logits, &gradients);
                walkers.retain(|(row, _)| !self.best[*row].settled);
            }
        }
        Ok(())
    }

    /// Lets each seeker take up to `steps` steps, then clips its answer to the ball and tries it.
    pub(super) fn seek<S: Seeker>(
        &mut self,
        steps: usize,
        losses: usize,
        start: impl Fn(Victim<'a>) -> S + Sync,
    ) -> Result<()> {
        let (mut seekers, mut ended) = (self.start(start), Vec::new());
        for _ in 0..steps {
            if seekers.is_empty() {
                break;
            }
            let (logits, gradients) = self.ask(&seekers, losses)?;
            ended.extend(advance(&mut seekers, &logits, &gradients));
        }
        let clip = |(row, seeker): (usize, S)| {
            let (victim, mut answer) = (self.victims[row], seeker.answer().to_vec());
            victim.ball.project(victim.original, &mut answer);
            (row, answer)
        };
        let (rows, answers): (Vec<_>, Vec<_>) = ended.into_iter().chain(seekers).map(clip).unzip();
        let logits = self.logits(&rows, &self.matrix(answers.iter().map(Vec::as_slice))?)?;
        for ((row, answer), logits) in rows.into_iter().zip(answers).zip(logits.iter()) {
            self.keep_if_better(row, &answer, logits);
        }
        Ok(())
    }

    fn start<W: Walker>(&self, start: impl Fn(Victim<'a>) -> W + Sync) -> Vec<(usize, W)> {
        let standing =
            (0..self.victims.len()).into_par_iter().filter(|&row| !self.best[row].settled);
        standing.map(|row| (row, start(self.victims[row]))).collect()
    }

    fn margin(&self, row: usize, logits: &[f32]) -> f32 {
        margin(&legible(logits, &self.victims[row]), self.victims[row].label)
    }

    fn keep_if_better(&mut self, row: usize, point: &[f32], logits: &[f32]) -> bool {
        let (margin, best) = (self.margin(row, logits), &mut self.best[row]);
        let better = margin < best.margin;
        if better {
            best.margin = margin;
            best.point.copy_from_slice(point);
        }
        better
    }

    /// A row of logits for each walker, and its `losses` gradients, one after another. All are finite.
    fn ask<W: Walker>(
        &mut self,
        walkers: &[(usize, W)],
        losses: usize,
    ) -> Result<(Matrix, Vec<f32>)> {
        let copies = |walker| std::iter::repeat_n(W::point(walker), losses.max(1));
        let pixels = self.matrix(walkers.iter().map(|(_, walker)| walker).flat_map(copies))?;
        let (logits, gradients) = if losses == 0 {
            let rows: Vec<usize> = walkers.iter().map(|(row, _)| *row).collect();
            (self.logits(&rows, &pixels)?, Vec::new())
        } else {
            self.gradients(walkers, losses, &pixels)?
        };
        let mut rows = Vec::with_capacity(walkers.len() * logits.columns());
        for ((row, _), logits) in walkers.iter().zip(logits.iter().step_by(losses.max(1))) {
            rows.extend_from_slice(&legible(logits, &self.victims[*row]));
        }
        Ok((Matrix::new(logits.columns(), rows)?, gradients))
    }

    /// The logits and gradient of each row of `pixels`, where a walker has `losses` rows.
    fn gradients<W: Walker>(
        &mut self,
        walkers: &[(usize, W)],
        losses: usize,
        pixels: &Matrix,
    ) -> Result<(Matrix, Vec<f32>)> {
        let victim = |row: usize| &self.victims[walkers[row / losses].0];
        let cotangent = |row: usize, at: &[f32], slopes: &mut [f32]| {
            walkers[row / losses].1.cotangent(row % losses, &legible(at, victim(row)), slopes);
        };
        let (logits, gradients) = logits::with_gradient(self.model, pixels, cotangent)?;
        let lost: Vec<usize> =
            (0..pixels.rows()).filter(|&row| !logits::all_finite(gradients.row(row))).collect();
        let (width, mut gradients) = (pixels.columns(), gradients.into_values());
        self.queries += 2 * (pixels.rows() + lost.len());
        if lost.is_empty() {
            return Ok((logits, gradients));
        }
        // Without a direction the walk would stand still, and its image would pass for robust.
        let originals = self.matrix(lost.iter().map(|&row| victim(row).original))?;
        let (_, spares) = logits::with_gradient(self.model, &originals, |index, _, slopes| {
            cotangent(lost[index], logits.row(lost[index]), slopes);
        })?;
        for (&row, spare) in lost.iter().zip(spares.iter()) {
            let answered = logits::all_finite(logits.row(row));
            self.lost_gradients += usize::from(answered);
            let stands = answered && self.best[walkers[row / losses].0].margin >= 0.0;
            if !mend(&mut gradients[row * width..][..width], spare) && stands {
                return Err(Error::invalid(
                    "the model's gradient is NaN even for an untouched image; \
                     the Square attack needs no gradient",
                ));
            }
        }
        Ok((logits, gradients))
    }

    /// The logits of `points`, which belong to the victims in `rows`.
    fn logits(&mut self, rows: &[usize], points: &Matrix) -> Result<Matrix> {
        self.queries += rows.len();
        if self.rounds || rows.is_empty() {
            return logits::of_images(self.model, &self.rounded(rows, points)?);
        }
        logits::of_pixels(self.model, points)
    }

    fn rounded(&self, rows: &[usize], points: &Matrix) -> Result<ImageBatch> {
        let round = |(index, &row): (usize, &usize)| {
            self.victims[row].ball.round(self.victims[row].bytes, points.row(index))
        };
        let images: Vec<_> = rows.par_iter().enumerate().map(round).collect();
        ImageBatch::new(self.model.input_shape(), images.concat())
    }

    fn matrix<'p>(&self, points: impl IntoIterator<Item = &'p [f32]>) -> Result<Matrix> {
        Matrix::new(self.model.input_shape().values(), Vec::from_iter(points).concat())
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
