//! Every command, with its help and its own flags.

use cagfuzz::Spec;
use cagfuzz::spec::{Job, Preset, Settings};
use clap::{Arg, Command, value_parser};
use serde_json::Value;

use crate::flags::{self, choice, fail_above, flag, force, input_shape, path, repeatable, switch};

pub(crate) fn all() -> Command {
    let aeg = Command::new("aeg").about("Work with the CycleGAN generator");
    let shell = Arg::new("shell").value_name("SHELL").help("The shell").required(true);
    let completions = Command::new("completions")
        .about("Print a script that completes commands and flags in a shell")
        .arg(shell.value_parser(value_parser!(clap_complete::Shell)));
    Command::new("cagfuzz")
        .about("Finds the conditions under which an image classifier or a detector fails")
        .version(env!("CARGO_PKG_VERSION"))
        // The last of a repeated flag wins, so that a remedy can be pasted at the end of a command.
        .args_override_self(true)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .args(flags::everywhere())
        .subcommands([
            demo(),
            check(),
            sweep(),
            render(),
            coverage(),
            fuzz(),
            report(),
            replay(),
            transfer(),
            witness(),
            compare(),
        ])
        .subcommands([
            harden(),
            attack(),
            metrics(),
            robustness(),
            study(),
            correlate(),
            merge(),
            slurm(),
        ])
        .subcommands([train(), aeg.subcommand(train_aeg()).subcommand_required(true), completions])
}

/// The command for the job of this name. Its help gives the job's own defaults.
fn job(name: &'static str, about: &'static str, flags: impl IntoIterator<Item = Arg>) -> Command {
    let defaults = Job::named(name).map(|job| Settings::from(Spec::new(job))).unwrap_or_default();
    let with_default = |flag: Arg| {
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let shown = |value: &Value| value.to_string().replace(['"', '[', ']'], "");
        match defaults.get(&flag.get_id().as_str().replace('-', "_")) {
            Some(value) if !value.is_boolean() && !help.contains("[default") => {
                flag.help(format!("{help} [default: {}]", shown(value)))
            }
            _ => flag,
        }
    };
    Command::new(name).about(about).args(flags.into_iter().map(with_default))
}

fn operand(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    path(name, value, help).long(None).required(true)
}

fn run() -> Arg {
    operand("run", "RUN", "The folder of a run")
}

fn with(own: impl IntoIterator<Item = Arg>, groups: &[fn() -> Vec<Arg>]) -> Vec<Arg> {
    own.into_iter().chain(groups.iter().flat_map(|group| group())).collect()
}

fn demo() -> Command {
    let own = [
        path(
            "out",
            "RUN",
            "A new or empty folder for the results [default: runs/demo, then runs/demo-2 and so on]",
        ),
        path(
            "features",
            "FILE",
            "A copy of ResNet-18's weights, for a machine that cannot download them",
        ),
    ];
    job("demo", "Run a whole campaign on the bundled sample", own)
}

fn check() -> Command {
    job(
        "check",
        "Check that a model and data will give true results",
        with([], &[flags::model, flags::data]),
    )
}

fn sweep() -> Command {
    let own = [
        path("out", "DIR", "A new or empty folder for the sweep, or one to resume").required(true),
        repeatable(flag(
            "by",
            "COLUMN",
            "Slice the results by this column of the manifest, or by class; repeatable [default: the class, and every column with few values]",
        )),
        repeatable(path(
            "against",
            "M",
            "Another model to run on the same pixels and compare with; repeatable",
        )),
        flags::require(),
        flags::junit(),
        flag("shard", "I/N", "Take only part I of N of the images; I counts from 0"),
        force(),
        flags::config(),
    ];
    job(
        "sweep",
        "Measure accuracy under fog, blur, low light and other conditions",
        with(own, &[flags::levels, flags::model, flags::data]),
    )
}

fn render() -> Command {
    let own = [
        path("out", "DIR", "A new or empty folder for the PNG files and images.csv").required(true),
        input_shape().help("The size to bring images to, such as a model's input [default: that of the first image]"),
        flags::config(),
    ];
    job(
        "render",
        "Write images under each condition and severity, with no model",
        with(own, &[flags::levels, flags::data]),
    )
}

fn coverage() -> Command {
    let own = [
        repeatable(flag("criterion", "SPEC", "nc, kmnc, nbc, snac, tknc, tknp, lsc, dsc, mdsc, cluster or nlc, with settings as in nc:threshold=0.5,scale=pooled. Give as many as you like")).num_args(1..).required(true),
        path("train", "T", "The model's training data, which kmnc, nbc, snac and surprise need"),
        switch("every-element", "Take every element of a layer's output as a neuron, not each channel's mean"),
        switch("by-layer", "Show each layer's coverage too"),
        path("out", "F", "Write a CSV file that ranks the inputs by each criterion, and marks which to keep"),
        force(),
    ];
    let files = [
        path(
            "activations",
            "A",
            "An .npz file with one array a layer, one row an input, and for surprise `predicted`",
        ),
        path("train-activations", "B", "The same for the training data"),
        flag(
            "channels",
            "WHERE",
            "Where unpooled arrays have their channels: first or last [default: last with three axes, else first]",
        ),
    ];
    let optional = |flag: Arg| flag.required(false).required_unless_present("activations");
    job(
        "coverage",
        "Measure the coverage of a test set, and rank its inputs",
        with(own, &[flags::model, flags::data]),
    )
    .mut_arg("model", optional)
    .mut_arg("data", optional)
    .next_help_heading("From any framework, in place of --model and --data")
    .args(files)
}

fn fuzz() -> Command {
    let own = [
        path("out", "RUN", "A new or empty folder for the run, or one to resume").required(true),
        fail_above(),
        witness_flag(),
        flags::require()
            .help("Exit 1 unless the model is this accurate on all of --data, as in 'clean>=90%'"),
        flag(
            "shard",
            "I/N",
            "Search only part I of N of the seeds, with that part of the queries; I counts from 0",
        ),
        switch(
            "prepare-only",
            "Only make the witness, profile the model, calibrate the gate and train any AEG, for shards to share",
        ),
        path(
            "prepared",
            "RUN",
            "Take the AEG, profile and gate threshold from a run that has them",
        ),
    ];
    job("fuzz", "Search for a model's failures", with(own, &[flags::campaign]))
}

fn slurm() -> Command {
    let own = [
        flag("shards", "N", "The number of tasks in the job array [default: 4]"),
        flag("at-once", "N", "The most tasks of the array that run at a time"),
        repeatable(flag("sbatch", "OPTIONS", "More options for sbatch, for all jobs, such as '--partition=cpu --time=2:00:00'; repeatable")).allow_hyphen_values(true),
        switch("dry-run", "Check everything and write the job scripts, but submit nothing"),
    ];
    let sweep =
        sweep().about("Submit a sweep, with the flags of `cagfuzz sweep`").args(own.clone());
    let campaign =
        fuzz().name("slurm").about("Submit a campaign or a sweep to Slurm, in shards").args(own);
    campaign.subcommand(sweep).subcommand_negates_reqs(true).args_conflicts_with_subcommands(true)
}

fn report() -> Command {
    job(
        "report",
        "Write the report of a run or a sweep again",
        [
            run(),
            path(
                "classes",
                "NAMES",
                "Names for the run's classes: a file, a list such as cat,dog, or imagenet",
            ),
        ],
    )
}

fn merge() -> Command {
    let own = [
        repeatable(operand(
            "shards",
            "RUN",
            "Every shard of one campaign, sweep or study, in any order",
        )),
        path("out", "RUN", "A new or empty folder, or an earlier merge of the same").required(true),
        fail_above(),
        flags::require(),
        flags::junit(),
    ];
    job("merge", "Join the shards of a campaign, a sweep or a study", own)
}

fn replay() -> Command {
    let own = [
        run(),
        path(
            "model",
            "M",
            "The model to run the findings on [default: the run's own, from where it then lay]",
        ),
        path("junit", "F", "Also write a JUnit XML file, with a test case for each finding"),
        force(),
    ];
    job(
        "replay",
        "Run a run's findings again; exit 1 if any still fails",
        with(own, &[flags::model_details]),
    )
}

fn transfer() -> Command {
    let models = path(
        "model",
        "M",
        "The other models. One may carry flags of its own, as in 'b.onnx --mean 0.5 --std 0.5'",
    );
    let own = [run(), repeatable(models).num_args(1..).required(true), force()];
    job(
        "transfer",
        "Count how many of a run's findings fool other models",
        with(own, &[flags::model_details]),
    )
}

fn witness_flag() -> Arg {
    path(
        "witness",
        "auto|none|M",
        "Who is asked whether images still show their labels: one made from --train, no one, or a stronger model",
    )
}

fn witness() -> Command {
    let own = [path("train", "T", "The training data that a witness is made from"), witness_flag()];
    job(
        "witness",
        "Ask a second classifier whether images show their labels",
        with(own, &[flags::data]),
    )
}

fn metrics() -> Command {
    let own = [run(), path("model", "M", "The run's model, if it has moved")];
    job(
        "metrics",
        "Measure a run's findings as an attack's examples are measured",
        with(own, &[flags::model_details]),
    )
}

fn compare() -> Command {
    let own = [
        repeatable(flag("setup", "FLAGS", "One more set-up, as search flags laid over the others, such as '--guide margin --guide nc'; repeatable")).allow_hyphen_values(true),
        flag("repeats", "N", "Runs of each set-up, with random seeds from --seed on"),
        repeatable(path("transfer-to", "M", "Also measure how many findings fool this model; repeatable")),
    ];
    job(
        "compare",
        "Run generators and guides side by side, at one budget and one gate",
        with(own, &[flags::campaign]),
    )
}

fn harden() -> Command {
    let own = [
        path(
            "out",
            "M2",
            "The model to write, in the format of --model; the verdict goes beside it as HTML",
        )
        .required(true),
        path(
            "state-dict",
            "F",
            "For a .pt2 model, also write safetensors that load_state_dict accepts",
        ),
        flag("steps", "N", "Training steps"),
        flag("batch", "N", "Images in a step, of which just over half are mutants"),
        repeatable(flag(
            "freeze",
            "LAYERS",
            "Layers to keep as they are, BatchNorm's statistics included, by name or the start of it, as in conv1,layer1",
        )),
        flag("tries", "N", "Queries spent on finding each mutant"),
        flag(
            "learning-rate",
            "RATE",
            "The peak of the learning rate [default: 0.005, or 0.0001 with over a million weights]",
        ),
        repeatable(path(
            "findings",
            "RUN",
            "Also train on the findings of this run, which was made from training images; repeatable",
        )),
        switch(
            "no-search",
            "Train on --findings alone, as the published method does, with no search",
        ),
        switch("no-controls", "Skip the control and random augmentation, and their two trainings"),
        flag("eps", "E", "How far PGD may move each pixel in [0, 1] [default: 8/255]"),
    ];
    job(
        "harden",
        "Retrain a model on its own failures, and judge whether that helped",
        with(own, &[flags::campaign]),
    )
    .mut_arg("train", |train| {
        train.required(true).help("The images to train on; none of --data is used for that")
    })
    .mut_arg("seeds", |seeds| {
        seeds.help("The images of --data that each fresh campaign and PGD see [default: 1000]")
    })
}

fn attack() -> Command {
    let own = [
        flag("attack", "A", "fgsm, pgd, cw, jsma, deepfool, apgd-ce, apgd-t, square, or auto for the worst of the last three"),
        flag("norm", "NORM", "linf or l2 [default: linf, or l2 for cw]"),
        flag("eps", "E", "The largest change, on pixels in [0, 1], as in 8/255 or 0.5; cw, jsma and deepfool can do without").allow_hyphen_values(true),
        flag("steps", "N", "Steps, in place of the attack's own number"),
        flag("restarts", "N", "How often pgd, apgd and square start afresh"),
        switch("all-steps", "Keep attacking images that are already broken: slower, with more confident mistakes"),
        path("out", "DIR", "A new or empty folder for the examples that work in 8 bits, as PNG files and a manifest"),
        force(),
    ];
    job(
        "attack",
        "Attack a model within a budget, and measure the examples",
        with(own, &[flags::model, flags::data]),
    )
}

fn robustness() -> Command {
    let own = [
        flag(
            "images",
            "N",
            "How many images get a CLEVER score, taken from each class in turn among those that the model gets right [default: one of each class, and from 10 to 100]",
        ),
        repeatable(flag("norm", "NORM", "CLEVER's norms")),
        repeatable(flag(
            "radius",
            "R",
            "How far CLEVER looks, one for each norm [default: 40 in l1, 2 in l2, 0.1 in linf]",
        )),
        flag("batches", "N", "How many maxima each fit gets"),
        flag("samples", "N", "How many points each maximum is taken over"),
        flag("rivals", "N", "How many other classes are tried, from the likeliest down"),
        path(
            "before",
            "M",
            "The model before a defence; adds the defence metrics, on all of --data",
        ),
        force(),
    ];
    job(
        "robustness",
        "Estimate robustness with no attack: CLEVER and the Lipschitz bound",
        with(own, &[flags::model, flags::data]),
    )
}

fn study() -> Command {
    let own = [
        operand("file", "CONFIG.toml", "The models, their data, and the attacks to retrain on"),
        path("out", "DIR", "A new or empty folder, or this study's own, to go on with")
            .required(true),
        flag(
            "shard",
            "I/N",
            "Take every Nth model with its retrainings, from the Ith; `cagfuzz merge` joins the shards",
        ),
        force(),
    ];
    Command::new("study")
        .about("Measure every metric over many models, and how the metrics correlate")
        .args(own)
}

fn correlate() -> Command {
    let own = [
        operand("table", "TABLE.csv", "A CSV or TSV file with a header, and a row for each model"),
        flag(
            "by",
            "COLUMN",
            "Correlate each group of rows that share this column's value by itself",
        ),
        flag(
            "related",
            "COLUMN",
            "Rows that share this column's value are related, as retrainings of one model are, and are resampled together",
        ),
        repeatable(flag(
            "columns",
            "A,B,...",
            "The columns to correlate [default: all that hold numbers]",
        )),
        flag("resamples", "N", "Bootstrap resamples for the 95% intervals; 0 for none"),
    ];
    job("correlate", "Correlate the numeric columns of a table", own)
}

fn train() -> Command {
    let own = [
        flag("arch", "A", "The architecture, such as lenet5 or resnet18").required(true),
        path("out", "M", "The .safetensors file to write").required(true),
        path("test", "D", "Held-out data to measure accuracy on [default: the training data]"),
        flag("epochs", "N", "Passes over the data [default: 8]"),
        flag("batch", "N", "Images in a step [default: 128]"),
        flag("learning-rate", "RATE", "The peak of the learning rate [default: 0.004]"),
        input_shape().help("The model's input [default: the data's own shape]"),
    ];
    job("train", "Train a built-in architecture", with(own, &[flags::normalization, flags::data]))
}

fn train_aeg() -> Command {
    let own = [
        path("out", "F", "The .safetensors file to write; the contact sheet goes beside it")
            .required(true),
        path(
            "to",
            "B",
            "Learn the change that makes --data look like these images, as a condition for --learned",
        ),
        path("also", "B", "More images to train on, of any size"),
        choice(
            "preset",
            Preset::NAMES,
            "Train the published generator: a CycleGAN for each pair of classes",
        ),
        flag(
            "steps",
            "N",
            "Training steps [default: 1500, or 400 for each pair with --preset paper]",
        ),
        input_shape()
            .help("The input of the model that it will serve [default: the data's own shape]"),
    ];
    job(
        "aeg train",
        "Train the generator on a data set, and draw a contact sheet of its output",
        with(own, &[flags::data]),
    )
    .name("train")
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn every_flag_of_a_job_is_a_key_of_its_spec() {
        let commands = all();
        commands.clone().debug_assert();
        let jobs = commands
            .get_subcommands()
            .filter_map(|own| Some((Job::named(own.get_name()).ok()?, own)));
        let aeg = train_aeg();
        let jobs = Vec::from_iter(jobs.chain([(Job::named("aeg train").unwrap(), &aeg)]));
        assert_eq!(jobs.len(), 19);
        for (job, command) in jobs {
            let keys = command.get_arguments().map(|flag| flag.get_id().to_string());
            let keys = keys.filter(|key| key != "config" && key != "rgb");
            let with = |settings| Spec::new(job.clone()).with(settings, Path::new(""));
            with(keys.map(|key| (key, Value::Null)).collect()).unwrap();
            assert!(with(Settings::from_iter([("other".into(), Value::Null)])).is_err());
        }
    }
}
