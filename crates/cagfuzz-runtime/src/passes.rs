//! Chooses what runs a graph. The choice depends on the graph and the processor alone, so results repeat.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cagfuzz_core::{Error, Result};
use cagfuzz_graph::graph::{Graph, Id};
use cagfuzz_graph::ops::{Binary, Op, Pool, Reduction, Unary};
use cagfuzz_graph::taps::Tap;
use cagfuzz_kernels::Kernels;

use crate::onnx::{self, Exported};
use crate::program::Program;
use crate::request::{Request, Results, Weights};

/// The kernels multiply no faster than ONNX Runtime, so they win only by leaving products out. These are the
/// most that they may make with AVX2, and with AVX-512, where memory holds them back more.
const WORTHWHILE_EFFORT: [f64; 2] = [0.85, 0.67];
/// On a smaller model than this, ONNX Runtime's time is mostly overhead.
const LEAST_PRODUCTS: f64 = 2e7;
/// The most weights that fit in the 2 GiB of an ONNX file.
const MOST_WEIGHTS: i64 = 500 << 20;

/// What runs forward passes on the CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Runtime {
    /// Whichever suits the model best.
    #[default]
    Quickest,
    /// ONNX Runtime, even where something else is quicker.
    Onnx,
    /// libtorch, which gradients always take.
    Libtorch,
}

/// A graph with its weights, which must never change.
pub struct Passes {
    graph: Graph,
    weights: Box<Weights>,
    program: OnceLock<Result<Option<Arc<Program>>>>,
    made: Mutex<HashMap<Key, Option<Arc<Pass>>>>,
}

/// A runtime, the node and axis of each tap, and whether the logits are wanted.
type Key = (Runtime, Vec<(Id, usize)>, bool);

/// One kind of pass, ready to run.
pub struct Pass(Way);

enum Way {
    Kernels(Arc<Program>, Request),
    Onnx(Exported),
}

impl Passes {
    /// `weights` gives the values of the weight with a number.
    pub fn new(
        graph: Graph,
        weights: impl Fn(usize) -> Result<Vec<f32>> + Send + Sync + 'static,
    ) -> Self {
        Self { graph, weights: Box::new(weights), program: OnceLock::new(), made: Mutex::default() }
    }

    /// A pass that reads `taps`, and the `logits` if asked. There is none where libtorch is the better choice.
    pub fn pass(&self, runtime: Runtime, taps: &[Tap], logits: bool) -> Result<Option<Arc<Pass>>> {
        let key = (runtime, taps.iter().map(|tap| (tap.node, tap.axis)).collect(), logits);
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pass) = made.get(&key) {
            return Ok(pass.clone());
        }
        Ok(made.entry(key).or_insert(self.make(runtime, taps, logits)?.map(Arc::new)).clone())
    }

    fn make(&self, runtime: Runtime, taps: &[Tap], logits: bool) -> Result<Option<Pass>> {
        let request = Request { output: logits.then(|| self.graph.output()), taps: taps.into() };
        let on_onnx =
            || Ok(Some(Pass(Way::Onnx(Exported::new(&self.graph, &self.weights, &request)?))));
        match runtime {
            Runtime::Onnx => return on_onnx(),
            Runtime::Libtorch => return Ok(None),
            Runtime::Quickest => {}
        }
        let program = self.program()?.filter(|program| program.serves(&request));
        // Reading every layer costs the kernels next to nothing, and ONNX Runtime up to two thirds more.
        let wins = |program: &Arc<Program>| {
            taps.len() > 1
                || program.effort <= WORTHWHILE_EFFORT[usize::from(program.kernels.are_wide())]
        };
        if !program.as_ref().is_some_and(wins) && self.suits_onnx() && onnx::is_installed()? {
            return on_onnx();
        }
        Ok(program.map(|program| Pass(Way::Kernels(program, request))))
    }

    /// Whether it runs more slowly than it could, because ONNX Runtime is not installed.
    pub fn misses_onnx(&self) -> Result<bool> {
        Ok(self.suits_onnx() && self.program()?.is_none() && !onnx::is_installed()?)
    }

    fn program(&self) -> Result<Option<Arc<Program>>> {
        let compile = |kernels| Program::compile(&self.graph, &self.weights, kernels);
        self.program
            .get_or_init(|| Ok(Kernels::detect().map(compile).transpose()?.flatten().map(Arc::new)))
            .clone()
    }

    fn suits_onnx(&self) -> bool {
        let weights = (0..self.graph.nodes().len())
            .filter(|&id| matches!(self.graph.nodes()[id].op, Op::Weight(..)));
        self.graph.products() >= LEAST_PRODUCTS
            && weights.map(|id| self.graph.count(id)).sum::<i64>() <= MOST_WEIGHTS
            && !may_hide_a_nan(&self.graph)
    }
}

/// Whether a NaN that the model makes could reach a maximum, of which ONNX Runtime may make a number.
fn may_hide_a_nan(graph: &Graph) -> bool {
    let mut risky: Vec<bool> = Vec::new();
    graph.nodes().iter().any(|node| {
        let inherits = node.inputs.iter().any(|&input| risky[input]);
        let makes = match node.op {
            Op::Binary(Binary::Div | Binary::Remainder) => graph.varies(node.inputs[1]),
            Op::Unary(Unary::Power(exponent)) => exponent < 0.0 || exponent.fract() != 0.0,
            Op::Unary(Unary::Log | Unary::Exp) | Op::Binary(Binary::Power) => true,
            _ => false,
        };
        risky.push(inherits || (makes && node.varies));
        inherits
            && matches!(
                node.op,
                Op::Unary(
                    Unary::Relu
                        | Unary::Clamp(..)
                        | Unary::HardSigmoid { .. }
                        | Unary::Sigmoid
                        | Unary::Tanh
                ) | Op::Binary(Binary::Max | Binary::Min)
                    | Op::Pool(Pool::Max(_) | Pool::AdaptiveMax(_))
                    | Op::Reduce(Reduction::Max, _)
            )
    })
}

impl Pass {
    /// The most images that are best run at a time.
    pub fn batch(&self) -> usize {
        match &self.0 {
            Way::Kernels(program, _) => program.batch(),
            Way::Onnx(exported) => exported.batch,
        }
    }

    /// Runs [prepared](crate::prepared) pixels on this thread.
    pub fn run(&self, pixels: &[f32]) -> Result<Results> {
        match &self.0 {
            Way::Kernels(program, request) => Ok(program.run(pixels, request)),
            Way::Onnx(exported) => {
                exported.run(pixels).map_err(|cause| Error::context("a forward pass", cause))
            }
        }
    }
}

impl fmt::Debug for Passes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Passes").finish_non_exhaustive()
    }
}

/// Writes what runs it.
impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if matches!(self.0, Way::Kernels(..)) { "kernels" } else { "ONNX Runtime" })
    }
}
