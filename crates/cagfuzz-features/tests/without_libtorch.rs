//! The default gate with no libtorch.

use approx::assert_abs_diff_eq;
use cagfuzz_core::{ImageBatch, ImageShape, Result};
use cagfuzz_features::{Gate, resnet18};
use cagfuzz_runtime::Runtime;

/// The cosine is timm 1.0.27's, for the same two images.
#[test]
fn the_gate_matches_timm_on_each_runtime() -> Result<()> {
    let shape = ImageShape::new(3, 64, 64)?;
    let [seed, mutant] = [3, 4].map(|step| {
        ImageBatch::new(shape, Vec::from_iter((0..shape.values()).map(|i| (i * step / 7) as u8)))
    });
    let (seed, mutant) = (seed?, mutant?);
    for runtime in [Runtime::Onnx, Runtime::Quickest] {
        let mut gate = Gate::new(resnet18(shape, runtime, &mut |_, _| {})?, 0.5)?;
        assert_abs_diff_eq!(gate.similarities(&seed, &mutant)?[0], 0.67158, epsilon = 1e-4);
    }
    Ok(())
}
