//! Truncated and altered files load or are refused. They never panic, crash or show a C++ trace.

use cagfuzz_core::{Matrix, Model};
use cagfuzz_torch::Loader;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{fixture, noise};
use crate::writers::{Onnx, edited};

const ONNX: &[&str] = &[
    "plain/legacy-9.onnx",
    "windows/dynamo.onnx",
    "activations/legacy-17.onnx",
    "attention/legacy-17.onnx",
    "keras-small/tf2onnx.onnx",
];
const PT2: &[&str] = &[
    "plain/train.pt2",
    "windows/dynamic.pt2",
    "windows/core.pt2",
    "activations/dynamic.pt2",
    "attention/batch-3.pt2",
];
const AWKWARD: &[i64] = &[0, 1, -1, 2, -2, 3, 5, 64, 1 << 31, 1 << 40, i64::MAX, i64::MIN];

/// ONNX nodes, and the settings that they take, each with its usual number of values.
const NODES: &[(&str, &[(&str, usize)])] = &[
    ("y = Conv x kernel", &[("pads", 4), ("strides", 2), ("dilations", 2), ("group", 1)]),
    (
        "y = MaxPool x",
        &[("kernel_shape", 2), ("pads", 4), ("strides", 2), ("dilations", 2), ("ceil_mode", 1)],
    ),
    ("y = AveragePool x", &[("kernel_shape", 2), ("pads", 4), ("strides", 2), ("ceil_mode", 1)]),
    ("y = Slice x", &[("starts", 2), ("ends", 2), ("axes", 2), ("steps", 2)]),
    ("y = Pad x", &[("pads", 4), ("axes", 2)]),
    ("y = Split x", &[("axis", 1), ("num_outputs", 1), ("split", 2)]),
    ("y = Reshape x", &[("shape", 3), ("allowzero", 1)]),
    ("y = Expand x", &[("shape", 5)]),
    ("y = Tile x", &[("repeats", 4)]),
    ("y = Gather x", &[("indices", 1), ("axis", 1)]),
    ("y = Transpose x", &[("perm", 4)]),
    ("y = Unsqueeze x", &[("axes", 2)]),
    ("y = ReduceMax x", &[("axes", 2), ("keepdims", 1)]),
    ("y = Flatten x", &[("axis", 1)]),
    ("y = Softmax x", &[("axis", 1)]),
    ("y = LayerNormalization x", &[("axis", 1), ("epsilon", 1)]),
    ("y = GroupNormalization x", &[("num_groups", 1)]),
];

fn file(names: &[&'static str]) -> impl Strategy<Value = &'static str> + use<> {
    select(names.to_vec())
}

fn read(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

/// Checks that `bytes` are refused by name, or give a model that does all that a model should.
fn check(bytes: &[u8]) -> Result<(), TestCaseError> {
    match Loader::new().parse("file", bytes) {
        Err(error) => {
            let message = error.to_string();
            prop_assert!(message.starts_with("file: "), "{message}");
            prop_assert!(!message.contains("frame #") && !message.contains("c10::"), "{message}");
        }
        Ok(network) => {
            let images = noise(network.input_shape(), 2);
            prop_assert_eq!(network.logits(&images)?.rows(), 2);
            if network.layout().is_ok() {
                prop_assert_eq!(network.tapped(&images)?.activations()?.rows(), 2);
            }
            let mut same = |logits: &Matrix| Ok(logits.clone());
            prop_assert_eq!(network.gradient(&images.to_pixels(), &mut same)?.rows(), 2);
        }
    }
    Ok(())
}

/// The numbers, texts and flags in those parts of `json` that describe the computation.
fn leaves(json: &mut Value) -> Vec<&mut Value> {
    match json {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => {
            let unread =
                |key: &String| key == "tensor_values" || key == "metadata" || key == "kind";
            fields.iter_mut().filter(|(key, _)| !unread(key)).flat_map(|(_, v)| leaves(v)).collect()
        }
        leaf => vec![leaf],
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_truncated_file_is_refused(name in file(&[ONNX, PT2].concat()), length: Index) {
        let bytes = read(name);
        // The last bytes of an ONNX file may hold nothing that is needed.
        let cut = &bytes[..length.index(bytes.len() * 9 / 10)];
        prop_assert!(Loader::new().parse("file", cut).is_err());
        check(cut)?;
    }

    #[test]
    fn altered_bytes_do_no_harm(
        name in file(&[ONNX, ONNX, PT2].concat()),
        changes in prop::collection::vec((any::<Index>(), prop_oneof![0..8u8, any::<u8>()]), 1..3),
    ) {
        let mut bytes = read(name);
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        check(&bytes)?;
    }

    /// Altered bytes seldom leave a well-formed file, so these settings are written as such.
    #[test]
    fn odd_settings_do_no_harm(
        (call, settings) in select(NODES),
        numbers in prop::collection::vec(prop_oneof![8 => 1..4i64, 2 => -4..1i64, 1 => select(AWKWARD)], 16),
        stated in prop::collection::vec(prop::bool::weighted(0.8), 5),
        (batch, opset) in (0..3i64, select(&[11, 18][..])),
    ) {
        let mut numbers = &numbers[..];
        let attributes = settings.iter().zip(stated).filter(|(_, stated)| *stated);
        let attributes = attributes.map(|(&(name, count), _)| (name, numbers.split_off(..count).unwrap()));
        let graph = Onnx::taking(&[batch, 3, 4, 5]).floats("kernel", &[3, 3, 2, 2], &[0.5; 36]);
        let graph = graph.node(call, &attributes.collect::<Vec<_>>()).node("z = Flatten y", &[]);
        check(&graph.giving("z", &[]).file(opset))?;
    }

    /// Checksums stop most altered bytes, so these changes are made behind them.
    #[test]
    fn altered_programs_do_no_harm(
        name in file(PT2),
        entry in select(&["model.json", "model.json", "weights_config.json"][..]),
        (at, other, number) in (any::<Index>(), any::<Index>(), select(AWKWARD)),
    ) {
        check(&edited(&read(name), entry, |json| {
            let (mut numbers, mut rest): (Vec<_>, Vec<_>) =
                leaves(json).into_iter().partition(|leaf| leaf.is_number());
            if other.index(4) > 0 {
                **at.get_mut(&mut numbers) = json!(number);
            } else {
                let copied = rest[other.index(rest.len())].clone();
                **at.get_mut(&mut rest) = copied;
            }
        }))?;
    }
}
