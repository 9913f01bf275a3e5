//! Everyday changes to an image, applied all at once and within stated limits.
//!
//! ```
//! use cagfuzz_core::{ImageBatch, ImageShape, Matrix, Parametric};
//! use cagfuzz_transforms::Transforms;
//!
//! let shape = ImageShape::new(1, 1, 2)?;
//! let transforms: Transforms = "brightness=0.2".parse()?;
//! let seed = ImageBatch::new(shape, vec![0, 100])?;
//! let mutant = transforms.render(&seed, &Matrix::new(1, vec![1.0])?)?;
//! assert_eq!(mutant.bytes(), [51, 151]);
//! assert_eq!(transforms.describe(shape, &[1.0]), "brightness +0.200");
//! # Ok::<(), cagfuzz_core::Error>(())
//! ```

mod change;
mod transform;

use std::collections::BTreeMap;
use std::str::FromStr;

use cagfuzz_core::{Error, ImageBatch, ImageShape, Matrix, Parametric, Result};
use rayon::prelude::*;

use change::Change;
pub use transform::Transform;

/// A set of transforms, each with its limit. A gene of 1 or -1 reaches that limit.
#[derive(Debug, Clone, PartialEq)]
pub struct Transforms {
    limits: BTreeMap<Transform, f32>,
}

impl Transforms {
    /// Every [`Transform`], at its [standard limit](Transform::standard_limit).
    pub fn standard() -> Self {
        Self {
            limits: Transform::ALL.map(|transform| (transform, transform.standard_limit())).into(),
        }
    }

    /// At least one transform, each named once, with its limit.
    pub fn new(limits: impl IntoIterator<Item = (Transform, f32)>) -> Result<Self> {
        let mut checked = BTreeMap::new();
        for (transform, limit) in limits {
            let most = transform.greatest_limit();
            if !(limit > 0.0 && limit <= most) {
                return Err(Error::invalid(format!(
                    "the limit of {transform} must be above 0 and at most {most}, not {limit}"
                )));
            }
            if checked.insert(transform, limit).is_some() {
                return Err(Error::invalid(format!("{transform} is named twice")));
            }
        }
        if checked.is_empty() {
            return Err(Error::invalid("name at least one transform"));
        }
        Ok(Self { limits: checked })
    }

    fn change(&self, shape: ImageShape, genome: &[f32]) -> Change {
        let mut genes = genome.iter();
        let mut change = Change::default();
        for (transform, limit) in &self.limits {
            let mut amount = || genes.next().map_or(0.0, |gene| gene.clamp(-1.0, 1.0) * limit);
            match transform {
                Transform::Rotate => change.degrees = amount(),
                Transform::Shift => {
                    change.shift =
                        [shape.width(), shape.height()].map(|side| amount() * side as f32)
                }
                Transform::Scale => change.growth = amount(),
                Transform::Shear => change.shear = amount(),
                Transform::Contrast => change.gain = amount(),
                Transform::Brightness => change.brightness = amount(),
                Transform::Blur => change.blur = amount().abs(),
            }
        }
        change
    }
}

/// Reads a list such as `rotate,shift,blur=0.5`. A name alone has its standard limit.
impl FromStr for Transforms {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let entry = |entry: &str| {
            let Some((name, limit)) = entry.split_once('=') else {
                let transform: Transform = entry.trim().parse()?;
                return Ok((transform, transform.standard_limit()));
            };
            let not_a_number =
                |_| Error::invalid(format!("the limit in `{entry}` is not a number"));
            Ok((name.trim().parse()?, limit.trim().parse().map_err(not_a_number)?))
        };
        Self::new(text.split(',').map(entry).collect::<Result<Vec<_>>>()?)
    }
}

impl Parametric for Transforms {
    fn name(&self) -> &str {
        "transforms"
    }

    fn genes(&self, _shape: ImageShape) -> usize {
        self.limits.len() + usize::from(self.limits.contains_key(&Transform::Shift))
    }

    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        self.check_genomes(seeds, genomes)?;
        let shape = seeds.shape();
        let mut bytes = vec![0; seeds.bytes().len()];
        bytes.par_chunks_mut(shape.values()).enumerate().for_each(|(row, mutant)| {
            self.change(shape, genomes.row(row)).apply(shape, seeds.image(row), mutant);
        });
        ImageBatch::new(shape, bytes)
    }

    fn describe(&self, shape: ImageShape, genome: &[f32]) -> String {
        let change = self.change(shape, genome);
        let part = |transform: &Transform| match transform {
            Transform::Rotate => format!("rotate {:+.1} degrees", change.degrees),
            Transform::Shift => format!("shift {:+.1} {:+.1} px", change.shift[0], change.shift[1]),
            Transform::Scale => format!("scale {:+.1}%", change.growth * 100.0),
            Transform::Shear => format!("shear {:+.3}", change.shear),
            Transform::Contrast => format!("contrast {:+.1}%", change.gain * 100.0),
            Transform::Brightness => format!("brightness {:+.3}", change.brightness),
            Transform::Blur => format!("blur {:.2}", change.blur),
        };
        self.limits.keys().map(part).collect::<Vec<_>>().join("; ")
    }
}

#[cfg(test)]
mod tests;
