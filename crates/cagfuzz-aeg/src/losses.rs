//! CycleGAN's objective, for one of its two directions.

use cagfuzz_core::RngKey;
use tch::{Kind, TchError, Tensor};

use crate::design::Design;

/// The terms of the objective, each a scalar.
pub(crate) struct Losses {
    /// What the generators minimise.
    pub(crate) generators: Tensor,
    /// Its term for how far a round trip ends from its start.
    pub(crate) cycle: Tensor,
    /// How far the discriminator is from telling real images and translations apart.
    pub(crate) discriminator: Tensor,
}

impl Losses {
    /// Carries `home` images `there` and `back`. `judge` knows the other side by its `abroad` images.
    pub(crate) fn new(
        Design { translate, score, objective, .. }: Design,
        [there, back, judge]: [&[Tensor]; 3],
        home: &Tensor,
        abroad: &Tensor,
        key: RngKey,
    ) -> Result<Self, TchError> {
        let distance = |images: Tensor| {
            let (gaps, block) = (images.f_sub(home)?, [objective.block; 2]);
            let gaps = if objective.block > 1 {
                gaps.f_avg_pool2d(block, block, 0, true, false, None)?
            } else {
                gaps
            };
            gaps.f_abs()?.f_mean(Kind::Float)
        };
        let miss = |scores: &Tensor, target: f64| {
            scores.f_sub_scalar(target)?.f_square()?.f_mean(Kind::Float)
        };
        let translated = translate(there, home, key.index(0))?;
        let scores = score(judge, &translated)?;
        let cycle = distance(translate(back, &translated, key.index(1))?)?;
        let mut generators = miss(&scores, 1.0)?.f_add(&cycle.f_mul_scalar(objective.cycle)?)?;
        if objective.identity > 0.0 {
            // The return generator should leave images alone that are already home.
            let identity = distance(translate(back, home, key.index(2))?)?;
            generators = generators.f_add(&identity.f_mul_scalar(objective.identity)?)?;
        }
        Ok(Self {
            generators,
            cycle,
            discriminator: miss(&scores, 0.0)?
                .f_add(&miss(&score(judge, abroad)?, 1.0)?)?
                .f_mul_scalar(0.5)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;
    use crate::layers::Convolution;
    use crate::networks::DESIGN;

    /// Weights that ignore the input and give `output` everywhere.
    fn constant(layers: &[Convolution], output: f64) -> Vec<Tensor> {
        let shapes = layers.iter().flat_map(|layer| layer.parameters());
        let mut weights: Vec<_> =
            shapes.map(|(_, size)| Tensor::zeros(size, tch::kind::FLOAT_CPU)).collect();
        *weights.last_mut().unwrap() += output;
        weights
    }

    #[test]
    fn constant_networks_give_the_closed_form() {
        let there = constant(&(DESIGN.generator_layers)(1), 5.0);
        let back = constant(&(DESIGN.generator_layers)(1), 0.0);
        let judge = constant(&(DESIGN.discriminator_layers)(1), 0.25);
        let home = Tensor::full([2, 1, 6, 5], 0.2, tch::kind::FLOAT_CPU);

        let losses =
            Losses::new(DESIGN, [&there, &back, &judge], &home, &home, RngKey::new(0)).unwrap();

        // The return generator gives mid-grey, which is 0.3 from home.
        let expected = 0.75 * 0.75 + 20.0 * 0.3 + 2.0 * 0.3;
        assert_abs_diff_eq!(losses.generators.double_value(&[]), expected, epsilon = 1e-5);
        let expected = (0.25 * 0.25 + 0.75 * 0.75) / 2.0;
        assert_abs_diff_eq!(losses.discriminator.double_value(&[]), expected, epsilon = 1e-6);
    }
}
