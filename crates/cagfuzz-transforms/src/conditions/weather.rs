//! What hangs or falls between the camera and its subject.

use cagfuzz_core::Result;

use super::blur::trail;
use super::field::Field;
use super::scene::{Scene, luma};

const CLOUD_SIDE: usize = 256;
const SNOW_DEVIATION: f32 = 0.3;
const FERNS: usize = 260;
/// The colour of ice, as shares of its grey.
const ICE: [f32; 3] = [0.89, 1.03, 1.12];

/// A cloud from 0 to 1 that tiles, by the diamond-square method. Each finer scale is `decay` squared times as faint.
fn cloud(scene: &mut Scene<'_>, decay: f32) -> Field {
    let (draws, mut map) =
        (scene.draws(CLOUD_SIDE * CLOUD_SIDE), vec![0.0; CLOUD_SIDE * CLOUD_SIDE]);
    let place = |x: usize, y: usize| y % CLOUD_SIDE * CLOUD_SIDE + x % CLOUD_SIDE;
    let (mut half, mut roughness) = (CLOUD_SIDE / 2, 1.0);
    while half > 0 {
        let back = CLOUD_SIDE - half;
        let (corners, sides) = (
            [[half, half], [half, back], [back, half], [back, back]],
            [[half, 0], [back, 0], [0, half], [0, back]],
        );
        for ([left, top], around) in
            [([half, half], corners), ([half, 0], sides), ([0, half], sides)]
        {
            for y in (top..CLOUD_SIDE).step_by(2 * half) {
                for x in (left..CLOUD_SIDE).step_by(2 * half) {
                    let sum: f32 =
                        around.iter().map(|[right, down]| map[place(x + right, y + down)]).sum();
                    map[place(x, y)] =
                        sum / 4.0 + roughness * (f32::from(draws[place(x, y)]) - 32_767.5);
                }
            }
        }
        (half, roughness) = (half / 2, roughness / (decay * decay));
    }
    let [low, high] =
        map.iter().fold([0.0f32; 2], |[low, high], &own| [low.min(own), high.max(own)]);
    let [width, height] = scene.canvas();
    let mut values = Vec::with_capacity(width * height);
    (0..height).for_each(|y| values.extend((0..width).map(|x| map[place(x, y)])));
    Field { width, height, channels: 1, values }.map(|own| (own - low) / (high - low))
}

pub(super) fn fog(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let (strength, layer) = (255.0 * parameters[0], cloud(scene, parameters[1]));
    let brightest = f32::from(scene.image.iter().copied().max().unwrap_or(0).max(1));
    let gain = brightest / (brightest + strength);
    scene.overlay(layer, [strength; 3], |value, fog, strength| gain * (value + strength * fog))
}

pub(super) fn snow(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let [mean, flake, threshold, radius, sigma, whiteness, opacity] =
        std::array::from_fn(|at| parameters[at]);
    let taps = trail(radius, sigma, scene.rng.uniform(-135.0, -45.0), 1.0);
    let field = scene.noise(scene.shrunk(flake * scene.scale())).resized(scene.canvas())?;
    let flakes = field
        .map(|own| mean + SNOW_DEVIATION * own)
        .map(|own| if own < threshold { 0.0 } else { own.min(1.0) });
    let mut flakes = flakes.filtered(&taps, false);
    flakes.values = flakes
        .values
        .iter()
        .zip(flakes.values.iter().rev())
        .map(|(own, turned)| own + turned)
        .collect();
    scene.recolour(
        #[inline(always)]
        |[red, green, blue]| {
            let glow = 1.5 * luma([red, green, blue]) + 127.5;
            let whitened = |value: f32| value + whiteness * (glow.max(value) - value);
            [whitened(red), whitened(green), whitened(blue)]
        },
    );
    scene.overlay(flakes, [255.0 * opacity; 3], |value, snow, white| value + snow * white)
}

/// ImageNet-C cuts its frost from photographs. This grows ferns of ice, about as bright and as rough.
pub(super) fn frost(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let (canvas, level) = (scene.canvas(), scene.rng.uniform(65.0, 195.0));
    let mut ice = cloud(scene, 1.25).map(|own| level + 70.0 * (own - 0.5));
    for _ in 0..FERNS {
        let (root, [right, down]) = (scene.point(canvas), scene.direction());
        let (length, strength) = (scene.rng.uniform(12.0, 60.0), scene.rng.uniform(15.0, 55.0));
        ice.stroke(root, [right * length, down * length], strength);
        for along in (2..length as i32).step_by(4).map(|along| along as f32) {
            let needle = (length - along) * scene.rng.uniform(0.1, 0.3);
            for side in [-0.7, 0.7] {
                let from = [root[0] + right * along, root[1] + down * along];
                ice.stroke(
                    from,
                    [needle * (0.7 * right - side * down), needle * (0.7 * down + side * right)],
                    0.7 * strength,
                );
            }
        }
    }
    let kept = parameters[0];
    scene.overlay(ice.blurred(0.35), ICE.map(|share| share * parameters[1]), |value, ice, share| {
        kept * value + share * ice
    })
}

/// Streaks that all lean one way, in a haze that thickens with their number.
pub(super) fn rain(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let (streaks, canvas) = (parameters[0], scene.canvas());
    let (right, down) = scene.rng.uniform(-25.0, 25.0f32).to_radians().sin_cos();
    let mut layer = Field::layer(canvas, |_, _| streaks / 8000.0);
    for _ in 0..streaks.round() as usize {
        let (start, length) = (scene.point(canvas), parameters[1] * scene.rng.uniform(0.5, 1.5));
        layer.stroke(start, [right * length, down * length], scene.rng.uniform(0.15, 0.5));
    }
    scene.paint(layer.blurred(0.55).map(|cover| cover.min(0.9)), [205.0, 210.0, 218.0])
}
