//! `torch.export` archives: a JSON graph of aten operators beside raw weights. No pickle is read.

mod layers;
mod operators;
mod outputs;
mod resize;
mod schema;
mod steps;
mod tensors;
mod weights;

use cagfuzz_core::{Error, ImageShape, Result, advice};
use tch::Tensor;

pub(super) use self::schema::too_old;
use self::schema::{Exported, TensorMeta, Versioned, parse};
use self::weights::Weights;
use super::archive::Archive;
use crate::export::{Changes, Export};
use crate::import::{self, Program};
use crate::{Loader, Network, limits};

/// The schema's minor version rises only for additions, which are refused where they are met.
const SCHEMA_MAJOR: i64 = 8;
const GRAPH: &str = "models/model.json";
/// Where `extra_files={"resize": ...}` puts its text.
const RESIZE: &str = "extra/resize";
const RESIZE_BYTES: u64 = 256;

pub(super) fn read(mut archive: Archive<'_>, loader: &Loader) -> Result<Network> {
    let resize = archive.has(RESIZE).then(|| archive.read(RESIZE, RESIZE_BYTES)).transpose()?;
    let resize = resize.map(|text| String::from_utf8_lossy(&text).into_owned());
    let (exported, mut weights) = open(archive)?;
    let network =
        import::import(program(exported, loader)?, &mut |name| weights.load(name), loader);
    let network = network.map_err(|cause| match cause.root() {
        Error::Unsupported(_) => cause.advise(advice!(
            "export it as ONNX or TorchScript, in which any operator runs, but without coverage"
        )),
        _ => cause,
    })?;
    Ok(network.resized_by(resize).exported_as(Export::Pt2 { parameters: weights.parameters() }))
}

pub(super) fn rewrite(bytes: &[u8], changes: &Changes<'_>) -> Result<Vec<u8>> {
    open(Archive::open(bytes)?)?.1.rewrite(changes)
}

/// The parameters and persistent buffers of an archive.
pub(crate) fn state_dict(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    open(Archive::open(bytes)?)?.1.state_dict()
}

fn open(mut archive: Archive<'_>) -> Result<(Exported, Weights<'_>)> {
    if !archive.has(GRAPH) {
        return Err(Error::invalid("is a .pt2 archive with no program from `torch.export.save`"));
    }
    let text = archive.read(GRAPH, limits::GRAPH_BYTES)?;
    let version = parse::<Versioned>(GRAPH, &text)?.schema_version;
    if version.major != SCHEMA_MAJOR {
        return Err(Error::invalid(format!(
            "has export schema {}.{}, and this CAGFuzz reads {SCHEMA_MAJOR}.x; \
             export it with PyTorch 2.9 to 2.16, or as ONNX",
            version.major, version.minor
        )));
    }
    let exported: Exported = parse(GRAPH, &text)?;
    let weights = Weights::open(archive, &exported.graph_module.signature)?;
    Ok((exported, weights))
}

fn program(exported: Exported, loader: &Loader) -> Result<Program> {
    let (graph, signature) = (&exported.graph_module.graph, &exported.graph_module.signature);
    let described = |name: &str| Some((name.to_owned(), graph.tensor_values.get(name)?));

    let inputs = signature.input_specs.iter().filter_map(|spec| spec.user_input.as_ref());
    let inputs: Vec<_> =
        inputs.flat_map(|input| input.arg.0.names()).filter_map(described).collect();
    let [(input, meta)] = &inputs[..] else {
        let count = inputs.len();
        return Err(Error::invalid(format!("takes {count} tensors, where a classifier takes one")));
    };
    let bytes = meta.dtype == schema::BYTE;
    if !bytes && !schema::is_float(meta.dtype) {
        return Err(Error::invalid("takes neither floats nor bytes; export it with a float input"));
    }
    let mut warnings = Vec::new();
    let sides = input_sides(&exported, meta, loader.input_shape, &mut warnings)?;

    let outputs = outputs::of(&exported.graph_module, loader.output.is_some())?;
    let input = input.clone();
    let steps = steps::of(exported.graph_module.graph)?;
    Ok(Program { input, sides, bytes, steps, outputs, opset: 0, warnings })
}

/// The input's sides. An open height or width is the one `asked` for, or else the example's.
fn input_sides(
    exported: &Exported,
    meta: &TensorMeta,
    asked: Option<ImageShape>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Option<i64>>> {
    let mut sides: Vec<_> = meta.sizes.iter().map(|side| side.as_int).collect();
    let mut unchecked = false;
    for (axis, side) in meta.sizes.iter().enumerate().skip(1) {
        let Some(open) = &side.as_expr else { continue };
        let example = open.hint.as_ref().and_then(|hint| hint.as_int);
        let Some(asked) = asked else {
            sides[axis] = example;
            continue;
        };
        let channels_first = sides.len() == 4 && matches!(sides[1], Some(1 | 3));
        let wanted = channels_first.then(|| <[usize; 3]>::from(asked)[axis - 1] as i64);
        let symbol =
            open.expr_str.strip_prefix("Symbol('").and_then(|rest| rest.split('\'').next());
        let range = symbol.and_then(|symbol| exported.range_constraints.get(symbol));
        if let (Some(range), Some(wanted)) = (range, wanted)
            && !(range.min_val.unwrap_or(1)..=range.max_val.unwrap_or(i64::MAX)).contains(&wanted)
        {
            return Err(Error::invalid(format!(
                "was exported for sizes that do not include {asked}"
            ))
            .advise(advice!("change or leave out {}", input_shape)));
        }
        unchecked |= wanted != example && (range.is_none() || !exported.guards_code.is_empty());
    }
    if unchecked {
        warnings.push(
            "The export sets conditions on the input size that are not checked here. \
             If the model's code branches on the size, export it at the size you test."
                .into(),
        );
    }
    Ok(sides)
}
