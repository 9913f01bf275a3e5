use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{
    Error, ImageBatch, ImageShape, Matrix, Parameters, Parametric, Part, Result, Rng,
};
use rayon::prelude::*;

use crate::Transform;
use crate::change::{Change, Patch};

/// A set of transforms, each with its limit. A gene of 1 or -1 reaches that limit.
#[derive(Debug, Clone, PartialEq)]
pub struct Transforms {
    limits: BTreeMap<Transform, f32>,
}

impl Transforms {
    /// Rotate, shift, scale, shear, exposure, brightness and blur, at their [default limits](Transform::default_limit).
    pub fn standard() -> Self {
        Self {
            limits: Transform::standard()
                .map(|transform| (transform, transform.default_limit()))
                .collect(),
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
            if transform == Transform::Jpeg && limit < 1.0 {
                return Err(Error::invalid(format!(
                    "the limit of jpeg is in points of quality below 100, from 1 to {most}, not {limit}"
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

    /// Checks that every transform applies to images of `shape`.
    pub fn check_shape(&self, shape: ImageShape) -> Result<()> {
        if shape.channels() == 1 && self.limits.contains_key(&Transform::Colour) {
            return Err(Error::invalid(
                "the colour transform needs RGB images, and these are grey",
            ));
        }
        Ok(())
    }

    fn floors(&self) -> impl Iterator<Item = f32> {
        self.limits.keys().flat_map(|transform| transform.floors())
    }

    fn change(&self, shape: ImageShape, genome: &[f32]) -> Change {
        let mut genes =
            genome.iter().zip(self.floors()).map(|(gene, floor)| gene.clamp(floor, 1.0));
        let mut gene = || genes.next().unwrap_or(0.0);
        let sides = [shape.width(), shape.height()].map(|side| side as f32);
        let mut change = Change::default();
        for (transform, limit) in &self.limits {
            match transform {
                Transform::Rotate => change.degrees = gene() * limit,
                Transform::Shift => change.shift = sides.map(|side| gene() * limit * side),
                Transform::Scale => change.growth = gene() * limit,
                Transform::Shear => change.shear = gene() * limit,
                Transform::Exposure => change.gain = gene() * limit,
                Transform::Contrast => change.contrast = gene() * limit,
                Transform::Brightness => change.brightness = gene() * limit,
                Transform::Blur => change.blur = gene() * limit,
                Transform::Noise => change.noise = gene() * limit,
                Transform::Jpeg => change.quality_lost = (gene() * limit.floor()).ceil() as u8,
                Transform::Gamma => change.log_gamma = gene() * limit.ln_1p(),
                Transform::Colour => change.colour = [(); 3].map(|()| gene() * limit),
                Transform::Perspective => change.tilt = [(); 2].map(|()| gene() * limit),
                Transform::Occlusion => {
                    change.patch = Patch {
                        side: gene() * limit * sides[0].min(sides[1]),
                        centre: sides.map(|side| (gene() + 1.0) / 2.0 * side),
                        shade: (gene() + 1.0) * 127.5,
                    }
                }
            }
        }
        change
    }
}

/// Writes a list that reads back as the same transforms.
impl fmt::Display for Transforms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            &Vec::from_iter(
                self.limits.iter().map(|(transform, limit)| format!("{transform}={limit}")),
            )
            .join(","),
        )
    }
}

/// Reads a list such as `rotate,shift,blur=0.5`. A name alone has its default limit, and `standard`
/// stands for those of [`Transforms::standard`] that the list does not name.
impl FromStr for Transforms {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let entry = |entry: &str| {
            let Some((name, limit)) = entry.split_once('=') else {
                let transform: Transform = entry.parse()?;
                return Ok((transform, transform.default_limit()));
            };
            let not_a_number =
                |_| Error::invalid(format!("the limit in `{entry}` is not a number"));
            Ok((name.trim().parse()?, limit.trim().parse().map_err(not_a_number)?))
        };
        let (standard, named): (Vec<_>, Vec<_>) =
            text.split(',').map(str::trim).partition(|&entry| entry == "standard");
        let mut limits = named.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
        if !standard.is_empty() {
            let mut rest = Self::standard().limits;
            rest.retain(|transform, _| limits.iter().all(|(named, _)| named != transform));
            limits.extend(rest);
        }
        Self::new(limits)
    }
}

impl Parametric for Transforms {
    fn name(&self) -> &str {
        "transforms"
    }

    fn genes(&self, _shape: ImageShape) -> usize {
        self.floors().count()
    }

    fn parts(&self, _shape: ImageShape) -> Vec<Part> {
        let mut next = 0;
        let part = |transform: &Transform| {
            let first = next;
            next += transform.genes();
            Part::new(transform.to_string(), first..first + transform.amounts())
        };
        self.limits.keys().map(part).collect()
    }

    fn sample(&self, _shape: ImageShape, rng: &mut Rng) -> Vec<f32> {
        self.floors().map(|floor| rng.uniform(floor, 1.0)).collect()
    }

    fn project(&self, genome: &mut [f32]) {
        for (gene, floor) in genome.iter_mut().zip(self.floors()) {
            *gene = gene.clamp(floor, 1.0);
        }
    }

    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        self.check_genomes(seeds, genomes)?;
        let shape = seeds.shape();
        self.check_shape(shape)?;
        let mut bytes = vec![0; seeds.bytes().len()];
        bytes.par_chunks_mut(shape.values()).enumerate().try_for_each(|(row, mutant)| {
            self.change(shape, genomes.row(row)).apply(shape, seeds.image(row), mutant)
        })?;
        ImageBatch::new(shape, bytes)
    }

    fn describe(&self, shape: ImageShape, genome: &[f32]) -> String {
        let change = self.change(shape, genome);
        let Change { shift: [right, down], tilt, colour: [red, green, blue], patch, .. } = &change;
        let phrase = |transform: &Transform| match transform {
            Transform::Rotate => format!("rotate {:+.1} degrees", change.degrees),
            Transform::Shift => format!("shift {right:+.1} {down:+.1} px"),
            Transform::Scale => format!("scale {:+.1}%", change.growth * 100.0),
            Transform::Shear => format!("shear {:+.3}", change.shear),
            Transform::Exposure => format!("exposure {:+.1}%", change.gain * 100.0),
            Transform::Contrast => format!("contrast {:+.1}%", change.contrast * 100.0),
            Transform::Brightness => format!("brightness {:+.3}", change.brightness),
            Transform::Blur => format!("blur {:.2}", change.blur),
            Transform::Noise => format!("noise {:.3}", change.noise),
            Transform::Jpeg => format!("jpeg quality {}", 100 - change.quality_lost),
            Transform::Gamma => format!("gamma {:.2}", change.log_gamma.exp()),
            Transform::Colour => format!("colour {red:+.3} {green:+.3} {blue:+.3}"),
            Transform::Perspective => format!("perspective {:+.3} {:+.3}", tilt[0], tilt[1]),
            Transform::Occlusion => format!(
                "occlusion of {:.1} px at {:.0} {:.0} in shade {:.0}",
                patch.side, patch.centre[0], patch.centre[1], patch.shade
            ),
        };
        let phrases: Vec<_> = self.present(shape, genome).map(phrase).collect();
        if phrases.is_empty() { "no change".into() } else { phrases.join("; ") }
    }

    fn parameters(&self, shape: ImageShape, genome: &[f32]) -> Parameters {
        let change = self.change(shape, genome);
        let amounts = self.present(shape, genome).flat_map(|transform| change.amounts(*transform));
        amounts.map(|(name, amount)| (name.into(), amount)).collect()
    }
}

impl Transforms {
    /// Those that `genome` uses.
    fn present(&self, shape: ImageShape, genome: &[f32]) -> impl Iterator<Item = &Transform> {
        let is_present = |part: &Part| {
            genome
                .get(part.genes.clone())
                .is_some_and(|genes| genes.iter().any(|&gene| gene != 0.0))
        };
        let all = self.limits.keys().zip(self.parts(shape));
        all.filter(move |(_, part)| is_present(part)).map(|(transform, _)| transform)
    }
}

#[cfg(test)]
mod tests;
