//! Hardening a LeNet-5 with the standard transforms, beside a control and random augmentation.
//!
//! `CAGFUZZ_TEST_DATA=FOLDER cargo bench --bench harden`, where the folder holds `fashion-mnist/` and `models/`.
#![allow(clippy::print_stdout, reason = "a benchmark shows its result")]

use std::path::Path;

use cagfuzz::data::Reader;
use cagfuzz::harden::{Arm, Assessor, CurrentModel, Hardener, Standings};
use cagfuzz::torch::{Device, Loader};
use cagfuzz::{
    Campaign, DeepFeatures, EvolutionSearch, Gate, MarginGuide, Pick, RandomSearch, Result,
    Transforms,
};

fn main() -> Result<()> {
    match std::env::var_os("CAGFUZZ_TEST_DATA") {
        Some(folder) => compare(folder.as_ref())?,
        None => println!("Not run: the hardening benchmark needs CAGFUZZ_TEST_DATA."),
    }
    Ok(())
}

fn compare(folder: &Path) -> Result<()> {
    let original = Loader::new().open(folder.join("models/fashion-lenet5.pt2"))?;
    let open = |set: &str| {
        Reader::new().open(folder.join(format!("fashion-mnist/{set}-images-idx3-ubyte.gz")))
    };
    let (train, test) = (open("train")?, open("t10k")?);
    let gate = Gate::new(
        DeepFeatures::resnet18(DeepFeatures::input_for(test.shape()), Device::CPU, &mut |_, _| {})?,
        0.772,
    )?;
    let assessor = Assessor::new(&original, test.as_ref(), &mut |_| {})?.sample(1000, Pick::First);

    let current = CurrentModel::new(&original);
    let hardener = || Hardener::new(&current, train.as_ref(), test.as_ref());
    let search = || EvolutionSearch::new(Transforms::standard());
    let models = [
        (Arm::Original, original.clone()),
        (Arm::Hardened, hardener().generator(search()).run(&mut |_| {})?),
        (Arm::Control, hardener().run(&mut |_| {})?),
        (
            Arm::Augmented,
            hardener()
                .generator(RandomSearch::new(Transforms::standard()))
                .tries(1)
                .run(&mut |_| {})?,
        ),
    ];
    let mut arms = Vec::new();
    for (arm, model) in &models {
        arms.push(assessor.measure(
            *arm,
            model,
            |images, on_event| {
                Campaign::new(model, images, gate.clone())
                    .generator(search())
                    .guide(MarginGuide::default())
                    .shrink(false)
                    .run(on_event)
            },
            &mut |_| {},
        )?);
    }

    let ratio = arms[1].survivors as f64 / arms[3].survivors as f64;
    let standings = Standings::new(arms)?;
    standings.table().iter().for_each(|row| println!("| {} |", row.join(" | ")));
    println!(
        "{}\nHardening leaves {ratio:.2} times as many survivors as random augmentation.",
        standings.verdict.join(" ")
    );
    Ok(())
}
