use cagfuzz::{Campaign, Dataset, Gate, MemoryDataset, Pick, Result, Results};

use crate::parts::{Brighter, Drift, Pixels, data, images};

fn choose(data: &dyn Dataset, seeds: usize, pick: Pick) -> Result<Results> {
    let model = Brighter::default();
    let campaign = Campaign::new(&model, data, Gate::new(Pixels::default(), -1.0)?);
    campaign.generator(Drift("drift")).queries(1).seeds(seeds).pick(pick).run(&mut |_| {})
}

fn seeds_of(results: &Results) -> Vec<(usize, usize)> {
    let mut seeds: Vec<_> =
        results.seeds().iter().map(|seed| (seed.index(), seed.label())).collect();
    seeds.sort_unstable();
    seeds
}

#[test]
fn the_first_right_answers_become_seeds_and_wrong_ones_are_counted() -> Result<()> {
    let data =
        data(&[([9, 1], 1), ([9, 1], 0), ([1, 9], 0), ([1, 9], 1), ([1, 9], 0), ([1, 9], 1)])?;
    let results = choose(&data, 2, Pick::First)?;
    assert_eq!(seeds_of(&results), [(1, 0), (3, 1)]);
    assert_eq!((results.summary().misclassified, results.summary().seed_queries), (2, 4));
    Ok(())
}

#[test]
fn stratified_seeds_are_even_even_if_one_class_is_rare_and_often_wrong() -> Result<()> {
    let data =
        data(&[vec![([9, 1], 0); 400], vec![([9, 1], 1); 30], vec![([1, 9], 1); 12]].concat())?;
    for (wanted, of_the_rare_class) in [(20, 10), (100, 12)] {
        let seeds = seeds_of(&choose(&data, wanted, Pick::Stratified)?);
        assert_eq!(
            (seeds.len(), seeds.iter().filter(|seed| seed.1 == 1).count()),
            (wanted, of_the_rare_class)
        );
    }
    Ok(())
}

#[test]
fn an_unlabelled_image_takes_the_models_own_answer() -> Result<()> {
    let data = MemoryDataset::unlabelled(images(&[[9, 1], [1, 9]])?);
    assert_eq!(seeds_of(&choose(&data, 5, Pick::Stratified)?), [(0, 0), (1, 1)]);
    Ok(())
}

#[test]
fn data_that_gives_no_seeds_is_explained() -> Result<()> {
    for (rows, cause) in
        [([([9, 1], 1)], "there are no seeds"), ([([9, 1], 2)], "the data has a class 2")]
    {
        let message = choose(&data(&rows)?, 1, Pick::First).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    Ok(())
}
