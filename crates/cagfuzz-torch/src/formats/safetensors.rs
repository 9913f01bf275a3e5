//! Weights for a built-in architecture: ours, which say what they are, and other people's.

use std::path::Path;

use cagfuzz_core::{Error, ImageShape, Result, advice};
use serde::{Deserialize, Serialize};

use crate::backend::WeightsFile;
use crate::network::{Body, Candidates, Layered, Output, warning};
use crate::ops::Op;
use crate::{Architecture, Loader, Network, Normalization, Scores};

const KIND: &str = "model";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    architecture: String,
    input_shape: ImageShape,
    classes: usize,
    normalization: Normalization,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    class_names: Vec<String>,
}

pub(crate) fn write(
    path: &Path,
    model: Option<&Layered>,
    normalization: &Normalization,
    class_names: &[String],
) -> Result<()> {
    let Some((model, Some(architecture))) = model.map(|model| (model, model.architecture)) else {
        return Err(Error::Unsupported("only built-in architectures can be saved".into()));
    };
    let header = Header {
        architecture: architecture.to_string(),
        input_shape: model.input_shape(),
        classes: model.classes(),
        normalization: normalization.clone(),
        class_names: class_names.to_vec(),
    };
    let weights = model.weights.handles();
    let named = model.graph.weights().map(|(name, at)| (name.into(), weights[at].shallow_clone()));
    WeightsFile::write(path, KIND, FORMAT, &header, &named.collect::<Vec<_>>())
}

pub(crate) fn read(path: &Path, bytes: &[u8], loader: &Loader) -> Result<Network> {
    let mut file = WeightsFile::parse(path, bytes)?;
    let header: Option<Header> = file.header(KIND, FORMAT)?;
    let architecture = architecture(header.as_ref(), loader)?;
    let input_shape = loader.input_shape.or(header.as_ref().map(|header| header.input_shape));
    let input_shape = input_shape.map_or_else(|| architecture.usual_input(), Ok)?;
    let misfit = |cause: String| {
        Error::invalid(format!("does not fit {architecture} on {input_shape} images: it {cause}"))
            .advise(advice!(
                "check {} and {}, or export the model as .pt2 or ONNX",
                arch,
                input_shape
            ))
    };

    file.rename(|name| architecture.weight_name(name));
    let head = architecture.head(|name| file.size(name).is_some());
    let classes = match file.size(&format!("{head}.weight")).as_deref() {
        Some(&[classes @ (1..), _]) => Some(classes),
        None if loader.for_features => None,
        None if matches!(architecture, Architecture::Vit(_) | Architecture::Dinov2(_)) => {
            return Err(advice!(
                "has no classifier on top, so it can serve only as the gate's {}",
                features
            )
            .error());
        }
        _ => return Err(misfit(format!("has no matrix `{head}.weight`"))),
    };
    if let Some(number) = loader.output {
        let only = Output::named(head.to_string(), true, vec![None, classes]);
        Candidates { all: &[only], batch: None }.numbered(number)?;
    }
    if let Some(scores) = loader.scores.filter(|&scores| scores != Scores::Logits) {
        return Err(Error::invalid(format!(
            "is a {architecture}, which gives logits and not {scores}"
        ))
        .advise(advice!("leave out {}", scores)));
    }
    let mut blueprint = match classes {
        Some(classes) => architecture.blueprint(input_shape, &head, classes as usize)?,
        None => architecture.backbone(input_shape)?,
    };
    let weights = blueprint.slots.iter().map(|slot| match file.size(&slot.name) {
        Some(shape) if shape == slot.shape => file.take(&slot.name, &slot.shape),
        Some(shape) => {
            Err(misfit(format!("has `{}` as {shape:?}, not {:?}", slot.name, slot.shape)))
        }
        None => Err(misfit(format!("has no tensor `{}`", slot.name))),
    });
    let weights = weights.collect::<Result<_>>()?;
    // A deeper network of the same family holds every tensor of a shallower one.
    if let Some(extra) = file.names().next() {
        return Err(misfit(format!("also holds `{extra}`")));
    }

    let mut warnings = Vec::new();
    if classes.is_none() {
        // Features are what the last dense layer sees, so there must be one.
        let (features, graph) = (blueprint.graph.output(), &mut blueprint.graph);
        let row = graph.add(Op::Reshape(vec![1, graph.count(features)]), &[features])?;
        let zeros = graph.add(Op::Fill(0.0, vec![2, graph.count(features)]), &[])?;
        graph.add_named(&head, Op::Dense, &[row, zeros])?;
    } else if classes == Some(1) {
        blueprint.graph.against_zero(blueprint.graph.output())?;
        warnings.push(warning::ONE_LOGIT.into());
    }
    let (stored, class_names) =
        header.map(|header| (header.normalization, header.class_names)).unzip();
    if stored.is_some() && loader.normalization.is_some() && stored != loader.normalization {
        warnings.push("The normalisation given replaces the one it was trained with.".into());
    }
    let normalization = loader.normalization.clone().or(stored).unwrap_or_default();
    let body = Layered::new(blueprint.graph, weights, Some(architecture), loader.device)?;
    Network::new(body, normalization, loader.device, warnings)?
        .with_class_names(class_names.unwrap_or_default())
}

fn architecture(header: Option<&Header>, loader: &Loader) -> Result<Architecture> {
    let stored = header.map(|header| header.architecture.parse()).transpose()?;
    match (stored, loader.architecture) {
        (Some(stored), Some(asked)) if stored != asked => {
            Err(Error::invalid(format!("holds a {stored}, not a {asked}")).advise(advice!("leave out {}", arch)))
        }
        (Some(architecture), _) | (None, Some(architecture)) => Ok(architecture),
        (None, None) => Err(advice!("holds weights but no layers. Name its architecture with {}, or export the model as .pt2 or ONNX", arch).error()),
    }
}
