//! Training a model further, and writing it back in its own format.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use approx::assert_abs_diff_eq;
use cagfuzz_core::{Fingerprint, Model, RngKey};
use cagfuzz_torch::{Architecture, Loader, Network, Trainer, Tuner};
use safetensors::SafeTensors;

use crate::support::{
    assert_refused, barely_trained, brightness_task, fixture, noise, on_threads, shape,
};

/// Teaches eight images of noise until `steps` are done, and returns the losses.
fn teach(tuner: &mut Tuner, network: &Network, steps: usize) -> Vec<f32> {
    let (images, labels) =
        (noise(network.input_shape(), 8), Vec::from_iter((0..8).map(|row| row % 2)));
    (tuner.steps_done()..steps)
        .map(|step| tuner.step(&images, &labels, RngKey::new(step as u64)).unwrap())
        .collect()
}

#[test]
fn every_export_learns_and_reads_back_from_one_file_with_the_same_logits() {
    let exports = [
        "plain/dynamic.pt2",
        "plain/legacy-9.onnx",
        "attention/batch-3.pt2",
        "attention/dynamo.onnx",
        "activations/dynamic.pt2",
        "windows/core.pt2",
        "windows/dynamo.onnx",
        "keras-small/tf2onnx.onnx",
        "strided/core-batch-3.pt2",
    ];
    for name in exports {
        let (original, folder) =
            (Loader::new().open(fixture(name)).unwrap(), tempfile::tempdir().unwrap());
        let (images, bytes) = (noise(original.input_shape(), 3), fs::read(fixture(name)).unwrap());
        let before = original.logits(&images).unwrap();
        let mut tuner = Tuner::new(&original, 30).unwrap().with_learning_rate(0.01).unwrap();
        let losses = teach(&mut tuner, &original, 30);
        // Dropout makes single losses jump.
        let [first, last] =
            [&losses[..5], &losses[20..]].map(|some| some.iter().sum::<f32>() / some.len() as f32);
        assert!(last < 0.97 * first, "{name}: {losses:?}");

        let (tuned, path) = (tuner.network().unwrap(), folder.path().join("out"));
        tuned.save(&path).unwrap();
        let written = Loader::new().open(&path).unwrap();
        assert_eq!(
            (written.extension(), written.fingerprint()),
            (name.rsplit('.').next().unwrap(), tuned.fingerprint())
        );
        assert_abs_diff_eq!(
            written.logits(&images).unwrap().values(),
            tuned.logits(&images).unwrap().values()
        );
        assert!(
            original.logits(&images).unwrap() == before && tuned.logits(&images).unwrap() != before,
            "{name}"
        );
        assert_refused(tuned.save(fixture(name)), &["left as it is"]);
        assert!(fs::read(fixture(name)).unwrap() == bytes);
    }
}

#[test]
fn batch_norm_gathers_statistics_and_the_state_dict_holds_them() {
    let (original, folder) =
        (Loader::new().open(fixture("plain/dynamic.pt2")).unwrap(), tempfile::tempdir().unwrap());
    let mut tuner = Tuner::new(&original, 2).unwrap();
    teach(&mut tuner, &original, 2);
    let [before, after] = [original, tuner.network().unwrap()].map(|network| {
        network.save_state_dict(folder.path().join("weights")).unwrap();
        fs::read(folder.path().join("weights")).unwrap()
    });
    let [before, after] = [&before, &after].map(|bytes| SafeTensors::deserialize(bytes).unwrap());
    assert!(
        after.names().iter().any(|name| name.ends_with("running_var"))
            && tuner.warnings().is_empty()
    );
    for (name, tensor) in after.tensors().into_iter().filter(|(name, _)| !name.ends_with("bias")) {
        assert_eq!(
            tensor == before.tensor(&name).unwrap(),
            name.ends_with("num_batches_tracked"),
            "{name}"
        );
    }
}

/// The names of the tensors that two steps leave as they were, and of the others.
fn kept_and_moved(original: &Network) -> (Vec<String>, Vec<String>) {
    let (mut tuner, folder) = (Tuner::new(original, 2).unwrap(), tempfile::tempdir().unwrap());
    teach(&mut tuner, original, 2);
    let [before, after] = [original, &tuner.network().unwrap()].map(|network| {
        let path = folder.path().join("weights");
        if network.extension() == "pt2" {
            network.save_state_dict(&path)
        } else {
            network.save(&path)
        }
        .unwrap();
        fs::read(path).unwrap()
    });
    let [before, after] = [&before, &after].map(|bytes| SafeTensors::deserialize(bytes).unwrap());
    let names = after.names().into_iter().filter(|name| !name.ends_with("num_batches_tracked"));
    names
        .map(String::from)
        .partition(|name| before.tensor(name).unwrap() == after.tensor(name).unwrap())
}

#[test]
fn frozen_layers_keep_their_weights_and_statistics_and_run_as_in_inference() {
    let original = barely_trained(Architecture::ResNet8, shape(1, 8, 8));
    let (kept, moved) = kept_and_moved(&original.freezing(["bn1", "layer2"]));
    let is_named = |name: &String| name.starts_with("bn1.") || name.starts_with("layer2.");
    assert!(
        kept.len() == 14 && kept.iter().all(is_named) && !moved.iter().any(is_named),
        "{kept:?}"
    );

    let head = original.freezing(["conv1", "bn1", "layer1", "layer2", "layer3"]);
    let logits = original.logits(&noise(original.input_shape(), 8)).unwrap();
    let losses = logits
        .iter()
        .enumerate()
        .map(|(row, logits)| -cagfuzz_core::confidence(logits, row % 2).ln());
    assert_abs_diff_eq!(
        teach(&mut Tuner::new(&head, 1).unwrap(), &head, 1)[0],
        losses.sum::<f32>() / 8.0,
        epsilon = 1e-4
    );

    assert_refused(
        Tuner::new(&original.freezing(["layer"]), 1).map(drop),
        &["no layer `layer`", "layer1, layer2"],
    );
    assert_refused(
        Tuner::new(&original.freezing(["conv1", "bn1", "layer1", "layer2", "layer3", "linear"]), 1)
            .map(drop),
        &["every layer"],
    );
}

#[test]
fn an_onnx_layer_is_frozen_by_its_taps_name() {
    let original = Loader::new().open(fixture("plain/legacy-9.onnx")).unwrap();
    let (layout, images) = (original.layout().unwrap(), noise(original.input_shape(), 1));
    let first = &layout.layers()[0];
    let mut tuner = Tuner::new(&original.freezing([first.name()]), 2).unwrap();
    teach(&mut tuner, &original, 2);
    let [before, after] = [original.clone(), tuner.network().unwrap()]
        .map(|own| own.tapped(&images).unwrap().activations().unwrap().values().to_vec());
    assert!(before[..first.neurons().end] == after[..first.neurons().end] && before != after);
}

#[test]
fn what_was_frozen_at_the_export_stays_so_unless_all_was() {
    let (archive, folder) =
        (fs::read(fixture("plain/dynamic.pt2")).unwrap(), tempfile::tempdir().unwrap());
    let with = |learns: &dyn Fn(&serde_json::Value) -> bool| {
        let edited = crate::writers::edited(&archive, "weights_config.json", |json| {
            for weight in json["config"].as_object_mut().unwrap().values_mut() {
                weight["tensor_meta"]["requires_grad"] =
                    learns(&weight["tensor_meta"]["sizes"]).into();
            }
        });
        fs::write(folder.path().join("model.pt2"), edited).unwrap();
        kept_and_moved(&Loader::new().open(folder.path().join("model.pt2")).unwrap())
    };
    let (kept, moved) = with(&|sizes| sizes.as_array().unwrap().len() == 2);
    assert!(kept.iter().any(|name| name.ends_with("running_var")));
    assert!(!moved.is_empty() && moved.iter().all(|name| name.ends_with("weight")), "{moved:?}");
    assert!(with(&|_| false).0.iter().all(|name| name.ends_with("bias")));
}

#[test]
fn a_folded_export_says_so_and_a_black_box_is_refused() {
    let folded = Loader::new().open(fixture("plain/legacy-9.onnx")).unwrap();
    assert!(Tuner::new(&folded, 1).unwrap().warnings()[0].contains("folded"));
    assert_refused(folded.save_state_dict("never"), &["only a .pt2"]);
    let traced =
        Loader::new().input_shape(folded.input_shape()).open(fixture("plain/traced.pt")).unwrap();
    assert_refused(Tuner::new(&traced, 1), &["cannot be trained", "torch.export"]);
}

#[test]
fn a_tuning_goes_on_from_its_checkpoint_as_if_unbroken_and_refuses_anothers() {
    let (network, folder) =
        (barely_trained(Architecture::ResNet20, shape(3, 4, 4)), tempfile::tempdir().unwrap());
    let open = |name: &str, batches: &str| {
        Tuner::new(&network, 5).unwrap().resuming(
            folder.path().join(name),
            Fingerprint::of(batches),
            Fingerprint::of("images"),
        )
    };
    let (mut unbroken, mut broken) = (open("a", "noise").unwrap(), open("b", "noise").unwrap());
    teach(&mut unbroken, &network, 5);
    teach(&mut broken, &network, 2);
    broken.checkpoint().unwrap();

    let mut resumed = open("b", "noise").unwrap();
    assert_eq!(teach(&mut resumed, &network, 5).len(), 3);
    assert_eq!(resumed.network().unwrap().fingerprint(), unbroken.network().unwrap().fingerprint());
    assert_refused(open("b", "other"), &["other data or settings"]);
}

#[test]
fn a_training_from_scratch_resumes_too() {
    let (data, folder) = (brightness_task(shape(1, 16, 16), 30), tempfile::tempdir().unwrap());
    let trainer = Trainer::new(Architecture::LeNet1)
        .epochs(2)
        .batch(8)
        .checkpoint(folder.path().join("checkpoint"));
    let train = |last: usize| {
        let mut steps = 0;
        let trained = on_threads(1, || {
            trainer.train(&data, &mut |at| {
                steps += 1;
                assert!(at.step <= last, "interrupted");
            })
        });
        (trained.unwrap().fingerprint(), steps)
    };
    let (unbroken, _) = train(8);
    assert!(catch_unwind(AssertUnwindSafe(|| train(1))).is_err());
    assert_eq!(train(8), (unbroken, 7));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
