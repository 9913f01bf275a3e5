//! An upper bound on how fast the logits can change.

use cagfuzz_core::{Error, Result};
use tch::{Kind, TchError, Tensor};

use super::Network;
use crate::backend::{OrBackend, use_threads};
use crate::graph::{Graph, Id, Node};
use crate::ops::{Binary, Norm, Op, Reduction, Unary};

impl Network {
    /// The base-10 logarithm of a bound `L` such that no logit moves by more than `L` times the
    /// largest change to a pixel in `[0, 1]`.
    ///
    /// It is the product of the layers' gains along a path, summed where branches add. That is
    /// always safe, and for a deep network very loose. [`Error::Unsupported`] says why there is
    /// none: the layers are hidden, or one has no bound, as attention has not.
    pub fn log10_lipschitz_bound(&self) -> Result<f64> {
        let hidden = |_| {
            Error::Unsupported(
                "the model does not show its layers; export it as .pt2 or ONNX".into(),
            )
        };
        let plan = &self.body.layered().map_err(hidden)?.plan;
        use_threads(1);
        let _no_grad = tch::no_grad_guard();
        let gains = Gains { graph: &plan.graph, weights: &plan.weights.handles() };
        let least_std = self.normalization.std().iter().copied().fold(f32::MAX, f32::min);
        let mut bounds = vec![-f64::from(least_std).log10()];
        for node in &plan.graph.nodes()[1..] {
            if let Some((input, slope)) = gains.of_swish(node) {
                bounds.push(bounds[input] + slope.log10());
                continue;
            }
            let inputs = node.inputs.iter().map(|&input| bounds[input]);
            let largest = inputs.clone().fold(f64::NEG_INFINITY, f64::max);
            bounds.push(match node.op {
                _ if !node.varies => f64::NEG_INFINITY,
                Op::Binary(Binary::Add | Binary::Sub) if largest.is_finite() => {
                    largest + inputs.map(|bound| 10f64.powf(bound - largest)).sum::<f64>().log10()
                }
                _ => {
                    let gain = gains.of(node).or_backend()?.filter(|gain| gain.is_finite());
                    largest + gain.ok_or_else(|| unbounded(node))?.log10()
                }
            });
        }
        Ok(bounds[plan.graph.output()])
    }
}

fn unbounded(node: &Node) -> Error {
    let what = match &node.op {
        Op::Attention(_) => "attention".into(),
        Op::MatMul | Op::Binary(Binary::Mul) => {
            "a product of two values that depend on the image".into()
        }
        Op::Binary(Binary::Div) => "a division by a value that may be 0".into(),
        Op::Where | Op::Binary(Binary::Equal | Binary::Greater) => "a comparison".into(),
        Op::Unary(unary) => format!("the operator {unary:?}"),
        Op::Binary(binary) => format!("the operator {binary:?}"),
        Op::Reduce(reduction, _) => format!("the reduction {reduction:?}"),
        _ => "a layer whose weights are not finite".into(),
    };
    let name = if node.name.is_empty() { String::new() } else { format!(" (`{}`)", node.name) };
    Error::Unsupported(format!("the model has {what}{name}, for which no Lipschitz bound is known"))
}

/// Works on a planned graph, in which every constant is a weight.
struct Gains<'a> {
    graph: &'a Graph,
    weights: &'a [Tensor],
}

impl Gains<'_> {
    /// How much `node` can magnify the largest change among its inputs, if that has a limit.
    fn of(&self, node: &Node) -> Result<Option<f64>, TchError> {
        let constants = node.inputs.iter().map(|&input| self.magnitudes(input));
        let constants = constants.collect::<Result<Vec<_>, _>>()?;
        let most = |values: &Tensor| values.f_max()?.f_double_value(&[]);
        let most_along =
            |values: &Tensor, axis: i64| most(&values.f_sum_dim_intlist(axis, false, None)?);
        let count = |shape: &[i64]| shape.iter().product::<i64>() as f64;
        let input = count(self.graph.shape(node.inputs[0]));
        // A row of its Jacobian sums to at most (2 + sqrt n) / sigma, and sigma is at least sqrt epsilon.
        let standardising = |values: f64, epsilon: f64| (2.0 + values.sqrt()) / epsilon.sqrt();
        Ok(Some(match (&node.op, &constants[..]) {
            (Op::Conv(_) | Op::Dense, [_, Some(weight), ..]) => {
                most_along(&weight.f_flatten(1, -1)?, 1)?
            }
            (Op::MatMul, [None, Some(right)]) => most_along(right, -2)?,
            (Op::MatMul, [Some(left), None]) => most_along(left, -1)?,
            (Op::Norm(Norm::Batch { epsilon, .. }), [_, Some(scale), _, _, Some(variance)]) => {
                most(&scale.f_div(&variance.f_add_scalar(*epsilon)?.f_sqrt()?)?)?
            }
            (Op::Norm(Norm::Layer { epsilon }), [_, Some(scale), _]) => {
                most(scale)? * standardising(scale.numel() as f64, *epsilon)
            }
            (Op::Norm(Norm::Group { epsilon, groups }), [_, Some(scale), _]) => {
                most(scale)? * standardising(input / *groups as f64, *epsilon)
            }
            (Op::Unary(unary), _) => return Ok(steepest_slope(*unary)),
            (Op::Binary(Binary::Mul), [None, Some(factor)] | [Some(factor), None]) => most(factor)?,
            (Op::Binary(Binary::Div), [None, Some(divisor)]) => most(&divisor.f_reciprocal()?)?,
            (Op::Binary(Binary::Prelu), [None, Some(slope)]) => most(slope)?.max(1.0),
            (Op::Reduce(Reduction::Sum, _), _) => input / count(&node.shape),
            (Op::Reduce(Reduction::Length, _), _) => (input / count(&node.shape)).sqrt(),
            (Op::Softmax(_), _) => 0.5,
            (Op::Resize(resize), _) => {
                let from = self.graph.shape(node.inputs[0])[resize.axis];
                let gain = |output| {
                    resize
                        .taps(from, output)
                        .iter()
                        .map(|(_, weight)| f64::from(weight.abs()))
                        .sum()
                };
                (0..resize.size).map(gain).fold(0.0, f64::max)
            }
            (Op::LogSoftmax(_) | Op::Binary(Binary::Add | Binary::Sub), _) => 2.0,
            (Op::Where, [Some(_), ..])
            | (
                Op::Binary(Binary::Max | Binary::Min)
                | Op::Reduce(Reduction::Mean | Reduction::Max | Reduction::LogSumExp, _)
                | Op::Pool(_)
                | Op::Dropout(_)
                | Op::Reshape(_)
                | Op::Permute(_)
                | Op::Expand(_)
                | Op::Slice(_)
                | Op::Gather(..)
                | Op::Concat(_)
                | Op::Pad(_),
                _,
            ) => 1.0,
            _ => return Ok(None),
        }))
    }

    /// The input and gain of `x * sigmoid(x)`, which is how ONNX spells SiLU.
    fn of_swish(&self, node: &Node) -> Option<(Id, f64)> {
        let (Op::Binary(Binary::Mul), &[first, second]) = (&node.op, &node.inputs[..]) else {
            return None;
        };
        let (input, gate) = (first.min(second), &self.graph.nodes()[first.max(second)]);
        let gates_itself = matches!(gate.op, Op::Unary(Unary::Sigmoid)) && gate.inputs == [input];
        steepest_slope(Unary::Silu).filter(|_| gates_itself).map(|slope| (input, slope))
    }

    /// The absolute values of a constant.
    fn magnitudes(&self, id: Id) -> Result<Option<Tensor>, TchError> {
        let Op::Weight(index, _) = self.graph.nodes()[id].op else { return Ok(None) };
        self.weights[index].f_to_kind(Kind::Double)?.f_abs().map(Some)
    }
}

/// Rounded up where it has no closed form.
fn steepest_slope(unary: Unary) -> Option<f64> {
    Some(match unary {
        Unary::Relu
        | Unary::Clamp(..)
        | Unary::Softplus
        | Unary::Tanh
        | Unary::Abs
        | Unary::Neg => 1.0,
        Unary::LeakyRelu(slope) | Unary::Elu(slope) => slope.abs().max(1.0),
        Unary::Sigmoid => 0.25,
        Unary::HardSigmoid { slope, .. } => slope.abs(),
        Unary::HardSwish => 1.5,
        Unary::Silu => 1.1,
        Unary::Mish => 1.089,
        Unary::Gelu | Unary::GeluByTanh => 1.13,
        Unary::Erf => std::f64::consts::FRAC_2_SQRT_PI,
        Unary::Exp
        | Unary::Log
        | Unary::Power(_)
        | Unary::Floor
        | Unary::Ceil
        | Unary::Truncate => return None,
    })
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;
    use cagfuzz_core::{ImageShape, Matrix, Model};

    use super::*;
    use crate::network::Layered;
    use crate::{Device, Normalization};

    /// A network on two pixels, with `std` 0.5. `build` gets them as a row, and a 2x2 weight.
    fn network(build: impl Fn(&mut Graph, Id, Id) -> Result<Id>) -> Network {
        let mut graph = Graph::new(ImageShape::new(1, 1, 2).unwrap()).unwrap();
        let row = graph.add(Op::Reshape(vec![1, 2]), &[Graph::INPUT]).unwrap();
        let weight = graph.add(Op::Weight(0, vec![2, 2]), &[]).unwrap();
        build(&mut graph, row, weight).unwrap();
        let weights = vec![Tensor::from_slice(&[3f32, -4.0, 1.0, 2.0]).view([2, 2])];
        let body = Layered::new(graph, weights, None, Device::CPU).unwrap();
        Network::new(body, Normalization::new(&[0.5], &[0.5]).unwrap(), Device::CPU, Vec::new())
            .unwrap()
    }

    fn bound(network: &Network) -> f64 {
        10f64.powf(network.log10_lipschitz_bound().unwrap())
    }

    #[test]
    fn gains_multiply_along_a_path_and_a_shortcut_adds_one() {
        let by_rows = network(|graph, row, weight| graph.add(Op::Dense, &[row, weight]));
        assert_relative_eq!(bound(&by_rows), 2.0 * 7.0, max_relative = 1e-9);
        let by_columns = network(|graph, row, weight| graph.add(Op::MatMul, &[row, weight]));
        assert_relative_eq!(bound(&by_columns), 2.0 * 6.0, max_relative = 1e-9);
        let residual = network(|graph, row, weight| {
            (0..400).try_fold(row, |x, _| {
                let branch = graph.add(Op::Dense, &[x, weight])?;
                graph.add(Op::Binary(Binary::Add), &[x, branch])
            })
        });
        let expected = 2f64.log10() + 400.0 * 8f64.log10();
        assert_relative_eq!(
            residual.log10_lipschitz_bound().unwrap(),
            expected,
            max_relative = 1e-9
        );
    }

    #[test]
    fn each_activation_is_bounded_by_its_steepest_slope_and_no_more() {
        use Unary::*;
        let hard = HardSigmoid { slope: 0.2, offset: 0.5 };
        let pieces = [Relu, LeakyRelu(-3.0), Elu(2.0), Clamp(0.0, 6.0), hard, HardSwish, Abs, Neg];
        let smooth = [Sigmoid, Silu, Mish, Softplus, Gelu, GeluByTanh, Tanh, Erf];
        let sweep =
            Matrix::new(2, (-4000..4000).map(|step| step as f32 / 1000.0).collect()).unwrap();
        for unary in pieces.into_iter().chain(smooth) {
            let network = network(|graph, row, _| graph.add(Op::Unary(unary), &[row]));
            let slopes =
                network.gradient(&sweep, &mut |_| Matrix::new(2, vec![1.0; 8000])).unwrap();
            let steepest =
                slopes.values().iter().fold(0f64, |most, slope| most.max(slope.abs().into()));
            let slack = bound(&network) / steepest;
            assert!((0.999_999..1.01).contains(&slack), "{unary:?}: {slack}");
        }
    }

    #[test]
    fn an_operator_with_no_bound_is_named() {
        let squares =
            network(|graph, row, _| graph.add_named("gate", Op::Binary(Binary::Mul), &[row, row]));
        let message = squares.log10_lipschitz_bound().unwrap_err().to_string();
        assert!(
            message.contains("a product of two values") && message.contains("`gate`"),
            "{message}"
        );
    }
}
