//! Two models on the same pixels.

use serde::Serialize;

use super::significance::{FALSE_ALARMS, bar, chance_of_losing};
use super::{Scores, Swept};

/// Another model, and how the one under test compares with it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Rival {
    /// Its own results.
    #[serde(flatten)]
    pub scores: Scores,
    /// Where the model under test is clearly worse, the clearest first: `clean`, `all conditions`, or one condition.
    pub worse_under: Vec<String>,
    /// Where it is clearly better.
    pub better_under: Vec<String>,
    /// The two on clean images, and then by condition and severity.
    pub pairs: Vec<Pair>,
    /// The images that it does worse on than this one. Those that it loses even when clean come first.
    pub worse_images: Vec<WorseImage>,
}

/// The two models at one condition and severity.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Pair {
    /// The condition, or `clean`.
    pub name: String,
    /// From 0 to 5.
    pub severity: f32,
    /// Images that only the other model gets right.
    pub lost: usize,
    /// Images that only the model under test gets right.
    pub gained: usize,
    /// McNemar's exact two-sided p-value, for this pair alone.
    pub p: f64,
}

/// An image that got worse.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct WorseImage {
    /// Its file.
    pub source: String,
    /// Whether only the other model gets it right when it is clean.
    pub lost_clean: bool,
    /// Its versions that only the other model gets right.
    pub lost: usize,
    /// Those that only the model under test gets right.
    pub gained: usize,
}

impl Swept {
    pub(super) fn rival(&self, rival: usize) -> Rival {
        let (plan, measures) = (&self.plan, self.plan.measures());
        let gap = |row| {
            Vec::from_iter(
                plan.tally(row, rival)
                    .into_iter()
                    .zip(plan.tally(row, 0))
                    .map(|(theirs, own)| theirs - own),
            )
        };
        let gaps = Vec::from_iter(self.answered().map(gap));
        let errors = Vec::from_iter(
            (0..measures.len())
                .map(|at| gaps.iter().map(|own| own[at] * own[at]).sum::<f64>().sqrt().max(1.0)),
        );
        // Were the models equally good, each image's gap could as well have had the other sign.
        let leads = |sign: &mut dyn FnMut() -> f64| {
            let mut sums = vec![0.0; measures.len()];
            for gap in &gaps {
                let sign = sign();
                sums.iter_mut().zip(gap).for_each(|(sum, own)| *sum += sign * own);
            }
            Vec::from_iter(sums.into_iter().zip(&errors).map(|(sum, error)| sum / error))
        };
        let bar = bar(FALSE_ALARMS / (plan.models.len() - 1) as f64, |rng| {
            leads(&mut || [-1.0, 1.0][rng.below(2)]).into_iter().fold(0.0, f64::max)
        });
        let [worse_under, better_under] = [1.0, -1.0].map(|sign| {
            let mut clear = Vec::from_iter(
                leads(&mut || sign).into_iter().zip(&measures).filter(|(lead, _)| *lead > bar),
            );
            clear.sort_by(|a, b| b.0.total_cmp(&a.0));
            clear.into_iter().map(|(_, name)| name.to_string()).collect()
        });

        let pair = |version| {
            let ((name, severity, _), [lost, gained]) =
                (plan.version(version), self.lost_and_gained([rival, version], [0, version]));
            let p = (2.0 * chance_of_losing(lost.max(gained), lost.min(gained))).min(1.0);
            Pair { name: name.into(), severity, lost, gained, p }
        };
        let worse = self.answered().map(|row| {
            let only = |one, other, version| {
                plan.credit(row, one, version) > plan.credit(row, other, version)
            };
            let [lost, gained] = [(rival, 0), (0, rival)].map(|(one, other)| {
                (0..plan.versions()).filter(|&version| only(one, other, version)).count()
            });
            WorseImage {
                source: row.sample.source.clone(),
                lost_clean: only(rival, 0, 0),
                lost,
                gained,
            }
        });
        let mut worse_images =
            Vec::from_iter(worse.filter(|own| own.lost_clean || own.lost > own.gained));
        worse_images.sort_by_key(|own| (!own.lost_clean, own.gained as isize - own.lost as isize));
        Rival {
            scores: self.scores(rival),
            worse_under,
            better_under,
            pairs: (0..plan.versions()).map(pair).collect(),
            worse_images,
        }
    }
}
