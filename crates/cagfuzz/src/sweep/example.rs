//! The one image that the report shows for a condition, from mild to severe.

use cagfuzz_core::{ImageBatch, Rect, Result, RngKey};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::boxes::View;
use super::record::{Plan, Row};
use crate::page::boxes::{Drawing, sheet};
use crate::page::picture::{address, reduced};

const SEVERITIES_SHOWN: usize = 5;
const LONGEST_SIDE: usize = 192;
const BOXED_SIDE: usize = 384;
/// Up to this side, pictures are exact.
pub(super) const SMALL_SIDE: usize = 64;

/// The greater is the better example. It depends on that image alone, so shards agree on the best.
pub(super) type Merit = (bool, bool, usize, usize);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Example {
    pub(super) condition: usize,
    pub(super) index: usize,
    pub(super) merit: Merit,
    /// A `data:` address for each version that is [shown](Self::shown).
    pub(super) pictures: Vec<String>,
}

impl Example {
    /// A detector has `views` of all versions, and its boxes are drawn on.
    pub(super) fn new(
        plan: &Plan,
        (condition, index, merit): (usize, usize, Merit),
        strip: &ImageBatch,
        views: &[View],
    ) -> Result<Self> {
        let shown = Vec::from_iter(Self::shown(plan, condition));
        let picture = |at: usize| {
            if let Some((truth, detections)) = views.get(shown[at]) {
                let name = &|class| plan.class_name(class);
                let drawing = Drawing {
                    frame: strip.shape(),
                    image: strip.image(at),
                    truth,
                    detections,
                    focus: None,
                    name,
                };
                let size = truth
                    .picture
                    .size()
                    .map(|side| side * BOXED_SIDE as f32 / truth.picture.size()[0]);
                return Ok(sheet(
                    size,
                    &drawing.element(
                        drawing.picture(),
                        Rect([0.0, 0.0, size[0], size[1]]),
                        BOXED_SIDE,
                    )?,
                ));
            }
            let (shape, pixels) = reduced(strip.shape(), strip.image(at), Some(LONGEST_SIDE))?;
            address(shape, &pixels, shape.height().max(shape.width()) <= SMALL_SIDE)
        };
        let pictures = (0..strip.len()).into_par_iter().map(picture).collect::<Result<_>>()?;
        Ok(Self { condition, index, merit, pictures })
    }

    /// The clean version, and a few of the condition's that reach from its mildest to its severest.
    pub(super) fn shown(plan: &Plan, condition: usize) -> impl Iterator<Item = usize> + use<> {
        let versions = plan.versions_of(condition);
        let shown = versions.len().min(SEVERITIES_SHOWN);
        let spread = (0..shown)
            .map(move |at| versions.start + at * (versions.len() - 1) / (shown - 1).max(1));
        [0].into_iter().chain(spread)
    }

    /// Best is an image that is right until about half-way, and wrong from there on. Chance settles ties.
    pub(super) fn merit(plan: &Plan, condition: usize, row: &Row) -> Merit {
        let right =
            Vec::from_iter(Self::shown(plan, condition).map(|version| plan.holds(row, version)));
        let kept = right.iter().take_while(|&&right| right).count();
        let breaks_once = kept < right.len() && !right[kept..].contains(&true);
        let luck = RngKey::new(condition as u64).index(row.index).rng().below(1 << 31);
        (right[0], breaks_once, kept.min(right.len() - kept), luck)
    }
}
