//! What a campaign's feedbacks together make of a mutant.

use cagfuzz_core::{Feedback, Result, Trials};

use super::examiner::{ask, is_answered, one_a_row};

/// Those that steer, which are its guides, and those that are only watched.
#[derive(Default)]
pub(crate) struct Feedbacks<'a> {
    pub(crate) guides: Vec<Box<dyn Feedback + 'a>>,
    pub(crate) watched: Vec<Box<dyn Feedback + 'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    Nothing,
    Keeping,
    ReplacingItsParent,
}

impl<'a> Feedbacks<'a> {
    /// The guides first.
    pub(crate) fn all(&self) -> impl Iterator<Item = &(dyn Feedback + 'a)> {
        self.guides.iter().chain(&self.watched).map(Box::as_ref)
    }

    pub(crate) fn need_taps(&self) -> bool {
        self.all().any(|feedback| feedback.needs_activations())
    }

    /// What each row would be worth to the guides, and to the watched.
    pub(super) fn gains(&self, trials: &Trials) -> Result<[Vec<Worth>; 2]> {
        let [guided, watched] = [&self.guides, &self.watched].map(|some| {
            of_finite_rows(trials, |sound| {
                worths(some.iter().map(|own| (own.gains(sound), false)), sound.rows().len())
            })
        });
        Ok([guided?, watched?])
    }

    /// Records the rows with all, and returns their worth to the guides.
    pub(super) fn commit(&mut self, trials: &Trials) -> Result<Vec<Worth>> {
        of_finite_rows(trials, |sound| {
            commit(&mut self.watched, sound).and_then(|_| commit(&mut self.guides, sound))
        })
    }
}

fn of_finite_rows(
    trials: &Trials,
    part: impl FnOnce(&Trials) -> Result<Vec<Worth>>,
) -> Result<Vec<Worth>> {
    let activations = trials.outputs().activations().ok();
    let is_finite = |row: usize| {
        is_answered(trials, row)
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
