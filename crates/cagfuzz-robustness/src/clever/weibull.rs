//! Fits a reverse Weibull distribution, whose location is the most that its draws can be.

/// The location is sought between these distances above the largest draw, in ranges of the draws.
/// Some samples are best fitted with no upper end at all, so there must be a limit.
const REACH: [f64; 2] = [1e-3, 3.0];
const LOCATIONS: usize = 80;
/// Below a shape of 1 the likelihood grows without bound as the location nears the largest draw.
const SHAPES: [f64; 2] = [1.0, 200.0];
/// Draws this close together, for their size, differ only by rounding.
const CONSTANT: f64 = 1e-5;

pub(super) struct Fit {
    pub(super) location: f64,
    /// Of a Kolmogorov-Smirnov test of the draws against the fit.
    pub(super) p_value: f64,
    /// False if the location stopped at the limit of the search.
    pub(super) converged: bool,
}

/// The best shape and scale for one location.
struct Profile {
    likelihood: f64,
    /// The fitted distribution function at each draw.
    quantiles: Vec<f64>,
}

/// A maximum-likelihood fit to at least one finite draw.
pub(super) fn fit(mut draws: Vec<f64>) -> Fit {
    draws.sort_by(f64::total_cmp);
    let largest = draws[draws.len() - 1];
    let range = largest - draws[0];
    if range <= CONSTANT * largest.abs() {
        return Fit { location: largest, p_value: 1.0, converged: true };
    }
    let location = |step: usize| {
        largest + range * REACH[0] * (REACH[1] / REACH[0]).powf(step as f64 / LOCATIONS as f64)
    };
    let mut best = (0, profile(&draws, location(0)));
    for step in 1..=LOCATIONS {
        let tried = profile(&draws, location(step));
        if tried.likelihood > best.1.likelihood {
            best = (step, tried);
        }
    }
    let p_value = kolmogorov_smirnov(&best.1.quantiles);
    Fit { location: location(best.0), p_value, converged: best.0 < LOCATIONS }
}

fn profile(sorted: &[f64], location: f64) -> Profile {
    // Gaps are taken relative to the widest, so that no power of them overflows.
    let (count, widest) = (sorted.len() as f64, location - sorted[0]);
    let logs: Vec<f64> = sorted.iter().map(|draw| ((location - draw) / widest).ln()).collect();
    let mean_log = logs.iter().sum::<f64>() / count;
    let mean_power = |shape: f64| logs.iter().map(|log| (shape * log).exp()).sum::<f64>() / count;
    let [mut low, mut high] = SHAPES;
    for _ in 0..30 {
        let shape = (low * high).sqrt();
        let weighted = logs.iter().map(|log| log * (shape * log).exp()).sum::<f64>() / count;
        if 1.0 / shape + mean_log > weighted / mean_power(shape) {
            low = shape;
        } else {
            high = shape;
        }
    }
    let (shape, scale_power) = (low, mean_power(low));
    Profile {
        likelihood: shape.ln() - scale_power.ln() + (shape - 1.0) * mean_log - widest.ln(),
        quantiles: logs.iter().map(|log| (-(shape * log).exp() / scale_power).exp()).collect(),
    }
}

/// The p-value of sorted `quantiles` being uniform, with Stephens's correction for few draws.
fn kolmogorov_smirnov(quantiles: &[f64]) -> f64 {
    let count = quantiles.len() as f64;
    let gap = |(rank, quantile): (usize, &f64)| {
        (quantile - rank as f64 / count).max((rank + 1) as f64 / count - quantile)
    };
    let statistic = quantiles.iter().enumerate().map(gap).fold(0.0, f64::max);
    let scaled = statistic * (count.sqrt() + 0.12 + 0.11 / count.sqrt());
    let term = |k: i32| (-1f64).powi(k - 1) * (-2.0 * (f64::from(k) * scaled).powi(2)).exp();
    (2.0 * (1..=1000).map(term).sum::<f64>()).clamp(0.0, 1.0)
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    /// Evenly spaced quantiles of a distribution.
    fn draws(count: usize, quantile: impl Fn(f64) -> f64) -> Vec<f64> {
        (0..count).map(|rank| quantile((rank as f64 + 0.5) / count as f64)).collect()
    }

    #[test]
    fn the_upper_end_is_found_beyond_the_largest_draw() {
        let draws = draws(500, |share| 7.0 - 2.0 * (-share.ln()).powf(1.0 / 3.0));
        assert!(draws[499] < 6.81);
        let fit = fit(draws);
        assert_abs_diff_eq!(fit.location, 7.0, epsilon = 0.06);
        assert!(fit.converged && fit.p_value > 0.9);
    }

    #[test]
    fn draws_with_no_upper_end_or_two_humps_are_poor_fits() {
        assert!(!fit(draws(100, |share| (-share.ln()).powf(-0.3))).converged);
        assert!(fit(draws(100, |share| share + 10.0 * share.round())).p_value < 0.01);
    }

    #[test]
    fn the_test_has_its_tabulated_five_percent_point() {
        // For 50 draws that is a statistic of 0.1884.
        let quantiles = draws(50, |share| (share + 0.1784).min(1.0));
        assert_abs_diff_eq!(kolmogorov_smirnov(&quantiles), 0.05, epsilon = 0.001);
    }
}
