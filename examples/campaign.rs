//! A whole campaign as library code: `cargo run --release --example campaign [FOLDER]`.
//! Given a folder, it writes a report there, and resumes if it was interrupted.
//!
//! For your own model and images, use `torch::Loader::open` and `data::Reader::open` where this uses `demo`.
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use cagfuzz::coverage::{MultisectionCoverage, Tracker};
use cagfuzz::torch::Device;
use cagfuzz::{
    Campaign, Dataset, DeepFeatures, Event, EvolutionSearch, GradientSearch, MarginGuide, Result,
    RunFolder, Setup, Transforms, demo,
};

fn main() -> Result<()> {
    let folder = std::env::args_os()
        .nth(1)
        .map(|path| RunFolder::create_or_resume(path, Setup::new()))
        .transpose()?;
    let device = Device::auto();
    let (model, data) = (demo::model(device)?, demo::data()?);

    // The sample stands in for the training data, which is what these two should see.
    let features =
        DeepFeatures::resnet18(DeepFeatures::input_for(data.shape()), device, &mut |_, _| {})?;
    let gate = cagfuzz::calibrate_gate(features, &model, &data, 0, &mut |_| {})?;
    let profile = cagfuzz::profile(&model, &data, &mut |_| {})?;

    let campaign = Campaign::new(&model, &data, gate)
        .generator(GradientSearch::new(demo::aeg(device)?, &model))
        .generator(EvolutionSearch::new(Transforms::standard()))
        .watch(Tracker::new(MultisectionCoverage::new(&profile, 10)?))
        .guide(MarginGuide::default())
        .seeds(100)
        .queries(1500);
    let show = &mut |event: Event<'_>| {
        if let Event::Round(progress) = event {
            println!("{:>5} queries, {} seeds broken", progress.queries, progress.broken_seeds);
        }
    };
    let results = match &folder {
        Some(folder) => campaign.run_in(folder, show)?,
        None => campaign.run(show)?,
    };

    let name = |class| data.class_name(class).unwrap_or("?");
    for finding in results.findings().iter().take(5) {
        println!(
            "{} taken for {} after {}",
            name(finding.seed.label()),
            name(finding.predicted),
            finding.recipe
        );
    }
    if let Some(folder) = folder {
        println!("wrote {}", folder.report_html().display());
    }
    Ok(())
}
