use crate::{
    Activations, Error, Fingerprint, ImageBatch, ImageShape, Layout, Matrix, Normalization, Result,
};

/// Turns logits into the gradient of some loss with respect to them.
pub type Cotangent<'a> = dyn FnMut(&Matrix) -> Result<Matrix> + 'a;

/// A model of images, with its normalisation built in. Its outputs are a classifier's logits, unless an
/// [`Oracle`](crate::Oracle) reads them otherwise.
pub trait Model: Send + Sync {
    /// The images that it takes.
    fn input_shape(&self) -> ImageShape;

    /// The number of outputs: for a classifier, at least 2.
    fn classes(&self) -> usize;

    /// Identifies its computation and weights.
    fn fingerprint(&self) -> Fingerprint;

    /// One row of logits an image.
    fn logits(&self, images: &ImageBatch) -> Result<Matrix>;

    /// If it is a detector, the least score that counts. Its rows then hold [`Detection`](crate::Detection)s, and not logits.
    fn least_score(&self) -> Option<f32> {
        None
    }

    /// Its tapped layers, or an error that says why it has none.
    fn layout(&self) -> Result<Layout> {
        Err(black_box())
    }

    /// Logits and tapped activations, from one forward pass.
    fn tapped(&self, _images: &ImageBatch) -> Result<Outputs> {
        Err(black_box())
    }

    /// The gradient of a loss with respect to `pixels`, from one forward and one backward pass.
    ///
    /// `pixels` and the result are laid out as [`ImageBatch::to_pixels`] lays them out.
    /// `cotangent` is called once, with the logits of all rows.
    fn gradient(&self, _pixels: &Matrix, _cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        Err(Error::Unsupported("this model gives no gradients".into()))
    }

    /// Refuses if it is known to give no gradients. A job can then do without them, or stop before it starts.
    fn check_gradients(&self) -> Result<()> {
        Ok(())
    }

    /// What its user should know about how it was read, a sentence each.
    fn warnings(&self) -> &[String] {
        &[]
    }

    /// The name of each class, in the order of the logits. Empty if they are not known.
    fn class_names(&self) -> &[String] {
        &[]
    }

    /// What is done to pixels before the model's own first step.
    fn pixels(&self) -> Normalization {
        Normalization::default()
    }

    /// The same model behind another normalisation, if that can be had. The set-up check tries the usual ones.
    fn with_pixels(&self, _normalization: Normalization) -> Option<Box<dyn Model>> {
        None
    }
}

fn black_box() -> Error {
    Error::Unsupported("this model does not show its layers, so it has no coverage".into())
}

/// What a model made of a batch.
#[derive(Debug, Clone)]
pub struct Outputs {
    logits: Matrix,
    activations: Option<Activations<'static>>,
}

impl Outputs {
    /// Joins logits to the activations of the same rows, if there are any, and gives those their classes.
    pub fn new(logits: Matrix, activations: Option<Activations<'static>>) -> Result<Self> {
        let rows = activations.as_ref().map_or(logits.rows(), Activations::rows);
        if rows != logits.rows() {
            return Err(Error::invalid(format!(
                "{} rows of logits came with {rows} rows of activations",
                logits.rows()
            )));
        }
        let predicted = || logits.iter().map(predicted_class).collect::<Vec<_>>();
        let activations = activations.map(|all| all.with_predicted(predicted())).transpose()?;
        Ok(Self { logits, activations })
    }

    /// One row of logits an image.
    pub fn logits(&self) -> &Matrix {
        &self.logits
    }

    /// The tapped activations, or an error if the model ran without taps.
    pub fn activations(&self) -> Result<&Activations<'static>> {
        let missing = || Error::invalid("activations were asked of a model run without taps");
        self.activations.as_ref().ok_or_else(missing)
    }

    /// A copy of the given rows. Panics if one does not exist.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            logits: self.logits.select(rows),
            activations: self.activations.as_ref().map(|all| all.select(rows)),
        }
    }
}

/// Describes images by vectors whose cosine says how alike they are.
pub trait FeatureExtractor: Send + Sync {
    /// One feature vector an image.
    fn extract(&self, images: &ImageBatch) -> Result<Matrix>;
}

/// The class with the largest logit; ties go to the lower class.
pub fn predicted_class(logits: &[f32]) -> usize {
    let better =
        |best: usize, class: usize| if logits[class] > logits[best] { class } else { best };
    (0..logits.len()).fold(0, better)
}

/// Stands for the class where a model's logits hold a NaN or infinity.
pub const NO_ANSWER: usize = u32::MAX as usize;

/// The [predicted class](predicted_class), or [`NO_ANSWER`].
pub fn answer(logits: &[f32]) -> usize {
    if logits.iter().all(|logit| logit.is_finite()) { predicted_class(logits) } else { NO_ANSWER }
}

/// The logit of `class` minus the best other: negative when another class wins.
///
/// Panics if `class` has no logit, as slice indexing does.
pub fn margin(logits: &[f32], class: usize) -> f32 {
    let others = logits[..class].iter().chain(&logits[class + 1..]);
    logits[class] - others.fold(f32::NEG_INFINITY, |best, &logit| best.max(logit))
}

/// The softmax probability of `class`. Panics if it has no logit, as slice indexing does.
pub fn confidence(logits: &[f32], class: usize) -> f32 {
    1.0 / logits.iter().map(|logit| (logit - logits[class]).exp()).sum::<f32>()
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn ties_go_to_the_lower_class_and_have_no_margin() {
        let logits = [-1.0, 3.0, 3.0, 0.5];
        assert_eq!(predicted_class(&logits), 1);
        assert_abs_diff_eq!(margin(&logits, 1), 0.0);
        assert_abs_diff_eq!(margin(&logits, 3), -2.5);
        assert_abs_diff_eq!(margin(&[-2.0, -5.0], 0), 3.0);
    }

    #[test]
    fn confidence_is_the_softmax_even_of_large_logits() {
        assert_abs_diff_eq!(confidence(&[500.0, 500.0 + 3f32.ln()], 1), 0.75, epsilon = 1e-4);
        assert_abs_diff_eq!(confidence(&[0.0, 500.0], 0), 0.0);
    }
}
