//! Each way into the libraries, called as a program would.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use cagfuzz::aeg::AegTrainer;
use cagfuzz::coverage::{
    BoundaryCoverage, CriterionSpec, MultisectionCoverage, NeuronCoverage, Scale, Suite,
    SurpriseCoverage, SurpriseKind, TopCoverage, Tracker,
};
use cagfuzz::data::{Reader, Resize, Table, write_png};
use cagfuzz::harden::{Arm, CurrentModel, Hardener, Judge, Standings};
use cagfuzz::robustness::{
    Attack, AttackOutcome, Clever, Correlator, DefenceMetrics, Method, Norm, holm,
};
use cagfuzz::torch::{Architecture, Device, Loader, Network, Normalization, Trainer};
use cagfuzz::{
    Campaign, Comparison, ContactSheet, Criteria, Dataset, DeepFeatures, DeepHunter,
    DisagreementOracle, Event, EvolutionSearch, Gate, GradientSearch, LabelOracle, LeastVisited,
    LowMargin, MarginGuide, Model, Pick, PredictionOracle, RandomSearch, Recency, Result, RngKey,
    RunFolder, Setup, Shard, SurrogateSearch, Survey, Transform, Transforms, Uniform, accuracy,
    calibrate_gate, check, demo, finding_metrics, profile, replay, sample_images, transfer,
};

use crate::{file, io};

fn open(set: &str) -> Result<Box<dyn Dataset>> {
    Reader::new()
        .resize(Resize::stretch())
        .limit(1000)
        .open(file(&format!("{set}-images-idx3-ubyte.gz")))
}

fn model() -> Result<Network> {
    Loader::new()
        .device(Device::CPU)
        .normalization(Normalization::default())
        .open(file("model.safetensors"))
}

fn campaign<'a>(model: &'a Network, data: &'a dyn Dataset) -> Result<Campaign<'a>> {
    let shifts = Transforms::new([(Transform::Shift, 0.4)])?;
    let campaign = Campaign::new(model, data, Gate::new(DeepFeatures::new(model.clone()), -1.0)?);
    Ok(campaign.generator(EvolutionSearch::new(shifts)).guide(MarginGuide::default()).queries(300))
}

#[test]
fn campaigns_and_what_is_made_of_their_results() -> Result<()> {
    let (model, data, folder) = (model()?, open("test")?, io(tempfile::tempdir())?);
    let (data, stop, mut rounds) = (data.as_ref(), AtomicBool::new(false), 0);
    assert_eq!(accuracy(&model, data, &mut |_| {})?.ratio(), Some(1.0));
    assert!(!check(&model, data, 100, &mut |_| {})?.near_chance);

    let shards = [0, 1].map(|index| folder.path().join(index.to_string()));
    for (index, path) in shards.iter().enumerate() {
        let run = RunFolder::create_or_resume(
            path,
            Setup::new().setting("limit", 0.4).command("compat"),
        )?;
        let shard = campaign(&model, data)?
            .shard(Shard::new(index, 2)?)
            .seeds(12)
            .pick(Pick::First)
            .random_seed(1);
        let shard =
            shard.oracle(LabelOracle::default()).scheduler(LowMargin::default()).round_queries(16);
        let shard = shard.time(Duration::from_secs(3600)).shrink(true).stop_when(&stop);
        shard.run_in(&run, &mut |event| rounds += usize::from(matches!(event, Event::Round(_))))?;
    }
    let (merged, results) = RunFolder::merge(&shards, folder.path().join("all"))?;
    assert!(rounds > 1 && results.summary().broken_seeds > 0 && merged.report_html().exists());
    assert!(replay(&results, &model)?.junit(&results).contains("<failure"));
    assert_eq!(transfer(&results, &model)?[0].rate, Some(1.0));
    assert_eq!(finding_metrics(&results, &model)?.mr.count, 12);
    let mut comparison = Comparison::default();
    comparison.add(&results, &[&model])?;
    assert_eq!(comparison.broken_seeds.map(|estimate| estimate.values.len()), Some(1));

    let aeg =
        AegTrainer::new().steps(1).random_seed(1).device(Device::CPU).train(data, &mut |_| {})?;
    let gate = calibrate_gate(DeepFeatures::new(model.clone()), &model, data, 0, &mut |_| {})?;
    let new = || Campaign::new(&model, data, gate.clone()).seeds(2).queries(12).shrink(false);
    for campaign in [
        new()
            .generator(GradientSearch::new(demo::aeg(Device::CPU)?, &model))
            .scheduler(Uniform::default()),
        new()
            .generator(SurrogateSearch::new(aeg.with_limit(0.3)?, &model, vec![&model])?)
            .scheduler(Recency::default()),
        new()
            .generator(RandomSearch::new(Transforms::standard()))
            .oracle(PredictionOracle::default())
            .screen(1, 2),
        new()
            .generator(DeepHunter::default())
            .scheduler(LeastVisited::default())
            .oracle(DisagreementOracle::new(&model, vec![&model])?),
    ] {
        assert!((1..=12).contains(&campaign.run(&mut |_| {})?.summary().queries));
    }
    Ok(())
}

#[test]
fn coverage() -> Result<()> {
    let (model, train, test) = (model()?, open("train")?, open("test")?);
    let specs: [CriterionSpec; 2] = ["nbc".parse()?, "dsc:buckets=5".parse()?];
    let criteria = Criteria::prepare(&specs, &model, train.as_ref(), &mut |_| {})?;
    let survey =
        Survey::ranking(&criteria, &specs)?.of_model(&model, train.as_ref(), &mut |_| {})?;
    assert_eq!(survey.trackers()[0].coverage().ratio(), Some(0.0));

    let (layout, ranges) = (model.layout()?, profile(&model, train.as_ref(), &mut |_| {})?);
    let outputs =
        model.tapped(sample_images(test.as_ref(), 6, RngKey::new(0), &mut |_| {})?.images())?;
    for mut tracker in [
        Tracker::new(NeuronCoverage::new(&layout, 0.1, Scale::Layer)?),
        Tracker::new(MultisectionCoverage::new(&ranges, 10)?),
        Tracker::new(TopCoverage::new(&layout, 2)?),
        Tracker::new(SurpriseCoverage::new(criteria.profile(), SurpriseKind::Distance, "fc1", 5)?),
        Tracker::patterns(&layout, 2)?,
        Tracker::clusters(&layout, "fc1", 0.5)?,
        Tracker::covariance(&layout)?,
    ] {
        tracker.add(outputs.activations()?)?;
        assert!(tracker.coverage().value() > 0.0, "{}", tracker.name());
    }
    let mut suite = Suite::new(Tracker::new(BoundaryCoverage::upper(&ranges, 0.0)?))?;
    suite.add(outputs.activations()?)?;
    assert_eq!(suite.rank().len(), 6);
    Ok(())
}

#[test]
fn training_and_hardening() -> Result<()> {
    let (train, test) = (open("train")?, open("test")?);
    let trainer =
        Trainer::new(Architecture::LeNet1).epochs(10).batch(8).learning_rate(0.01).random_seed(1);
    let original = trainer.train(train.as_ref(), &mut |_| {})?;
    let (current, found) =
        (CurrentModel::new(&original), campaign(&original, train.as_ref())?.run(&mut |_| {})?);
    let hardener = Hardener::new(&current, train.as_ref(), test.as_ref())
        .steps(2)
        .batch(8)
        .tries(2)
        .findings(&found);
    let hardener =
        hardener.attack(Attack::new(Method::Fgsm, Norm::Linf, 0.1)?, 4).learning_rate(1e-4);
    let hardened =
        hardener.generator(RandomSearch::new(Transforms::standard())).run(&mut |_| {})?;

    let judge = Judge::new(&original, test.as_ref(), &mut |_| {})?
        .sample(6, Pick::Stratified)
        .eps(0.01)?
        .random_seed(1);
    let measure = |(arm, model): (Arm, &Network)| {
        judge.measure(
            arm,
            model,
            |data, on_event| campaign(model, data)?.run(on_event),
            &mut |_| {},
        )
    };
    let arms = [(Arm::Original, &original), (Arm::Hardened, &hardened)].map(measure);
    let standings = Standings::new(arms.into_iter().collect::<Result<_>>()?)?;
    assert!(!standings.helped && standings.html(&[], "compat")?.contains("compat"));
    Ok(())
}

#[test]
fn robustness_and_data() -> Result<()> {
    let (model, data, key, folder) =
        (model()?, open("test")?, RngKey::new(0), io(tempfile::tempdir())?);
    let (loaded, labels) = (data.load(&[0, 1])?, [0, 1]);
    let attack = Attack::new(Method::Pgd, Norm::Linf, 1.0)?.steps(20).restarts(1).stop_early(true);
    assert_eq!(
        attack.run(&model, loaded.images(), &labels, key)?.outcomes(),
        [AttackOutcome::Broken; 2]
    );
    let smallest = Attack::unbounded(Method::DeepFool, Norm::L2)?;
    assert_eq!(
        smallest.evaluate(&model, data.as_ref(), key, &mut |_, _| Ok(()))?.correct,
        data.len()
    );
    let clever = Clever::new(Norm::L2, 2.0)?.sampling(5, 2)?.rivals(1);
    assert!(
        clever.scores(&model, loaded.images(), key)?[0].score > 0.0
            && model.log10_lipschitz_bound()? > 0.0
    );
    let logits = model.logits(loaded.images())?;
    assert_eq!(DefenceMetrics::new(&logits, &logits, &labels)?.cav.value, Some(0.0));

    let path = folder.path().join("table.csv");
    io(std::fs::write(&path, "x,y\n1,9\n2,4\n3,1\n"))?;
    let (table, correlator) =
        (Table::open(path)?, Correlator::new(key).resamples(0).families(["a", "b", "c"]));
    let tau = correlator.correlate(&table.numbers("x")?, &table.numbers("y")?)?.kendall;
    assert_eq!(
        (tau.map(|tau| tau.value), holm(&[Some(0.25); 2])),
        (Some(-1.0), vec![Some(0.5); 2])
    );

    let images = folder.path().join("images");
    write_png(images.join("one.png"), data.shape(), loaded.images().image(0))?;
    ContactSheet::new(loaded.images().clone(), 2)?.save(images.join("sheet.png"))?;
    assert_eq!(
        Reader::new().shape(data.shape()).open(images)?.load(&[0])?.images().image(0),
        loaded.images().image(0)
    );
    Ok(())
}
