//! Truncated and altered files load or are refused. They never panic, crash or show a C++ trace.

use cagfuzz_core::{Matrix, Model};
use cagfuzz_torch::Loader;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{fixture, noise};
use crate::writers::edited;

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
