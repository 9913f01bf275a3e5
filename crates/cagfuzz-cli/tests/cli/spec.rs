//! A `Spec` through the library, against the command.

use std::fs;

use cagfuzz::spec::{Job, ModelSpec};
use cagfuzz::torch::Device;
use cagfuzz::{Fingerprint, ImageBatch, ImageShape, Matrix, Model, Result, Spec, demo};

use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox};

const INPUTS: &str = "model = 'lenet5'\ndata = 'sample-images-idx3-ubyte'";
const SEARCH: &str = "features = 'lenet5'\nsimilarity = 0.5\ngenerator = 'transforms'\nseeds = 20\nqueries = 200\nseed = 5";

fn open(sandbox: &Sandbox, toml: &str) -> Spec {
    fs::write(sandbox.path("job.toml"), toml).unwrap();
    Spec::open(sandbox.path("job.toml")).unwrap()
}

#[test]
fn a_toml_file_gives_the_commands_digest_and_so_does_what_it_writes() {
    let sandbox = Sandbox::new();
    let spec = open(&sandbox, &format!("{INPUTS}\n{SEARCH}\ntransforms = 'standard,rotate=25'"));
    let flags = "--generator transforms --transforms standard,rotate=25 --seeds 20 --queries 200";
    let typed = sandbox.json(&format!("fuzz {SAMPLE} {QUICK_GATE} {flags} --seed 5 --out typed"));
    assert_ne!(typed["findings"], 0);
    assert_eq!(sandbox.json("fuzz --config job.toml --out read")["digest"], typed["digest"]);

    let written: Spec = spec.to_toml().unwrap().parse().unwrap();
    let stored = cagfuzz::RunFolder::read(sandbox.path("typed")).unwrap().0.spec().clone();
    for spec in [spec, written, stored.try_into().unwrap()] {
        assert_eq!(spec.run(&mut |_| {}).unwrap().json["digest"], typed["digest"]);
    }
}

#[test]
fn other_jobs_give_what_their_commands_print() {
    let sandbox = Sandbox::new();
    for (job, settings, flags, key) in [
        ("check", "", "", "wrong"),
        ("attack", "attack = 'fgsm'\neps = '8/255'", "--attack fgsm --eps 8/255", "robust"),
        ("coverage", "criterion = ['nc', 'tknc:k=1']", "--criterion nc tknc:k=1", "criteria"),
    ] {
        let spec = open(&sandbox, &format!("job = '{job}'\n{INPUTS}\nlimit = 50\n{settings}"));
        let inputs = SAMPLE.replace("sample", sandbox.path("sample").to_str().unwrap());
        let printed = sandbox.json(&format!("{job} {inputs} --limit 50 {flags}"));
        assert!(!printed[key].is_null(), "{printed}");
        assert_eq!(spec.run(&mut |_| {}).unwrap().json[key], printed[key]);
    }
}

#[test]
fn the_library_names_keys_and_keeps_the_cause() {
    let sandbox = Sandbox::new();
    let refusal = |toml: &str| open(&sandbox, toml).run(&mut |_| {}).unwrap_err();
    let message = refusal(&format!("{INPUTS}\n{SEARCH}\nmean = 5\nstd = 1")).to_string();
    assert!(message.contains("`force = true`") && !message.contains("--"), "{message}");

    let missing = refusal("model = 'absent'\ndata = 'absent'");
    let mut causes =
        std::iter::successors(Some(&missing as &dyn std::error::Error), |own| own.source());
    assert!(causes.any(|cause| cause.is::<std::io::Error>()), "{missing:?}");
}

/// Shows nothing but its logits, as a model on another runtime would.
struct Opaque(Box<dyn Model>);

impl Model for Opaque {
    fn input_shape(&self) -> ImageShape {
        self.0.input_shape()
    }

    fn classes(&self) -> usize {
        self.0.classes()
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("opaque")
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        self.0.logits(images)
    }
}

#[test]
fn a_model_of_ones_own_is_checked_and_fuzzed_as_a_file_is() {
    let sandbox = Sandbox::new();
    for (toml, key) in
        [("job = 'check'".into(), "wrong"), (format!("{SEARCH}\nwatch = 'none'"), "digest")]
    {
        let mut spec = open(&sandbox, &format!("{INPUTS}\n{toml}"));
        let expected = spec.run(&mut |_| {}).unwrap().json[key].take();
        let own = ModelSpec::custom(Opaque(Box::new(demo::model(Device::CPU).unwrap())));
        match &mut spec.job {
            Job::Check(check) => check.model = own,
            Job::Fuzz(fuzz) => fuzz.task.model = own,
            _ => unreachable!(),
        }
        assert_eq!(spec.run(&mut |_| {}).unwrap().json[key], expected);
    }
}
