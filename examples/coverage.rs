//! Coverage alone, with no libtorch: `cargo run -p cagfuzz --no-default-features --example coverage`.
//!
//! Outside this repository, `cargo add cagfuzz-coverage` is all that the measuring needs.
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use cagfuzz::RngKey;
use cagfuzz_coverage::{
    Activations, BoundaryCoverage, Layout, MultisectionCoverage, NeuronCoverage, Profile, Result,
    Scale, Suite, Tracker,
};
use ndarray::{Array2, Axis, concatenate};

fn random(shape: (usize, usize), spread: f32, name: &str) -> Array2<f32> {
    let mut rng = RngKey::new(0).purpose(name).rng();
    Array2::from_shape_simple_fn(shape, || spread * rng.normal())
}

/// A small random network stands in for your framework: one row an input, its layers end to end.
fn activations(inputs: &Array2<f32>) -> Array2<f32> {
    let hidden = inputs.dot(&random((16, 64), 0.25, "hidden")).mapv(|value| value.max(0.0));
    let logits = hidden.dot(&random((64, 10), 0.125, "logits"));
    concatenate![Axis(1), hidden, logits]
}

fn main() -> Result<()> {
    let layout = Layout::new([("hidden", 64), ("logits", 10)])?;
    let train = activations(&random((5000, 16), 1.0, "train"));
    let mut profile = Profile::new(&layout);
    profile.add(&Activations::try_from((&layout, train.view()))?)?;

    for (name, spread) in [("like the training data", 1.0), ("half as spread out again", 1.5)] {
        let test = activations(&random((50, 16), spread, "test"));
        let test = Activations::try_from((&layout, test.view()))?;
        println!("50 inputs {name}:");
        for mut tracker in [
            Tracker::new(NeuronCoverage::new(&layout, 0.9, Scale::Pooled)?),
            Tracker::new(MultisectionCoverage::new(&profile, 100)?),
            Tracker::new(BoundaryCoverage::new(&profile, 0.0)?),
            Tracker::patterns(&layout, 1)?,
            Tracker::covariance(&layout)?,
        ] {
            tracker.add(&test)?;
            println!("  {:<32} {}", tracker.name(), tracker.coverage());
        }
        let mut suite =
            Suite::new(Tracker::new(NeuronCoverage::new(&layout, 0.9, Scale::Pooled)?))?;
        suite.add(&test)?;
        let ranking = suite.rank();
        let kept = ranking.iter().filter(|entry| entry.keep).count();
        println!(
            "  By NC, label input {} first; {kept} inputs cover as much as all.",
            ranking[0].input
        );
    }
    Ok(())
}
