//! The program that `cargo xtask check-install` builds against `cagfuzz-coverage` alone.

use cagfuzz_coverage::{Activations, Layout, NeuronCoverage, Result, Scale, Tracker};

fn main() -> Result<()> {
    let layout = Layout::new([("hidden", 3)])?;
    let mut tracker = Tracker::new(NeuronCoverage::new(&layout, 0.5, Scale::Raw)?);
    tracker.add(&Activations::new(&layout, vec![0.9, 0.0, 0.7])?)?;
    assert_eq!(tracker.coverage().to_string(), "2 of 3");
    Ok(())
}
