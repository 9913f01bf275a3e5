//! Whole campaigns on LeNet-5, ResNet-20 and ResNet-18: where their time goes, what a second thread gains,
//! forward passes beside ONNX Runtime's, and time and memory at ten times the size.
//!
//! `CAGFUZZ_TEST_DATA=FOLDER CAGFUZZ_PEERS=PYTHON cargo bench --bench speed [-- campaigns|passes|tenfold]`, where the
//! folder holds `fashion-mnist/`, `cifar10/`, `imagenet/` and `models/`, and that Python has PyTorch, timm, onnxscript and onnxruntime.
#![allow(clippy::print_stdout, reason = "a benchmark shows its result")]

mod campaigns;
mod passes;
mod subjects;

use std::env::{args, var_os};
use std::path::PathBuf;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result<()> {
    let Some(folder) = var_os("CAGFUZZ_TEST_DATA").map(PathBuf::from) else {
        println!("Not run: the speed benchmark needs CAGFUZZ_TEST_DATA.");
        return Ok(());
    };
    let parts = Vec::from_iter(args().skip(1).filter(|word| !word.starts_with('-')));
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|word| word == part);
    // First, while the process has not yet grown for anything else.
    if wants("tenfold") {
        campaigns::tenfold(&subjects::lenet5(&folder, "train")?)?;
    }
    if wants("campaigns") {
        let unpacked = tempfile::tempdir()?;
        campaigns::threads(&[
            subjects::lenet5(&folder, "t10k")?,
            subjects::resnet20(&folder, unpacked.path())?,
            subjects::resnet18(&folder)?,
        ])?;
    }
    match var_os("CAGFUZZ_PEERS") {
        Some(python) if wants("passes") => passes::beside_onnx_runtime(&python)?,
        None if wants("passes") => println!("Not run: the passes need CAGFUZZ_PEERS."),
        _ => {}
    }
    Ok(())
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(work)
}
