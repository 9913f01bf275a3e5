//! Every kind of network pass, on each device that is present, against what the processor makes of it.

use approx::assert_abs_diff_eq;
use cagfuzz::aeg::AegTrainer;
use cagfuzz::harden::{CurrentModel, Hardener};
use cagfuzz::robustness::{Attack, Method, Norm};
use cagfuzz::torch::{Architecture, Device, Loader, Trainer};
use cagfuzz::{
    Campaign, Dataset, DeepFeatures, EvolutionSearch, FeatureExtractor, Gate, GradientSearch,
    MarginGuide, MemoryDataset, Model, Result, Transforms, accuracy, demo, replay,
};

fn part(range: std::ops::Range<usize>) -> Result<MemoryDataset> {
    let data = demo::data()?;
    let labels = range.clone().filter_map(|index| data.label(index)).collect();
    MemoryDataset::new(data.load(&Vec::from_iter(range))?.images().clone(), labels)
}

#[test]
fn findings_from_any_device_fail_on_the_processor_too() -> Result<()> {
    let (data, reference) = (demo::data()?, demo::model(Device::CPU)?);
    for device in Device::present() {
        let model = demo::model(device)?;
        let input = DeepFeatures::input_for(data.shape());
        let [features, own] = [device, Device::CPU]
            .map(|device| DeepFeatures::resnet18(input, device, &mut |_, _| {}));
        let (features, images) = (features?, data.load(&[0, 1, 2])?.images().clone());
        let [found, expected] = [features.extract(&images)?, own?.extract(&images.select(&[2]))?];
        assert_abs_diff_eq!(found.row(2), expected.row(0), epsilon = 1e-3);

        let results = Campaign::new(&model, &data, Gate::new(features, 0.7)?)
            .generator(GradientSearch::new(demo::aeg(device)?, &model))
            .generator(EvolutionSearch::new(Transforms::standard()))
            .guide(MarginGuide::default())
            .seeds(20)
            .queries(400)
            .run(&mut |_| {})?;
        let summary = results.summary();
        assert!(
            summary.generators.iter().all(|own| own.broken_seeds >= 5),
            "{device:?}: {summary:?}"
        );
        assert!(replay(&results, &reference)?.findings.iter().all(|own| own.fails), "{device:?}");

        let time = summary.time;
        let parts = time.generators + time.model + time.guides + time.gate + time.checkpoints;
        assert!(time.gate > 0.0 && parts <= time.total, "{time:?}");
        assert!(time.in_networks > 0.0 && time.in_networks <= parts, "{time:?}");
    }
    Ok(())
}

#[test]
fn what_any_device_trains_has_learnt_and_opens_on_the_processor() -> Result<()> {
    let (train, test, folder) = (part(200..1000)?, part(0..200)?, tempfile::tempdir().unwrap());
    let path = folder.path().join("model.safetensors");
    for device in Device::present() {
        let trainer = Trainer::new(Architecture::LeNet1).epochs(8).batch(32).device(device);
        let trained =
            trainer.checkpoint(folder.path().join("checkpoint")).train(&train, &mut |_| {})?;
        let attack = Attack::new(Method::Fgsm, Norm::Linf, 0.03)?;
        let current = CurrentModel::new(&trained);
        let hardened = Hardener::new(&current, &train, &test)
            .attack(attack, 100)
            .steps(10)
            .run(&mut |_| {})?;
        hardened.save(&path)?;
        let (reopened, images) =
            (Loader::new().open(&path)?, test.load(&[0, 1, 2])?.images().clone());
        assert!(accuracy(&reopened, &test, &mut |_| {})?.correct > 120, "{device:?}");
        let [found, expected] = [&hardened, &reopened].map(|model| model.tapped(&images));
        assert_abs_diff_eq!(
            found?.activations()?.values(),
            expected?.activations()?.values(),
            epsilon = 1e-4
        );
        assert_abs_diff_eq!(
            hardened.log10_lipschitz_bound()?,
            reopened.log10_lipschitz_bound()?,
            epsilon = 1e-4
        );

        let error_after = |steps| {
            let aeg = AegTrainer::new().steps(steps).device(device).train(&train, &mut |_| {})?;
            let back = aeg.round_trip(&images)?;
            let gaps =
                back.bytes().iter().zip(images.bytes()).map(|(a, b)| usize::from(a.abs_diff(*b)));
            Ok::<usize, cagfuzz::Error>(gaps.sum())
        };
        assert!(error_after(40)? < error_after(1)?, "{device:?}");
    }
    Ok(())
}
