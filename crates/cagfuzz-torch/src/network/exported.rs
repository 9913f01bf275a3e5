//! An export as its author wrote it, before its scores are turned into logits.

use std::sync::Arc;

use cagfuzz_core::{ImageShape, Result};
use tch::Tensor;

use super::body::{Decoded, Source};
use super::layered::Layered;
use crate::backend::{OrBackend, SharedTensors};
use crate::graph::{Graph, Run};
use crate::ops::{Mode, Op, Unary};
use crate::scores::{Tail, inverted, recovered};
use crate::{Device, Scores};

#[derive(Debug)]
pub(crate) struct Exported {
    pub(crate) graph: Graph,
    pub(crate) weights: SharedTensors,
    pub(crate) device: Device,
}

impl Exported {
    fn tail(&self) -> Result<Option<Tail>> {
        Tail::of(&self.graph, &self.weights.handles())
    }
}

impl Source for Exported {
    fn input_shape(&self) -> Result<ImageShape> {
        self.graph.input_shape()
    }

    fn width(&self) -> usize {
        self.graph.count(self.graph.output()) as usize
    }

    fn is_hidden(&self) -> bool {
        false
    }

    fn scores(&self, images: &Tensor) -> Result<Tensor> {
        let (weights, images) = (self.weights.handles(), images.f_to_device(tch::Device::Cpu));
        let run = |x| self.graph.logits(&weights, &x, Mode::Inference, &mut |_, _| Ok(()));
        images.and_then(run).or_backend()
    }

    fn always_gives(&self) -> Result<Option<Scores>> {
        let Some(tail) = self.tail()? else { return Ok(None) };
        let seen = tail.seen()?;
        seen.check_not_percentages(true)?;
        let form = seen.form();
        let shown = form != Scores::Logits
            && (seen.verdict(false) == form || recovered(&self.graph, Some(tail), form)?.is_some());
        Ok(shown.then_some(form))
    }

    fn decoded(&self, scores: Scores) -> Result<Decoded> {
        let tail = if scores == Scores::Logits { None } else { self.tail()? };
        let found = recovered(&self.graph, tail, scores)?;
        let (exact, last) = (found.is_some(), self.graph.last_computed());
        let (mut graph, node, left) = match (found, &self.graph.nodes()[last]) {
            (Some((graph, logits)), _) => (graph, logits, Scores::Logits),
            // The gradient of the model's own logarithm of 0 would be NaN.
            (None, log)
                if scores == Scores::LogProbabilities
                    && matches!(log.op, Op::Unary(Unary::Log)) =>
            {
                (self.graph.clone(), log.inputs[0], Scores::Probabilities)
            }
            (None, _) => (self.graph.clone(), last, scores),
        };
        let mut logits = inverted(&mut graph, node, left)?;
        if self.width() == 1 {
            logits = graph.against_zero(logits)?;
        }
        let body =
            Layered::new(graph.ending_at(logits)?, self.weights.handles(), None, self.device)?;
        Ok(Decoded { body: Arc::new(body), exact })
    }
}
