//! The standard task: how many of a model's first 1,000 right answers on Fashion-MNIST each search breaks.
//!
//! `CAGFUZZ_TEST_DATA=FOLDER cargo bench --bench search [-- WORD]`, where the folder holds `fashion-mnist/` and `models/`.
//! With a word, only the set-ups whose names hold it are run.
#![allow(clippy::print_stdout, reason = "a benchmark shows its result")]

use std::path::PathBuf;

use cagfuzz::aeg::Aeg;
use cagfuzz::data::Reader;
use cagfuzz::torch::{Device, Loader};
use cagfuzz::{
    Campaign, DeepFeatures, EvolutionSearch, Gate, GradientSearch, MarginGuide, Model, Pick,
    RandomSearch, Result, SurrogateSearch, Transforms, Uniform, transfer,
};

const SIMILARITY: f32 = 0.772;

fn main() -> Result<()> {
    let Some(folder) = std::env::var_os("CAGFUZZ_TEST_DATA").map(PathBuf::from) else {
        println!("Not run: the search benchmark needs CAGFUZZ_TEST_DATA.");
        return Ok(());
    };
    let open = |name: &str| Loader::new().open(folder.join(format!("models/fashion-{name}.pt2")));
    let (lenet5, augmented, surrogate) =
        (open("lenet5")?, open("lenet5-augmented")?, open("surrogate")?);
    let others = [open("lenet1")?, open("batchnorm-cnn")?];
    let data = Reader::new().open(folder.join("fashion-mnist/t10k-images-idx3-ubyte.gz"))?;
    let features =
        DeepFeatures::resnet18(DeepFeatures::input_for(data.shape()), Device::CPU, &mut |_, _| {})?;
    let (gate, aeg) = (Gate::new(features, SIMILARITY)?, Aeg::general(Device::CPU)?);

    let task =
        |model| Campaign::new(model, data.as_ref(), gate.clone()).pick(Pick::First).shrink(false);
    let guided = |model| task(model).guide(MarginGuide::default());
    let unguided = |model| task(model).scheduler(Uniform::default());
    let by_surrogate = SurrogateSearch::new(
        aeg.clone().with_limit(Aeg::SURROGATE_LIMIT)?.in_detail(),
        &lenet5,
        vec![&surrogate as &dyn Model],
    )?;
    let set_ups = [
        (
            "transforms, evolution",
            guided(&lenet5).generator(EvolutionSearch::new(Transforms::standard())),
        ),
        (
            "transforms, unguided",
            unguided(&lenet5).generator(RandomSearch::new(Transforms::standard())),
        ),
        (
            "the same, augmented model: evolution",
            guided(&augmented).generator(EvolutionSearch::new(Transforms::standard())),
        ),
        (
            "the same, augmented model: unguided",
            unguided(&augmented).generator(RandomSearch::new(Transforms::standard())),
        ),
        ("AEG, gradient", guided(&lenet5).generator(GradientSearch::new(aeg.clone(), &lenet5))),
        ("AEG, surrogate", guided(&lenet5).generator(by_surrogate)),
        ("AEG, evolution", guided(&lenet5).generator(EvolutionSearch::new(aeg.clone()))),
        ("AEG, unguided", unguided(&lenet5).generator(RandomSearch::new(aeg))),
    ];

    println!(
        "| set-up | seeds broken | queries | surrogate passes | median L2 | fool LeNet-1 | fool the BatchNorm CNN | seconds |"
    );
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    for (name, campaign) in set_ups.into_iter().filter(|(name, _)| name.contains(&wanted)) {
        let results = campaign.run(&mut |_| {})?;
        let summary = results.summary();
        let fooled = |other| {
            transfer(&results, other).map(|counts| 100.0 * counts[0].rate.unwrap_or(f64::NAN))
        };
        println!(
            "| {name} | {} | {} | {} | {:.2} | {:.1}% | {:.1}% | {:.0} |",
            summary.broken_seeds,
            summary.queries,
            summary.surrogate_passes,
            summary.generators[0].median_l2.unwrap_or(f64::NAN),
            fooled(&others[0])?,
            fooled(&others[1])?,
            summary.search_seconds
        );
    }
    Ok(())
}
