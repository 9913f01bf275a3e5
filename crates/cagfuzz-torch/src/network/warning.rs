//! What users are told about how their model was read, in the same words for every format.

use crate::Scores;

pub(crate) const TRAINING_MODE: &str = "The model was exported in training mode. It is run as in \
    evaluation, with dropout off and BatchNorm on its running statistics. Call `model.eval()` \
    before exporting.";

pub(crate) const HOW_TO_EXPORT: &str = "In Python, build the model, load its weights, put its \
    normalisation in front with `torch.nn.Sequential`, and run \
    `torch.export.save(torch.export.export(model.eval(), (images,)), \"model.pt2\")`";

pub(crate) const WITHOUT_ONNX: &str = "ONNX Runtime is not installed, so the model runs on libtorch, which is slower. `cargo xtask setup` installs it.";

pub(crate) const ONE_LOGIT: &str =
    "The model gives one score. It is taken as the logit of class 1, against 0 for class 0.";

pub(super) const SMALL_LOGITS: &str = "The model's scores stay between 0 and 1 but never span that \
    range, so they are taken as logits. If they are not, say so with the `scores` setting.";

/// How a row of `width` scores is read, unless they are plain logits.
pub(super) fn scores(scores: Scores, width: usize, exact: bool) -> Option<String> {
    let what = match (scores, width) {
        (Scores::Logits, _) => return (width == 1).then(|| ONE_LOGIT.into()),
        (Scores::LogProbabilities, 1) => "one score an image, read as log-probabilities of class 1",
        (_, 1) => "one score an image, read as probabilities of class 1",
        (Scores::LogProbabilities, _) => "scores that are read as log-probabilities",
        (Scores::Probabilities, _) => "scores that are read as probabilities, as from a softmax",
        (Scores::Sigmoids, _) => "scores that are read as probabilities, a sigmoid for each class",
    };
    let how = if exact {
        "Its exact logits are used."
    } else {
        "Logits are worked out from them. Where a probability rounds to 0 or 1, margins are capped \
         and gradients vanish, so attacks and CLEVER overrate the model; export its logits to avoid that."
    };
    Some(format!("The model gives {what}. {how} The `scores` setting overrules this."))
}
