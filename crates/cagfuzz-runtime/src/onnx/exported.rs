//! Our graph, written out as ONNX and run by ONNX Runtime.

use cagfuzz_core::Result;
use cagfuzz_graph::graph::{Graph, Node};
use cagfuzz_graph::ops::{Norm, Op, Reduction};

use super::session::Session;
use super::writer::{Value, Writer};
use crate::request::{Request, Results, Weights};

/// A light network spends a tenth of one image's time on reading its weights, which a few images share.
const LIGHT_PRODUCTS: f64 = 3e8;
const LIGHT_BATCH: usize = 4;

/// Its outputs are the means, least and greatest value of each tap, and then any logits.
pub(crate) struct Exported {
    session: Session,
    input: [i64; 4],
    taps: usize,
    pub(crate) batch: usize,
}

impl Exported {
    pub(crate) fn new(graph: &Graph, weights: &Weights, request: &Request) -> Result<Self> {
        let input = [0, 1, 2, 3].map(|axis| graph.shape(Graph::INPUT)[axis]);
        let is_batched =
            request.taps.is_empty() && graph.products() < LIGHT_PRODUCTS && keeps_rows(graph);
        let open =
            |shape: &[i64]| if is_batched { [&[-1], &shape[1..]].concat() } else { shape.to_vec() };
        let (mut writer, mut values) = (Writer::default(), Vec::<Value>::new());
        for Node { op, inputs, shape, varies, .. } in
            &graph.nodes()[..=request.nodes().max().unwrap_or(0)]
        {
            let value = match *op {
                Op::Input(_) => writer.input(&open(&input)),
                Op::Weight(index, _) => writer.floats(shape, &weights(index)?),
                Op::Fill(value, _) => writer
                    .floats(shape, &vec![value as f32; shape.iter().product::<i64>() as usize]),
                _ => {
                    let (names, shapes): (Vec<_>, Vec<_>) =
                        inputs.iter().map(|&id| (&*values[id], graph.shape(id))).unzip();
                    writer.lower(
                        op,
                        &names,
                        &shapes,
                        &if *varies { open(shape) } else { shape.to_vec() },
                    )
                }
            };
            values.push(value);
        }
        for tap in &request.taps {
            let (x, shape) = (&values[tap.node], graph.shape(tap.node));
            let others = Vec::from_iter(
                (0..shape.len()).filter(|&axis| axis != tap.axis && shape[axis] > 1),
            );
            let means = if others.is_empty() {
                x.clone()
            } else {
                writer.reduce(Reduction::Mean, x, shape, &others)
            };
            let extremes =
                ["ReduceMin", "ReduceMax"].map(|operator| (writer.node(operator, &[x], &[]), 1));
            for (value, count) in [(means, tap.width as i64)].into_iter().chain(extremes) {
                let row = writer.with_ints("Reshape", &value, &[count]);
                writer.output(&row, &[count]);
            }
        }
        request
            .output
            .into_iter()
            .for_each(|id| writer.output(&values[id], &open(graph.shape(id))));
        Ok(Self {
            session: Session::open(&writer.finish(), Vec::new(), None)?,
            input,
            taps: request.taps.len(),
            batch: if is_batched { LIGHT_BATCH } else { 1 },
        })
    }

    pub(crate) fn run(&self, pixels: &[f32]) -> Result<Results> {
        let mut results = Results::default();
        let values = self.input.iter().product::<i64>() as usize;
        for images in pixels.chunks(self.batch * values) {
            let mut planes = images.to_vec();
            for (planes, image) in
                planes.chunks_mut(values).zip(images.chunks(values)).filter(|_| self.input[1] == 3)
            {
                let (red, rest) = planes.split_at_mut(values / 3);
                let (green, blue) = rest.split_at_mut(red.len());
                for (((red, green), blue), pixel) in
                    red.iter_mut().zip(green).zip(blue).zip(image.as_chunks().0)
                {
                    [*red, *green, *blue] = *pixel;
                }
            }
            let shape = [&[(images.len() / values) as i64], &self.input[1..]].concat();
            for (at, output) in self.session.run(&shape, &planes)?.into_iter().enumerate() {
                let all = match at % 3 {
                    _ if at == 3 * self.taps => &mut results.logits,
                    0 => &mut results.neurons,
                    _ => &mut results.extremes,
                };
                all.extend(output.values.unwrap_or_default());
            }
        }
        Ok(results)
    }
}

/// Whether every step keeps each image in a row of its own along the first axis, as it is written out.
fn keeps_rows(graph: &Graph) -> bool {
    graph.nodes().iter().filter(|node| node.varies).all(|Node { op, inputs, shape, .. }| {
        let varying = || inputs.iter().filter(|&&id| graph.varies(id));
        shape.first() == Some(&1)
            && match op {
                Op::Input(_) | Op::Reshape(_) | Op::Unary(_) | Op::Dropout(_) => true,
                Op::Conv(_) | Op::Dense | Op::Norm(Norm::Batch { .. }) => {
                    varying().eq(&inputs[..1]) && shape.len() > 1
                }
                Op::Binary(_) => varying().all(|&id| graph.shape(id).len() == shape.len()),
                Op::Pool(_) => shape.len() == 4,
                Op::Reduce(Reduction::Mean, axes) => {
                    shape.len() == 4 && matches!(axes[..], [2, 3] | [3, 2])
                }
                _ => false,
            }
    })
}
