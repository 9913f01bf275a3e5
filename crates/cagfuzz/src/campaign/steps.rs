//! Calls to a campaign's parts. Any part may be a user's own, so its answers are checked before they are used.

use cagfuzz_core::{
    Error, Generator, ImageBatch, Judgement, Mutants, Outputs, Parents, Result, RngKey, Trial,
    Trials,
};
use cagfuzz_corpus::Corpus;
use cagfuzz_features::Gate;

use super::Campaign;
use crate::measure::run_model;

/// The mutants of one turn that are to be run, each with its parent and that parent's place in the queue.
pub(super) struct Brood {
    pub(super) picks: Vec<usize>,
    pub(super) parents: Parents,
    pub(super) mutants: Mutants,
    /// Of every row, if screening has already asked the gate.
    similarities: Option<Vec<f32>>,
}

impl Brood {
    /// Those of `rows` that pass the gate, with their similarities.
    pub(super) fn passing(&self, gate: &mut Gate, rows: &[usize]) -> Result<Vec<(usize, f32)>> {
        let similarities = match &self.similarities {
            Some(all) => rows.iter().map(|&row| all[row]).collect(),
            None => gate.similarities(
                &self.parents.seeds().select(rows),
                &self.mutants.images().select(rows),
            )?,
        };
        Ok(rows
            .iter()
            .copied()
            .zip(similarities)
            .filter(|&(_, similarity)| gate.passes(similarity))
            .collect())
    }
}

impl Campaign<'_> {
    pub(super) fn generate(
        &mut self,
        generator: usize,
        corpus: &mut Corpus,
        picks: &[usize],
        key: RngKey,
    ) -> Result<Brood> {
        let (made, run) = (self.screen.made, self.screen.run);
        let picks: Vec<_> =
            picks.iter().flat_map(|&pick| std::iter::repeat_n(pick, made)).collect();
        let parents = corpus.visit(&picks, key)?;
        let mutants = self
            .clock
            .time(|spent| &mut spent.generators, || self.generators[generator].mutate(&parents))?;
        check_mutants(self.generators[generator].as_ref(), parents.seeds(), &mutants)?;
        if made == run {
            return Ok(Brood { picks, parents, mutants, similarities: None });
        }
        let similarities = self.clock.time(
            |spent| &mut spent.gate,
            || self.gate.similarities(parents.seeds(), mutants.images()),
        )?;
        let mut rows = Vec::new();
        for siblings in Vec::from_iter(0..picks.len()).chunks_mut(made) {
            siblings.sort_by(|&a, &b| similarities[b].total_cmp(&similarities[a]));
            rows.extend_from_slice(&siblings[..run]);
        }
        Ok(Brood {
            picks: rows.iter().map(|&row| picks[row]).collect(),
            parents: parents.select(&rows),
            mutants: mutants.select(&rows),
            similarities: Some(rows.iter().map(|&row| similarities[row]).collect()),
        })
    }

    /// Runs the model, and asks the oracle.
    pub(super) fn try_out(
        &self,
        rows: Vec<Trial>,
        images: &ImageBatch,
        tapped: bool,
    ) -> Result<(Trials, Vec<Judgement>)> {
        self.judge(Trials::new(rows, images.clone(), self.run_model(images, tapped)?)?)
    }

    pub(super) fn run_model(&self, images: &ImageBatch, tapped: bool) -> Result<Outputs> {
        self.clock.time(|spent| &mut spent.model, || run_model(self.model, images, tapped))
    }

    pub(super) fn judge(&self, trials: Trials) -> Result<(Trials, Vec<Judgement>)> {
        let judgements =
            self.clock.time(|spent| &mut spent.model, || self.oracle.judge(&trials))?;
        Ok((trials.judged(&judgements)?, judgements))
    }
}

pub(crate) fn check_mutants(
    generator: &dyn Generator,
    seeds: &ImageBatch,
    mutants: &Mutants,
) -> Result<()> {
    let images = mutants.images();
    if (images.len(), images.shape()) == (seeds.len(), seeds.shape()) {
        return Ok(());
    }
    Err(Error::invalid(format!("generator `{}` made {images:?} from {seeds:?}", generator.name())))
}

pub(super) fn one_a_row<T>(part: &str, answers: Vec<T>, rows: usize) -> Result<Vec<T>> {
    if answers.len() != rows {
        return Err(Error::invalid(format!(
            "{part} gave {} answers for {rows} rows",
            answers.len()
        )));
    }
    Ok(answers)
}
