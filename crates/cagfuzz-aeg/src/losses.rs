//! CycleGAN's objective, for one of its two directions.

use tch::{Kind, Reduction, TchError, Tensor};

use crate::design::Design;

// The published weights are 10 and 1 on pixels in [-1, 1]; ours span half of that.
const CYCLE_WEIGHT: f64 = 20.0;
const IDENTITY_WEIGHT: f64 = 2.0;

/// The terms of the objective, each a scalar.
pub(crate) struct Losses {
    /// How far the discriminator is from taking translations for real.
    adversarial: Tensor,
    /// How far a round trip ends from its start.
    pub(crate) cycle: Tensor,
    /// How much the return generator changes images that are already home.
    identity: Tensor,
    /// How far the discriminator is from telling real images and translations apart.
    pub(crate) discriminator: Tensor,
}

impl Losses {
    /// Carries `home` images `there` and `back`. `judge` knows the other side by its `abroad` images.
    pub(crate) fn new(
        Design { translate, score, .. }: Design,
        [there, back, judge]: [&[Tensor]; 3],
        home: &Tensor,
        abroad: &Tensor,
    ) -> Result<Self, TchError> {
        let distance = |images: Tensor| images.f_l1_loss(home, Reduction::Mean);
        let miss = |scores: &Tensor, target: f64| {
            scores.f_sub_scalar(target)?.f_square()?.f_mean(Kind::Float)
        };
        let translated = translate(there, home)?;
        let scores = score(judge, &translated)?;
        Ok(Self {
            adversarial: miss(&scores, 1.0)?,
            cycle: distance(translate(back, &translated)?)?,
            identity: distance(translate(back, home)?)?,
            discriminator: miss(&scores, 0.0)?
                .f_add(&miss(&score(judge, abroad)?, 1.0)?)?
                .f_mul_scalar(0.5)?,
        })
    }

    /// What the generators minimise.
    pub(crate) fn generators(&self) -> Result<Tensor, TchError> {
        let cycle = self.cycle.f_mul_scalar(CYCLE_WEIGHT)?;
        self.adversarial.f_add(&cycle)?.f_add(&self.identity.f_mul_scalar(IDENTITY_WEIGHT)?)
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

        let losses = Losses::new(DESIGN, [&there, &back, &judge], &home, &home).unwrap();

        // The return generator gives mid-grey, which is 0.3 from home.
        let expected = 0.75 * 0.75 + 20.0 * 0.3 + 2.0 * 0.3;
        assert_abs_diff_eq!(
            losses.generators().unwrap().double_value(&[]),
            expected,
            epsilon = 1e-5
        );
        let expected = (0.25 * 0.25 + 0.75 * 0.75) / 2.0;
        assert_abs_diff_eq!(losses.discriminator.double_value(&[]), expected, epsilon = 1e-6);
    }
}
