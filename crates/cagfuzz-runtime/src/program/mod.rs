//! A convolutional network as a list of calls to our kernels, on interleaved images in buffers that are used again.

mod compile;
mod fusion;
mod step;

use std::sync::{Mutex, PoisonError};

use cagfuzz_core::Result;
use cagfuzz_graph::graph::Graph;
use cagfuzz_kernels::Kernels;

use crate::request::{Request, Results, Weights};
use compile::{Compiler, Stop};
use step::Step;

/// The values in a cache line.
const LINE: usize = 16;
/// More images share each reading of the weights, until a layer's values for all of them no longer fit in the cache.
const CACHED_VALUES: usize = 13 << 18;
const MOST_IMAGES: usize = 32;

pub(crate) struct Program {
    pub(crate) kernels: Kernels,
    /// The share of the graph's multiplications that it makes.
    pub(crate) effort: f64,
    steps: Vec<Step>,
    /// For each node, the step whose output holds it, if one does.
    step_of: Vec<Option<usize>>,
    /// For each step, the buffer that it writes.
    buffer_of: Vec<usize>,
    /// Sets of buffers that no thread is using. New memory costs more than a light layer does.
    spare: Mutex<Vec<Vec<Vec<f32>>>>,
}

impl Program {
    /// There is none if the graph has anything that the kernels lack.
    pub(crate) fn compile(
        graph: &Graph,
        weights: &Weights,
        kernels: Kernels,
    ) -> Result<Option<Self>> {
        match Compiler::run(graph, weights, kernels) {
            Ok(Compiler { steps, step_of, saved, .. }) => {
                let (effort, buffer_of) = (1.0 - saved / graph.products(), buffers(&steps));
                Ok(Some(Self {
                    kernels,
                    effort,
                    steps,
                    step_of,
                    buffer_of,
                    spare: Mutex::default(),
                }))
            }
            Err(Stop::Unsupported) => Ok(None),
            Err(Stop::Failed(cause)) => Err(cause),
        }
    }

    pub(crate) fn batch(&self) -> usize {
        (CACHED_VALUES / self.steps.iter().map(Step::values).max().unwrap_or(1))
            .clamp(1, MOST_IMAGES)
    }

    pub(crate) fn serves(&self, request: &Request) -> bool {
        let sides = |node: usize| self.step_of[node].map(|step| self.steps[step].sides);
        request.taps.iter().all(|tap| {
            tap.axis == 1 && sides(tap.node).is_some_and(|[channels, ..]| channels == tap.width)
        }) && request.output.is_none_or(|node| matches!(sides(node), Some([_, 1, 1])))
    }

    pub(crate) fn run(&self, pixels: &[f32], request: &Request) -> Results {
        let count = pixels.len() / self.steps[0].values();
        let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let mut buffers = spare().pop().unwrap_or_else(|| vec![Vec::new(); self.steps.len()]);
        let (taps, width) =
            (&request.taps, request.taps.iter().map(|tap| tap.width).sum::<usize>());
        let mut results = Results {
            logits: Vec::new(),
            neurons: vec![0.0; count * width],
            extremes: vec![0.0; count * 2 * taps.len()],
        };
        let last = request.nodes().filter_map(|node| self.step_of[node]).max().unwrap_or(0);
        for (at, step) in self.steps[..=last].iter().enumerate() {
            let (mut buffer, length) =
                (std::mem::take(&mut buffers[self.buffer_of[at]]), count * step.values());
            buffer.resize(buffer.len().max(length + LINE), 0.0);
            let input = |&from: &usize| {
                let buffer = &buffers[self.buffer_of[from]];
                &buffer[aligned(buffer)..][..count * self.steps[from].values()]
            };
            let inputs =
                if at == 0 { vec![pixels] } else { step.inputs.iter().map(input).collect() };
            let start = aligned(&buffer);
            let output = &mut buffer[start..][..length];
            step.run(self.kernels, &inputs, output);

            let mut first = 0;
            for (place, tap) in taps.iter().enumerate() {
                for (row, image) in output
                    .chunks(step.values())
                    .enumerate()
                    .filter(|_| self.step_of[tap.node] == Some(at))
                {
                    let extremes = self
                        .kernels
                        .summarise(image, &mut results.neurons[row * width + first..][..tap.width]);
                    results.extremes[2 * (row * taps.len() + place)..][..2]
                        .copy_from_slice(&extremes);
                }
                first += tap.width;
            }
            if request.output.is_some_and(|node| self.step_of[node] == Some(at)) {
                results.logits = output.to_vec();
            }
            buffers[self.buffer_of[at]] = buffer;
        }
        spare().push(buffers);
        results
    }
}

fn aligned(buffer: &[f32]) -> usize {
    buffer.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE)
}

/// Gives each step the buffer that was freed last, which is the likeliest to be in the cache.
fn buffers(steps: &[Step]) -> Vec<usize> {
    let mut reads = vec![0; steps.len()];
    steps.iter().flat_map(|step| &step.inputs).for_each(|&input| reads[input] += 1);
    let (mut buffer_of, mut free) = (Vec::new(), Vec::new());
    for (at, step) in steps.iter().enumerate() {
        buffer_of.push(free.pop().unwrap_or(at));
        for &input in &step.inputs {
            reads[input] -= 1;
            free.extend((reads[input] == 0).then_some(buffer_of[input]));
        }
    }
    buffer_of
}
