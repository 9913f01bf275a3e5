//! A campaign's main results in plain words, for the terminal and the report alike.
#![cfg(feature = "store")]

use serde::Serialize;

use super::{Everyday, Failures, GeneratorSummary, Summary};

/// A sentence each, in the order of a user's questions.
#[derive(Serialize)]
pub(crate) struct Headlines {
    pub(crate) tested: Option<String>,
    pub(crate) everyday: Vec<String>,
    pub(crate) adversarial: Option<String>,
}

impl Summary {
    pub(crate) fn headlines(&self) -> Headlines {
        let tested = self.tested.as_ref().map(|own| {
            let (model, data) =
                (if own.model.is_empty() { "The model" } else { &own.model }, &own.data);
            if let Some(precision) = own.precision {
                return format!(
                    "{model} has {precision} on a sample of {data} with {} objects.",
                    precision.objects
                );
            }
            own.clean.map_or(format!("{model} was tested on {data}, with no labels."), |clean| {
                format!("{model} gets {clean} of the clean images of {data} right.")
            })
        });
        let mut everyday = Vec::from_iter(self.everyday.iter().map(|own| self.everyday(own)));
        everyday.extend(self.detection.as_ref().map(|Failures { objects, lost, misnamed, imagined }| {
            format!("Of {objects} objects that it found, {lost} were lost and {misnamed} misnamed. In {imagined} of {} images it came to see something where there is nothing.", self.tried_seeds - objects)
        }));
        if !self.survival.is_empty() {
            let points = self
                .survival
                .iter()
                .skip(1)
                .step_by(2)
                .map(|own| format!("{:.0}% up to {}", 100.0 * own.share, own.severity));
            everyday.push(format!(
                "Seeds that survive the conditions, by severity: {}.",
                Vec::from_iter(points).join(", ")
            ));
        }
        let untried = self.seeds - self.tried_seeds;
        everyday
            .extend((untried > 0).then(|| {
                format!("Another {untried} seeds were not tried, and count neither way.")
            }));
        everyday.extend((self.marked_findings > 0).then(|| {
            format!(
                "{} findings are marked as wrongly labelled, and are left out.",
                self.marked_findings
            )
        }));
        let missed = Some(self.missed_by_witness).filter(|&missed| missed > 0);
        let missed = missed.map(|missed| {
            format!(" It gets the seed itself wrong for {missed} of {} findings.", self.findings)
        });
        everyday
            .extend(self.witness.as_ref().map(|own| own.to_string() + &missed.unwrap_or_default()));
        Headlines {
            tested,
            everyday,
            adversarial: self
                .generators
                .iter()
                .find(|own| own.is_adversarial())
                .map(|own| self.adversarial(own)),
        }
    }

    fn confirms(&self, seeds: usize) -> String {
        let is_present = self.witness.as_ref().is_some_and(|own| own.present);
        if is_present { format!(" The witness confirms {seeds} of them.") } else { String::new() }
    }

    fn everyday(
        &self,
        &Everyday { broken_seeds, broken_interval, confirmed_seeds }: &Everyday,
    ) -> String {
        let ([low, high], tried) = (broken_interval.map(|share| 100.0 * share), self.tried_seeds);
        let share = 100.0 * broken_seeds as f64 / tried.max(1) as f64;
        format!(
            "Everyday changes broke {broken_seeds} of {tried} seeds ({share:.1}%; 95% interval {low:.1} to {high:.1}).{}",
            self.confirms(confirmed_seeds)
        )
    }

    fn adversarial(&self, own: &GeneratorSummary) -> String {
        let jpeg = own.survive_jpeg.filter(|_| own.broken_seeds > 0).map(|survivors| {
            format!(" {survivors} of its findings still fail as JPEG of quality 90.")
        });
        format!(
            "The AEG, an adversarial attack that nearly every model yields to, broke {} of {} seeds.{}{}",
            own.broken_seeds,
            self.tried_seeds,
            self.confirms(own.confirmed_seeds),
            jpeg.unwrap_or_default()
        )
    }
}
