use std::collections::BTreeSet;

use cagfuzz_core::{
    Coverage, Feedback, Fingerprint, Generator, ImageShape, Model, Outcome, Recipe,
};
use cagfuzz_corpus::{Ancestor, Seed};
use cagfuzz_features::Gate;
use serde::Serialize;

use crate::Progress;

/// Under this many queries a seed, a search has hardly begun.
const THIN_BUDGET: usize = 10;

/// A mutant that passed the gate and that the oracle called a failure.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    /// The image that it was made from.
    pub seed: Seed,
    /// Its pixels, of shape [`Results::shape`].
    pub mutant: Vec<u8>,
    /// The class that the model gave it.
    pub predicted: usize,
    /// The logit of the seed's label minus the best other.
    pub margin: f32,
    /// The gate's similarity between it and its seed.
    pub similarity: f32,
    /// The name of the generator that made it.
    pub generator: String,
    /// What [`Generator::replay`] needs to make it again.
    pub recipe: Recipe,
    /// Its descent, from the seed to its parent.
    pub lineage: Vec<Ancestor>,
}

/// A campaign in numbers.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Images that the model got right and that were searched.
    pub seeds: usize,
    /// Images set aside, while choosing seeds, because the model got them wrong.
    pub misclassified: usize,
    /// Images set aside, while choosing seeds, because they could not be read.
    pub skipped: usize,
    /// Images run through the model to choose seeds.
    pub seed_queries: usize,
    /// Passes of one image through the model during the search; a backward pass counts as one more.
    pub queries: usize,
    /// Seeds that at least one mutant was made from. A small budget does not reach them all.
    pub tried_seeds: usize,
    /// Seeds with at least one finding: the headline.
    pub broken_seeds: usize,
    /// Findings: at most one for each seed and generator.
    pub findings: usize,
    /// The least similarity that passed the gate.
    pub similarity_threshold: f32,
    /// What each generator did.
    pub generators: Vec<GeneratorSummary>,
    /// What each guide reached.
    pub guides: Vec<GuideSummary>,
    /// The model's fingerprint.
    pub model: String,
    /// A hash of the findings and of how much was covered. Equal runs have equal digests.
    pub digest: String,
    /// What a reader of these numbers should know, a sentence each.
    pub warnings: Vec<String>,
}

/// One generator's part in a campaign.
#[derive(Debug, Clone, Default, Serialize)]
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
}

/// One guide's part in a campaign. Both figures are `None` for a guide that counts no cells.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GuideSummary {
    /// Its name.
    pub name: String,
    /// What the seeds alone covered.
    pub from_seeds: Option<Coverage>,
    /// What seeds and gate-passing mutants covered together.
    pub at_end: Option<Coverage>,
}

/// One generator's part of a round: each mutant's seed and outcome, and the findings.
pub(crate) struct Turn {
    pub(crate) seeds: Vec<usize>,
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) findings: Vec<Finding>,
}

/// What a campaign found.
#[derive(Debug, Clone)]
pub struct Results {
    shape: ImageShape,
    summary: Summary,
    findings: Vec<Finding>,
    tried: BTreeSet<usize>,
    broken: BTreeSet<usize>,
}

impl Results {
    /// The numbers.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The findings, in the order that they were found.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The shape of every seed and mutant.
    pub fn shape(&self) -> ImageShape {
        self.shape
    }

    /// Adds to the summary's warnings, so that it is written with the run.
    pub fn warn(&mut self, warning: impl Into<String>) {
        self.summary.warnings.push(warning.into());
    }

    pub(crate) fn new(
        model: &dyn Model,
        gate: &Gate,
        generators: &[Box<dyn Generator + '_>],
        guides: &[Box<dyn Feedback + '_>],
    ) -> Self {
        let generators = generators.iter().map(|generator| GeneratorSummary {
            name: generator.name().to_owned(),
            ..GeneratorSummary::default()
        });
        let guides = guides.iter().map(|guide| GuideSummary {
            name: guide.name(),
            from_seeds: guide.coverage(),
            at_end: None,
        });
        let summary = Summary {
            similarity_threshold: gate.threshold(),
            generators: generators.collect(),
            guides: guides.collect(),
            model: model.fingerprint().to_string(),
            ..Summary::default()
        };
        Self {
            shape: model.input_shape(),
            summary,
            findings: Vec::new(),
            tried: BTreeSet::new(),
            broken: BTreeSet::new(),
        }
    }

    pub(crate) fn count_seeds(&mut self, seeds: usize, misclassified: usize, skipped: usize) {
        let summary = &mut self.summary;
        (summary.seeds, summary.misclassified, summary.skipped) = (seeds, misclassified, skipped);
        summary.seed_queries = seeds + misclassified;
    }

    pub(crate) fn record(&mut self, generator: usize, queries: usize, turn: Turn) {
        let Turn { seeds, outcomes, findings } = turn;
        self.tried.extend(seeds);
        self.summary.tried_seeds = self.tried.len();
        let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
        let own = &mut self.summary.generators[generator];
        own.queries += queries;
        own.kept += count(Outcome::Kept);
        own.rejected += count(Outcome::Rejected);
        own.broken_seeds += findings.len();
        self.broken.extend(findings.iter().map(|finding| finding.seed.index()));
        self.findings.extend(findings);
        self.summary.queries += queries;
        self.summary.findings = self.findings.len();
        self.summary.broken_seeds = self.broken.len();
    }

    pub(crate) fn progress(&self) -> Progress {
        let Summary { queries, seeds, broken_seeds, .. } = self.summary;
        Progress { queries, seeds, broken_seeds }
    }

    pub(crate) fn finish(mut self, guides: &[Box<dyn Feedback + '_>]) -> Self {
        let mut digest = Fingerprint::of("findings");
        for Finding { seed, predicted, generator, mutant, .. } in &self.findings {
            digest = digest
                .and(format!("{} {} {predicted} {generator}", seed.index(), seed.label()))
                .and(mutant);
        }
        for (summary, guide) in self.summary.guides.iter_mut().zip(guides) {
            summary.at_end = guide.coverage();
            if let Some(coverage) = summary.at_end {
                digest = digest.and(format!("{} {coverage}", summary.name));
            }
        }
        self.summary.digest = digest.to_string();
        let Summary { seeds, tried_seeds, broken_seeds, queries, .. } = self.summary;
        if broken_seeds < seeds && queries < THIN_BUDGET * seeds {
            self.warn(format!("{queries} queries are few for {seeds} seeds, of which {tried_seeds} were tried at all. A seed that did not break is not shown to be robust: raise the budget, or take fewer seeds."));
        }
        self
    }
}
