//! Logits from the scores alone, as well as floats allow.

use cagfuzz_core::Result;

use super::Scores;
use crate::graph::{Graph, Id};
use crate::ops::{Binary, Op, Unary};

/// A little above the least float, so that a gradient can be divided by it.
const LEAST_PROBABILITY: f64 = 1e-34;
/// Half of the gap between 1 and the float below it.
const LEAST_COMPLEMENT: f64 = f32::EPSILON as f64 / 4.0;
/// Just below the logarithm of the least float.
const LOG_OF_ZERO: f64 = -104.0;
/// Below this logarithm, the reciprocal of a probability may overflow.
pub(crate) const LEAST_NORMAL_LOG: f64 = -80.0;

/// Adds the nodes that turn the `scores` of node `output` into a row of as many logits.
///
/// Those are finite, unless a score is NaN.
pub(crate) fn inverted(graph: &mut Graph, output: Id, scores: Scores) -> Result<Id> {
    let width = graph.count(output);
    let row = graph.add(Op::Reshape(vec![1, width]), &[output])?;
    let (log, probability) = match scores {
        Scores::Logits => return Ok(row),
        Scores::Probabilities | Scores::Sigmoids => {
            (floored_log(graph, row, LEAST_PROBABILITY)?, Some(row))
        }
        Scores::LogProbabilities => {
            // Not a clamp, since a true log-softmax is exact far below this.
            let never = graph.add(Op::Fill(f64::NEG_INFINITY, vec![1, 1]), &[])?;
            let floor = graph.add(Op::Fill(LOG_OF_ZERO, vec![1, 1]), &[])?;
            let is_zero = graph.add(Op::Binary(Binary::Equal), &[row, never])?;
            (graph.add(Op::Where, &[is_zero, floor, row])?, None)
        }
    };
    if width > 1 && scores != Scores::Sigmoids {
        return Ok(log);
    }
    let probability = probability.map_or_else(|| graph.add(Op::Unary(Unary::Exp), &[log]), Ok)?;
    let one = graph.add(Op::Fill(1.0, vec![1, 1]), &[])?;
    let complement = graph.add(Op::Binary(Binary::Sub), &[one, probability])?;
    let against = floored_log(graph, complement, LEAST_COMPLEMENT)?;
    graph.add(Op::Binary(Binary::Sub), &[log, against])
}

fn floored_log(graph: &mut Graph, x: Id, floor: f64) -> Result<Id> {
    let floored = graph.add(Op::Unary(Unary::Clamp(floor, f32::MAX.into())), &[x])?;
    graph.add(Op::Unary(Unary::Log), &[floored])
}
