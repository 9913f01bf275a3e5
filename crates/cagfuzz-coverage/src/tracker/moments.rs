//! One layer's covariance, as integer sums that no order of adding can change.
//!
//! Values are whole multiples of 2^-30 up to 2^20 in size, so 2^26 products fit in an `i128`.

use std::ops::Range;

use cagfuzz_core::{Activations, Result};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use crate::stored::{Reader, Writer};

const STEPS_PER_UNIT: f64 = (1u64 << 30) as f64;
pub(super) const MAX_VALUE: f32 = (1u64 << 20) as f32;
pub(super) const MAX_ROWS: usize = 1 << 26;
/// Rows that are converted at a time.
const BLOCK: usize = 64;
/// The fewest rows of the triangle that are worth a thread.
const NEURONS_PER_TASK: usize = 64;

pub(super) struct Moments {
    neurons: Range<usize>,
    rows: usize,
    sums: Vec<i128>,
    /// For each neuron, the summed products with each neuron up to itself.
    products: Vec<Vec<i128>>,
}

/// How many products a layer of `width` neurons has.
pub(super) fn pairs(width: usize) -> usize {
    width.saturating_mul(width.saturating_add(1)) / 2
}

fn steps(value: f32) -> i64 {
    (f64::from(value) * STEPS_PER_UNIT).round_ties_even() as i64
}

impl Moments {
    pub(super) fn new(neurons: Range<usize>) -> Self {
        let products = (1..=neurons.len()).map(|length| vec![0; length]).collect();
        Self { rows: 0, sums: vec![0; neurons.len()], products, neurons }
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) fn add(&mut self, batch: &Activations<'_>) {
        let mut columns = Vec::new();
        for rows in batch.values().chunks(BLOCK * batch.layout().neurons()) {
            let rows = rows.chunks(batch.layout().neurons());
            columns.clear();
            for neuron in self.neurons.clone() {
                columns.extend(rows.clone().map(|row| steps(row[neuron])));
            }
            let count = rows.len();
            let neurons =
                self.products.par_iter_mut().zip(&mut self.sums).zip(columns.par_chunks(count));
            neurons.with_min_len(NEURONS_PER_TASK).for_each(|((products, sum), left)| {
                *sum += i128::from(left.iter().sum::<i64>());
                for (product, right) in products.iter_mut().zip(columns.chunks(count)) {
                    let terms =
                        left.iter().zip(right).map(|(&a, &b)| i128::from(a) * i128::from(b));
                    *product += terms.fold(0, i128::wrapping_add);
                }
            });
            self.rows += count;
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        let own = self.sums.iter_mut().chain(self.products.iter_mut().flatten());
        let others = other.sums.iter().chain(other.products.iter().flatten());
        own.zip(others).for_each(|(own, other)| *own = own.wrapping_add(*other));
    }

    /// Each neuron's mean as a whole number of steps, and the remainder of that division.
    fn means(&self) -> Vec<(i64, i64)> {
        let rows = self.rows.max(1) as i128;
        self.sums.iter().map(|sum| ((sum / rows) as i64, (sum % rows) as i64)).collect()
    }

    /// The covariances of `neuron` with each neuron up to itself, in squared steps. The means are
    /// taken out in integers, so that a large one cancels nothing.
    fn covariances(&self, neuron: usize, means: &[(i64, i64)]) -> impl Iterator<Item = f64> {
        let (rows, (mean, rest), sum) = (self.rows.max(1) as f64, means[neuron], self.sums[neuron]);
        self.products[neuron].iter().zip(means).map(move |(product, &(other_mean, other_rest))| {
            let centred = product
                .wrapping_sub(sum.wrapping_mul(other_mean.into()))
                .wrapping_sub(i128::from(mean) * i128::from(other_rest));
            (centred as f64 - rest as f64 * other_rest as f64 / rows) / rows
        })
    }

    /// Turns a sum over the whole matrix, in squared steps, into a mean in the values' own units.
    fn mean_of(&self, sum: f64) -> f64 {
        sum / (STEPS_PER_UNIT * self.neurons.len() as f64).powi(2)
    }

    /// The mean absolute covariance.
    pub(super) fn score(&self) -> f64 {
        let (means, mut entries) = (self.means(), Vec::new());
        let sums = (0..self.neurons.len()).map(|neuron| {
            entries.clear();
            entries.extend(self.covariances(neuron, &means));
            mirrored_sum(&entries)
        });
        self.mean_of(sums.sum())
    }

    /// How each row would change the score: alone, or `in_turn` after those before it.
    pub(super) fn changes(&self, batch: &Activations<'_>, in_turn: bool) -> Vec<f64> {
        let (width, means) = (self.neurons.len(), self.means());
        let distances = self.distances(batch, &means, in_turn);
        let task = |first: usize| {
            let mut changes = vec![0.0; batch.rows()];
            let (mut before, mut after) = (Vec::new(), Vec::new());
            dispatch!(Level::new(), _ => {
                for neuron in first..width.min(first + NEURONS_PER_TASK) {
                    before.clear();
                    before.extend(self.covariances(neuron, &means));
                    after.resize(before.len(), 0.0);
                    let mut old_sum = mirrored_sum(&before);
                    for (row, distances) in distances.chunks(width).enumerate() {
                        let share = 1.0 / (self.rows + if in_turn { row } else { 0 } + 1) as f64;
                        let pull = distances[neuron] * share;
                        for ((after, before), distance) in after.iter_mut().zip(&before).zip(distances) {
                            *after = (before + pull * distance) * (1.0 - share);
                        }
                        let new_sum = mirrored_sum(&after);
                        changes[row] += new_sum - old_sum;
                        if in_turn {
                            std::mem::swap(&mut before, &mut after);
                            old_sum = new_sum;
                        }
                    }
                }
            });
            changes
        };
        // Tasks are of a fixed size and summed in order, so threads change no bit.
        let tasks: Vec<_> =
            (0..width).into_par_iter().step_by(NEURONS_PER_TASK).map(task).collect();
        (0..batch.rows())
            .map(|row| self.mean_of(tasks.iter().map(|task| task[row]).sum()))
            .collect()
    }

    /// Each row's distances, in steps, from the mean that it meets.
    fn distances(&self, batch: &Activations<'_>, means: &[(i64, i64)], in_turn: bool) -> Vec<f64> {
        let mut drift: Vec<_> =
            means.iter().map(|&(_, rest)| rest as f64 / self.rows.max(1) as f64).collect();
        let mut distances = Vec::with_capacity(batch.rows() * means.len());
        for (row, values) in batch.iter().enumerate() {
            for ((&value, (mean, _)), drift) in
                values[self.neurons.clone()].iter().zip(means).zip(&mut drift)
            {
                let distance = (steps(value) - mean) as f64 - *drift;
                distances.push(distance);
                if in_turn {
                    *drift += distance / (self.rows + row + 1) as f64;
                }
            }
        }
        distances
    }

    pub(super) fn write(&self, writer: &mut Writer) {
        writer.count(self.rows);
        writer.list(self.sums.iter().copied());
        self.products.iter().for_each(|products| writer.list(products.iter().copied()));
    }

    pub(super) fn read(neurons: Range<usize>, reader: &mut Reader<'_>) -> Result<Self> {
        let (rows, sums) = (reader.count()?, reader.list_of(neurons.len())?);
        let products =
            (1..=neurons.len()).map(|length| reader.list_of(length)).collect::<Result<_>>()?;
        Ok(Self { neurons, rows, sums, products })
    }
}

/// The absolute sum of a row of the lower triangle and of its mirror image, in one fixed order.
#[inline(always)]
fn mirrored_sum(entries: &[f64]) -> f64 {
    let (blocks, tail) = entries.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for block in blocks {
        for lane in 0..8 {
            sums[lane] += block[lane].abs();
        }
    }
    let sum: f64 = sums.iter().chain(tail).map(|entry| entry.abs()).sum();
    2.0 * sum - entries[entries.len() - 1].abs()
}
