use crate::{Dataset, Fingerprint, Result, State};

/// The images whose pixels are hashed.
const SAMPLED_IMAGES: usize = 64;

/// Identifies a data set's shape and labels, and 64 images spread through it. Stored files hold it,
/// and beside it the [`contents`](Dataset::contents) of all images.
pub fn data_fingerprint(data: &dyn Dataset) -> Result<Fingerprint> {
    let label = |index| data.label(index).map_or(u64::MAX, |label| label as u64).to_le_bytes();
    let mut labels: Vec<_> = (0..data.len()).flat_map(label).collect();
    for truth in (0..data.len()).filter_map(|index| data.truth(index)) {
        labels.extend(State::of(&truth)?.bytes());
    }
    let sample: Vec<_> =
        (0..data.len()).step_by(data.len().div_ceil(SAMPLED_IMAGES).max(1)).collect();
    sample
        .chunks(data.shape().batch_len())
        .try_fold(Fingerprint::of(data.shape().to_string()).and(labels), |all, indices| {
            Ok(all.and(data.load(indices)?.images().bytes()))
        })
}
