//! Training built-in architectures.

use cagfuzz_core::{Dataset, ImageShape, Loaded, MemoryDataset, Model, Result, predicted_class};
use cagfuzz_torch::{Architecture, Network, Trainer};

use crate::support::{assert_refused, barely_trained, brightness_task, noise, on_threads, shape};

fn correct(network: &Network, data: &MemoryDataset) -> usize {
    let loaded = data.load(&(0..data.len()).collect::<Vec<_>>()).unwrap();
    let logits = network.logits(loaded.images()).unwrap();
    logits
        .iter()
        .enumerate()
        .filter(|(i, row)| data.label(*i) == Some(predicted_class(row)))
        .count()
}

#[test]
fn a_network_with_batch_norm_is_right_on_its_running_statistics() {
    // One image is left over in each epoch, which BatchNorm cannot learn from.
    let data = brightness_task(shape(3, 4, 4), 25);
    let trainer = Trainer::new(Architecture::ResNet20).epochs(40).batch(24);
    let network = on_threads(1, || trainer.train(&data, &mut |_| {})).unwrap();
    assert_eq!(network.classes(), 3);
    assert_eq!(correct(&network, &data), 25);
}

#[test]
fn the_seed_alone_decides_the_weights() {
    let data = brightness_task(shape(1, 16, 16), 100);
    let train = |seed, threads| {
        let trainer = Trainer::new(Architecture::LeNet1).epochs(2).random_seed(seed);
        on_threads(threads, || trainer.train(&data, &mut |_| {})).unwrap().fingerprint()
    };
    assert_eq!(train(1, 1), train(1, 3));
    assert_ne!(train(1, 1), train(2, 1));
}

/// Images whose index is a multiple of the number are damaged.
struct Damaged(MemoryDataset, usize);

impl Dataset for Damaged {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn shape(&self) -> ImageShape {
        self.0.shape()
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.0.label(index)
    }

    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        let (bad, good): (Vec<usize>, _) = indices.iter().partition(|&index| index % self.1 == 0);
        let mut loaded = self.0.load(&good)?;
        bad.into_iter().for_each(|index| loaded.skip(index, "torn"));
        Ok(loaded)
    }
}

#[test]
fn every_step_is_reported_and_each_damaged_image_once() {
    let data = Damaged(brightness_task(shape(1, 16, 16), 30), 10);
    let (mut steps, mut skipped) = (Vec::new(), Vec::new());
    let trainer = Trainer::new(Architecture::LeNet1).epochs(2).batch(16);
    let trained = trainer.train(&data, &mut |step| {
        steps.push((step.step, step.steps));
        skipped.extend(step.skipped.iter().map(|image| image.index));
    });
    trained.unwrap();
    skipped.sort_unstable();
    assert_eq!(steps, [(1, 4), (2, 4), (3, 4), (4, 4)]);
    assert_eq!(skipped, [0, 10, 20]);
}

#[test]
fn what_cannot_be_learned_is_explained() {
    let train = |trainer: Trainer, data: &dyn Dataset| trainer.train(data, &mut |_| {});
    let lenet = || Trainer::new(Architecture::LeNet5);
    let (images, data) = (noise(shape(1, 28, 28), 2), brightness_task(shape(1, 28, 28), 6));
    let labelled = |labels: [usize; 2]| MemoryDataset::new(images.clone(), labels.into()).unwrap();
    assert_refused(train(lenet(), &MemoryDataset::unlabelled(images.clone())), &["needs labels"]);
    assert_refused(train(lenet(), &labelled([0, 0])), &["two classes"]);
    assert_refused(train(lenet(), &labelled([0, usize::MAX])), &["limit"]);
    assert_refused(train(lenet(), &brightness_task(shape(1, 8, 8), 3)), &["lenet5", "too small"]);
    assert_refused(train(lenet().learning_rate(1e30), &data), &["not finite"]);
    assert_refused(train(lenet().learning_rate(f64::NAN), &data), &["learning rate"]);
    assert_refused(train(lenet().batch(0), &data), &["at least 1"]);
    assert_refused(train(lenet(), &Damaged(data, 1)), &["readable"]);
}

#[test]
fn the_small_image_architectures_train_and_tap_every_layer() {
    // GoogLeNet has a stem, nine blocks of six convolutions, and the logits.
    for (architecture, layers) in [
        (Architecture::Vgg11Small, 9),
        (Architecture::GoogLeNet, 56),
        (Architecture::GoogLeNet12, 26),
    ] {
        let network = on_threads(1, || barely_trained(architecture, shape(1, 5, 6)));
        let outputs = network.tapped(&noise(shape(1, 5, 6), 1)).unwrap();
        outputs.activations().unwrap().check_finite().unwrap();
        assert_eq!(network.layout().unwrap().layers().len(), layers);
    }
}
