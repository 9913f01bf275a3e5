//! What lies on the lens, or shines into it.

use cagfuzz_core::Result;

use super::field::Field;
use super::scene::Scene;

const WATER: [f32; 3] = [175.0, 238.0, 238.0];
const MUD: [f32; 3] = [63.0, 42.0, 20.0];
const MUD_EDGE: f32 = 1.5;

pub(super) fn spatter(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let [mean, deviation, sigma, threshold, water, mud] = std::array::from_fn(|at| parameters[at]);
    let wet = scene
        .noise(scene.canvas())
        .blurred(sigma)
        .map(|own| f32::from(mean + deviation * own > threshold));
    if water > 0.0 {
        // Each drop is lit from one side.
        let lit = [([0, 0], 0.36), ([1, 1], 0.6), ([-1, -1], -0.6)];
        let drops = wet.clone().blurred(0.8).filtered(&lit, false).map(|own| own.max(0.0));
        scene.overlay(drops, WATER.map(|own| own * water), |value, drop, colour| {
            value + drop * colour
        })?;
    }
    if mud > 0.0 {
        scene
            .paint(wet.blurred(MUD_EDGE).map(|own| if own < 0.8 { 0.0 } else { own * mud }), MUD)?;
    }
    Ok(())
}

/// Smudges, far out of focus, whose half-way edges enclose a share of the frame.
pub(super) fn dirt(scene: &mut Scene<'_>, share: &[f32]) -> Result<()> {
    let grime = scene.noise(scene.shrunk(4.0 * scene.scale())).blurred(2.5);
    let (mut sorted, covered) =
        (grime.values.clone(), (share[0] * grime.values.len() as f32) as usize);
    let edge = *sorted.select_nth_unstable_by(covered, |a, b| b.total_cmp(a)).1;
    let opacity = 0.85 * (20.0 * share[0]).min(1.0);
    scene.paint(
        grime.map(|own| opacity * (0.5 + 9.0 * (own - edge)).clamp(0.0, 1.0)),
        [72.0, 60.0, 46.0],
    )
}

/// A bright light in the upper half of the frame. At `radius` it is half as opaque as at its centre.
pub(super) fn glare(scene: &mut Scene<'_>, radius: &[f32]) -> Result<()> {
    let size = scene.shrunk(2.0 * scene.scale());
    let [across, down] = scene.point(size);
    let distance = |x: f32, y: f32| 4.0 * ((x - across).powi(2) + (y - down / 2.0).powi(2));
    let halo = Field::layer(size, |x, y| {
        (1.0 + 0.414 * distance(x, y) / radius[0].max(0.01).powi(2)).powi(-2)
    });
    scene.paint(halo, [255.0, 250.0, 232.0])
}
