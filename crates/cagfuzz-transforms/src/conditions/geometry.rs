//! Moves of the camera, each in a random direction. They are the transforms' own, with mirrored edges.

use cagfuzz_core::Result;

use super::field::Field;
use super::scene::Scene;
use crate::bilinear::{Bordered, mirror};
use crate::change::{Change, Patch};

/// The deviation of ImageNet-C's displacements before they are smoothed, and the sigma that smooths them.
const ELASTIC_NOISE: f32 = 0.005 * 224.0 / 1.732;
const ELASTIC_SIGMA: f32 = 2.24;
/// How far a pixel then moves, for each unit of alpha.
pub(super) const ELASTIC_RMS: f32 = ELASTIC_NOISE / (2.507 * ELASTIC_SIGMA);

pub(super) fn make(scene: &mut Scene<'_>, change: Change) -> Result<()> {
    let original = scene.image.to_vec();
    Change { mirrored: true, ..change }.apply(scene.shape, &original, scene.image)
}

pub(super) fn rotation(scene: &mut Scene<'_>, degrees: &[f32]) -> Change {
    let degrees = scene.sign() * degrees[0];
    Change { degrees, ..Change::default() }
}

pub(super) fn shift(scene: &mut Scene<'_>, length: &[f32]) -> Change {
    let shift = scene.direction().map(|part| part * length[0] * scene.scale());
    Change { shift, ..Change::default() }
}

pub(super) fn zoom(scene: &mut Scene<'_>, growth: &[f32]) -> Change {
    let growth = (1.0 + growth[0]).powf(scene.sign()) - 1.0;
    Change { growth, ..Change::default() }
}

pub(super) fn shear(scene: &mut Scene<'_>, degrees: &[f32]) -> Change {
    let shear = scene.sign() * degrees[0].to_radians().tan();
    Change { shear, ..Change::default() }
}

/// A tilt of the subject, through a lens whose focal length is the image's side.
pub(super) fn perspective(scene: &mut Scene<'_>, degrees: &[f32]) -> Change {
    let tilt = scene.direction().map(|part| part * degrees[0].to_radians().tan() / 2.0);
    Change { tilt, ..Change::default() }
}

/// A grey square, wholly in the frame if it fits.
pub(super) fn occlusion(scene: &mut Scene<'_>, share: &[f32]) -> Change {
    let sides = scene.size().map(|side| side as f32);
    let side = (share[0] * sides[0] * sides[1]).sqrt();
    let centre = sides.map(|room| scene.rng.uniform(side / 2.0, room - side / 2.0));
    Change { patch: Patch { side, centre, shade: 127.0 }, ..Change::default() }
}

pub(super) fn elastic(scene: &mut Scene<'_>, alpha: &[f32]) -> Result<()> {
    let (gain, [width, height]) = (alpha[0] * ELASTIC_NOISE * scene.scale(), scene.size());
    let mut places = |axis: usize, size: usize| {
        let moves = scene.noise(scene.canvas()).blurred(ELASTIC_SIGMA).resized([width, height])?;
        let mut places = Field::layer([width, height], |x, y| [x, y][axis]).values;
        places.iter_mut().zip(moves.values).for_each(|(place, moved)| *place += gain * moved);
        mirror(&mut places, size);
        Ok::<_, cagfuzz_core::Error>(places)
    };
    let (xs, ys, mut warped) = (places(0, width)?, places(1, height)?, scene.field());
    Bordered::new(scene.shape, scene.image).sample(&xs, &ys, &mut warped.values);
    warped.store(scene.image);
    Ok(())
}
