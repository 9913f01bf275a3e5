//! Choosing seeds: images that the model gets right.

use std::collections::BTreeMap;

use cagfuzz_core::{Dataset, Error, Result, RngKey};
use cagfuzz_corpus::Seed;

use super::examiner::Examined;
use super::limits::Limits;
use super::parts::Parts;
use crate::clock::Clock;
use crate::passes::load;
use crate::{Event, OnEvent, Pick};

/// The seeds, and what it took to find them.
#[derive(Default)]
pub(super) struct Chosen {
    pub(super) seeds: Vec<Seed>,
    pub(super) misclassified: usize,
    pub(super) skipped: usize,
}

/// Images that are drawn on together: one class, or all of the data.
#[derive(Default)]
struct Stratum {
    /// The next to try is last.
    untried: Vec<usize>,
    /// Those that are seeds or are being tried.
    taken: usize,
}

impl Parts<'_> {
    /// Also commits the seeds to the guides, so that mutants must add to what the seeds reach.
    pub(super) fn choose_seeds(
        &mut self,
        limits: &Limits,
        clock: &Clock,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Chosen> {
        on_event(Event::Stage("Choosing seeds"));
        let mut strata =
            strata(self.data, limits.pick, RngKey::new(limits.random_seed).purpose("seeds"));
        let wanted = limits.seeds.min(self.data.len());
        let mut chosen = Chosen::default();
        loop {
            let count = (wanted - chosen.seeds.len()).min(self.data.shape().batch_len());
            let drawn: BTreeMap<usize, usize> =
                (0..count).map_while(|_| draw(&mut strata)).collect();
            if drawn.is_empty() {
                break;
            }
            let right = self.try_images(
                &Vec::from_iter(drawn.keys().copied()),
                &mut chosen,
                clock,
                on_event,
            )?;
            for (index, &stratum) in &drawn {
                strata[stratum].taken -= usize::from(!right.contains(index));
            }
            on_event(Event::Reading { done: chosen.seeds.len(), total: wanted });
        }
        if chosen.seeds.is_empty() {
            return Err(Error::invalid(format!(
                "there are no seeds: the model gets {} images wrong and none right, and {} cannot be read; \
                 check the class numbers and the normalisation",
                chosen.misclassified, chosen.skipped
            )));
        }
        Ok(chosen)
    }

    /// Adds to `chosen` those of `indices` that the model gets right, and returns them.
    fn try_images(
        &mut self,
        indices: &[usize],
        chosen: &mut Chosen,
        clock: &Clock,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Vec<usize>> {
        let loaded = load(self.data, indices, on_event)?;
        let (data, images) = (self.data, loaded.images());
        let seeds = loaded.indices().iter().map(|&index| (data.position(index), data.label(index)));
        let truths = loaded.indices().iter().filter_map(|&index| data.truth(index)).collect();
        let Examined { trials, judgements, readings } =
            self.examiner(clock).examine_seeds(seeds, images, truths)?;

        let rows = Vec::from_iter((0..images.len()).filter(|&row| judgements[row].right));
        clock.time(|spent| &mut spent.guides, || self.feedbacks.commit(&trials.select(&rows)))?;
        chosen.seeds.extend(rows.iter().map(|&row| {
            let trial = trials.rows()[row];
            let seed =
                Seed::new(trial.seed, trial.label, images.image(row), judgements[row].margin)
                    .with_confidence(readings[row].confidence)
                    .with_sample(data.sample(loaded.indices()[row]));
            judgements[row].sight.clone().into_iter().fold(seed, Seed::with_sight)
        }));
        chosen.misclassified += images.len() - rows.len();
        chosen.skipped += loaded.skipped().len();
        Ok(rows.into_iter().map(|row| loaded.indices()[row]).collect())
    }
}

fn strata(data: &dyn Dataset, pick: Pick, key: RngKey) -> Vec<Stratum> {
    if pick == Pick::First {
        return vec![Stratum { untried: (0..data.len()).rev().collect(), taken: 0 }];
    }
    // Classes come in the order that the shuffle meets them, so that no class is favoured when
    // there are fewer seeds than classes.
    let mut places = BTreeMap::new();
    let mut strata: Vec<Stratum> = Vec::new();
    for index in key.rng().permutation(data.len()) {
        let place = *places.entry(data.label(index)).or_insert_with(|| {
            strata.push(Stratum::default());
            strata.len() - 1
        });
        strata[place].untried.push(index);
    }
    strata
}

/// The next image of the stratum that has given the fewest, and that stratum's place.
fn draw(strata: &mut [Stratum]) -> Option<(usize, usize)> {
    let open = strata.iter_mut().enumerate().filter(|(_, stratum)| !stratum.untried.is_empty());
    let (place, stratum) = open.min_by_key(|(_, stratum)| stratum.taken)?;
    stratum.taken += 1;
    Some((stratum.untried.pop()?, place))
}
