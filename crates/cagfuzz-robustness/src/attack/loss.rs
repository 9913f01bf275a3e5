/// What an attack raises.
#[derive(Debug, Clone, Copy)]
pub(super) enum Loss {
    /// The log-odds against the label. It rises with the cross-entropy and its gradient points the
    /// same way, but does not vanish when the model is sure.
    CrossEntropy,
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
        }
    }
}
