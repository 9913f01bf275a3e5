//! Object detectors: what their outputs mean, how they are scored, and what it is for one to fail.
//!
//! A detector is a [`Model`] whose rows hold [`Detection`]s in the data's own
//! class numbers. A [`Sweep`](crate::Sweep) takes one as it is. A [`Campaign`](crate::Campaign) takes the data as
//! [`Objects`], the [`DetectionOracle`], conditions that are [`suited`] to it, and a gate for [`CROP`]s.

#[cfg(all(feature = "store", feature = "runtime"))]
pub(crate) mod check;
pub(crate) mod crops;
#[cfg(all(feature = "store", feature = "runtime"))]
pub(crate) mod detector;
mod matching;
#[cfg(all(feature = "store", feature = "runtime"))]
mod network;
mod objects;
#[cfg(all(feature = "store", feature = "runtime"))]
pub(crate) mod onnx;
mod oracle;
#[cfg(all(feature = "store", feature = "runtime"))]
mod outputs;
mod precision;

use cagfuzz_core::{Dataset, Detection, ImageBatch, Model, Result, Window};
use cagfuzz_transforms::Conditions;

pub use crops::{CROP, calibrate_gate};
pub use matching::{Counts, Matches};
#[cfg(all(feature = "store", feature = "runtime"))]
pub use network::{Description, Network, Output};
pub use objects::Objects;
pub use oracle::DetectionOracle;
#[cfg(all(feature = "store", feature = "runtime"))]
pub use outputs::{BoxFormat, Layout};
pub use precision::{Evaluation, Precision, SIZES};

use crate::OnEvent;
use crate::passes::{for_each_batch, run_model};

/// `conditions` as they are [for boxes](Conditions::for_boxes), if `data` has those.
pub fn suited(conditions: Conditions, data: &dyn Dataset) -> Conditions {
    let mut pictures = (0..data.len()).map_while(|index| Some(data.truth(index)?.picture));
    match pictures.find(|own| own.area() > 0.0) {
        Some(first) => conditions.for_boxes(Window::holding(data.shape(), first).shape),
        None => conditions,
    }
}

/// Runs a detector on all of `data`, and gives the position and the matches of each image that can be read.
pub fn match_all(
    model: &dyn Model,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<Vec<(usize, Matches)>> {
    let mut all = Vec::new();
    for_each_batch(
        data,
        &Vec::from_iter(0..data.len()),
        data.shape().batch_len(),
        on_event,
        |loaded| {
            for (&index, found) in loaded.indices().iter().zip(detect(model, loaded.images())?) {
                all.push((index, Matches::new(&data.truth(index).unwrap_or_default(), &found)));
            }
            Ok(())
        },
    )?;
    Ok(all)
}

fn detect(model: &dyn Model, images: &ImageBatch) -> Result<Vec<Vec<Detection>>> {
    Ok(run_model(model, images, false)?.logits().iter().map(Detection::in_row).collect())
}
