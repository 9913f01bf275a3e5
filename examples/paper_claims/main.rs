//! The CAGFuzz paper's four claims, measured for the published method and for the default, against FGSM
//! and DeepHunter's set-up: `cargo run --release --example paper_claims -- --help`.
#![allow(clippy::print_stdout, reason = "an example shows its result")]

mod claims;
mod fgsm;
mod transfer;

use std::path::{Path, PathBuf};

use cagfuzz::aeg::{Aeg, AegTrainer, PairedAeg};
use cagfuzz::data::Reader;
use cagfuzz::torch::{Architecture, Device, Loader, Network, Normalization, Trainer};
use cagfuzz::{Dataset, DeepFeatures, Gate, ImageShape, Result, Witness};
use clap::Parser;

/// The defaults take two cores an hour or more, most of it for the published CycleGANs. Their training resumes, and is kept.
#[derive(Parser)]
struct Size {
    /// A folder with MNIST's four IDX files, gzipped
    #[arg(long)]
    mnist: Option<PathBuf>,
    /// A folder with CIFAR-10 as class folders under train/ and test/
    #[arg(long, requires = "resnet20")]
    cifar: Option<PathBuf>,
    /// A ResNet-20 for CIFAR-10, as .pt2 or ONNX, that takes ImageNet's normalisation
    #[arg(long)]
    resnet20: Option<PathBuf>,
    /// Where trained AEGs and witnesses are kept
    #[arg(long, default_value = "target/aegs")]
    cache: PathBuf,
    #[arg(long, default_value_t = 1000)]
    seeds: usize,
    #[arg(long, default_value_t = 4000)]
    queries: usize,
    /// The most findings of one campaign that the witness is asked about
    #[arg(long, default_value = "2000")]
    judged: std::num::NonZeroUsize,
    /// For training the models
    #[arg(long, default_value_t = 2)]
    epochs: usize,
    /// For each pair of classes in the published AEG
    #[arg(long, default_value_t = 4000)]
    paired_steps: usize,
    /// For each retraining, in batches of 64
    #[arg(long, default_value_t = 150)]
    steps: usize,
}

/// One data set, and all that is made from it before any model is tested.
struct Bench<'a> {
    size: &'a Size,
    train: Box<dyn Dataset>,
    test: Box<dyn Dataset>,
    aeg: Aeg,
    paired: PairedAeg,
    witness: Witness,
    /// FGSM's step, from the range that Dong et al. use for this data set.
    eps: f32,
}

impl<'a> Bench<'a> {
    fn new(size: &'a Size, train: &Path, test: &Path, eps: f32) -> Result<Self> {
        let (source, train, test) = (train, Reader::new().open(train)?, Reader::new().open(test)?);
        let (trainer, mut errors) =
            (AegTrainer::new().cache(&size.cache).steps(size.paired_steps), [(0.0, 0); 10]);
        let paired = trainer.train_paired(train.as_ref(), &mut |at| {
            let (sum, steps) =
                &mut errors[(at.step - 1) % size.paired_steps * 10 / size.paired_steps];
            (*sum, *steps) = (*sum + at.cycle_error, *steps + 1);
        })?;
        if errors.iter().all(|&(_, steps)| steps > 0) {
            println!(
                "The round trip's error in each tenth of the training: {:.4?}",
                errors.map(|(sum, steps)| sum / f64::from(steps))
            );
        }
        // Small networks are too weak a witness for CIFAR-10. Enlarged, it gets the one for photographs.
        let enlarged = (train.shape().channels() == 3)
            .then(|| Reader::new().shape(ImageShape::new(3, 64, 64)?).open(source))
            .transpose()?;
        let lessons = enlarged.as_ref().unwrap_or(&train);
        let witness = Witness::made_from(lessons.as_ref(), &size.cache, Device::CPU, &mut |_| {})?;
        println!("{}", witness.testimony());
        Ok(Self { size, train, test, aeg: Aeg::general(Device::CPU)?, paired, witness, eps })
    }

    fn trained(&self, architecture: Architecture) -> Result<Network> {
        Trainer::new(architecture).epochs(self.size.epochs).train(self.train.as_ref(), &mut |_| {})
    }

    /// Tests the first model, with the second as its surrogate, and transfers to the third.
    fn report(&self, name: &str, [model, surrogate, other]: [&Network; 3]) -> Result<()> {
        let features = DeepFeatures::resnet18(
            DeepFeatures::input_for(self.test.shape()),
            Device::CPU,
            &mut |_, _| {},
        )?;
        let open = Gate::new(features.clone(), -1.0)?;
        let gate = cagfuzz::calibrate_gate(features, model, self.train.as_ref(), 0, &mut |_| {})?;
        println!("\n{name}, with the gate at {:.3}", gate.threshold());
        let published = claims::report(self, model, &gate, &open)?;
        transfer::report(self, [model, surrogate, other], &gate, &published)
    }
}

fn main() -> Result<()> {
    let size = Size::parse();
    if size.mnist.is_none() && size.cifar.is_none() {
        return Err(cagfuzz::Error::invalid(
            "give --mnist, or --cifar and --resnet20, or all three",
        ));
    }
    if let Some(folder) = &size.mnist {
        let [train, test] =
            ["train", "t10k"].map(|set| folder.join(format!("{set}-images-idx3-ubyte.gz")));
        let bench = Bench::new(&size, &train, &test, 0.3)?;
        let [one, four, five] = [Architecture::LeNet1, Architecture::LeNet4, Architecture::LeNet5]
            .map(|lenet| bench.trained(lenet));
        let (one, four, five) = (&one?, &four?, &five?);
        bench.report("LeNet-1 on MNIST", [one, four, five])?;
        bench.report("LeNet-4 on MNIST", [four, five, one])?;
        bench.report("LeNet-5 on MNIST", [five, one, four])?;
        bench.report(
            "A small VGG on MNIST",
            [&bench.trained(Architecture::Vgg11Tiny)?, five, four],
        )?;
    }
    if let (Some(folder), Some(resnet20)) = (&size.cifar, &size.resnet20) {
        let model = Loader::new().normalization(Normalization::imagenet()).open(resnet20)?;
        let bench = Bench::new(&size, &folder.join("train"), &folder.join("test"), 0.03)?;
        bench.report(
            "ResNet-20 on CIFAR-10",
            [&model, &bench.trained(Architecture::LeNet5)?, &bench.trained(Architecture::LeNet4)?],
        )?;
    }
    Ok(())
}
