//! The names that the manual shows beyond its examples, called as a program would.

use cagfuzz::coverage::{CriterionSpec, Suite};
use cagfuzz::data::Reader;
use cagfuzz::torch::Loader;
use cagfuzz::{
    Campaign, Criteria, DeepFeatures, EvolutionSearch, GradientSearch, Model, RandomSearch, Result,
    SurrogateSearch, Survey, Transforms, calibrate_gate,
};

use crate::file;

#[test]
fn each_search_behind_a_calibrated_gate() -> Result<()> {
    let model = Loader::new().output(1).open(file("model.safetensors"))?;
    let data = Reader::new().open(file("test-images-idx3-ubyte.gz"))?;
    assert!(model.warnings().is_empty() && model.class_names().is_empty());
    assert!(model.log10_lipschitz_bound()? > 0.0);
    let gate = calibrate_gate(DeepFeatures::new(model.clone()), &model, &*data, 0, &mut |_| {})?;
    let new = || Campaign::new(&model, &*data, gate.clone()).seeds(2).queries(60);
    for campaign in [
        new().generator(RandomSearch::new(Transforms::standard())),
        new().generator(EvolutionSearch::new(Transforms::standard())),
        new().generator(GradientSearch::new(Transforms::standard(), &model)),
        new().generator(SurrogateSearch::new(Transforms::standard(), &model, vec![&model])?),
    ] {
        assert!((1..=60).contains(&campaign.run(&mut |_| {})?.summary().queries));
    }
    Ok(())
}

#[test]
fn coverage_of_a_model_and_of_its_activations() -> Result<()> {
    let model = Loader::new().open(file("model.safetensors"))?;
    let train = Reader::new().open(file("train-images-idx3-ubyte.gz"))?;
    let specs: [CriterionSpec; 2] = ["nbc".parse()?, "nc".parse()?];
    let criteria = Criteria::prepare(&specs, &model, &*train, &mut |_| {})?;
    let survey = Survey::ranking(&criteria, &specs)?.of_model(&model, &*train, &mut |_| {})?;
    assert_eq!(survey.trackers()[0].coverage().ratio(), Some(0.0));

    let outputs = model.tapped(train.load(&[0, 1, 2])?.images())?;
    let new = || specs[1].build(criteria.profile());
    let (mut added, mut restored, mut merged) = (new()?, new()?, new()?);
    added.add(outputs.activations()?)?;
    restored.restore_bytes(&added.to_bytes())?;
    merged.merge(&restored)?;
    assert!(merged.coverage() == added.coverage() && added.coverage().value() > 0.0);
    let mut suite = Suite::new(new()?)?;
    suite.add(outputs.activations()?)?;
    assert_eq!(suite.rank().len(), 3);
    Ok(())
}
