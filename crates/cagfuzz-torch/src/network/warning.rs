//! What users are told about how their model was read, in the same words for every format.

pub(crate) const TRAINING_MODE: &str = "The model was exported in training mode. It is run as in \
    evaluation, with dropout off and BatchNorm on its running statistics. Call `model.eval()` \
    before exporting.";

pub(crate) const ONE_LOGIT: &str =
    "The model gives one score. It is taken as the logit of class 1, against 0 for class 0.";

pub(crate) fn probabilities(function: &str) -> String {
    format!("The model ends in a {function}, which is taken off so that its logits are used.")
}
