//! What a campaign has found, kept up to date as it runs.

mod doubts;
mod finding;
mod summary;
mod turn;
mod wording;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use cagfuzz_core::{
    Coverage, Dataset, Feedback, ImageBatch, ImageShape, Model, NO_ANSWER, NOTHING, Outcome, Result,
};
use cagfuzz_corpus::Seed;
use cagfuzz_features::Gate;
use serde::{Deserialize, Serialize};

use crate::{Progress, Shard, Testimony};
pub use finding::{Finding, Unshrunk};
pub use summary::{
    Cause, Confusion, Everyday, Failures, GeneratorSummary, GuideSummary, Summary, Survival, Tested,
};
pub(crate) use turn::{Attempt, Shrinking, Spent, Turn};

/// The points that a timeline is thinned to, once it has twice as many.
const TIMELINE_POINTS: usize = 256;

/// What a campaign found.
#[derive(Debug, Clone)]
pub struct Results {
    pub(crate) record: Record,
    seeds: Vec<Seed>,
    findings: Vec<Finding>,
    broken: BTreeSet<usize>,
}

/// All of the results but their pixels.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) summary: Summary,
    pub(crate) shape: ImageShape,
    pub(crate) classes: usize,
    pub(crate) class_names: BTreeMap<usize, String>,
    pub(crate) calibration: Vec<f32>,
    pub(crate) shard: Shard,
    /// Whether every image of the data had a label.
    pub(crate) labelled: bool,
    /// The warnings that came from the caller, and not from the figures.
    pub(crate) notes: Vec<String>,
    pub(crate) tried: BTreeSet<usize>,
    /// By seed: its failing mutants that the gate turned away, less the mutants that it passed.
    #[serde(default)]
    pub(crate) turned_away: BTreeMap<usize, isize>,
    /// Whether the time limit ended the shrinking of some findings.
    #[serde(default)]
    pub(crate) shrinking_cut_short: bool,
    /// The witness's, by seed and generator.
    #[serde(default)]
    pub(crate) verdicts: BTreeMap<usize, BTreeMap<String, bool>>,
    pub(crate) timeline: Vec<Moment>,
}

/// How things stood after a round.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Moment {
    pub(crate) round: usize,
    pub(crate) queries: usize,
    pub(crate) broken_seeds: usize,
    pub(crate) findings: usize,
    /// One for each guide.
    pub(crate) coverage: Vec<Option<f64>>,
}

impl Record {
    pub(crate) fn new(
        model: &dyn Model,
        data: &dyn Dataset,
        gate: &Gate,
        oracle: &str,
        shard: Shard,
    ) -> Self {
        let summary = Summary {
            similarity_threshold: gate.threshold(),
            model: model.fingerprint().to_string(),
            oracle: oracle.into(),
            ..Summary::default()
        };
        Self {
            summary,
            shape: model.input_shape(),
            classes: model.classes(),
            class_names: (0..model.classes())
                .filter_map(|class| Some((class, data.class_name(class)?.into())))
                .collect(),
            calibration: gate.calibration().into(),
            shard,
            labelled: (0..data.len()).all(|index| data.label(index).is_some()),
            notes: Vec::new(),
            tried: BTreeSet::new(),
            turned_away: BTreeMap::new(),
            shrinking_cut_short: false,
            verdicts: BTreeMap::new(),
            timeline: Vec::new(),
        }
    }
}

impl Results {
    /// The numbers.
    pub fn summary(&self) -> &Summary {
        &self.record.summary
    }

    /// The findings, in the order that they were found.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The seeds, broken or not.
    pub fn seeds(&self) -> &[Seed] {
        &self.seeds
    }

    /// The shape of every seed and mutant.
    pub fn shape(&self) -> ImageShape {
        self.record.shape
    }

    /// The number of the model's classes.
    pub fn classes(&self) -> usize {
        self.record.classes
    }

    /// The headings of the other columns that the seeds' manifest has.
    pub fn columns(&self) -> BTreeSet<&str> {
        self.seeds
            .iter()
            .flat_map(|seed| seed.sample().columns.keys())
            .map(String::as_str)
            .collect()
    }

    /// A class's name in the data, or else `class N`. No answer is `NaN`.
    pub fn class_name(&self, class: usize) -> String {
        match self.record.class_names.get(&class) {
            Some(name) => name.clone(),
            None if [NO_ANSWER, NOTHING].contains(&class) => Finding::class_number(class),
            None => format!("class {class}"),
        }
    }

    pub(crate) fn new(mut record: Record, seeds: Vec<Seed>, mut findings: Vec<Finding>) -> Self {
        for finding in &mut findings {
            finding.witness = record
                .verdicts
                .get(&finding.seed.index())
                .and_then(|own| own.get(&finding.generator))
                .copied();
        }
        record.summary.seeds = seeds.len();
        let broken = findings.iter().map(|finding| finding.seed.index()).collect();
        Self { record, seeds, findings, broken }
    }

    /// With what its caller knows of the set-up.
    #[cfg(feature = "store")]
    pub(crate) fn noting(mut self, setup: &crate::Setup) -> Self {
        self.record.notes.clone_from(&setup.warnings);
        self.record.summary.preprocessing.clone_from(&setup.preprocessing);
        self.record.summary.tested.clone_from(&setup.tested);
        self.tally();
        self
    }

    /// Takes a witness's `verdicts` on the findings, in place of any before.
    pub(crate) fn testify(&mut self, testimony: Option<Testimony>, verdicts: &[Option<bool>]) {
        (self.record.summary.witness, self.record.verdicts) = (testimony, BTreeMap::new());
        for (number, finding) in self.findings.iter_mut().enumerate() {
            finding.witness = verdicts.get(number).copied().flatten();
            let own = finding.witness.map(|verdict| (finding.generator.clone(), verdict));
            self.record.verdicts.entry(finding.seed.index()).or_default().extend(own);
        }
        self.record.verdicts.retain(|_, own| !own.is_empty());
        self.tally();
    }

    /// Marks the findings with these numbers as no longer showing their labels.
    #[cfg(feature = "store")]
    pub(crate) fn mark(&mut self, numbers: &[usize]) {
        numbers.iter().for_each(|&number| self.findings[number].marked = true);
        self.tally();
    }

    /// Gives each seed the sample that `named` has for it, and says whether any differed.
    #[cfg(feature = "store")]
    pub(crate) fn rename(&mut self, named: impl Fn(usize) -> cagfuzz_core::Sample) -> bool {
        let differs = self.seeds.iter().any(|seed| *seed.sample() != named(seed.index()));
        for seed in self.seeds.iter_mut().chain(self.findings.iter_mut().map(|own| &mut own.seed)) {
            *seed = seed.clone().with_sample(named(seed.index()));
        }
        differs
    }

    /// One image of each of `findings`, as a batch.
    pub(crate) fn batch<'f>(
        &self,
        findings: &'f [Finding],
        image: impl Fn(&'f Finding) -> &'f [u8],
    ) -> Result<ImageBatch> {
        ImageBatch::new(self.shape(), findings.iter().flat_map(image).copied().collect())
    }

    pub(crate) fn add_turn(&mut self, generator: usize, spent: Spent, turn: Turn) {
        let Turn { attempts, findings, shrinking } = turn;
        let count = |wanted| attempts.iter().filter(|own| own.outcome == wanted).count();
        let summary = &mut self.record.summary;
        summary.queries += spent.queries;
        summary.surrogate_passes += spent.surrogate_passes;
        summary.shrink_queries += shrinking.queries;
        let own = &mut summary.generators[generator];
        own.queries += spent.queries;
        own.kept += count(Outcome::Kept);
        own.rejected += count(Outcome::Rejected);
        self.record.shrinking_cut_short |= shrinking.cut_short;
        for Attempt { seed, changed, fails, passed_gate, .. } in attempts {
            if changed || fails {
                self.record.tried.insert(seed);
                *self.record.turned_away.entry(seed).or_default() +=
                    if passed_gate { -1 } else { isize::from(fails) };
            }
        }
        self.broken.extend(findings.iter().map(|finding| finding.seed.index()));
        self.findings.extend(findings);
    }

    pub(crate) fn end_round<'f>(
        &mut self,
        round: usize,
        took: Duration,
        feedbacks: impl Iterator<Item = &'f (dyn Feedback + 'f)>,
    ) {
        let Record { summary, timeline, .. } = &mut self.record;
        summary.search_seconds += took.as_secs_f64();
        if timeline.len() >= 2 * TIMELINE_POINTS {
            let spacing = summary.queries.div_ceil(TIMELINE_POINTS);
            timeline.dedup_by(|later, earlier| later.queries - earlier.queries < spacing);
        }
        timeline.push(Moment {
            round,
            queries: summary.queries,
            broken_seeds: self.broken.len(),
            findings: self.findings.len(),
            coverage: feedbacks.map(|feedback| feedback.coverage().map(Coverage::value)).collect(),
        });
    }

    pub(crate) fn progress(&self, budget: Option<usize>) -> Progress {
        Progress {
            budget,
            queries: self.summary().queries,
            seeds: self.seeds.len(),
            broken_seeds: self.broken.len(),
        }
    }

    /// Brings the summary up to date with the campaign's guides.
    pub(crate) fn conclude<'f>(
        &mut self,
        finished: bool,
        feedbacks: impl Iterator<Item = &'f (dyn Feedback + 'f)>,
    ) {
        let summary = &mut self.record.summary;
        summary.finished = finished;
        summary
            .guides
            .iter_mut()
            .zip(feedbacks)
            .for_each(|(guide, feedback)| guide.update(feedback));
        self.tally();
    }

    pub(crate) fn tally(&mut self) {
        let Record {
            summary,
            notes,
            tried,
            turned_away,
            shrinking_cut_short,
            calibration,
            classes,
            labelled,
            ..
        } = &mut self.record;
        summary.tried_seeds = tried.len();
        let is_blocked =
            |(seed, more): &(&usize, &isize)| **more > 0 && !self.broken.contains(seed);
        summary.blocked_seeds = turned_away.iter().filter(is_blocked).count();
        summary.one_answer = *classes > 1
            && !(*labelled && summary.oracle == "label")
            && !summary.is_of_detector()
            && self.findings.is_empty()
            && self.seeds.windows(2).all(|pair| pair[0].label() == pair[1].label())
            && self.seeds.len() > 1;
        summary.tally(&self.findings);
        let objects = self
            .seeds
            .iter()
            .filter(|own| own.label() != NOTHING && tried.contains(&own.index()))
            .count();
        summary.detection =
            summary.is_of_detector().then(|| Failures::new(objects, &self.findings));
        summary.warnings = [notes.clone(), summary.doubts()].concat();
        if *shrinking_cut_short {
            summary.warnings.push("The time ran out before the last findings were fully shrunk, so their causes may name more changes than they need.".into());
        }
        if Gate::is_capped(calibration, summary.similarity_threshold) {
            summary.warnings.push(format!("Images of different classes look much alike to the gate, so it cannot tell whether a mutant keeps its label. Its threshold is held at {}: look at the pictures.", summary.similarity_threshold));
        }
    }

    /// The seeds of which a changed copy was run.
    pub(crate) fn tried_seeds(&self) -> impl Iterator<Item = &Seed> {
        self.seeds.iter().filter(|seed| self.record.tried.contains(&seed.index()))
    }

    /// Those of them that have no finding.
    pub(crate) fn survivors(&self) -> impl Iterator<Item = usize> {
        self.tried_seeds().map(Seed::index).filter(|seed| !self.broken.contains(seed))
    }
}
