use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::{Coverage, Feedback, Fingerprint, Generator, NO_ANSWER, NOTHING};
use serde::{Deserialize, Serialize};

use super::finding::{ADVERSARY, Finding};
use crate::detection::{DetectionOracle, Precision};
use crate::statistics::{median, wilson_interval};
use crate::{Preprocessing, Share, Testimony, TimeSpent};

/// How many severities the survival curve has.
const SURVIVAL_STEPS: u8 = 10;

/// A campaign in numbers.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// False if it was stopped with budget and seeds left.
    pub finished: bool,
    /// Images that the model got right and that were searched.
    pub seeds: usize,
    /// Images looked at to choose seeds. The rest of the data was not needed.
    #[serde(default)]
    pub examined: usize,
    /// Those of them that were set aside because they already failed.
    pub misclassified: usize,
    /// Those of them that were set aside because they could not be read.
    pub skipped: usize,
    /// Passes of one image through the model during the search; a backward pass counts as one more.
    pub queries: usize,
    /// Images run through the model to choose seeds.
    pub seed_queries: usize,
    /// Images run through the model to shrink findings.
    pub shrink_queries: usize,
    /// Passes of one image through a surrogate, forward or backward.
    pub surrogate_passes: usize,
    /// How long searching and shrinking took, summed over resumptions and shards.
    pub search_seconds: f64,
    /// Where the time went.
    pub time: TimeSpent,
    /// Seeds of which a changed copy was run. A small budget does not reach them all.
    pub tried_seeds: usize,
    /// Unbroken seeds for which the gate turned away more failing mutants than it passed of any kind.
    #[serde(default)]
    pub blocked_seeds: usize,
    /// Seeds with at least one finding, of any generator.
    pub broken_seeds: usize,
    /// Wilson's 95% interval for their share of the tried seeds, taking those as a random sample.
    pub broken_interval: [f64; 2],
    /// Seeds with a finding that is [confirmed](Finding::is_confirmed).
    #[serde(default)]
    pub confirmed_seeds: usize,
    /// The same figures without the adversarial search: the headline. There are none if that was all.
    #[serde(default)]
    pub everyday: Option<Everyday>,
    /// How a detector failed, if the model is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detection: Option<Failures>,
    /// Who was asked about the findings.
    #[serde(default)]
    pub witness: Option<Testimony>,
    /// Findings on which it has no verdict, because it gets their seeds wrong.
    #[serde(default)]
    pub missed_by_witness: usize,
    /// Findings that a person has marked as no longer showing their labels.
    #[serde(default)]
    pub marked_findings: usize,
    /// What was tested, if the run was told.
    #[serde(default)]
    pub tested: Option<Tested>,
    /// Findings: at most one for each seed and generator.
    pub findings: usize,
    /// Those for which a model gave a NaN or infinity, and no class.
    #[serde(default)]
    pub nan_findings: usize,
    /// Whether the model gave every seed and mutant one class, with no labels to bear that out.
    #[serde(default)]
    pub one_answer: bool,
    /// Whether findings were shrunk.
    pub shrunk: bool,
    /// The name of the oracle.
    pub oracle: String,
    /// The least similarity that passed the gate.
    pub similarity_threshold: f32,
    /// What each generator did.
    pub generators: Vec<GeneratorSummary>,
    /// The tried seeds that no conditions broke, up to each severity. Empty if none were searched.
    #[serde(default)]
    pub survival: Vec<Survival>,
    /// What each guide, and each watched criterion, reached.
    pub guides: Vec<GuideSummary>,
    /// Findings by cause, the commonest first.
    pub causes: Vec<Cause>,
    /// Findings by true and predicted class, the commonest first.
    pub confusions: Vec<Confusion>,
    /// The model's fingerprint.
    pub model: String,
    /// How images were made ready for it, if the run was told.
    #[serde(default)]
    pub preprocessing: Option<Preprocessing>,
    /// A hash of the findings and of how much was covered. Equal runs have equal digests.
    pub digest: String,
    /// What a reader of these numbers should know, a sentence each.
    pub warnings: Vec<String>,
}

/// One generator's part in a campaign.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GeneratorSummary {
    /// Its name.
    pub name: String,
    /// Queries spent on its mutants.
    pub queries: usize,
    /// Mutants that became parents.
    pub kept: usize,
    /// Mutants that would have been recorded, had they passed the gate.
    pub rejected: usize,
    /// Seeds that it broke.
    pub broken_seeds: usize,
    /// The median [distance](Finding::distance) of its findings, if it has any.
    pub median_l2: Option<f64>,
    /// The greatest severity that it searched, if it has such a scale.
    #[serde(default)]
    pub max_severity: Option<f32>,
    /// Its findings that are [confirmed](Finding::is_confirmed).
    #[serde(default)]
    pub confirmed_seeds: usize,
    /// If it is adversarial, its findings that still fail as JPEG of quality 90.
    #[serde(default)]
    pub survive_jpeg: Option<usize>,
}

impl GeneratorSummary {
    /// As [`Finding::is_adversarial`].
    pub fn is_adversarial(&self) -> bool {
        self.name == ADVERSARY
    }
}

/// What changes that images meet by themselves have broken. Findings that a person has marked do not count.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Everyday {
    /// Seeds with such a finding.
    pub broken_seeds: usize,
    /// Wilson's 95% interval for their share of the tried seeds.
    pub broken_interval: [f64; 2],
    /// Those with a confirmed one.
    pub confirmed_seeds: usize,
}

/// A detector's findings by their kind. Those that a person has marked do not count.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failures {
    /// The tried seeds that are objects. Each of the others is the rest of an image.
    pub objects: usize,
    /// Objects that are no longer found.
    pub lost: usize,
    /// Objects that are taken for another class.
    pub misnamed: usize,
    /// Confident detections of nothing.
    pub imagined: usize,
}

impl Failures {
    pub(crate) fn new(objects: usize, findings: &[Finding]) -> Self {
        let count = |kind| {
            let answered = findings.iter().filter(|own| !own.marked && own.predicted != NO_ANSWER);
            answered
                .filter(|own| {
                    [own.seed.label(), own.predicted].map(|class| class == NOTHING) == kind
                })
                .count()
        };
        Self {
            objects,
            lost: count([false, true]),
            misnamed: count([false, false]),
            imagined: count([true, false]),
        }
    }
}

/// A model and its data, as their user knows them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tested {
    /// The model's file.
    pub model: String,
    /// The data's.
    pub data: String,
    /// The model's accuracy on up to 500 clean images, if they have labels.
    pub clean: Option<Share>,
    /// A detector's precision on the images of its check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
}

/// One point of the survival curve. A longer search could only lower it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survival {
    /// From 0 to the greatest that was searched.
    pub severity: f32,
    /// The tried seeds with no finding of that [severity](Finding::severity) or less.
    pub seeds: usize,
    /// Their share of all tried seeds.
    pub share: f64,
}

/// One guide's part in a campaign. One that counts no coverage has no figures.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GuideSummary {
    /// Its name.
    pub name: String,
    /// False if it was only watched.
    pub steers: bool,
    /// What the seeds alone covered.
    pub from_seeds: Option<Coverage>,
    /// What seeds and gate-passing mutants covered together.
    pub at_end: Option<Coverage>,
    /// The same for each layer, by name.
    pub layers: Vec<(String, Coverage)>,
}

/// The findings that need the same kinds of change.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// As [`Finding::cause`].
    pub cause: String,
    /// How many there are.
    pub findings: usize,
}

/// The findings that take one class for another.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Confusion {
    /// Their seeds' class.
    pub label: usize,
    /// The class that they were taken for: in a disagreement, by the model that changed its answer.
    pub predicted: usize,
    /// How many there are.
    pub findings: usize,
}

impl GuideSummary {
    pub(crate) fn update(&mut self, feedback: &dyn Feedback) {
        (self.at_end, self.layers) = (feedback.coverage(), feedback.coverage_by_layer());
    }
}

impl Summary {
    pub(crate) fn is_of_detector(&self) -> bool {
        self.oracle == DetectionOracle::NAME
    }

    pub(crate) fn set_aside(&mut self, seeds: usize, misclassified: usize, skipped: usize) {
        (self.seed_queries, self.misclassified, self.skipped) =
            (seeds + misclassified, misclassified, skipped);
    }

    pub(crate) fn add_generator(&mut self, generator: &dyn Generator) {
        let (name, max_severity) = (generator.name().into(), generator.max_severity());
        self.generators.push(GeneratorSummary {
            name,
            max_severity,
            ..GeneratorSummary::default()
        });
    }

    pub(crate) fn add_guide(&mut self, feedback: &dyn Feedback, steers: bool) {
        let from_seeds = feedback.coverage();
        self.guides.push(GuideSummary {
            name: feedback.name(),
            steers,
            from_seeds,
            at_end: from_seeds,
            layers: Vec::new(),
        });
    }

    /// Works out all that follows from the findings and the guides' figures.
    pub(crate) fn tally(&mut self, findings: &[Finding]) {
        self.findings = findings.len();
        let seeds = |counts: &dyn Fn(&Finding) -> bool| {
            BTreeSet::from_iter(
                findings.iter().filter(|own| counts(own)).map(|own| own.seed.index()),
            )
            .len()
        };
        (self.broken_seeds, self.confirmed_seeds) =
            (seeds(&|_| true), seeds(&Finding::is_confirmed));
        let is_asked = self.witness.as_ref().is_some_and(|own| own.present);
        self.missed_by_witness = findings
            .iter()
            .filter(|own| is_asked && own.witness.is_none() && own.predicted != NO_ANSWER)
            .count();
        self.marked_findings = findings.iter().filter(|own| own.marked).count();
        let broken_seeds = seeds(&|own| !own.is_adversarial() && !own.marked);
        self.everyday = self.generators.iter().any(|own| !own.is_adversarial()).then(|| Everyday {
            broken_seeds,
            broken_interval: wilson_interval(broken_seeds, self.tried_seeds),
            confirmed_seeds: seeds(&|own| !own.is_adversarial() && own.is_confirmed()),
        });
        self.broken_interval = wilson_interval(self.broken_seeds, self.tried_seeds);
        self.examined = self.seed_queries + self.skipped;
        for generator in &mut self.generators {
            let own = findings.iter().filter(|finding| finding.generator == generator.name);
            generator.confirmed_seeds = own.clone().filter(|own| own.is_confirmed()).count();
            let distances: Vec<_> = own.map(Finding::distance).collect();
            (generator.broken_seeds, generator.median_l2) = (distances.len(), median(distances));
        }
        let most = self.generators.iter().filter_map(|own| own.max_severity).reduce(f32::max);
        let severities = most.into_iter().flat_map(|most| {
            (1..=SURVIVAL_STEPS).map(move |step| most * f32::from(step) / f32::from(SURVIVAL_STEPS))
        });
        let survival = |severity: f32| {
            let broken = seeds(&|own| {
                !own.marked && own.severity().is_some_and(|own| own <= severity * 1.0001)
            });
            let seeds = self.tried_seeds.saturating_sub(broken);
            Survival { severity, seeds, share: seeds as f64 / self.tried_seeds.max(1) as f64 }
        };
        self.survival = severities.map(survival).collect();
        let causes = commonest_first(findings.iter().map(Finding::cause));
        self.causes =
            causes.map(|(cause, findings)| Cause { cause: cause.into(), findings }).collect();
        let pairs = findings.iter().map(|finding| (finding.seed.label(), finding.taken_for()));
        let (nans, pairs): (Vec<_>, Vec<_>) = pairs.partition(|&(_, class)| class == NO_ANSWER);
        self.nan_findings = nans.len();
        self.confusions =
            commonest_first(pairs.into_iter().filter(|(label, class)| label != class))
                .map(|((label, predicted), findings)| Confusion { label, predicted, findings })
                .collect();

        // A stored run is checked against its digest, so none of these texts may change.
        let mut digest = Fingerprint::of("findings");
        for Finding { seed, predicted, generator, mutant, .. } in findings {
            digest = digest
                .and(format!("{} {} {predicted} {generator}", seed.index(), seed.label()))
                .and(mutant);
        }
        for guide in &self.guides {
            if let Some(coverage) = guide.at_end {
                digest = digest.and(format!("{} {coverage}", guide.name));
            }
        }
        self.digest = digest.to_string();
    }
}

fn commonest_first<T: Ord>(items: impl Iterator<Item = T>) -> impl Iterator<Item = (T, usize)> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.into_iter()
}
