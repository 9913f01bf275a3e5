//! What is asked of the findings once a search has ended, so that none of it can steer the search.

use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::{NO_ANSWER, Result, RngKey, Sight, Trial};
use cagfuzz_transforms::Conditions;

use super::examiner::Examiner;
use super::rounds::Search;
use crate::{Event, Finding, OnEvent, Witness};

/// The severity at which `jpeg_compression` has quality 90.
const QUALITY_90: f32 = 10.0 / 75.0;

impl Search<'_> {
    pub(crate) fn review(
        &mut self,
        witness: Option<&Witness>,
        on_event: &mut OnEvent<'_>,
    ) -> Result<()> {
        if !self.results.summary().finished {
            return Ok(());
        }
        for place in 0..self.parts.generators.len() {
            self.results.record.summary.generators[place].survive_jpeg =
                self.survive_jpeg(place)?;
        }
        let verdicts = witness
            .filter(|own| own.testimony().present)
            .map(|own| self.verdicts(own, on_event))
            .transpose()?;
        self.results
            .testify(witness.map(|own| own.testimony().clone()), &verdicts.unwrap_or_default());
        Ok(())
    }

    /// How many findings of an adversarial generator still fail once they have been saved as JPEG.
    fn survive_jpeg(&self, place: usize) -> Result<Option<usize>> {
        let (results, jpeg) = (&self.results, "jpeg_compression".parse::<Conditions>()?);
        let generator = &results.summary().generators[place];
        if !generator.is_adversarial() {
            return Ok(None);
        }
        let examiner = Examiner { tapped: false, ..self.parts.examiner(&self.clock) };
        let own = Vec::from_iter(
            results.findings().iter().filter(|own| own.generator == generator.name).cloned(),
        );
        let mut survivors = 0;
        for findings in own.chunks(results.shape().batch_len()) {
            let saved = jpeg.render(
                &results.batch(findings, |own| &own.mutant)?,
                &[QUALITY_90],
                RngKey::new(0),
            )?;
            let rows = findings
                .iter()
                .map(|own| Trial::new(own.seed.index(), own.seed.label(), Some(place)));
            survivors += examiner
                .examine(rows.collect(), &saved, Vec::new())?
                .judgements
                .iter()
                .filter(|own| own.fails())
                .count();
        }
        Ok(Some(survivors))
    }

    /// A witness that misses the seed has nothing to say of its mutant. A NaN is wrong whatever the image shows.
    fn verdicts(&self, witness: &Witness, on_event: &mut OnEvent<'_>) -> Result<Vec<Option<bool>>> {
        let (results, mut verdicts) = (&self.results, Vec::new());
        let agrees = |findings: &[Finding], view: fn(&Finding) -> (&[u8], Option<&Sight>)| {
            let images = results.batch(findings, |own| view(own).0)?;
            let labels = Vec::from_iter(findings.iter().map(|own| own.seed.label()));
            witness.scores_with(
                &images,
                &labels,
                &Vec::from_iter(findings.iter().filter_map(|own| view(own).1)),
            )
        };
        // Several generators may have broken one seed.
        let (mut seen, mut seeds) = (BTreeSet::new(), BTreeMap::new());
        on_event(Event::Stage("Asking the witness"));
        for findings in results.findings().chunks(results.shape().batch_len()) {
            let new = Vec::from_iter(
                findings.iter().filter(|own| seen.insert(own.seed.index())).cloned(),
            );
            seeds.extend(
                new.iter()
                    .map(|own| own.seed.index())
                    .zip(agrees(&new, |own| (own.seed.image(), own.seed.sight()))?),
            );
            let verdict = |(own, score): (&Finding, f32)| {
                (seeds[&own.seed.index()] > 0.0 && own.predicted != NO_ANSWER)
                    .then_some(score > 0.0)
            };
            verdicts.extend(
                findings
                    .iter()
                    .zip(agrees(findings, |own| (&own.mutant, own.sight.as_ref()))?)
                    .map(verdict),
            );
            on_event(Event::Reading { done: verdicts.len(), total: results.findings().len() });
        }
        Ok(verdicts)
    }
}
