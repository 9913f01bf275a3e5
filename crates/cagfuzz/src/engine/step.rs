//! The loop's body, which campaigns and hardening share.

use cagfuzz_core::{Fate, Generator, Mutants, Outcome, Parents, Result, Trial, Truth};
use cagfuzz_corpus::Seed;

use super::examiner::{Examined, Examiner, check_mutants, moved_truths};

/// Decides what becomes of a step's mutants.
pub(crate) trait Keeper {
    /// The rows that are worth a query, unless all are.
    fn screen(
        &mut self,
        _parents: &Parents,
        _mutants: &Mutants,
        _truths: &[Truth],
    ) -> Result<Option<Vec<usize>>> {
        Ok(None)
    }

    /// The seed of each row. Only a detector's are needed.
    fn seeds(&self) -> Vec<&Seed> {
        Vec::new()
    }

    /// Records what it wants of the rows that were run, and says what became of each.
    fn record(
        &mut self,
        parents: &Parents,
        mutants: &Mutants,
        examined: &Examined,
    ) -> Result<Vec<Outcome>>;
}

/// One mutant of each parent by the generator at `place`, from its making to its record.
pub(crate) fn step(
    examiner: Examiner<'_>,
    (place, generator): (usize, &mut dyn Generator),
    mut parents: Parents,
    keeper: &mut dyn Keeper,
) -> Result<Vec<Outcome>> {
    // Generate mutants.
    let mutate = || generator.mutate_against(&parents, examiner.oracle);
    let mut mutants = examiner.clock.time(|spent| &mut spent.generators, mutate)?;
    check_mutants(generator, parents.seeds(), &mutants)?;
    let mut truths = moved_truths(generator, keeper.seeds().into_iter(), &mutants)?;
    if let Some(rows) = keeper.screen(&parents, &mutants, &truths)? {
        truths = rows.iter().filter_map(|&row| truths.get(row).cloned()).collect();
        (parents, mutants) = (parents.select(&rows), mutants.select(&rows));
    }

    // Run the model, and ask the oracle.
    let rows = parents
        .visits()
        .iter()
        .map(|visit| Trial::new(visit.parent.seed, visit.label, Some(place)));

    let examined = examiner.examine(rows.collect(), mutants.images(), truths)?;

    // Failure or gain? Gate, and record.
    let outcomes = keeper.record(&parents, &mutants, &examined)?;

    // Let the generator learn.
    let fate = |(row, &outcome): (usize, &Outcome)| {
        Fate::new(outcome, examined.judgements[row].margin, examined.readings[row].rival)
    };
    let fates = Vec::from_iter(outcomes.iter().enumerate().map(fate));
    examiner
        .clock
        .time(|spent| &mut spent.generators, || generator.observe(&parents, &mutants, &fates));
    Ok(outcomes)
}
