//! Finds the exact logits inside a graph, which do not saturate as its probabilities do.
//!
//! Each guess is run beside the model's own tail, and kept only if it gives the same probabilities.

use cagfuzz_core::Result;
use tch::{Kind, TchError, Tensor};

use super::seen::{is_legible, mostly};
use super::{Scores, Seen, Tail};
use crate::backend::{OrBackend, tensor_to_vec};
use crate::graph::{Graph, Id};
use crate::ops::{Binary, Op, Reduction, Slice, Unary};

/// How far two ways to one probability may differ: rounding, a guarding epsilon, or a rounded weight.
const TOLERANCE: f32 = 3e-4;
/// The most nodes that are tried, members that an ensemble has, and classes that one is picked from.
const MOST: usize = 32;
/// `1 - sigmoid(z)` is the sigmoid of `-z`, and `(1 + tanh(z)) / 2` that of `2 z`.
const FACTORS: [f64; 3] = [1.0, -1.0, 2.0];

/// A graph and its node that holds the logits behind the `scores` that `graph` gives, if one is found.
pub(crate) fn recovered(
    graph: &Graph,
    tail: Option<Tail>,
    scores: Scores,
) -> Result<Option<(Graph, Id)>> {
    let (last, width) = (graph.last_computed(), graph.count(graph.output()));
    let node = &graph.nodes()[last];
    let evident = match (&node.op, scores) {
        (_, Scores::Logits) => return Ok(Some((graph.clone(), last))),
        (&Op::LogSoftmax(axis), Scores::LogProbabilities) if node.shape[axis] == width => {
            Some(last)
        }
        (&Op::Softmax(axis), Scores::Probabilities) if width > 1 && node.shape[axis] == width => {
            Some(node.inputs[0])
        }
        (Op::Unary(Unary::Sigmoid), Scores::Probabilities) if width == 1 => Some(node.inputs[0]),
        (Op::Unary(Unary::Sigmoid), Scores::Sigmoids) => Some(node.inputs[0]),
        _ => None,
    };
    let Some(tail) = tail else { return Ok(evident.map(|id| (graph.clone(), id))) };

    let (seen, outputs) = (tail.seen()?, tail.rows(tail.output)?);
    let is_exact = scores == Scores::LogProbabilities && seen.are_exact_logs();
    if let Some(id) = evident.or(is_exact.then_some(last))
        && graph.varies(id)
        && !tail.rows(id)?.contains(&f32::NEG_INFINITY)
    {
        return Ok(Some((tail.graph, id)));
    }
    if seen.is_empty() {
        return Ok(None);
    }
    let mut search = Search::new(tail, scores, &seen, &outputs);
    Ok(search.run()?.map(|id| (search.tail.graph, id)))
}

struct Search {
    tail: Tail,
    width: i64,
    /// Whether each score is a sigmoid, and not a share of a softmax.
    apart: bool,
    /// The probabilities to be matched. A row that tells nothing is NaN.
    wanted: Vec<f32>,
    /// What they may have been clipped to.
    clip: [f32; 2],
}

impl Search {
    fn new(tail: Tail, scores: Scores, seen: &Seen, outputs: &[f32]) -> Self {
        let width = tail.graph.count(tail.output);
        let probability = |x: f32| if scores == Scores::LogProbabilities { x.exp() } else { x };
        let wanted = outputs.chunks(width as usize).flat_map(|row| {
            let legible = is_legible(row);
            row.iter().map(move |&score| if legible { probability(score) } else { f32::NAN })
        });
        let clip =
            if seen.moves() { [seen.least(), seen.most()].map(probability) } else { [0.0, 1.0] };
        let apart = width == 1 || scores == Scores::Sigmoids;
        Self { wanted: wanted.collect(), tail, width, apart, clip }
    }

    fn run(&mut self) -> Result<Option<Id>> {
        // Two probabilities may be one and its complement.
        let is_binary = self.width == 1 || (self.width == 2 && !self.apart);
        let mut nodes = self.tail.nodes();
        nodes.retain(|&id| {
            let count = self.tail.graph.count(id);
            count == self.width || (is_binary && count <= MOST as i64)
        });
        // The earliest come first, as they have been through the least rounding.
        for &node in &nodes[nodes.len().saturating_sub(MOST)..] {
            let count = self.tail.graph.count(node);
            let row = self.tail.add(Op::Reshape(vec![1, count]), &[node])?;
            let mut guesses = Vec::from_iter((count == self.width).then_some(row));
            if is_binary {
                guesses.extend(self.single_logits(row)?);
            }
            if let Some(found) = self.first_match(&guesses)? {
                return Ok(Some(found));
            }
            self.tail.forget_after(self.tail.output);
        }
        let guesses = self.ensembles()?;
        self.first_match(&guesses)
    }

    /// Each logit of `row`, and its log-odds against the others, as the logit of class 1.
    fn single_logits(&mut self, row: Id) -> Result<Vec<Id>> {
        let (count, mut guesses) = (self.tail.graph.count(row), Vec::new());
        for class in 0..count {
            guesses.push(self.column(row, class)?);
            if count > 1 {
                guesses.push(self.log_odds(row, class)?);
            }
        }
        if self.width == 2 {
            let zero = self.tail.add(Op::Fill(0.0, vec![1, 1]), &[])?;
            for guess in &mut guesses {
                *guess = self.tail.add(Op::Concat(1), &[zero, *guess])?;
            }
        }
        Ok(guesses)
    }

    fn column(&mut self, rows: Id, class: i64) -> Result<Id> {
        self.tail.add(Op::Slice(Slice { axis: 1, start: class, end: class + 1, step: 1 }), &[rows])
    }

    fn log_odds(&mut self, rows: Id, class: i64) -> Result<Id> {
        let others = (0..self.tail.graph.shape(rows)[1]).filter(|&other| other != class).collect();
        let others = self.tail.add(Op::Gather(1, others), &[rows])?;
        let against = self.tail.add(Op::Reduce(Reduction::LogSumExp, vec![1]), &[others])?;
        let own = self.column(rows, class)?;
        self.tail.add(Op::Binary(Binary::Sub), &[own, against])
    }

    /// The logits of a mean of the tail's softmaxes or sigmoids: an even one, and the best weighted one.
    fn ensembles(&mut self) -> Result<Vec<Id>> {
        let mut parts = Vec::new();
        for id in self.tail.nodes() {
            let (node, count) = (self.tail.graph.nodes()[id].clone(), self.tail.graph.count(id));
            let row = match node.op {
                Op::Softmax(_) if self.width == 1 => 2,
                Op::Softmax(_) | Op::LogSoftmax(_) if !self.apart => self.width,
                Op::Unary(Unary::Sigmoid) if self.apart => self.width,
                _ => continue,
            };
            if count % row == 0 && parts.len() <= MOST {
                let rows = self.tail.add(Op::Reshape(vec![count / row, row]), &node.inputs)?;
                parts.push(if row == self.width { rows } else { self.log_odds(rows, 1)? });
            }
        }
        let count: i64 = parts.iter().map(|&part| self.tail.graph.shape(part)[0]).sum();
        if !(2..=MOST as i64).contains(&count) {
            return Ok(Vec::new());
        }
        let members = self.tail.add(Op::Concat(0), &parts)?;
        let shares = self.probabilities(members)?;
        let fitted = self.fitted_weights(&self.tail.rows(shares)?, count).or_backend()?;
        let mut guesses = vec![self.mixed(members, &vec![1.0 / count as f64; count as usize])?];
        // Rounded, so that the fingerprint does not follow the last bits of the fit.
        let round = |weight: f32| (f64::from(weight) * 1e4).round() / 1e4;
        let weights = Vec::from_iter(tensor_to_vec(&fitted)?.into_iter().map(round));
        if weights.iter().all(|&weight| weight > 0.0) {
            guesses.push(self.mixed(members, &weights)?);
        }
        Ok(guesses)
    }

    /// By least squares, from the `shares` of `count` members.
    fn fitted_weights(&self, shares: &[f32], count: i64) -> Result<Tensor, TchError> {
        let doubles =
            |all| Tensor::f_from_slice(all)?.f_to_kind(Kind::Double)?.f_nan_to_num(0., 0., 0.);
        let by_member = doubles(shares)?.f_view([-1, count, self.width])?.f_transpose(1, 2)?;
        by_member.f_reshape([-1, count])?.f_pinverse(1e-9)?.f_mv(&doubles(&self.wanted)?)
    }

    /// The logits of a weighted mean of the probabilities of `members`, which has a row for each.
    fn mixed(&mut self, members: Id, weights: &[f64]) -> Result<Id> {
        let tail = &mut self.tail;
        let logs = weights.iter().map(|weight| tail.add(Op::Fill(weight.ln(), vec![1, 1]), &[]));
        let logs = logs.collect::<Result<Vec<_>>>()?;
        let log_weights = tail.add(Op::Concat(0), &logs)?;
        let log_mean = |tail: &mut Tail, with: Binary, logs: Id| {
            let weighted = tail.add(Op::Binary(with), &[log_weights, logs])?;
            tail.add(Op::Reduce(Reduction::LogSumExp, vec![0]), &[weighted])
        };
        if !self.apart {
            let logs = tail.add(Op::LogSoftmax(1), &[members])?;
            return log_mean(tail, Binary::Add, logs);
        }
        // The logarithm of sigmoid(z) is -softplus(-z).
        let negated = tail.add(Op::Unary(Unary::Neg), &[members])?;
        let [yes, no] = [negated, members].map(|side| {
            let surprise = tail.add(Op::Unary(Unary::Softplus), &[side])?;
            log_mean(tail, Binary::Sub, surprise)
        });
        tail.add(Op::Binary(Binary::Sub), &[yes?, no?])
    }

    fn probabilities(&mut self, logits: Id) -> Result<Id> {
        self.tail
            .add(if self.apart { Op::Unary(Unary::Sigmoid) } else { Op::Softmax(1) }, &[logits])
    }

    fn first_match(&mut self, guesses: &[Id]) -> Result<Option<Id>> {
        for (number, factor) in FACTORS.into_iter().enumerate() {
            for &guess in guesses {
                let logits = if number == 0 {
                    guess
                } else {
                    let factor = self.tail.add(Op::Fill(factor, vec![1, 1]), &[])?;
                    self.tail.add(Op::Binary(Binary::Mul), &[guess, factor])?
                };
                if self.matches(logits)? {
                    return Ok(Some(logits));
                }
            }
        }
        Ok(None)
    }

    fn matches(&mut self, logits: Id) -> Result<bool> {
        if self.tail.rows(logits)?.iter().any(|logit| logit.is_infinite()) {
            return Ok(false);
        }
        let (found, width) = (self.probabilities(logits)?, self.width as usize);
        let (found, [least, most]) = (self.tail.rows(found)?, self.clip);
        let near =
            |(found, wanted): (&f32, &f32)| (found.clamp(least, most) - wanted).abs() <= TOLERANCE;
        let rows = found.chunks(width).zip(self.wanted.chunks(width));
        let rows = rows.filter(|(_, wanted)| !wanted[0].is_nan());
        Ok(mostly(rows.map(|(found, wanted)| found.iter().zip(wanted).all(near))))
    }
}
