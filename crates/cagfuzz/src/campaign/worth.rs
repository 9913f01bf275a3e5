//! What the guides together make of a mutant.

use cagfuzz_core::{Feedback, NO_ANSWER, Result, Trials};

use super::Campaign;
use super::steps::{ask, one_a_row};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    Nothing,
    Keeping,
    ReplacingItsParent,
}

impl Campaign<'_> {
    /// What each row would be worth to `guides`.
    pub(super) fn gains(
        &self,
        guides: &[Box<dyn Feedback + '_>],
        trials: &Trials,
    ) -> Result<Vec<Worth>> {
        let gains = |sound: &Trials| {
            worths(guides.iter().map(|guide| (guide.gains(sound), false)), sound.rows().len())
        };
        self.clock.time(|spent| &mut spent.guides, || of_finite_rows(trials, gains))
    }

    /// Records the rows with every guide and watcher, and returns their worth to the guides.
    pub(super) fn commit(&mut self, trials: &Trials) -> Result<Vec<Worth>> {
        let commit_all = |sound: &Trials| {
            commit(&mut self.watched, sound).and_then(|_| commit(&mut self.guides, sound))
        };
        self.clock.time(|spent| &mut spent.guides, || of_finite_rows(trials, commit_all))
    }
}

fn of_finite_rows(
    trials: &Trials,
    part: impl FnOnce(&Trials) -> Result<Vec<Worth>>,
) -> Result<Vec<Worth>> {
    let activations = trials.outputs().activations().ok();
    let is_finite = |row: usize| {
        trials.predicted(row) != NO_ANSWER
            && activations.is_none_or(|all| all.slice(row..row + 1).check_finite().is_ok())
    };
    ask(trials, is_finite, Worth::Nothing, part)
}

fn commit(guides: &mut [Box<dyn Feedback + '_>], trials: &Trials) -> Result<Vec<Worth>> {
    worths(
        guides.iter_mut().map(|guide| (guide.commit(trials), guide.replaces_parent())),
        trials.rows().len(),
    )
}

/// The best worth of each row, from each guide's gains and whether it replaces parents.
fn worths(
    by_guide: impl Iterator<Item = (Result<Vec<f64>>, bool)>,
    rows: usize,
) -> Result<Vec<Worth>> {
    let mut worths = vec![Worth::Nothing; rows];
    for (gains, replaces_parent) in by_guide {
        for (worth, gain) in worths.iter_mut().zip(one_a_row("a guide", gains?, rows)?) {
            if gain > 0.0 {
                *worth = (*worth).max(if replaces_parent {
                    Worth::ReplacingItsParent
                } else {
                    Worth::Keeping
                });
            }
        }
    }
    Ok(worths)
}
