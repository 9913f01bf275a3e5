use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::{Coverage, Feedback, Fingerprint, NO_ANSWER};
use serde::{Deserialize, Serialize};

use super::finding::Finding;
use crate::statistics::{median, wilson_interval};
use crate::{Preprocessing, TimeSpent};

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
    /// Seeds with at least one finding: the headline.
    pub broken_seeds: usize,
    /// Wilson's 95% interval for their share of the tried seeds, taking those as a random sample.
    pub broken_interval: [f64; 2],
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
    pub(crate) fn set_aside(&mut self, seeds: usize, misclassified: usize, skipped: usize) {
        (self.seed_queries, self.misclassified, self.skipped) =
            (seeds + misclassified, misclassified, skipped);
    }

    pub(crate) fn add_generator(&mut self, name: &str) {
        self.generators.push(GeneratorSummary { name: name.into(), ..GeneratorSummary::default() });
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
        self.broken_seeds =
            BTreeSet::from_iter(findings.iter().map(|finding| finding.seed.index())).len();
        self.broken_interval = wilson_interval(self.broken_seeds, self.tried_seeds);
        self.examined = self.seed_queries + self.skipped;
        for generator in &mut self.generators {
            let own = findings.iter().filter(|finding| finding.generator == generator.name);
            let distances: Vec<_> = own.map(Finding::distance).collect();
            (generator.broken_seeds, generator.median_l2) = (distances.len(), median(distances));
        }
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
