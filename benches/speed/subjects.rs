//! The three models, each with its data, AEG and gate.

use std::path::Path;
use std::process::Command;

use cagfuzz::aeg::{Aeg, AegTrainer};
use cagfuzz::data::Reader;
use cagfuzz::torch::{Device, Loader, Network, Normalization};
use cagfuzz::{Dataset, DeepFeatures, Gate, HubModel, Model, calibrate_gate, demo};

use crate::Result;

/// Enough for an AEG that breaks seeds. A longer training would change no pass's cost.
const AEG_STEPS: usize = 300;

pub(crate) struct Subject {
    pub(crate) name: &'static str,
    pub(crate) model: Network,
    pub(crate) data: Box<dyn Dataset>,
    pub(crate) aeg: Aeg,
    pub(crate) gate: Gate,
    /// Each gets 20 queries, as by default.
    pub(crate) seeds: usize,
}

pub(crate) fn lenet5(folder: &Path, set: &str) -> Result<Subject> {
    let file = folder.join("models/fashion-lenet5.pt2");
    let model = Loader::new().open(&file)?;
    let data =
        Reader::new().open(folder.join(format!("fashion-mnist/{set}-images-idx3-ubyte.gz")))?;
    let (aeg, gate) = (demo::aeg(Device::CPU)?, gate(&model, data.as_ref())?);
    Ok(Subject { name: "LeNet-5", model, data, aeg, gate, seeds: 1000 })
}

pub(crate) fn resnet20(folder: &Path, unpacked: &Path) -> Result<Subject> {
    let mut tar = Command::new("tar");
    tar.arg("-xf")
        .arg(folder.join("cifar10/cifar10-jpeg.tar.gz"))
        .arg("-C")
        .arg(unpacked)
        .arg("test");
    if !tar.status()?.success() {
        return Err("CIFAR-10 cannot be unpacked".into());
    }
    let file = folder.join("models/cifar-resnet20.pt2");
    let model = Loader::new().normalization(Normalization::imagenet()).open(&file)?;
    let data = Reader::new().open(unpacked.join("test"))?;
    let (aeg, gate) = (aeg(data.as_ref())?, gate(&model, data.as_ref())?);
    Ok(Subject { name: "ResNet-20", model, data, aeg, gate, seeds: 300 })
}

pub(crate) fn resnet18(folder: &Path) -> Result<Subject> {
    let hub = HubModel::fetch("timm/resnet18.a1_in1k", &mut |_, _| {})?;
    let model = hub.loader.open(&hub.weights)?;
    let reader = Reader::new()
        .shape(model.input_shape())
        .resize(hub.config.and_then(|config| config.resize).unwrap_or_default());
    let data = reader.open(folder.join("imagenet/labels.csv"))?;
    let (aeg, gate) = (aeg(data.as_ref())?, gate(&model, data.as_ref())?);
    Ok(Subject { name: "ResNet-18", model, data, aeg, gate, seeds: 16 })
}

fn aeg(data: &dyn Dataset) -> Result<Aeg> {
    let trainer = AegTrainer::new().steps(AEG_STEPS).cache(env!("CARGO_TARGET_TMPDIR"));
    Ok(trainer.train(data, &mut |_| {})?)
}

fn gate(model: &Network, data: &dyn Dataset) -> Result<Gate> {
    let input = DeepFeatures::input_for(model.input_shape());
    let features = DeepFeatures::resnet18(input, Device::CPU, &mut |_, _| {})?;
    Ok(calibrate_gate(features, model, data, 0, &mut |_| {})?)
}
