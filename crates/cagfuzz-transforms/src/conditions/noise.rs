//! Sensor noise. It belongs to pixels, so it is the same at any size.

use cagfuzz_core::Result;

use super::field::byte;
use super::light::{encoded, linear};
use super::scene::{Scene, normal};

/// What a small sensor's pixel holds at white, in good light.
const ELECTRONS: f32 = 5000.0;
/// The noise of reading one out.
const READ_NOISE: f32 = 2.0;
/// From this mean on, a Poisson count is as good as normal.
const MANY_PHOTONS: f32 = 64.0;

/// Draws each value from a normal distribution, whose mean and deviation `of` gives for its level.
fn scatter(scene: &mut Scene<'_>, of: impl Fn(f32) -> [f32; 2]) -> Result<()> {
    let (levels, normal) = (std::array::from_fn::<_, 256, _>(|level| of(level as f32)), normal());
    for (draw, value) in scene.draws(scene.image.len()).into_iter().zip(&mut *scene.image) {
        let [mean, deviation] = levels[usize::from(*value)];
        *value = byte(mean + deviation * normal(draw));
    }
    Ok(())
}

pub(super) fn gaussian(scene: &mut Scene<'_>, sigma: &[f32]) -> Result<()> {
    scatter(scene, |level| [level, 255.0 * sigma[0]])
}

pub(super) fn speckle(scene: &mut Scene<'_>, sigma: &[f32]) -> Result<()> {
    scatter(scene, |level| [level, level * sigma[0]])
}

/// The camera's gain makes up for half of the stops, and amplifies the noise that they add.
pub(super) fn low_light(scene: &mut Scene<'_>, stops: &[f32]) -> Result<()> {
    let dimming = stops[0].exp2();
    scatter(scene, |level| {
        let [dark, bright] = [dimming, 1.0].map(|dimming| {
            let electron = dimming / ELECTRONS;
            linear(level) * electron + (READ_NOISE * electron).powi(2)
        });
        let [low, high] = [-1.0, 1.0]
            .map(|side| encoded((linear(level) + side * (dark - bright).sqrt()) / dimming.sqrt()));
        [(low + high) / 2.0, (high - low) / 2.0]
    })
}

/// The parameter is the deviation at white, which is 1 over the root of the photons there.
pub(super) fn shot(scene: &mut Scene<'_>, deviation: &[f32]) -> Result<()> {
    let photon = 255.0 * deviation[0] * deviation[0];
    if 255.0 / photon > MANY_PHOTONS {
        return scatter(scene, |level| [level, (level * photon).sqrt()]);
    }
    // For each level, 256 equally likely outcomes.
    let outcomes = Vec::from_iter((0..=u8::MAX).map(|level| {
        let mean = f32::from(level) / photon;
        let (mut outcomes, mut chance, mut so_far, mut filled) =
            ([u8::MAX; 256], (-mean).exp(), 0.0, 0);
        for count in 0..=(255.0 / photon) as u8 {
            so_far += chance;
            let end = ((so_far * 256.0 + 0.5) as usize).min(256);
            outcomes[filled..end].fill(byte(f32::from(count) * photon));
            (filled, chance) = (end, chance * mean / f32::from(count + 1));
        }
        outcomes
    }));
    for (draw, value) in scene.draws(scene.image.len()).into_iter().zip(&mut *scene.image) {
        *value = outcomes[usize::from(*value)][usize::from(draw >> 8)];
    }
    Ok(())
}

pub(super) fn impulse(scene: &mut Scene<'_>, share: &[f32]) -> Result<()> {
    let hits = (share[0] * 65_536.0) as u16;
    for (draw, value) in scene.draws(scene.image.len()).into_iter().zip(&mut *scene.image) {
        *value = if draw < hits { (draw % 2 * 255) as u8 } else { *value };
    }
    Ok(())
}
