//! Makes the demo's sample and model from Fashion-MNIST.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;

use crate::checkout::{Checkout, Result, run};

const DEBIAN_FOLDER: &str = "/usr/share/datasets/fashion-mnist";
const SAMPLE_IMAGES: u32 = 1000;

pub(crate) fn make(checkout: &Checkout, source: Option<&OsString>) -> Result<()> {
    let source = source.map_or(DEBIAN_FOLDER.into(), PathBuf::from);
    let assets = checkout.root.join("crates/cagfuzz/assets");
    for (part, header_len, record_len) in [("images-idx3", 16, 28 * 28), ("labels-idx1", 8, 1)] {
        let path = source.join(format!("t10k-{part}-ubyte.gz"));
        let sample = first_records(&path, header_len, record_len).map_err(|cause| {
            format!(
                "{}: {cause}. Install dataset-fashion-mnist, or name the folder",
                path.display()
            )
        })?;
        fs::write(assets.join(format!("sample-{part}-ubyte")), sample)?;
    }

    let [train, test] =
        ["train", "t10k"].map(|set| source.join(format!("{set}-images-idx3-ubyte.gz")));
    let mut command = checkout.cagfuzz();
    command.args(["train", "--arch", "lenet5", "--device", "cpu", "--data"]).arg(train);
    run(command.arg("--test").arg(test).arg("--out").arg(assets.join("lenet5.safetensors")))
}

/// The start of a gzipped IDX file, as an IDX file of its own.
fn first_records(path: &Path, header_len: usize, record_len: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; header_len + record_len * SAMPLE_IMAGES as usize];
    GzDecoder::new(File::open(path)?).read_exact(&mut bytes)?;
    bytes[4..8].copy_from_slice(&SAMPLE_IMAGES.to_be_bytes());
    Ok(bytes)
}
