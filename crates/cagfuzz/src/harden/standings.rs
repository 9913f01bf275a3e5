use cagfuzz_core::{Error, Result};
use serde::Serialize;
use statrs::distribution::{Binomial, DiscreteCDF};

use super::assessor::{Arm, Measured, Standing};

/// Each way has this much of a two-sided 5% test.
const SIGNIFICANCE: f64 = 0.025;

/// The models side by side, and what follows.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Standings {
    /// Whether clearly more images survive with the hardened model than with the original and with any control.
    pub helped: bool,
    /// What follows, a sentence each.
    pub verdict: Vec<String>,
    /// Each model's figures.
    pub arms: Vec<Standing>,
}

impl Arm {
    /// Its name in a table.
    pub fn name(self) -> &'static str {
        match self {
            Self::Original => "original",
            Self::Hardened => "hardened",
            Self::Control => "control",
            Self::Augmented => "random augmentation",
        }
    }
}

impl Standings {
    /// Compares what one [`Assessor`](super::Assessor) measured, which includes the original and the hardened model.
    pub fn new(arms: Vec<Standing>) -> Result<Self> {
        let find = |arm| arms.iter().find(|standing| standing.arm == arm);
        let (Some(original), Some(hardened)) = (find(Arm::Original), find(Arm::Hardened)) else {
            return Err(Error::invalid("a verdict needs the original and the hardened model"));
        };
        if let Some(untried) =
            arms.iter().map(|standing| standing.untried).max().filter(|&untried| untried > 0)
        {
            let verdict = vec![format!(
                "There is no verdict: a campaign did not reach {untried} of its images. Raise its budget, or take fewer."
            )];
            return Ok(Self { helped: false, verdict, arms });
        }
        if arms.iter().any(|standing| standing.closed_gate) {
            let verdict = vec![
                "There is no verdict: the gate turned away nearly every mutant of a campaign. Lower the similarity.".into(),
            ];
            return Ok(Self { helped: false, verdict, arms });
        }
        let baselines = Vec::from_iter([Some(original), find(Arm::Control)].into_iter().flatten());
        let helped = baselines.iter().all(|baseline| clearly_more(hardened, baseline));
        let counts = Vec::from_iter(
            baselines.iter().map(|own| format!("{} with the {}", own.survivors, own.arm.name())),
        )
        .join(" and ");
        let (survivors, images) = (hardened.survivors, hardened.survival.images);
        let outcome = if helped {
            "Hardening helped"
        } else {
            "Hardening did not help, as far as this can tell"
        };
        let mut verdict = vec![format!(
            "{outcome}: {survivors} of {images} images survive a fresh campaign, against {counts}."
        )];
        verdict.push(match find(Arm::Augmented) {
            Some(random) if clearly_more(hardened, random) => format!(
                "It did better than random augmentation, with which {} survive.",
                random.survivors
            ),
            Some(random) if clearly_more(random, hardened) => {
                format!("Random augmentation did better: with that, {} survive.", random.survivors)
            }
            Some(random) => format!(
                "It did no better than random augmentation, with which {} survive.",
                random.survivors
            ),
            None => {
                "Without controls, this cannot tell the mutants' part from that of more training."
                    .into()
            }
        });
        if let Some(change) = hardened.cav.filter(|change| change.interval[1] < 0.0) {
            verdict.push(format!("It cost {:.2} points of clean accuracy.", -100.0 * change.value));
        }
        verdict.extend(hardened.warnings.iter().cloned());
        Ok(Self { helped, verdict, arms })
    }

    /// A row of names, and then a row for each measure, with its interval.
    #[doc(hidden)]
    pub fn table(&self) -> Vec<Vec<String>> {
        type Cell = fn(&Standing) -> String;
        let rows: [(&str, Cell); 9] = [
            ("", |own| own.arm.name().into()),
            ("clean accuracy (%)", |own| cell(Some(own.accuracy), 100.0, 2)),
            ("images that survive", |own| cell(Some(own.survival), own.survival.images as f64, 0)),
            ("PGD accuracy (%)", |own| cell(Some(own.pgd_accuracy), 100.0, 1)),
            ("CAV (points)", |own| cell(own.cav, 100.0, 2)),
            ("CRR (%)", |own| cell(own.crr, 100.0, 2)),
            ("CSR (%)", |own| cell(own.csr, 100.0, 2)),
            ("CCV", |own| cell(own.ccv, 1.0, 3)),
            ("COS", |own| cell(own.cos, 1.0, 4)),
        ];
        Vec::from(rows.map(|(name, cell)| {
            std::iter::once(name.into()).chain(self.arms.iter().map(cell)).collect()
        }))
    }

    /// A page that needs no other file. `notes` go under the table, and `command` at the end.
    #[cfg(feature = "store")]
    pub fn html(&self, notes: &[String], command: &str) -> Result<String> {
        let context = serde_json::json!({"standings": self, "table": self.table(), "notes": notes, "command": command});
        crate::page(include_str!("page.html"), context)
    }
}

fn cell(measured: Option<Measured>, scale: f64, decimals: usize) -> String {
    measured.map_or("-".into(), |Measured { value, interval: [low, high], .. }| {
        format!(
            "{:.decimals$} ({:.decimals$} to {:.decimals$})",
            scale * value,
            scale * low,
            scale * high
        )
    })
}

/// McNemar's exact test, on the images that survive with one model and not with the other.
fn clearly_more(one: &Standing, other: &Standing) -> bool {
    let [won, lost] = [(one, other), (other, one)]
        .map(|(a, b)| a.survived.difference(&b.survived).count() as u64);
    Binomial::new(0.5, won + lost).is_ok_and(|chance| chance.cdf(lost) < SIGNIFICANCE)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    fn standing(arm: Arm, survived: Range<usize>) -> Standing {
        let share = Measured::share(survived.len(), 100);
        let [cav, crr, csr, ccv, cos] = [None; 5];
        Standing {
            arm,
            accuracy: share,
            survivors: survived.len(),
            untried: 0,
            warnings: Vec::new(),
            survival: share,
            pgd_accuracy: share,
            cav,
            crr,
            csr,
            ccv,
            cos,
            closed_gate: false,
            survived: survived.collect(),
        }
    }

    #[test]
    fn a_gain_must_pass_the_sign_test_against_the_control_too() {
        // Five gains and no loss have a chance of 1 in 32, and six of 1 in 64.
        for (hardened, control, helped) in [
            (0..15, 0..10, false),
            (0..16, 0..10, true),
            (0..40, 0..38, false),
            (4..20, 0..10, false),
        ] {
            let arms = vec![
                standing(Arm::Original, 0..10),
                standing(Arm::Hardened, hardened),
                standing(Arm::Control, control),
            ];
            let standings = Standings::new(arms).unwrap();
            assert_eq!(
                (standings.helped, standings.verdict[0].starts_with("Hardening helped")),
                (helped, helped)
            );
        }
    }
}
