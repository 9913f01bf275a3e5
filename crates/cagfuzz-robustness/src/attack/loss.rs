use cagfuzz_core::predicted_class;

use crate::logits::rivals;

/// What an attack raises.
#[derive(Debug, Clone, Copy)]
pub(super) enum Loss {
    /// The log-odds against the label. It rises with the cross-entropy and its gradient points the
    /// same way, but does not vanish when the model is sure.
    CrossEntropy,
    /// This class's lead over the label. With four classes or more it is divided by the spread of
    /// the top logits, which makes it Croce and Hein's targeted DLR loss.
    Towards(usize),
}

impl Loss {
    /// Returns the loss, and adds its gradient with respect to `logits` to `slopes`.
    pub(super) fn evaluate(self, logits: &[f32], label: usize, slopes: &mut [f32]) -> f32 {
        match self {
            Self::CrossEntropy => {
                let others = || (0..logits.len()).filter(|&class| class != label);
                let largest = others().map(|class| logits[class]).fold(f32::MIN, f32::max);
                let raised = |class: usize| (logits[class] - largest).exp();
                let sum: f32 = others().map(raised).sum();
                others().for_each(|class| slopes[class] += raised(class) / sum);
                slopes[label] -= 1.0;
                largest + sum.ln() - logits[label]
            }
            Self::Towards(target) => {
                let lead = logits[target] - logits[label];
                let mut spread = 1.0;
                if logits.len() >= 4 {
                    let first = predicted_class(logits);
                    let rest = rivals(logits, first);
                    let terms = [(first, 1.0), (rest[1], -0.5), (rest[2], -0.5)];
                    spread = terms.iter().map(|&(class, weight)| weight * logits[class]).sum();
                    spread = spread.max(1e-12);
                    terms.iter().for_each(|&(class, weight)| {
                        slopes[class] -= weight * lead / spread / spread
                    });
                }
                slopes[target] += 1.0 / spread;
                slopes[label] -= 1.0 / spread;
                lead / spread
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn slopes_match_finite_differences() {
        let all = [0.3, 2.0, -1.0, 1.1, 0.7];
        for (loss, classes) in
            [(Loss::CrossEntropy, 5), (Loss::Towards(0), 5), (Loss::Towards(0), 2)]
        {
            let mut slopes = vec![0.0; classes];
            loss.evaluate(&all[..classes], 1, &mut slopes);
            for (class, slope) in slopes.into_iter().enumerate() {
                let [below, above] = [-0.01, 0.01].map(|nudge| {
                    let mut logits = all;
                    logits[class] += nudge;
                    loss.evaluate(&logits[..classes], 1, &mut [0.0; 5])
                });
                assert_abs_diff_eq!(slope, (above - below) / 0.02, epsilon = 1e-3);
            }
        }
    }
}
