//! Runs the model, and asks the oracle what its outputs mean.

use cagfuzz_core::{
    Error, Generator, ImageBatch, Judgement, Model, Mutants, NO_ANSWER, Oracle, Outputs, Reading,
    Result, Sight, Trial, Trials, Truth,
};
use cagfuzz_corpus::Seed;

use crate::clock::Clock;
use crate::oracles::NO_ANSWER_MARGIN;
use crate::passes::run_model;

#[derive(Clone, Copy)]
pub(crate) struct Examiner<'a> {
    pub(crate) model: &'a dyn Model,
    pub(crate) oracle: &'a dyn Oracle,
    pub(crate) clock: &'a Clock,
    pub(crate) tapped: bool,
}

/// Trials, with the oracle's word on each row.
pub(crate) struct Examined {
    pub(crate) trials: Trials,
    pub(crate) judgements: Vec<Judgement>,
    pub(crate) readings: Vec<Reading>,
}

impl Examiner<'_> {
    /// A detector needs the `truths` of every row, and another model none.
    pub(crate) fn examine(
        self,
        rows: Vec<Trial>,
        images: &ImageBatch,
        truths: Vec<Truth>,
    ) -> Result<Examined> {
        self.judge(Trials::with_truths(rows, images.clone(), self.run(images)?, truths)?)
    }

    /// Examines would-be seeds, each with its position and any label from the data.
    pub(crate) fn examine_seeds(
        self,
        seeds: impl Iterator<Item = (usize, Option<usize>)>,
        images: &ImageBatch,
        truths: Vec<Truth>,
    ) -> Result<Examined> {
        let outputs = self.run(images)?;
        let trial =
            |((seed, label), outputs)| Trial::new(seed, self.oracle.label(label, outputs), None);
        let rows = seeds.zip(outputs.logits().iter()).map(trial).collect();
        self.judge(Trials::with_truths(rows, images.clone(), outputs, truths)?)
    }

    pub(super) fn run(self, images: &ImageBatch) -> Result<Outputs> {
        self.clock.time(|spent| &mut spent.model, || run_model(self.model, images, self.tapped))
    }

    fn judge(self, trials: Trials) -> Result<Examined> {
        let is_answered = |row| is_answered(&trials, row);
        let failure = Judgement::new(NO_ANSWER_MARGIN);
        let judge = || ask(&trials, is_answered, failure, |sound| self.oracle.judge(sound));
        let mut judgements = self.clock.time(|spent| &mut spent.model, judge)?;
        for (judgement, truth) in judgements.iter_mut().zip(trials.truths()) {
            judgement.sight.get_or_insert_with(|| Sight::unanswered(truth));
        }
        let read = |(row, &trial): (usize, &Trial)| match judgements
            .get(row)
            .and_then(|own| own.sight.as_ref())
        {
            _ if !is_answered(row) => Reading::new(NO_ANSWER, 0.0, trial.label),
            Some(sight) => Reading::new(sight.class, sight.confidence, sight.class),
            None => self.oracle.read(trial, trials.outputs().logits().row(row)),
        };
        let readings = trials.rows().iter().enumerate().map(read).collect();
        Ok(Examined { trials: trials.judged(&judgements)?, judgements, readings })
    }
}

/// Whether a row's outputs hold no NaN or infinity.
pub(super) fn is_answered(trials: &Trials, row: usize) -> bool {
    trials.outputs().logits().row(row).iter().all(|output| output.is_finite())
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

/// The objects of each of a detector's `seeds`, where its mutant has them.
pub(super) fn moved_truths<'s>(
    generator: &dyn Generator,
    seeds: impl Iterator<Item = &'s Seed>,
    mutants: &Mutants,
) -> Result<Vec<Truth>> {
    let unsaid = || {
        Error::Unsupported(format!(
            "generator `{}` does not say where it moves things, so it cannot test a detector",
            generator.name()
        ))
    };
    let each = seeds.zip(mutants.recipes()).map_while(|(seed, recipe)| {
        let (truth, motions) = (
            &seed.sight()?.truth,
            generator.motions(mutants.images().shape(), seed.image(), recipe),
        );
        Some(motions.map(|own| truth.after(own)).ok_or_else(unsaid))
    });
    each.collect()
}

pub(super) fn check_mutants(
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
