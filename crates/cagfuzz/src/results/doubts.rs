//! What a run does and does not show.

use super::summary::Summary;

/// Under this many queries a seed, a search has hardly begun.
const THIN_BUDGET: usize = 10;
/// Under this many, no search has been made at all.
const LEAST_BUDGET: usize = 3;
/// A gate is as good as closed if it turns away this many mutants for each one that is recorded.
const CLOSED_GATE: usize = 9;

const ONE_ANSWER: &str = "the model gave every seed and mutant one class, as a model with the wrong preprocessing does. Test it with labels, or on images of several classes.";

impl Summary {
    /// Why the run does not show that at most the share `most` of its seeds break, unless it does.
    ///
    /// A seed that was not tried, or that the gate blocked, may be one that breaks.
    pub fn why_above(&self, most: f64) -> Option<String> {
        // The slack keeps a rate that was typed as a percentage from failing by its rounding.
        let exceeds = |seeds: usize| seeds as f64 > most * self.seeds as f64 + 1e-9;
        let (untried, percent) = (self.seeds - self.tried_seeds, (most * 100.0) as f32);
        if exceeds(self.broken_seeds) {
            Some(format!("more than {percent}% of the seeds broke."))
        } else if self.tried_seeds == 0 {
            Some("nothing was tested, since no mutant differed from its seed.".into())
        } else if exceeds(self.broken_seeds + untried) {
            Some(format!(
                "{untried} seeds were not tried, so more than {percent}% may break. Raise the budget, or the limits of the changes."
            ))
        } else if exceeds(self.broken_seeds + untried + self.blocked_seeds) {
            Some(format!(
                "the gate kept {} seeds from being tested, so more than {percent}% may break. Lower the similarity, or the limits of the changes.",
                self.blocked_seeds
            ))
        } else if self.one_answer {
            Some(ONE_ANSWER.into())
        } else if exceeds(self.seeds)
            && self.queries < LEAST_BUDGET * (self.seeds - self.broken_seeds)
        {
            Some(format!(
                "{} queries are too few to show that of {} seeds. Raise the budget, or take fewer seeds.",
                self.queries, self.seeds
            ))
        } else {
            self.closed_gate()
        }
    }

    /// The cause, if the gate passed next to nothing.
    pub(crate) fn closed_gate(&self) -> Option<String> {
        let rejected: usize = self.generators.iter().map(|own| own.rejected).sum();
        let recorded = self.findings + self.generators.iter().map(|own| own.kept).sum::<usize>();
        (rejected > CLOSED_GATE * recorded && rejected >= self.tried_seeds).then(|| {
            format!(
                "the gate turned away {rejected} mutants and passed {recorded}, so next to nothing was tested. Lower the similarity, or the limits of the changes."
            )
        })
    }

    /// The warnings that follow from the figures.
    pub(super) fn doubts(&self) -> Vec<String> {
        let Self { seeds, tried_seeds, broken_seeds, queries, nan_findings, .. } = *self;
        let mut doubts = Vec::new();
        if !self.finished {
            doubts.push("This run was stopped early; the same command resumes it.".into());
        } else if broken_seeds < seeds && queries < THIN_BUDGET * seeds {
            doubts.push(format!("{queries} queries are few for {seeds} seeds, of which {tried_seeds} were tried at all. A seed that did not break is not shown to be robust: raise the budget, or take fewer seeds."));
        }
        doubts.extend(self.closed_gate().map(|cause| format!("This run shows little: {cause}")));
        doubts.extend(self.one_answer.then(|| format!("This run shows little: {ONE_ANSWER}")));
        if nan_findings > 0 {
            doubts.push(format!("For {nan_findings} finding(s) the output is a NaN or infinity, and no class. Look for a division by zero or an overflow in the model."));
        }
        doubts
    }
}
