//! Hardening beside plain augmentation, under judges that neither was trained against.
//!
//! `CAGFUZZ_TEST_DATA=FOLDER CAGFUZZ_PEERS=PYTHON cargo bench --bench harden [-- grid|conditions]`, where the folder holds
//! `fashion-mnist/`, `cifar10/` and `models/`, and that Python has Pillow and ONNX Runtime.
#![allow(clippy::print_stdout, reason = "a benchmark shows its result")]

use std::env::{args, var_os};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use cagfuzz::data::Reader;
use cagfuzz::harden::{CurrentModel, Hardener};
use cagfuzz::sweep::Scores;
use cagfuzz::torch::{Loader, Normalization};
use cagfuzz::{ConditionSearch, EvolutionSearch, RandomSearch, Sweep, Transforms};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TRAINED_AGAINST: &str =
    "gaussian_noise,defocus_blur,contrast,jpeg_compression,low_light,rotation,shift,snow";
const JUDGED_BY: &str = "shot_noise,impulse_noise,motion_blur,zoom_blur,pixelate,fog,frost,white_balance,shear,occlusion";
const STEPS: usize = 300;

fn main() -> Result<()> {
    let Some(folder) = var_os("CAGFUZZ_TEST_DATA").map(PathBuf::from) else {
        println!("Not run: the hardening benchmark needs CAGFUZZ_TEST_DATA.");
        return Ok(());
    };
    let (parts, work) = (
        Vec::from_iter(args().skip(1).filter(|word| !word.starts_with('-'))),
        tempfile::tempdir()?,
    );
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|word| word == part);
    match var_os("CAGFUZZ_PEERS") {
        Some(python) if wants("grid") => grid(&folder, &python, work.path())?,
        None if wants("grid") => println!("Not run: the grid needs CAGFUZZ_PEERS."),
        _ => {}
    }
    if wants("conditions") { conditions(&folder, work.path()) } else { Ok(()) }
}

fn grid(folder: &Path, python: &OsStr, work: &Path) -> Result<()> {
    let (file, images) = (folder.join("models/fashion-lenet5.onnx"), folder.join("fashion-mnist"));
    let [train, test] = ["train", "t10k"]
        .map(|set| Reader::new().open(images.join(format!("{set}-images-idx3-ubyte.gz"))));
    let (train, test, current) = (train?, test?, CurrentModel::new(&Loader::new().open(&file)?));
    let hardener = || Hardener::new(&current, train.as_ref(), test.as_ref());
    let mut judge = Command::new(python);
    judge.args(["-c", include_str!("grid.py")]).args([&images, &file]);
    for (name, hardener) in [
        ("hardened", hardener().generator(EvolutionSearch::new(Transforms::standard()))),
        ("augmented", hardener().generator(RandomSearch::new(Transforms::standard())).tries(1)),
    ] {
        let out = work.join(name).with_extension("onnx");
        hardener.run(&mut |_| {})?.save(&out)?;
        judge.arg(out);
    }
    println!("| model | clean accuracy | survivors of 1,000 |");
    if judge.status()?.success() { Ok(()) } else { Err("the judge failed".into()) }
}

fn conditions(folder: &Path, work: &Path) -> Result<()> {
    Command::new("tar")
        .arg("xzf")
        .arg(folder.join("cifar10/cifar10-jpeg.tar.gz"))
        .current_dir(work)
        .status()?;
    let (train, test) =
        (Reader::new().open(work.join("train"))?, Reader::new().open(work.join("test"))?);
    let original = Loader::new()
        .normalization(Normalization::imagenet())
        .open(folder.join("models/cifar-resnet20.pt2"))?;
    let (current, search) = (
        CurrentModel::new(&original),
        ConditionSearch::new(TRAINED_AGAINST.parse()?, 2.0)?.at_any_severity(),
    );
    let hardener = || Hardener::new(&current, train.as_ref(), test.as_ref()).steps(STEPS);
    let hardened = hardener().generator(search.clone()).run(&mut |_| {})?;
    let augmented = hardener().generator(search.blind()).tries(1).run(&mut |_| {})?;
    let sweep = Sweep::new(&hardened, test.as_ref(), JUDGED_BY.parse()?).severities(&[3.0]);
    let summary = sweep
        .against("augmented", &augmented)
        .against("original", &original)
        .run(&mut |_| {})?
        .summary();
    let row = |name: &str, scores: &Scores| {
        let cells =
            Vec::from_iter(scores.conditions.iter().map(|cell| 100.0 * cell.accuracy.accuracy));
        println!(
            "| {name} | {:.1}% | {:.1}% | {cells:.0?} |",
            100.0 * scores.clean.accuracy,
            cells.iter().sum::<f64>() / cells.len() as f64
        );
    };
    println!("| model | clean accuracy | under other conditions | under each |");
    row("hardened", &summary.scores);
    for rival in &summary.against {
        row(&rival.scores.model, &rival.scores);
        println!(
            "The hardened model is clearly better under {:?}, and clearly worse under {:?}.",
            rival.better_under, rival.worse_under
        );
    }
    Ok(())
}
