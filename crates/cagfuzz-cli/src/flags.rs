//! The groups of flags that several commands share. A flag is the key of a spec, and the library reads its value.

use cagfuzz::spec::{GeneratorName, OracleName, Preset, SchedulerName, SearchName};
use clap::builder::ValueParser;
use clap::{Arg, ArgAction, ValueHint};

/// A flag with one value. Given twice, the last wins.
pub(crate) fn flag(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

pub(crate) fn path(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    flag(name, value, help).value_parser(ValueParser::os_string()).value_hint(ValueHint::AnyPath)
}

pub(crate) fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}

pub(crate) fn choice(name: &'static str, names: &'static [&str], help: &'static str) -> Arg {
    flag(name, "NAME", help).value_parser(names.to_vec())
}

pub(crate) fn repeatable(flag: Arg) -> Arg {
    flag.action(ArgAction::Append)
}

fn under(heading: &'static str, flags: impl IntoIterator<Item = Arg>) -> Vec<Arg> {
    flags.into_iter().map(|flag| flag.help_heading(heading)).collect()
}

pub(crate) fn everywhere() -> Vec<Arg> {
    let flags = [
        flag("seed", "S", "The number that every random choice derives from [default: 0]"),
        flag("threads", "N", "Threads to use, at most 1024 [default: one a core]"),
        flag("device", "DEVICE", "Where networks run: auto, cpu, cuda or cuda:N [default: auto]"),
        switch("json", "Print one JSON object on standard output"),
    ];
    under("Everywhere", flags.map(|flag| flag.global(true)))
}

pub(crate) fn force() -> Arg {
    switch("force", "Go on even if the set-up fails `cagfuzz check`")
}

pub(crate) fn config() -> Arg {
    path(
        "config",
        "FILE.toml",
        "A TOML file of flags, such as `limit = 200`; those on the command line win",
    )
}

pub(crate) fn require() -> Arg {
    repeatable(flag(
        "require",
        "RULE",
        "Exit 1 unless the model meets this: 'clean>=90%', 'fog@2>=80%', 'weather@1>=70%', or no-worse than --against. For a detector the figure is mAP, or as in 'map50:clean>=60%'; repeatable",
    ))
}

pub(crate) fn junit() -> Arg {
    path("junit", "F", "Also write a JUnit XML file, with a test case for each --require")
}

fn learned() -> Arg {
    repeatable(path(
        "learned",
        "F",
        "A condition from `cagfuzz aeg train --to`, used alone or with any --conditions; severity 5 is its whole change; repeatable",
    ))
}

pub(crate) fn levels() -> Vec<Arg> {
    let flags = [
        repeatable(flag(
            "conditions",
            "LIST",
            "Names such as fog, motion_blur and low_light, and the sets camera, weather, geometry, imagenet-c, imagenet-c-extra and all [default: camera,weather,geometry]",
        )),
        learned(),
        flag("severities", "LIST", "Numbers from 0, which is no change, to 5")
            .allow_hyphen_values(true),
    ];
    under("Conditions", flags)
}

pub(crate) fn fail_above() -> Arg {
    flag(
        "fail-above",
        "RATE",
        "Exit 1 if more than this share of the seeds break, as in 0.05 or 5%",
    )
}

pub(crate) fn input_shape() -> Arg {
    flag(
        "input-shape",
        "CxHxW",
        "The model's input, where its file does not say [default: the data's own shape]",
    )
}

pub(crate) fn model() -> Vec<Arg> {
    let file = path(
        "model",
        "M",
        "A .pt2, .onnx, TorchScript or .safetensors file, or hf:OWNER/NAME[@REVISION]",
    );
    let of_detectors = [
        flag(
            "boxes",
            "FORMAT",
            "A box's four numbers: xyxy, xywh, cxcywh or yxyx, with ,relative if they run from 0 to 1 [default: as the model's kind has them]",
        ),
        flag(
            "confidence",
            "SCORE",
            "The least score with which an object is found; mAP does not depend on it [default: 0.5]",
        ),
    ];
    [
        under("Model", [file.required(true), input_shape()]),
        model_details(),
        under("Detector", of_detectors),
    ]
    .concat()
}

/// What a model's file may leave open, but for its input shape.
pub(crate) fn model_details() -> Vec<Arg> {
    let flags = [
        flag("arch", "A", "The architecture of a .safetensors file that another tool wrote"),
        flag("output", "N", "Which of several outputs holds the logits, counted from 1"),
        flag(
            "scores",
            "KIND",
            "What the model's outputs are: logits, probabilities, log-probabilities or sigmoids [default: as their values show]",
        ),
    ];
    [under("Model", flags), normalization()].concat()
}

pub(crate) fn normalization() -> Vec<Arg> {
    let flags = [
        flag("mean", "A,B,C", "Subtracted from pixels in [0, 1]: one value, or one a channel")
            .allow_hyphen_values(true),
        flag("std", "A,B,C", "What pixels are then divided by: one value, or one a channel"),
        switch("bgr", "The model takes blue, green, red; --mean and --std are then in that order"),
        switch("rgb", "The model takes red, green, blue, whatever an earlier --bgr says")
            .overrides_with("bgr")
            .requires("mean"),
    ];
    under("Model", flags)
}

pub(crate) fn data() -> Vec<Arg> {
    let flags = [
        path("data", "D", "Class folders, a folder of unlabelled images, a CSV, TSV or JSON Lines manifest, an IDX images file, CIFAR batches, .npz, .npy or Parquet. For a detector, COCO's JSON or YOLO's data.yaml").required(true),
        flag("limit", "N", "Keep N images of --data: the first, or some of every class if it is sorted by class"),
        path("classes", "NAMES", "The model's class names, in the order of its outputs: a file, a list such as cat,dog, or imagenet"),
        flag("class-order", "ORDER", "Number the classes that are present from 0: numeric (by value) or text (as torchvision does)"),
        flag("label-offset", "N", "Add N to every class number, after all other numbering: -1 for labels that start at 1").allow_hyphen_values(true),
        flag("label-column", "NAME", "The column or array that holds the labels; FIRST..LAST for one-hot columns, or none"),
        path("image-folder", "DIR", "The folder that the paths or ids in a manifest start from"),
        flag("bit-depth", "N", "How many bits are in use in 16-bit images and arrays, such as 12"),
        flag("resize", "HOW", "How images of another size are made to fit: crop or stretch, either with an =FRACTION to keep, or letterbox or pad, then optionally ,bilinear or ,bicubic [default: crop, or what the model's file or config says]"),
    ];
    under("Data", flags)
}

/// All the flags of a command that runs campaigns.
pub(crate) fn campaign() -> Vec<Arg> {
    [search(), task(), model(), data(), gate()].concat()
}

fn task() -> Vec<Arg> {
    let flags = [
        path(
            "train",
            "T",
            "Training data, for the witness, the gate's threshold and coverage profiles [default: --data, but no witness]",
        ),
        flag(
            "seeds",
            "N",
            "The most seeds; only images that the model gets right count [default: 1000, or 50 objects for a detector]",
        ),
        choice("pick", &["stratified", "first"], "Which images become seeds"),
        flag(
            "queries",
            "N",
            "The most passes of one image through the model, forward or backward [default: 20000, 1000 for a detector, or no limit with --time]",
        ),
        flag(
            "time",
            "TIME",
            "Stop after searching for this long in all, as in 90s or 10m; preparation is not counted",
        ),
        flag(
            "round-queries",
            "N",
            "Queries in a round for each generator, which are run as one batch [default: 128, or 1024 on a GPU]",
        ),
        choice(
            "oracle",
            OracleName::NAMES,
            "What a failing answer differs from: the label, the prediction for the seed, or the answer of --against [default: label, or disagreement with --against]",
        ),
        repeatable(path(
            "against",
            "M",
            "A model whose disagreement with the one under test is a failure; repeatable",
        )),
        force(),
        config(),
    ];
    under("Task", flags)
}

pub(crate) fn search() -> Vec<Arg> {
    let flags = [
        choice(
            "preset",
            Preset::NAMES,
            "Start from the published method; any other flag overrides its part",
        ),
        repeatable(choice(
            "generator",
            GeneratorName::NAMES,
            "What makes mutants; deephunter is a baseline [default: aeg,conditions for images of 64 pixels or more, else aeg,transforms]",
        ))
        .value_delimiter(','),
        path("aeg", "F", "An AEG from `cagfuzz aeg train` [default: the general one]"),
        flag("aeg-steps", "N", "Train an AEG on --train for this many steps, such as 1500, and cache it"),
        flag(
            "aeg-limit",
            "RMS",
            "The bound on the RMS of the AEG's latent offsets, at most 1 [default: 0.15, or 0.3 with --surrogate]",
        ),
        flag(
            "transforms",
            "LIST",
            "Some of rotate, shift, scale, shear, exposure, brightness, blur (together: standard), noise, jpeg, gamma, colour, perspective, occlusion and contrast, each optionally with a limit, as in standard,rotate=5,jpeg [default: standard]",
        ),
        repeatable(flag("conditions", "LIST", "The conditions to combine, up to three at a time: names and sets, as for `sweep` [default: all but elastic_transform]")),
        learned(),
        flag("max-severity", "S", "The greatest severity of each condition, up to 5 [default: 1]"),
        switch("black-box", "Take no gradients from the model under test"),
        repeatable(path(
            "surrogate",
            "M",
            "Take gradients from this model, and none from the one under test; repeatable",
        )),
        choice(
            "search",
            SearchName::NAMES,
            "How genomes are searched [default: gradient for the AEG and evolution for transforms, where the other flags allow]",
        ),
        repeatable(flag(
            "guide",
            "GUIDE",
            "What makes a mutant worth keeping as a parent; repeat to combine: margin, none, or a criterion such as nc:threshold=0.1,scale=layer or kmnc:k=1000 [default: margin]",
        )),
        repeatable(flag(
            "watch",
            "SPEC",
            "A criterion to measure without steering by it, or none; repeatable [default: nc, if the model shows its layers]",
        )),
        choice(
            "scheduler",
            SchedulerName::NAMES,
            "Which parents come first: any, the newest, the least fuzzed, or the nearest to failing [default: low-margin, or uniform if margin is no guide]",
        ),
        flag(
            "top-k",
            "K/N",
            "Make N mutants of each parent, and run only the K most like their seed. A detector gets the least alike that pass the gate [default: 1/1, or 1/6 for a detector]",
        ),
        switch(
            "no-shrink",
            "Report findings as they were found, not reduced to the smallest recipe that still fails",
        ),
    ];
    under("Search", flags)
}

fn gate() -> Vec<Arg> {
    let flags = [
        flag("similarity", "auto|NUMBER", "The least similarity to its seed that a mutant needs: a cosine, or auto to calibrate it [default: auto]").allow_negative_numbers(true),
        path("features", "NAME|MODEL", "The network whose features are compared: resnet18, vgg19, a copy of ResNet-18's weights, or anything that --model takes [default: resnet18]"),
        flag("feature-size", "PX", "The side that images are resized to for it [default for ResNet-18: their own, from 64 to 224]"),
        flag("feature-layer", "NAME", "The layer to take features from [default: the input of the last dense layer]"),
        flag("feature-arch", "A", "As --arch, for --features"),
        flag("feature-mean", "A,B,C", "As --mean, for --features [default with --feature-arch: ImageNet's]").allow_hyphen_values(true),
        flag("feature-std", "A,B,C", "As --std, for --features"),
    ];
    under("Gate", flags)
}
