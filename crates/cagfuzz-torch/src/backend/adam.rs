use tch::{TchError, Tensor};

const BETA2: f64 = 0.999;
const EPSILON: f64 = 1e-8;

/// The Adam optimiser. tch's own cannot take gradients computed on other threads, nor be saved.
#[derive(Debug)]
pub struct Adam {
    beta1: f64,
    /// A tensor, so that all of the state is.
    steps: Tensor,
    moments: Vec<(Tensor, Tensor)>,
}

impl Adam {
    /// Fresh state for `parameters`.
    pub fn new(parameters: &[Tensor], beta1: f64) -> Result<Self, TchError> {
        let zeros = |like: &Tensor| Ok((like.f_zeros_like()?, like.f_zeros_like()?));
        Ok(Self {
            beta1,
            steps: Tensor::f_from_slice(&[0f32])?,
            moments: parameters.iter().map(zeros).collect::<Result<_, TchError>>()?,
        })
    }

    /// Handles to all that it remembers, to be saved or overwritten.
    pub fn state(&self) -> Vec<Tensor> {
        let moments = self.moments.iter().flat_map(|(mean, square)| [mean, square]);
        moments.chain([&self.steps]).map(Tensor::shallow_clone).collect()
    }

    /// Moves each parameter, in place, against its gradient.
    pub fn step(
        &mut self,
        parameters: &[Tensor],
        gradients: &[Tensor],
        rate: f64,
    ) -> Result<(), TchError> {
        let _no_grad = tch::no_grad_guard();
        let steps = self.steps.f_add_scalar_(1.0)?.f_double_value(&[0])? as i32;
        let step_size = rate / (1.0 - self.beta1.powi(steps));
        let square_bias = (1.0 - BETA2.powi(steps)).sqrt();
        for ((parameter, gradient), (mean, square)) in
            parameters.iter().zip(gradients).zip(&mut self.moments)
        {
            let _ = mean.f_lerp_(gradient, 1.0 - self.beta1)?;
            let _ = square.f_lerp_(&gradient.f_square()?, 1.0 - BETA2)?;
            let spread = square.f_sqrt()?.f_div_scalar_(square_bias)?.f_add_scalar_(EPSILON)?;
            let change = mean.f_mul_scalar(-step_size)?;
            let _ = parameter.shallow_clone().f_addcdiv_(&change, &spread)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use tch::nn::{self, OptimizerConfig};

    use super::*;
    use crate::backend::tensor_to_vec;

    #[test]
    fn follows_the_same_path_as_libtorchs_adam() {
        let start = Tensor::from_slice(&[1.5f32, -0.7, 0.02]);
        let loss = |x: &Tensor| (x.pow_tensor_scalar(4) + x).sum(None);
        let store = nn::VarStore::new(tch::Device::Cpu);
        let theirs = store.root().var_copy("x", &start);
        let mut reference = nn::Adam::default().beta1(0.5).build(&store, 0.05).unwrap();
        let ours = [start.copy().set_requires_grad(true)];
        let mut adam = Adam::new(&ours, 0.5).unwrap();

        for _ in 0..20 {
            reference.backward_step(&loss(&theirs));
            let gradients = Tensor::run_backward(&[loss(&ours[0])], &ours, false, false);
            adam.step(&ours, &gradients, 0.05).unwrap();
        }

        let (ours, theirs) = (tensor_to_vec(&ours[0]).unwrap(), tensor_to_vec(&theirs).unwrap());
        assert_abs_diff_eq!(&ours[..], &theirs[..], epsilon = 1e-5);
    }
}
