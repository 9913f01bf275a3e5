//! The change of coordinates under which a class has unit covariance.

use fearless_simd::{Level, dispatch};

/// A neuron with less than this share of its variance left unexplained adds only rounding noise.
const DEPENDENT: f64 = 1e-9;

/// What to do about neurons that are constant, or that others determine.
#[derive(Clone, Copy)]
pub(super) enum Singular {
    LeaveOut,
    Ridge(f64),
}

/// A mean and the Cholesky factor of a covariance.
pub(super) struct Whitening {
    mean: Vec<f64>,
    /// The neurons in the order that they were factored, each with its row of the factor.
    factor: Vec<(usize, Vec<f64>)>,
}

impl Whitening {
    /// The covariance is the scatter of `rows` about their mean, over `divisor`.
    pub(super) fn new(rows: &[&[f32]], divisor: f64, singular: Singular) -> Self {
        let (mean, mut covariance) = scatter(rows);
        covariance.iter_mut().flatten().for_each(|entry| *entry /= divisor);
        let ridge = if let Singular::Ridge(ridge) = singular { ridge } else { 0.0 };
        let variances: Vec<_> =
            covariance.iter().enumerate().map(|(i, row)| row[i] + ridge).collect();
        let mut unexplained = variances.clone();
        let mut waiting: Vec<_> = (0..mean.len()).map(|neuron| (neuron, Vec::new())).collect();
        let mut factor = Vec::new();
        loop {
            let share = |neuron: usize| unexplained[neuron] / variances[neuron];
            if let Singular::LeaveOut = singular {
                waiting.retain(|&(neuron, _)| share(neuron) > DEPENDENT);
            }
            // The least explained neuron goes next, which keeps rounding errors from growing.
            let by_share =
                |&a: &usize, &b: &usize| share(waiting[b].0).total_cmp(&share(waiting[a].0));
            let Some(next) = (0..waiting.len()).min_by(by_share) else { break };
            let (pivot, mut pivot_row) = waiting.remove(next);
            // With a ridge, only rounding could leave less than these.
            let diagonal = unexplained[pivot].max(ridge).max(variances[pivot] * 1e-14).sqrt();
            for (neuron, row) in &mut waiting {
                let between = covariance[pivot.max(*neuron)][pivot.min(*neuron)];
                let entry = (between - dot(row, &pivot_row)) / diagonal;
                unexplained[*neuron] -= entry * entry;
                row.push(entry);
            }
            pivot_row.push(diagonal);
            factor.push((pivot, pivot_row));
        }
        Self { mean, factor }
    }

    /// How many neurons it uses.
    pub(super) fn rank(&self) -> usize {
        self.factor.len()
    }

    /// Half the log of the covariance's determinant.
    pub(super) fn log_volume(&self) -> f64 {
        self.factor.iter().enumerate().map(|(index, (_, row))| row[index].ln()).sum()
    }

    #[inline(always)]
    pub(super) fn apply(&self, values: &[f32], whitened: &mut Vec<f64>) {
        whitened.clear();
        for (index, (neuron, row)) in self.factor.iter().enumerate() {
            let centred = f64::from(values[*neuron]) - self.mean[*neuron];
            whitened.push((centred - dot(&row[..index], whitened)) / row[index]);
        }
    }
}

/// The mean, and the lower triangle of the summed products of distances from it.
fn scatter(rows: &[&[f32]]) -> (Vec<f64>, Vec<Vec<f64>>) {
    /// Rows that are centred at a time.
    const BLOCK: usize = 128;
    let width = rows[0].len();
    let mut mean = vec![0.0; width];
    for row in rows {
        mean.iter_mut().zip(*row).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    mean.iter_mut().for_each(|sum| *sum /= rows.len() as f64);
    let mut scatter: Vec<_> = (1..=width).map(|length| vec![0.0; length]).collect();
    let mut columns = Vec::new();
    for rows in rows.chunks(BLOCK) {
        columns.clear();
        for (neuron, mean) in mean.iter().enumerate() {
            columns.extend(rows.iter().map(|row| f64::from(row[neuron]) - mean));
        }
        dispatch!(Level::new(), _ => {
            for (entries, left) in scatter.iter_mut().zip(columns.chunks(rows.len())) {
                for (entry, right) in entries.iter_mut().zip(columns.chunks(rows.len())) {
                    *entry += dot(left, right);
                }
            }
        });
    }
    (mean, scatter)
}

/// Summed in one fixed order, so that every SIMD level gives the same bits.
#[inline(always)]
pub(super) fn dot(left: &[f64], right: &[f64]) -> f64 {
    let ((left, left_tail), (right, right_tail)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..8 {
            sums[lane] += left[lane] * right[lane];
        }
    }
    sums.into_iter().chain(left_tail.iter().zip(right_tail).map(|(left, right)| left * right)).sum()
}
