//! Too much light, too little, or light of another colour.

use cagfuzz_core::Result;

use super::field::Field;
use super::scene::Scene;
use crate::change::channel_means;

/// The usual exponent between stored values and light.
const GAMMA: f32 = 2.2;
const DAYLIGHT_KELVIN: f32 = 6500.0;
/// Of red, green and blue, in micrometres.
const WAVELENGTHS: [f32; 3] = [0.61, 0.55, 0.465];
/// Planck's second radiation constant, in micrometre kelvins.
const PLANCK: f32 = 14_388.0;

/// The light of a stored level, with white at 1.
pub(super) fn linear(level: f32) -> f32 {
    (level / 255.0).powf(GAMMA)
}

pub(super) fn encoded(light: f32) -> f32 {
    255.0 * light.max(0.0).powf(1.0 / GAMMA)
}

/// Adds to HSV's value, and keeps hue and saturation.
pub(super) fn brightness(scene: &mut Scene<'_>, amount: &[f32]) -> Result<()> {
    let amount = 255.0 * amount[0];
    scene.recolour(
        #[inline(always)]
        |[red, green, blue]| {
            let old = red.max(green).max(blue);
            let new = (old + amount).min(255.0);
            let gain = new / old.max(1.0);
            [new - (old - red) * gain, new - (old - green) * gain, new - (old - blue) * gain]
        },
    );
    Ok(())
}

/// Multiplies HSV's saturation, and adds to it. Grey has the hue of red.
pub(super) fn saturate(scene: &mut Scene<'_>, parameters: &[f32]) -> Result<()> {
    let (factor, addend) = (parameters[0], parameters[1]);
    scene.recolour(
        #[inline(always)]
        |[red, green, blue]| {
            let value = red.max(green).max(blue);
            let spread = value - red.min(green).min(blue);
            let new = (spread * factor + value * addend).min(value);
            let (gain, grey) = (new / spread.max(1.0), if spread == 0.0 { new } else { 0.0 });
            [
                value - (value - red) * gain,
                value - (value - green) * gain - grey,
                value - (value - blue) * gain - grey,
            ]
        },
    );
    Ok(())
}

pub(super) fn contrast(scene: &mut Scene<'_>, factor: &[f32]) -> Result<()> {
    let means = channel_means(scene.shape, scene.image);
    scene.apply_curve(|level, channel| means[channel] + factor[0] * (level - means[channel]));
    Ok(())
}

pub(super) fn overexposure(scene: &mut Scene<'_>, stops: &[f32]) -> Result<()> {
    let gain = (stops[0] / GAMMA).exp2();
    scene.apply_curve(|level, _| level * gain);
    Ok(())
}

/// The temperature of light that is so many `mireds` warmer than daylight.
pub(super) fn kelvin(mireds: f32) -> f32 {
    1e6 / (1e6 / DAYLIGHT_KELVIN + mireds)
}

/// Warm light on a camera that is set for daylight, by Wien's law. Red keeps its level, so nothing clips.
pub(super) fn white_balance(scene: &mut Scene<'_>, mireds: &[f32]) -> Result<()> {
    let gain = |length: f32| {
        (PLANCK * 1e-6 * mireds[0] * (1.0 / WAVELENGTHS[0] - 1.0 / length) / GAMMA).exp()
    };
    let gains = scene.per_channel(WAVELENGTHS.map(gain));
    scene.apply_curve(|level, channel| level * gains[channel]);
    Ok(())
}

/// Takes away `stops`, times what `depth` gives for a place. Places run from -1 to 1 along each side.
fn darken(scene: &mut Scene<'_>, stops: f32, depth: impl Fn(f32, f32) -> f32) -> Result<()> {
    let [across, down] =
        scene.size().map(|side| move |at: f32| (2.0 * at + 1.0) / side as f32 - 1.0);
    let gains =
        Field::layer(scene.size(), |x, y| (-stops / GAMMA * depth(across(x), down(y))).exp2());
    scene.overlay(gains, [0.0; 3], |value, gain, _| value * gain)
}

pub(super) fn vignetting(scene: &mut Scene<'_>, stops: &[f32]) -> Result<()> {
    darken(scene, stops[0], |x, y| (x * x + y * y) / 2.0)
}

/// It has a straight, soft edge, and covers about half of the frame.
pub(super) fn shadow(scene: &mut Scene<'_>, stops: &[f32]) -> Result<()> {
    let ([right, down], offset) = (scene.direction(), scene.rng.uniform(-0.3, 0.3));
    darken(scene, stops[0], |x, y| (0.5 + 16.0 * (x * right + y * down - offset)).clamp(0.0, 1.0))
}
