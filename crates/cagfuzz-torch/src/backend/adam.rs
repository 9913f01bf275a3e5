use tch::{TchError, Tensor};

const BETA2: f64 = 0.999;
const EPSILON: f64 = 1e-8;
const MUON_DECAY: f64 = 0.1;
const CACHED_VALUES: usize = 1 << 15;
/// The odd polynomial that each Newton-Schulz step applies to the singular values.
const QUINTIC: [f64; 3] = [3.4445, -4.775, 2.0315];

/// The Adam optimiser. tch's own cannot take gradients computed on other threads, nor be saved.
#[derive(Debug)]
pub struct Adam {
    beta1: f64,
    muon: bool,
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
            muon: false,
            steps: Tensor::f_from_slice(&[0f32])?,
            moments: parameters.iter().map(zeros).collect::<Result<_, TchError>>()?,
        })
    }

    /// Moves kernels and matrices as Muon does (Jordan et al., 2024): along their momentum, with its singular values evened out.
    /// That gets further than Adam in a few thousand steps, at a cost that grows with the cube of a layer's width.
    #[must_use]
    pub fn with_muon(self) -> Self {
        Self { muon: true, ..self }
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
            if self.muon && parameter.dim() >= 2 {
                let _ = mean.f_lerp_(gradient, 1.0 - self.beta1)?;
                let ahead = mean.f_lerp(gradient, 1.0 - self.beta1)?;
                let change = orthogonal(&ahead)?.f_add(&parameter.f_mul_scalar(MUON_DECAY)?)?;
                let _ = parameter.shallow_clone().f_sub_(&change.f_mul_scalar(rate)?)?;
                continue;
            }
            let [parameter, gradient, mean, square] =
                [parameter, gradient, mean, square].map(in_parts);
            for (((mut parameter, gradient), mut mean), mut square) in
                parameter?.into_iter().zip(gradient?).zip(mean?).zip(square?)
            {
                let gradient = gradient.f_to_kind(mean.f_kind()?)?;
                let _ = mean.f_lerp_(&gradient, 1.0 - self.beta1)?;
                let _ = square.f_lerp_(&gradient.f_square()?, 1.0 - BETA2)?;
                let spread = square.f_sqrt()?.f_div_scalar_(square_bias)?.f_add_scalar_(EPSILON)?;
                let _ = parameter.f_addcdiv_(&mean.f_mul_scalar(-step_size)?, &spread)?;
            }
        }
        Ok(())
    }
}

/// Views of it that stay in a processor's cache through all of a step's passes.
fn in_parts(tensor: &Tensor) -> Result<Vec<Tensor>, TchError> {
    if tensor.device().is_cuda() || tensor.numel() <= CACHED_VALUES {
        return Ok(vec![tensor.shallow_clone()]);
    }
    tensor.f_chunk(tensor.numel().div_ceil(CACHED_VALUES) as i64, 0)
}

/// `update` as a matrix with a row for each unit, with singular values that are about equal, and an RMS like that of Adam's steps.
fn orthogonal(update: &Tensor) -> Result<Tensor, TchError> {
    let matrix = update.f_flatten(1, -1)?;
    let (rows, columns) = matrix.size2()?;
    let wide = |x: Tensor| if rows > columns { x.f_tr() } else { Ok(x) };
    let mut x = wide(matrix.f_div(&matrix.f_norm()?.f_add_scalar(EPSILON)?)?)?;
    for _ in 0..5 {
        let gram = x.f_matmul(&x.f_tr()?)?;
        let factor = gram
            .f_mul_scalar(QUINTIC[1])?
            .f_add(&gram.f_matmul(&gram)?.f_mul_scalar(QUINTIC[2])?)?;
        x = x.f_mul_scalar(QUINTIC[0])?.f_add(&factor.f_matmul(&x)?)?;
    }
    wide(x)?.f_reshape(update.size())?.f_mul_scalar(0.2 * (rows.max(columns) as f64).sqrt())
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use tch::nn::{self, OptimizerConfig};

    use super::*;
    use crate::backend::tensor_to_vec;

    #[test]
    fn muons_step_is_near_the_polar_factor_of_an_svd() {
        for size in [[5, 2, 3, 3], [30, 1, 2, 2]] {
            let update =
                crate::backend::uniform(&size, 1.0, &mut cagfuzz_core::RngKey::new(0).rng())
                    .unwrap();
            let (u, _, v) = update.flatten(1, -1).svd(true, true);
            let scale = 0.2 * (u.size()[0].max(v.size()[0]) as f64).sqrt();
            let in_its_basis =
                u.tr().matmul(&orthogonal(&update).unwrap().flatten(1, -1)).matmul(&v) / scale;
            let gaps = &in_its_basis - in_its_basis.zeros_like().fill_diagonal_(1.0, false);
            // The polynomial leaves singular values between 0.68 and 1.2.
            assert!(gaps.abs().max().double_value(&[]) < 0.33);
        }
    }

    #[test]
    fn follows_the_same_path_as_libtorchs_adam() {
        let start = Tensor::from_slice(&[1.5f32, -0.7, 0.02]).repeat([CACHED_VALUES as i64, 1]);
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
