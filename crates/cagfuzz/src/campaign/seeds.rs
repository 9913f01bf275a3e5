//! Choosing seeds: images that the model gets right.

use std::collections::BTreeMap;

use cagfuzz_core::{Dataset, Error, Result, RngKey, Trial, Trials, confidence, predicted_class};
use cagfuzz_corpus::Seed;

use super::Campaign;
use crate::measure::load;
use crate::{Event, OnEvent};

/// Which images become seeds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pick {
    /// Random ones, as nearly as possible the same number from each class.
    Stratified,
    /// The first ones in the data set.
    First,
}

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

impl Campaign<'_> {
    /// Also commits the seeds to the guides, so that mutants must add to what the seeds reach.
    pub(super) fn choose_seeds(&mut self, on_event: &mut OnEvent<'_>) -> Result<Chosen> {
        let mut strata =
            strata(self.data, self.pick, RngKey::new(self.random_seed).purpose("seeds"));
        let wanted = self.seeds.min(self.data.len());
        let mut chosen = Chosen::default();
        loop {
            let count = (wanted - chosen.seeds.len()).min(self.data.shape().batch_len());
            let drawn: BTreeMap<usize, usize> =
                (0..count).map_while(|_| draw(&mut strata)).collect();
            if drawn.is_empty() {
                break;
            }
            let right =
                self.try_images(&Vec::from_iter(drawn.keys().copied()), &mut chosen, on_event)?;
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
        on_event: &mut OnEvent<'_>,
    ) -> Result<Vec<usize>> {
        let loaded = load(self.data, indices, on_event)?;
        let outputs = self.run_model(loaded.images(), self.needs_taps())?;
        let rows = loaded.indices().iter().zip(outputs.logits().iter());
        let rows = rows.map(|(&index, logits)| {
            let label = self.data.label(index).filter(|_| self.oracle.uses_labels());
            Trial::new(self.data.position(index), label.unwrap_or(predicted_class(logits)), None)
        });
        let (tried, judgements) =
            self.judge(Trials::new(rows.collect(), loaded.images().clone(), outputs)?)?;

        let is_right = |&row: &usize| {
            tried.predicted(row) == tried.rows()[row].label && !judgements[row].fails()
        };
        let rows = Vec::from_iter((0..tried.rows().len()).filter(is_right));
        let right = tried.select(&rows);
        self.commit(&right)?;
        for (row, trial) in right.rows().iter().enumerate() {
            chosen.seeds.push(
                Seed::new(trial.seed, trial.label, right.images().image(row), right.margin(row))
                    .with_confidence(confidence(right.outputs().logits().row(row), trial.label)),
            );
        }
        chosen.misclassified += tried.rows().len() - right.rows().len();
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
