//! The built-in conditions, their parameters at each whole severity, and their sets.

use cagfuzz_core::{Error, ImageShape, Motion, Result, RngKey};

use self::Effect::{Moves, Paints};
use super::scene::{Scene, scale};
use super::{Condition, MAX_SEVERITY, blur, compression, geometry, lens, light, noise, weather};
use crate::change::Change;

pub(super) const SETS: [(&str, &str); 5] = [
    (
        "imagenet-c",
        "gaussian_noise shot_noise impulse_noise defocus_blur glass_blur motion_blur zoom_blur snow frost fog brightness contrast elastic_transform pixelate jpeg_compression",
    ),
    ("imagenet-c-extra", "speckle_noise gaussian_blur spatter saturate"),
    (
        "camera",
        "low_light overexposure white_balance defocus_blur motion_blur jpeg_compression low_resolution lens_dirt vignetting",
    ),
    ("weather", "fog rain snow frost glare shadow"),
    ("geometry", "rotation shift zoom shear perspective occlusion"),
];

/// From the subject, through the air, the lens and the sensor, to the file.
pub(super) const PATH_OF_LIGHT: &str = "rotation shift zoom shear perspective elastic_transform occlusion shadow white_balance \
    fog rain snow frost spatter glass_blur motion_blur zoom_blur defocus_blur gaussian_blur lens_dirt glare vignetting \
    overexposure low_resolution low_light shot_noise speckle_noise gaussian_noise impulse_noise brightness contrast saturate \
    pixelate jpeg_compression";

/// For the first 15 of [`BUILT_IN`], from Hendrycks and Dietterich (ICLR 2019).
const ALEXNET_ERRORS: [f64; 15] = [
    0.886428, 0.894468, 0.922640, 0.819880, 0.826268, 0.785948, 0.798360, 0.866816, 0.826572,
    0.819324, 0.564592, 0.853204, 0.646056, 0.717840, 0.606500,
];

/// AlexNet's error under one of the 15 conditions of ImageNet-C, which mCE divides by.
pub fn alexnet_error(condition: &str) -> Option<f64> {
    ALEXNET_ERRORS.get(BUILT_IN.iter().position(|own| own.name == condition)?).copied()
}

#[derive(Clone, Copy)]
enum Effect {
    /// It leaves things where they are.
    Paints(fn(&mut Scene<'_>, &[f32]) -> Result<()>),
    /// It moves or hides them, whatever the pixels.
    Moves(fn(&mut Scene<'_>, &[f32]) -> Change),
}

#[derive(Clone, Copy)]
pub(super) struct BuiltIn {
    pub(super) name: &'static str,
    /// Each parameter at severities 0 to 5, in the order that its effect names them. Lengths are for 224 pixels.
    levels: &'static [[f32; 6]],
    effect: Effect,
    /// From the parameters, and how many of the image's pixels make one of those 224.
    amount: fn(&[f32], f32) -> String,
}

/// The first 19 are ImageNet-C's.
#[rustfmt::skip]
pub(super) const BUILT_IN: [BuiltIn; 34] = [
    BuiltIn { name: "gaussian_noise", effect: Paints(noise::gaussian), amount: |p, _| format!("sigma {:.0} of 255", 255.0 * p[0]),
        levels: &[[0.0, 0.08, 0.12, 0.18, 0.26, 0.38]] },
    BuiltIn { name: "shot_noise", effect: Paints(noise::shot), amount: |p, _| format!("{:.0} photons at white", p[0].powi(-2)),
        levels: &[[0.0, 0.12910, 0.20000, 0.28868, 0.44721, 0.57735]] },
    BuiltIn { name: "impulse_noise", effect: Paints(noise::impulse), amount: |p, _| format!("{}% of values", round(100.0 * p[0])),
        levels: &[[0.0, 0.03, 0.06, 0.09, 0.17, 0.27]] },
    BuiltIn { name: "defocus_blur", effect: Paints(blur::defocus), amount: |p, px| format!("radius {} px", round(p[0] * px)),
        levels: &[[0.0, 3.0, 4.0, 6.0, 8.0, 10.0], [0.0, 0.1, 0.5, 0.5, 0.5, 0.5]] },
    BuiltIn { name: "glass_blur", effect: Paints(blur::glass), amount: |p, px| format!("{} px of scatter", round(p[1] * p[2].sqrt() * px)),
        levels: &[[0.0, 0.7, 0.9, 1.0, 1.1, 1.5], [0.0, 1.0, 2.0, 2.0, 3.0, 4.0], [2.0, 2.0, 1.0, 3.0, 2.0, 2.0]] },
    BuiltIn { name: "motion_blur", effect: Paints(blur::motion), amount: |p, px| format!("{} px", round(2.0 * p[1] * px)),
        levels: &[[10.0, 10.0, 15.0, 15.0, 15.0, 20.0], [0.0, 3.0, 5.0, 8.0, 12.0, 15.0]] },
    BuiltIn { name: "zoom_blur", effect: Paints(blur::zoom), amount: |p, _| format!("{}% of zoom", round(100.0 * p[0])),
        levels: &[[0.0, 0.11, 0.15, 0.2, 0.24, 0.3], [12.0, 12.0, 16.0, 11.0, 13.0, 11.0]] },
    BuiltIn { name: "snow", effect: Paints(weather::snow), amount: |p, px| format!("{}% white-out, {} px trails", round(100.0 * p[5]), round(2.0 * p[4] * px)),
        levels: &[[0.1, 0.1, 0.2, 0.55, 0.55, 0.55], [3.0, 3.0, 2.0, 4.0, 4.5, 2.5], [0.5, 0.5, 0.5, 0.9, 0.85, 0.85], [10.0, 10.0, 12.0, 12.0, 12.0, 12.0], [4.0, 4.0, 4.0, 8.0, 8.0, 12.0], [0.0, 0.2, 0.3, 0.3, 0.35, 0.45], [0.0, 1.0, 1.0, 1.0, 1.0, 1.0]] },
    BuiltIn { name: "frost", effect: Paints(weather::frost), amount: |p, _| format!("{:.0}% ice", 100.0 * p[1] / (p[0] + p[1])),
        levels: &[[1.0, 1.0, 0.8, 0.7, 0.65, 0.6], [0.0, 0.4, 0.6, 0.7, 0.7, 0.75]] },
    BuiltIn { name: "fog", effect: Paints(weather::fog), amount: |p, _| format!("{:.0}% transmission", 100.0 / (1.0 + p[0])),
        levels: &[[0.0, 1.5, 2.0, 2.5, 2.5, 3.0], [2.0, 2.0, 2.0, 1.7, 1.5, 1.4]] },
    BuiltIn { name: "brightness", effect: Paints(light::brightness), amount: |p, _| format!("+{:.0} of 255", 255.0 * p[0]),
        levels: &[[0.0, 0.1, 0.2, 0.3, 0.4, 0.5]] },
    BuiltIn { name: "contrast", effect: Paints(light::contrast), amount: |p, _| format!("{:.0}% left", 100.0 * p[0]),
        levels: &[[1.0, 0.4, 0.3, 0.2, 0.1, 0.05]] },
    BuiltIn { name: "elastic_transform", effect: Paints(geometry::elastic), amount: |p, px| format!("{} px RMS", round(geometry::ELASTIC_RMS * p[0] * px)),
        levels: &[[0.0, 12.5, 16.25, 21.25, 25.0, 30.0]] },
    BuiltIn { name: "pixelate", effect: Paints(compression::pixelate), amount: |p, px| format!("{} px blocks", round(px.max(1.0) / p[0])),
        levels: &[[1.0, 0.6, 0.5, 0.4, 0.3, 0.25]] },
    BuiltIn { name: "jpeg_compression", effect: Paints(compression::jpeg), amount: |p, _| format!("quality {}", p[0].round()),
        levels: &[[100.0, 25.0, 18.0, 15.0, 10.0, 7.0]] },
    BuiltIn { name: "speckle_noise", effect: Paints(noise::speckle), amount: |p, _| format!("sigma {}% of each value", round(100.0 * p[0])),
        levels: &[[0.0, 0.15, 0.2, 0.35, 0.45, 0.6]] },
    BuiltIn { name: "gaussian_blur", effect: Paints(blur::gaussian), amount: |p, px| format!("sigma {} px", round(p[0] * px)),
        levels: &[[0.0, 1.0, 2.0, 3.0, 4.0, 6.0]] },
    BuiltIn { name: "spatter", effect: Paints(lens::spatter), amount: |p, px| format!("{} px drops of {}", round(3.0 * p[2] * px), if p[5] < 0.5 { "water" } else { "mud" }),
        levels: &[[0.65, 0.65, 0.65, 0.65, 0.65, 0.67], [0.3, 0.3, 0.3, 0.3, 0.3, 0.4], [4.0, 4.0, 3.0, 2.0, 1.0, 1.0], [0.69, 0.69, 0.68, 0.68, 0.65, 0.65], [0.0, 0.35, 0.38, 0.4, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 1.0, 1.0]] },
    BuiltIn { name: "saturate", effect: Paints(light::saturate), amount: |p, _| format!("{:.0}% saturation", 100.0 * p[0]),
        levels: &[[1.0, 0.3, 0.1, 2.0, 5.0, 20.0], [0.0, 0.0, 0.0, 0.0, 0.1, 0.2]] },
    BuiltIn { name: "low_light", effect: Paints(noise::low_light), amount: stops,
        levels: &[[0.0, 1.5, 3.0, 4.5, 6.0, 7.5]] },
    BuiltIn { name: "overexposure", effect: Paints(light::overexposure), amount: stops,
        levels: &[[0.0, 0.8, 1.6, 2.4, 3.2, 4.0]] },
    BuiltIn { name: "white_balance", effect: Paints(light::white_balance), amount: |p, _| format!("light of {:.0} K", (light::kelvin(p[0]) / 10.0).round() * 10.0),
        levels: &[[0.0, 50.0, 100.0, 150.0, 200.0, 250.0]] },
    BuiltIn { name: "low_resolution", effect: Paints(compression::low_resolution), amount: |p, px| format!("{:.0} px across", 224.0 * px.min(1.0) / p[0]),
        levels: &[[1.0, 2.0, 3.0, 4.0, 6.0, 8.0]] },
    BuiltIn { name: "lens_dirt", effect: Paints(lens::dirt), amount: covered,
        levels: &[[0.0, 0.05, 0.1, 0.2, 0.3, 0.45]] },
    BuiltIn { name: "vignetting", effect: Paints(light::vignetting), amount: |p, px| stops(p, px) + " in the corners",
        levels: &[[0.0, 1.5, 3.0, 5.0, 7.5, 10.0]] },
    BuiltIn { name: "rain", effect: Paints(weather::rain), amount: |p, px| format!("{:.0} streaks of {} px", p[0], round(p[1] * px)),
        levels: &[[0.0, 120.0, 300.0, 600.0, 1000.0, 1600.0], [12.0, 12.0, 16.0, 20.0, 24.0, 28.0]] },
    BuiltIn { name: "glare", effect: Paints(lens::glare), amount: |p, px| format!("radius {} px", round(p[0] * px)),
        levels: &[[0.0, 35.0, 60.0, 85.0, 115.0, 150.0]] },
    BuiltIn { name: "shadow", effect: Paints(light::shadow), amount: stops,
        levels: &[[0.0, 1.0, 2.0, 3.0, 4.5, 6.0]] },
    BuiltIn { name: "rotation", effect: Moves(geometry::rotation), amount: degrees,
        levels: &[[0.0, 5.0, 10.0, 20.0, 30.0, 45.0]] },
    BuiltIn { name: "shift", effect: Moves(geometry::shift), amount: |p, px| format!("{} px", round(p[0] * px)),
        levels: &[[0.0, 8.0, 16.0, 32.0, 48.0, 64.0]] },
    BuiltIn { name: "zoom", effect: Moves(geometry::zoom), amount: |p, _| format!("{}% in or out", round(100.0 * p[0])),
        levels: &[[0.0, 0.1, 0.25, 0.5, 0.75, 1.0]] },
    BuiltIn { name: "shear", effect: Moves(geometry::shear), amount: degrees,
        levels: &[[0.0, 5.0, 10.0, 18.0, 26.0, 35.0]] },
    BuiltIn { name: "perspective", effect: Moves(geometry::perspective), amount: degrees,
        levels: &[[0.0, 10.0, 20.0, 30.0, 40.0, 48.0]] },
    BuiltIn { name: "occlusion", effect: Moves(geometry::occlusion), amount: covered,
        levels: &[[0.0, 0.02, 0.05, 0.1, 0.2, 0.3]] },
];

fn stops(parameters: &[f32], _: f32) -> String {
    let stops = round(parameters[0]);
    format!("{stops} stop{}", if stops == 1.0 { "" } else { "s" })
}

fn degrees(parameters: &[f32], _: f32) -> String {
    format!("{} degrees", round(parameters[0]))
}

fn covered(parameters: &[f32], _: f32) -> String {
    format!("{}% of the frame", round(100.0 * parameters[0]))
}

/// To about two figures.
fn round(value: f32) -> f32 {
    let parts = if value < 1.0 {
        100.0
    } else if value < 10.0 {
        10.0
    } else {
        1.0
    };
    (value * parts).round() / parts
}

impl BuiltIn {
    fn parameters(&self, severity: f32) -> Vec<f32> {
        let severity = severity.clamp(0.0, MAX_SEVERITY);
        let below = (severity as usize).min(4);
        let past = severity - below as f32;
        self.levels.iter().map(|at| (1.0 - past) * at[below] + past * at[below + 1]).collect()
    }
}

impl Condition for BuiltIn {
    fn name(&self) -> &str {
        self.name
    }

    fn apply(&self, shape: ImageShape, image: &mut [u8], severity: f32, key: RngKey) -> Result<()> {
        if image.len() != shape.values() || severity.is_nan() {
            return Err(Error::invalid(format!(
                "`{}` needs a {shape} image and a severity",
                self.name
            )));
        }
        let (mut scene, parameters) =
            (Scene { shape, image, rng: key.rng() }, self.parameters(severity));
        match self.effect {
            Paints(paint) => paint(&mut scene, &parameters),
            Moves(draw) => {
                let change = draw(&mut scene, &parameters);
                geometry::make(&mut scene, change)
            }
        }
    }

    fn motion(&self, shape: ImageShape, _: &[u8], severity: f32, key: RngKey) -> Option<Motion> {
        let Moves(draw) = self.effect else { return None };
        Some(
            draw(&mut Scene { shape, image: &mut [], rng: key.rng() }, &self.parameters(severity))
                .motion(shape),
        )
    }

    fn amount(&self, shape: ImageShape, severity: f32) -> String {
        if severity > 0.0 {
            (self.amount)(&self.parameters(severity), scale(shape))
        } else {
            "none".into()
        }
    }
}
