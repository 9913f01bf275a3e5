//! What an AEG's genomes are, whatever runs its networks.

use cagfuzz_core::{Error, ImageShape, Parameters, Result, Rng};

/// The default bound on the RMS of a latent offset.
pub const DEFAULT_LIMIT: f32 = 0.15;
/// The bound that suits a search by surrogates, whose steps are less direct.
pub const SURROGATE_LIMIT: f32 = 0.3;
/// Channels at the bottleneck.
pub(crate) const LATENT_CHANNELS: i64 = 32;
/// Pixels along each side of one bottleneck position.
pub(crate) const LATENT_STRIDE: usize = 4;
/// A genome has at most this many positions a side, or the second number in detail. For larger images it is stretched.
const GRID_SIDES: [usize; 2] = [16, 64];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Genomes {
    pub(crate) limit: f32,
    pub(crate) in_detail: bool,
}

impl Default for Genomes {
    fn default() -> Self {
        Self { limit: DEFAULT_LIMIT, in_detail: false }
    }
}

impl Genomes {
    pub(crate) fn with_limit(self, limit: f32) -> Result<Self> {
        if !(limit > 0.0 && limit <= 1.0) {
            return Err(Error::invalid(format!(
                "the AEG's limit must be above 0 and at most 1, not {limit}"
            )));
        }
        Ok(Self { limit, ..self })
    }

    /// A genome's height, width and channels.
    pub(crate) fn grid(self, shape: ImageShape) -> [usize; 3] {
        let side = |pixels: usize| {
            pixels.div_ceil(LATENT_STRIDE).min(GRID_SIDES[usize::from(self.in_detail)])
        };
        [side(shape.height()), side(shape.width()), LATENT_CHANNELS as usize]
    }

    pub(crate) fn sample(self, shape: ImageShape, rng: &mut Rng) -> Vec<f32> {
        let [height, width, channels] = self.grid(shape);
        // Neighbouring positions share an offset, in blocks of a random size: fine noise mostly cancels out.
        let block = 1 + rng.below(height.max(width).div_ceil(2));
        let across = width.div_ceil(block);
        let offsets: Vec<f32> =
            (0..height.div_ceil(block) * across * channels).map(|_| rng.normal()).collect();
        let positions =
            (0..height).flat_map(|y| (0..width).map(move |x| y / block * across + x / block));
        let mut genome: Vec<f32> =
            positions.flat_map(|place| &offsets[place * channels..][..channels]).copied().collect();
        project(&mut genome);
        genome
    }

    pub(crate) fn describe(self, genome: &[f32]) -> String {
        format!("latent offset of RMS {:.3}", rms(genome) * self.limit)
    }

    pub(crate) fn parameters(self, genome: &[f32]) -> Parameters {
        [("latent_offset_rms".into(), rms(genome) * self.limit)].into()
    }
}

/// The RMS by which a random whitened offset of RMS 1 changes pixels. A larger image gives way to a fainter change.
pub(crate) fn reach(shape: ImageShape) -> f32 {
    1.34 / (shape.values() as f32).powf(0.31)
}

pub(crate) fn project(genome: &mut [f32]) {
    let excess = rms(genome).max(1.0);
    genome.iter_mut().for_each(|gene| *gene /= excess);
}

fn rms(genome: &[f32]) -> f32 {
    (genome.iter().map(|gene| gene * gene).sum::<f32>() / genome.len().max(1) as f32).sqrt()
}
