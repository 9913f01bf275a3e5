//! Findings as pictures small enough to embed by the thousand.

use cagfuzz_core::{ImageShape, Rect, Result, Sight, Window};

use crate::page::boxes::{Drawing, sheet};
use crate::page::picture::{address, reduced};
use crate::{Finding, Results};

pub(crate) const DIFFERENCE_GAIN: u8 = 4;
/// Up to this many bytes of pixels in all, pictures are exact: small ones, which JPEG would smear, and photographs.
const EXACT_BYTES: [usize; 2] = [24 << 20, 3 << 20];
/// Beyond that, they share this many pixels, as JPEG.
const THUMBNAIL_PIXELS: usize = 60_000_000;
const THUMBNAIL_SIDE: (usize, usize) = (32, 224);

pub(crate) fn difference(seed: &[u8], mutant: &[u8]) -> Vec<u8> {
    seed.iter().zip(mutant).map(|(a, b)| a.abs_diff(*b).saturating_mul(DIFFERENCE_GAIN)).collect()
}

pub(super) fn is_photograph(shape: ImageShape) -> bool {
    shape.width() > 96
}

/// The longest side that each of `findings` pictures is reduced to, or `None` if they can be exact.
pub(super) fn thumbnail_side(shape: ImageShape, findings: usize) -> Option<usize> {
    let side = (THUMBNAIL_PIXELS / (3 * findings).max(1))
        .isqrt()
        .clamp(THUMBNAIL_SIDE.0, THUMBNAIL_SIDE.1);
    (3 * findings * shape.values() > EXACT_BYTES[usize::from(is_photograph(shape))]).then_some(side)
}

/// Seed, mutant and difference from left to right, as a `data:` address.
pub(super) fn strip(
    shape: ImageShape,
    finding: &Finding,
    thumbnail_side: Option<usize>,
) -> Result<String> {
    let difference = difference(finding.seed.image(), &finding.mutant);
    let [seed, mutant, difference] = [finding.seed.image(), &finding.mutant, &difference]
        .map(|pixels| reduced(shape, pixels, thumbnail_side));
    let ((tile, seed), (_, mutant), (_, difference)) = (seed?, mutant?, difference?);
    let line = tile.width() * tile.channels();
    let lines = (0..tile.height())
        .flat_map(|y| [&seed, &mutant, &difference].map(|pixels| &pixels[y * line..][..line]));
    let (shape, pixels) = (
        ImageShape::new(tile.channels(), tile.height(), 3 * tile.width())?,
        lines.collect::<Vec<_>>().concat(),
    );
    address(shape, &pixels, thumbnail_side.is_none())
}

/// The width and height of a detector's finding on the page.
pub(super) const BOXED_SHEET: [f32; 2] = [1000.0, 330.0];

/// Seed and mutant with their boxes, and beside them a close-up of each.
pub(super) fn with_boxes(
    results: &Results,
    finding: &Finding,
    sights: [&Sight; 2],
) -> Result<String> {
    let side = (THUMBNAIL_PIXELS / (3 * results.findings().len())).isqrt().clamp(128, 512);
    let (frame, name, mut elements) =
        (results.shape(), |class| results.class_name(class), String::new());
    for (at, (image, own)) in finding.pair().0.into_iter().zip(sights).enumerate() {
        let focus = sights[1].focus[at];
        let drawing = Drawing {
            frame,
            image,
            truth: &own.truth,
            detections: &own.detections,
            focus: Some(focus),
            name: &name,
        };
        let reach = 1.5 * focus.size().into_iter().fold(frame.width() as f32 / 20.0, f32::max);
        let close = Window::holding(
            frame,
            Rect::around(focus.centre(), [reach; 2]).within(own.truth.picture),
        );
        let at = at as f32;
        elements += &drawing.element(
            drawing.picture(),
            Rect([0.0, 0.0, 412.0, 330.0]).placed([1.0; 2], [418.0 * at, 0.0]),
            side,
        )?;
        elements += &drawing.element(
            close,
            Rect([837.0, 0.0, 1000.0, 163.0]).placed([1.0; 2], [0.0, 167.0 * at]),
            side / 2,
        )?;
    }
    Ok(sheet(BOXED_SHEET, &elements))
}
