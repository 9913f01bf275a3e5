//! The Square attack (Andriushchenko et al., 2020): a random search that redraws one window of the
//! change at a time, and keeps it if the margin falls. It needs no gradient.

use cagfuzz_core::{ImageShape, Rng, margin};

use super::search::{Victim, Walker};
use crate::Norm;

/// The share of the image that the first windows cover.
const FIRST_SHARE: f32 = 0.8;
/// The steps, out of 10,000, after which that share halves.
const HALVINGS: [usize; 9] = [10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000];
/// How often a window is drawn again that would change nothing.
const REDRAWS: usize = 10;

pub(super) struct Square<'a> {
    victim: Victim<'a>,
    shape: ImageShape,
    rng: Rng,
    steps: usize,
    taken: usize,
    kept: Vec<f32>,
    kept_margin: f32,
    point: Vec<f32>,
}

#[derive(Clone, Copy)]
struct Window {
    corner: [usize; 2],
    size: [usize; 2],
}

impl Window {
    /// The positions of one channel's values, row after row.
    fn values(self, shape: ImageShape, channel: usize) -> impl Iterator<Item = usize> {
        let ([top, left], [rows, columns]) = (self.corner, self.size);
        let pixels = (top..top + rows)
            .flat_map(move |row| (left..left + columns).map(move |at| row * shape.width() + at));
        pixels.map(move |pixel| pixel * shape.channels() + channel)
    }
}

impl<'a> Square<'a> {
    pub(super) fn new(victim: Victim<'a>, shape: ImageShape, steps: usize, restart: usize) -> Self {
        let rng = victim.key.purpose("square").index(restart).rng();
        let (kept, point) = (victim.original.to_vec(), victim.original.to_vec());
        let mut square =
            Self { victim, shape, rng, steps, taken: 0, kept, kept_margin: f32::MAX, point };
        let (height, width) = (shape.height(), shape.width());
        if victim.ball.norm == Norm::Linf {
            (0..width)
                .for_each(|left| square.flood(Window { corner: [0, left], size: [height, 1] }));
        } else {
            square.tile([height, width].map(|side| side.div_ceil(5)));
        }
        square
    }

    fn sign(&mut self) -> f32 {
        [-1.0, 1.0][self.rng.below(2)]
    }

    fn random_window(&mut self, least_side: usize) -> Window {
        let progress = self.taken * 10_000 / self.steps;
        let halvings = HALVINGS.iter().filter(|&&step| progress > step).count();
        let (height, width) = (self.shape.height(), self.shape.width());
        let area = FIRST_SHARE * (height * width) as f32 / (1 << halvings) as f32;
        let side = (area.sqrt().round() as usize).max(least_side);
        let size = [side.min(height), side.min(width)];
        let corner = [height - size[0], width - size[1]].map(|spare| self.rng.below(spare + 1));
        Window { corner, size }
    }

    /// Linf: moves each channel of a window by the whole budget, up or down.
    fn flood(&mut self, window: Window) {
        for channel in 0..self.shape.channels() {
            let change = self.sign() * self.victim.ball.eps;
            for at in window.values(self.shape, channel) {
                self.point[at] = (self.victim.original[at] + change).clamp(0.0, 1.0);
            }
        }
    }

    /// L2: covers the image with dipoles.
    fn tile(&mut self, size: [usize; 2]) {
        let mut change = vec![0.0; self.point.len()];
        for top in (0..=self.shape.height() - size[0]).step_by(size[0]) {
            for left in (0..=self.shape.width() - size[1]).step_by(size[1]) {
                let (window, dipole) = (Window { corner: [top, left], size }, self.dipole(size));
                for channel in 0..self.shape.channels() {
                    let sign = self.sign();
                    let values = window.values(self.shape, channel).zip(&dipole);
                    values.for_each(|(at, value)| change[at] = sign * value);
                }
            }
        }
        self.spend_budget_on(&change);
    }

    /// L2: empties one window, and puts what that frees into a dipole in another.
    fn move_mass(&mut self) {
        let (to, from) = (self.random_window(3), self.random_window(3));
        let (shape, dipole) = (self.shape, self.dipole(to.size));
        let pairs = self.kept.iter().zip(self.victim.original);
        let mut change: Vec<f32> = pairs.map(|(kept, original)| kept - original).collect();
        let unspent = (self.victim.ball.eps.powi(2) - length(&change).powi(2)).max(0.0);
        for channel in 0..shape.channels() {
            let old: Vec<f32> = to.values(shape, channel).map(|at| change[at]).collect();
            let both = to.values(shape, channel).chain(from.values(shape, channel));
            let freed: f32 = both.map(|at| std::mem::take(&mut change[at]).powi(2)).sum();
            let (sign, old_length) = (self.sign(), length(&old));
            let new: Vec<f32> =
                old.iter().zip(&dipole).map(|(old, new)| old / old_length + sign * new).collect();
            let scale = (freed + unspent / shape.channels() as f32).sqrt() / length(&new);
            to.values(shape, channel).zip(new).for_each(|(at, new)| change[at] = scale * new);
        }
        self.spend_budget_on(&change);
    }

    /// Two stepped hills of opposite sign, side by side or one above the other, of length 1.
    fn dipole(&mut self, size: [usize; 2]) -> Vec<f32> {
        let (split, other) = if self.rng.below(2) == 0 { (0, 1) } else { (1, 0) };
        let half = size[split] / 2;
        let rings = size[0].max(size[1]) / 2 + 1;
        let hill = |ring: usize| (ring..rings).map(|k| ((k + 1) as f32).powi(-2)).sum::<f32>();
        let heights: Vec<f32> = (0..=rings).map(hill).collect();
        let value = |index: usize| {
            let at = [index / size[1], index % size[1]];
            let (sign, centre) =
                if at[split] < half { (1.0, half / 2) } else { (-1.0, (half + size[split]) / 2) };
            sign * heights[at[split].abs_diff(centre).max(at[other].abs_diff(size[other] / 2))]
        };
        let values: Vec<f32> = (0..size[0] * size[1]).map(value).collect();
        let length = length(&values);
        values.into_iter().map(|value| value / length).collect()
    }

    fn spend_budget_on(&mut self, direction: &[f32]) {
        let Victim { original, ball, .. } = self.victim;
        self.point.copy_from_slice(original);
        ball.ascend(&mut self.point, direction, ball.eps);
        ball.project(original, &mut self.point);
    }
}

/// The L2 norm, but never 0, so that it can divide.
fn length(values: &[f32]) -> f32 {
    (Norm::L2.of(values.iter().copied()) as f32).max(1e-12)
}

impl Walker for Square<'_> {
    fn point(&self) -> &[f32] {
        &self.point
    }

    fn advance(&mut self, logits: &[f32], _gradients: &[f32]) -> bool {
        let margin = margin(logits, self.victim.label);
        if margin < self.kept_margin {
            self.kept_margin = margin;
            self.kept.copy_from_slice(&self.point);
        }
        if self.victim.ball.norm == Norm::Linf {
            self.point.copy_from_slice(&self.kept);
            for _ in 0..REDRAWS {
                let window = self.random_window(1);
                self.flood(window);
                if self.point != self.kept {
                    break;
                }
            }
        } else {
            self.move_mass();
        }
        self.taken += 1;
        true
    }
}
