//! Measures a test set under several criteria, in one pass of the model.

use std::collections::HashSet;
use std::path::Path;

use cagfuzz_core::{Activations, Dataset, Model, Result, Sample};
use cagfuzz_coverage::{CriterionSpec, Ranked, Suite, Tracker};

use crate::passes::for_each_tapped;
use crate::sample_table::write_table;
use crate::{Criteria, OnEvent};

/// The coverage of a test set under several criteria, and optionally its inputs ranked by each.
#[derive(Debug)]
pub struct Survey {
    trackers: Vec<Tracker>,
    suites: Vec<Option<Suite>>,
    /// Each input's position in its data set, its name, and its predicted class.
    inputs: Vec<(usize, Sample, Option<usize>)>,
    training_classes: HashSet<usize>,
}

impl Survey {
    /// The start of what [`write_ranking`](Self::write_ranking) writes.
    #[doc(hidden)]
    pub const RANKING_HEADER: &str = "criterion,rank,index,predicted,gain,keep,surprise";

    /// Measures under each of `specs`, which `criteria` was prepared for.
    pub fn new(criteria: &Criteria, specs: &[CriterionSpec]) -> Result<Self> {
        Ok(Self {
            trackers: specs.iter().map(|spec| criteria.tracker(spec)).collect::<Result<_>>()?,
            suites: Vec::new(),
            inputs: Vec::new(),
            training_classes: criteria.profile().classes().iter().copied().collect(),
        })
    }

    /// Also ranks the inputs by each of `specs` that [can](CriterionSpec::ranks_inputs).
    pub fn ranking(criteria: &Criteria, specs: &[CriterionSpec]) -> Result<Self> {
        let suite = |spec: &CriterionSpec| {
            spec.ranks_inputs().then(|| spec.suite(criteria.profile())).transpose()
        };
        Ok(Self {
            suites: specs.iter().map(suite).collect::<Result<_>>()?,
            ..Self::new(criteria, specs)?
        })
    }

    /// Runs `model` on all of `data`. Labels are not used.
    pub fn of_model(
        mut self,
        model: &dyn Model,
        data: &dyn Dataset,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Self> {
        for_each_tapped(model, data, on_event, |indices, batch| {
            self.record(
                indices.iter().map(|&index| (data.position(index), data.sample(index))),
                batch,
            )
        })?;
        Ok(self)
    }

    /// Takes activations from any framework, and numbers their rows after the inputs so far.
    pub fn of_activations(self, activations: &Activations<'_>) -> Result<Self> {
        self.of_rows(activations, Sample::at)
    }

    /// The same, with the source of each row.
    pub(crate) fn of_rows(
        mut self,
        activations: &Activations<'_>,
        sample: impl Fn(usize) -> Sample,
    ) -> Result<Self> {
        let first = self.inputs.len();
        self.record(
            (first..first + activations.rows()).map(|row| (row, sample(row))),
            activations,
        )?;
        Ok(self)
    }

    fn record(
        &mut self,
        inputs: impl Iterator<Item = (usize, Sample)>,
        batch: &Activations<'_>,
    ) -> Result<()> {
        self.trackers.iter_mut().try_for_each(|tracker| tracker.add(batch))?;
        self.suites.iter_mut().flatten().try_for_each(|suite| suite.add(batch))?;
        let class = |row: usize| batch.predicted().map(|classes| classes[row]);
        self.inputs
            .extend(inputs.enumerate().map(|(row, (index, sample))| (index, sample, class(row))));
        Ok(())
    }

    /// How many inputs were measured.
    pub fn inputs(&self) -> usize {
        self.inputs.len()
    }

    /// How many of them have no surprise bucket, because no training input was given their class.
    pub fn of_unknown_class(&self) -> usize {
        let unknown = |class: &usize| {
            !self.training_classes.is_empty() && !self.training_classes.contains(class)
        };
        self.inputs.iter().filter_map(|&(_, _, class)| class).filter(unknown).count()
    }

    /// One tracker a spec, in their order.
    pub fn trackers(&self) -> &[Tracker] {
        &self.trackers
    }

    /// One ranking a spec, where there is one. [`Ranked::input`] counts the measured inputs only.
    pub fn rank(&self) -> Vec<Option<Vec<Ranked>>> {
        (0..self.trackers.len())
            .map(|index| Some(self.suites.get(index)?.as_ref()?.rank()))
            .collect()
    }

    /// Writes every ranking to one CSV file, with each input's position in its data set as `index`.
    /// Returns how many inputs each spec keeps.
    pub fn write_ranking(&self, path: impl AsRef<Path>) -> Result<Vec<Option<usize>>> {
        let rankings = self.rank();
        let rows = self.trackers.iter().zip(&rankings).flat_map(|(tracker, ranking)| {
            (1..).zip(ranking.iter().flatten()).map(
                |(rank, &Ranked { input, gain, keep, surprise, .. })| {
                    let (index, sample, predicted) = &self.inputs[input];
                    let predicted = predicted.map(|class| class.to_string()).unwrap_or_default();
                    let surprise = surprise.map(|score| score.to_string()).unwrap_or_default();
                    let [rank, index, gain] = [rank, *index, gain].map(|count| count.to_string());
                    (
                        vec![
                            tracker.name(),
                            rank,
                            index,
                            predicted,
                            gain,
                            keep.to_string(),
                            surprise,
                        ],
                        sample,
                    )
                },
            )
        });
        write_table(path.as_ref(), &Vec::from_iter(Self::RANKING_HEADER.split(',')), rows)?;
        let kept = |ranking: &Vec<Ranked>| ranking.iter().filter(|entry| entry.keep).count();
        Ok(rankings.iter().map(|ranking| ranking.as_ref().map(kept)).collect())
    }
}
