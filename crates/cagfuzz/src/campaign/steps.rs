//! Calls to a campaign's parts. Any part may be a user's own, so its answers are checked before they are used.

use cagfuzz_core::{
    Error, Generator, ImageBatch, Judgement, Mutants, NO_ANSWER, Outputs, Parents, Result, RngKey,
    Trial, Trials,
};
use cagfuzz_corpus::Corpus;
use cagfuzz_features::Gate;

use super::Campaign;
use crate::measure::run_model;
use crate::oracles::NO_ANSWER_MARGIN;

/// The mutants of one turn that are to be run, each with its parent and that parent's place in the queue.
pub(super) struct Brood {
    pub(super) picks: Vec<usize>,
    pub(super) parents: Parents,
    pub(super) mutants: Mutants,
    /// Of every row, if screening has already asked the gate.
    similarities: Option<Vec<f32>>,
}

impl Brood {
    /// How like its seed each of `rows` is.
    pub(super) fn similarities(&self, gate: &mut Gate, rows: &[usize]) -> Result<Vec<f32>> {
        match &self.similarities {
            Some(all) => Ok(rows.iter().map(|&row| all[row]).collect()),
            None => gate.similarities(
                &self.parents.seeds().select(rows),
                &self.mutants.images().select(rows),
            ),
        }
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
        let is_answered = |row| trials.predicted(row) != NO_ANSWER;
        let failure = Judgement::new(NO_ANSWER_MARGIN);
        let judge = || ask(&trials, is_answered, failure, |sound| self.oracle.judge(sound));
        let judgements = self.clock.time(|spent| &mut spent.model, judge)?;
        Ok((trials.judged(&judgements)?, judgements))
    }

    /// Whether a mutant may be recorded. A NaN is wrong for any label, so it needs no gate.
    pub(super) fn admits(&self, predicted: usize, similarity: f32) -> bool {
        predicted == NO_ANSWER || self.gate.passes(similarity)
    }
}

/// Asks a part about the sound rows alone, so that none need handle a NaN. The others get `instead`.
pub(super) fn ask<T: Clone>(
    trials: &Trials,
    is_sound: impl Fn(usize) -> bool,
    instead: T,
    part: impl FnOnce(&Trials) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let rows = trials.rows().len();
    let sound = Vec::from_iter((0..rows).filter(|&row| is_sound(row)));
    if sound.len() == rows {
        return part(trials);
    }
    let mut answers = vec![instead; rows];
    if !sound.is_empty() {
        let given = one_a_row("the oracle", part(&trials.select(&sound))?, sound.len())?;
        sound.into_iter().zip(given).for_each(|(row, answer)| answers[row] = answer);
    }
    Ok(answers)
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
