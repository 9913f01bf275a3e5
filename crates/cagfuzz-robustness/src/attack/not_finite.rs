//! What a search makes of logits and gradients that hold a NaN or infinity.

use std::borrow::Cow;

use cagfuzz_core::margin;

use super::victim::{CLEAR_MARGIN, Victim};
use crate::logits::all_finite;

/// `logits`, or if they are no answer, numbers that are narrowly wrong.
///
/// The search then counts the point as a mistake, and still prefers a confident one.
pub(super) fn legible<'a>(logits: &'a [f32], victim: &Victim<'_>) -> Cow<'a, [f32]> {
    if all_finite(logits) {
        return logits.into();
    }
    let mut wrong = victim.logits.to_vec();
    let rival = wrong[victim.label] - margin(&wrong, victim.label);
    wrong[victim.label] = rival - 2.0 * CLEAR_MARGIN * (1.0 + rival.abs());
    wrong.into()
}

/// Makes `gradient` finite: a NaN gives way to the slope in `spare` or else to 0, and an infinity
/// becomes the steepest slope. False if nothing but NaN was to be had.
pub(super) fn mend(gradient: &mut [f32], spare: &[f32]) -> bool {
    for (slope, &spare) in gradient.iter_mut().zip(spare).filter(|(slope, _)| slope.is_nan()) {
        *slope = spare;
    }
    let usable = gradient.iter().any(|slope| !slope.is_nan());
    let sizes = gradient.iter().map(|slope| slope.abs()).filter(|size| size.is_normal());
    let steepest = sizes.reduce(f32::max).unwrap_or(1.0);
    for slope in gradient {
        *slope = if slope.is_nan() { 0.0 } else { slope.clamp(-steepest, steepest) };
    }
    usable
}

pub(super) fn warning(lost_gradients: usize) -> Option<String> {
    (lost_gradients > 0).then(|| {
        format!(
            "{lost_gradients} gradient(s) held a NaN or infinity, so the attack followed that of \
             the untouched image. The model may be less robust than it shows; the Square attack \
             needs no gradient."
        )
    })
}
