use cagfuzz_core::{Error, Fingerprint, ImageShape, Layout, Result};
use tch::{TchError, Tensor};

use super::Body;
use crate::backend::{OrBackend, SharedTensors, tensor_to_vec, use_threads};
use crate::graph::{Graph, Plan};
use crate::ops::Mode;
use crate::{Architecture, Device};

/// A model whose layers are known.
#[derive(Debug)]
pub(crate) struct Layered {
    /// The layers as their author had them, and their weights.
    pub(crate) graph: Graph,
    pub(crate) weights: SharedTensors,
    pub(crate) architecture: Option<Architecture>,
    pub(super) plan: Plan,
    input_shape: ImageShape,
    fingerprint: Fingerprint,
}

/// One chunk's results, row after row.
pub(super) struct Tapped {
    pub(super) logits: Vec<f32>,
    pub(super) neurons: Vec<f32>,
    pub(super) extremes: Vec<f32>,
}

impl Layered {
    pub(crate) fn new(
        graph: Graph,
        weights: Vec<Tensor>,
        architecture: Option<Architecture>,
        device: Device,
    ) -> Result<Self> {
        // Constants must not depend on the number of threads either.
        use_threads(1);
        let sides = [1, 2, 3].map(|axis| graph.shape(Graph::INPUT)[axis] as usize);
        let structure =
            serde_json::to_vec(graph.nodes()).map_err(|e| Error::invalid(e.to_string()))?;
        let mut fingerprint = Fingerprint::of(structure);
        for (_, index) in graph.weights() {
            fingerprint = fingerprint.and(tensor_bytes(&weights[index]).or_backend()?);
        }
        Ok(Self {
            plan: Plan::new(&graph, &weights, device.0)?,
            input_shape: sides.try_into()?,
            weights: SharedTensors::new(weights),
            graph,
            architecture,
            fingerprint,
        })
    }

    pub(super) fn layout(&self, every_element: bool) -> Result<Layout> {
        if self.plan.taps.is_empty() {
            return Err(Error::Unsupported("the model has no convolution or dense layer".into()));
        }
        let elements = |node| self.plan.graph.shape(node).iter().product::<i64>() as usize;
        let taps = self.plan.taps.iter();
        Layout::new(
            taps.map(|tap| (&tap.name, if every_element { elements(tap.node) } else { tap.width })),
        )
    }

    /// Runs normalised `images`, reducing each tap on the device while its output is still in cache.
    pub(super) fn tapped(&self, images: &Tensor, every_element: bool) -> Result<Tapped> {
        let Plan { graph, weights, taps } = &self.plan;
        let mut reduced: Vec<Option<[Tensor; 3]>> = taps.iter().map(|_| None).collect();
        let mut visit = |id, output: &Tensor| {
            if let Some(index) = taps.iter().position(|tap| tap.node == id) {
                let values = taps[index].by_position(output)?;
                let (least, most) = (values.f_amin([1, 2], false)?, values.f_amax([1, 2], false)?);
                let neurons = if every_element {
                    // Copied, because a later operator may overwrite the output.
                    let by_channel = values.f_transpose(1, 2)?.f_flatten(1, 2)?;
                    Tensor::f_cat(&[by_channel], 1)?
                } else {
                    values.f_mean_dim(1, false, None)?
                };
                reduced[index] = Some([neurons, least, most]);
            }
            Ok(())
        };
        let logits = graph.logits(&weights.handles(), images, Mode::Inference, &mut visit);
        let logits = logits.or_backend()?;
        let neurons: Vec<_> = reduced.iter().flatten().map(|[neurons, ..]| neurons).collect();
        let extremes: Vec<_> = reduced.iter().flatten().flat_map(|[_, both @ ..]| both).collect();
        Ok(Tapped {
            logits: tensor_to_vec(&logits)?,
            neurons: tensor_to_vec(&Tensor::f_cat(&neurons, 1).or_backend()?)?,
            extremes: tensor_to_vec(&Tensor::f_stack(&extremes, 1).or_backend()?)?,
        })
    }
}

impl Body for Layered {
    fn logits(&self, images: &Tensor) -> Result<Tensor> {
        let Plan { graph, weights, .. } = &self.plan;
        graph.logits(&weights.handles(), images, Mode::Inference, &mut |_, _| Ok(())).or_backend()
    }

    fn input_shape(&self) -> ImageShape {
        self.input_shape
    }

    fn classes(&self) -> usize {
        self.graph.shape(self.graph.output()).iter().product::<i64>() as usize
    }

    fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    fn values_per_image(&self) -> usize {
        self.plan.graph.values_per_image()
    }

    fn layered(&self) -> Result<&Layered> {
        Ok(self)
    }
}

/// A tensor's values as they lie in memory, in the order of its indices.
pub(crate) fn tensor_bytes(tensor: &Tensor) -> Result<Vec<u8>, TchError> {
    let mut bytes = vec![0; tensor.numel() * tensor.f_kind()?.elt_size_in_bytes()];
    tensor.f_copy_data_u8(&mut bytes, tensor.numel())?;
    Ok(bytes)
}
