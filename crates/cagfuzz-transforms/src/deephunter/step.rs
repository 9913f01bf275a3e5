use std::fmt;
use std::ops::Range;

use cagfuzz_core::{ImageShape, Result, Rng, RngKey};

use super::filters::Filter;
use crate::change::Change;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Kind {
    Translate,
    Scale,
    Shear,
    Rotate,
    Exposure,
    Brightness,
    Blur,
    Pixels,
    Noise,
}

/// Each kind's name and the levels that DeepHunter's code draws from, in the order of [`Kind`].
/// Scale, shear and exposure are in tenths.
const KINDS: [(Kind, &str, Range<i32>); 9] = [
    (Kind::Translate, "shift", -3..3),
    (Kind::Scale, "scale", 7..12),
    (Kind::Shear, "shear", -6..6),
    (Kind::Rotate, "rotate", -50..50),
    (Kind::Exposure, "exposure", 5..13),
    (Kind::Brightness, "brightness", -20..20),
    (Kind::Blur, "blur", 0..Filter::ALL.len() as i32),
    (Kind::Pixels, "pixels", 1..10),
    (Kind::Noise, "noise", 0..NOISES.len() as i32),
];
const NOISES: [&str; 3] = ["Gaussian", "salt-and-pepper", "speckle"];
/// In grey levels.
const GAUSSIAN_VARIANCE: f32 = 0.1;
const SALTED_SHARE: f32 = 0.004;
/// Every whole number below this is exact as a gene.
const SALTS: usize = 1 << 24;

/// One mutation in a chain.
#[derive(Clone, Copy)]
pub(super) struct Step {
    kind: Kind,
    level: i32,
    /// Seeds its random choices.
    salt: usize,
}

impl Step {
    pub(super) fn draw(may_be_whole_image: bool, rng: &mut Rng) -> Self {
        let kinds = &KINDS[if may_be_whole_image { 0 } else { Kind::Pixels as usize }..];
        let (kind, _, levels) = &kinds[rng.below(kinds.len())];
        Self {
            kind: *kind,
            level: levels.start + rng.below(levels.len()) as i32,
            salt: rng.below(SALTS),
        }
    }

    pub(super) fn genes(self) -> [f32; 3] {
        [f32::from(self.kind as u8), self.level as f32, self.salt as f32]
    }

    pub(super) fn from_genes(genes: &[f32; 3]) -> Option<Self> {
        let (kind, _, levels) = KINDS.get(genes[0] as usize)?.clone();
        let step = Self { kind, level: genes[1] as i32, salt: genes[2] as usize };
        (levels.contains(&step.level) && step.genes() == *genes).then_some(step)
    }

    pub(super) fn name(self) -> &'static str {
        KINDS[self.kind as usize].1
    }

    /// Whether it is one of those that a chain holds only one of, and that the pixel rule lets pass.
    pub(super) fn is_whole_image(self) -> bool {
        self.kind < Kind::Pixels
    }

    pub(super) fn apply(self, shape: ImageShape, image: &[u8]) -> Result<Vec<u8>> {
        let (level, mut change) = (self.level as f32, Change::default());
        match self.kind {
            Kind::Translate => change.shift = [level; 2],
            Kind::Scale => change.growth = level / 10.0 - 1.0,
            Kind::Shear => {
                // Its top row stays where it is.
                change.shear = level / 10.0;
                change.shift[0] = change.shear * (shape.height() - 1) as f32 / 2.0;
            }
            Kind::Rotate => change.degrees = level,
            Kind::Exposure => change.gain = level / 10.0 - 1.0,
            Kind::Brightness => change.brightness = level / 255.0,
            Kind::Blur => return Ok(Filter::ALL[self.level as usize].apply(shape, image)),
            Kind::Pixels | Kind::Noise => return Ok(self.scatter(image.to_vec())),
        }
        let mut changed = vec![0; image.len()];
        change.apply(shape, image, &mut changed)?;
        Ok(changed)
    }

    fn scatter(self, mut image: Vec<u8>) -> Vec<u8> {
        let mut rng = RngKey::new(self.salt as u64).rng();
        let values = image.len();
        match (self.kind, self.level) {
            (Kind::Pixels, count) => {
                (0..count).for_each(|_| image[rng.below(values)] = rng.below(256) as u8)
            }
            (_, 1) => {
                let pairs = (SALTED_SHARE * values as f32 / 2.0).ceil() as usize;
                [255, 0]
                    .repeat(pairs)
                    .into_iter()
                    .for_each(|value| image[rng.below(values)] = value);
            }
            (_, noise) => {
                for value in &mut image {
                    let spread =
                        if noise == 0 { GAUSSIAN_VARIANCE.sqrt() } else { f32::from(*value) };
                    *value = (f32::from(*value) + spread * rng.normal()).round() as u8;
                }
            }
        }
        image
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, level) = (self.name(), self.level);
        match self.kind {
            Kind::Translate => write!(f, "{name} {level:+} {level:+} px"),
            Kind::Scale | Kind::Exposure => write!(f, "{name} {:+}%", level * 10 - 100),
            Kind::Shear => write!(f, "{name} {:+.1}", level as f32 / 10.0),
            Kind::Rotate => write!(f, "{name} {level:+} degrees"),
            Kind::Brightness => write!(f, "{name} {:+.3}", level as f32 / 255.0),
            Kind::Blur => write!(f, "{} {name}", Filter::ALL[level as usize]),
            Kind::Pixels => write!(f, "{level} random values"),
            Kind::Noise => write!(f, "{} {name}", NOISES[level as usize]),
        }
    }
}
