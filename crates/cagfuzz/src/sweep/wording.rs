//! A sweep's main results in plain words, for the terminal and the report alike.

use serde::Serialize;

use super::slices::LEAST_IMAGES;
use super::{Curves, Harm, Rival, Scores, Share, Slice, Summary};

const WORST_SHOWN: usize = 3;
const NAMES_SHOWN: usize = 4;

/// A sentence each.
#[derive(Serialize)]
pub(crate) struct Headlines {
    pub(crate) clean: String,
    /// The conditions that hurt most. There are none if none hurts clearly.
    pub(crate) worst: Vec<String>,
    pub(crate) others: Vec<String>,
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn whole(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub(super) fn listed(names: &[String]) -> String {
    let more = names
        .len()
        .checked_sub(NAMES_SHOWN)
        .filter(|&more| more > 0)
        .map(|more| format!(" and {more} more"));
    names[..names.len().min(NAMES_SHOWN)].join(", ") + &more.unwrap_or_default()
}

impl Summary {
    pub(crate) fn headlines(&self) -> Headlines {
        let Share { images, correct, accuracy, interval: [low, high] } = self.scores.clean;
        let clean = if let Some(own) = self.scores.precision {
            format!("On {images} clean images with {} objects, the model has {own}.", own.objects)
        } else if self.labelled {
            format!(
                "Clean accuracy is {}: {correct} of {images} images (95% interval {} to {}).",
                percent(accuracy),
                whole(low),
                whole(high)
            )
        } else {
            format!(
                "The {images} images have no labels, so accuracy here is the share that keep the model's answer for the clean image."
            )
        };
        let (clear, harmless): (Vec<_>, Vec<_>) =
            self.scores.ranking.iter().partition(|own| own.costs_from.is_some());
        let harmless = Vec::from_iter(harmless.iter().rev().map(|own| own.name.clone()));
        let mut others = if self.scores.precision.is_some() {
            self.weakest_objects()
        } else {
            vec![self.weakest_slice()]
        };
        others.extend(self.against.iter().map(|rival| self.comparison(rival)));
        others.extend(
            (!harmless.is_empty())
                .then(|| format!("No clear cost at any severity tried: {}.", listed(&harmless))),
        );
        others.extend(self.scores.mce.map(|mce| format!("Mean corruption error (mCE) is {mce:.1}. AlexNet's on ImageNet-C is 100, and lower is better.")));
        Headlines {
            clean,
            worst: clear.iter().take(WORST_SHOWN).filter_map(|harm| self.harm(harm)).collect(),
            others,
        }
    }

    fn harm(&self, Harm { name, .. }: &Harm) -> Option<String> {
        let first = self.scores.cells(name).find(|cell| cell.clearly_lower)?;
        let lowest = self.scores.cells(name).min_by(|a, b| a.value().total_cmp(&b.value()))?;
        let (measure, left) = (self.scores.measure(), whole(first.value()));
        let left = if first.precision.is_some() {
            format!("it is {left}")
        } else {
            format!("{left} are right")
        };
        let mut sentence = format!(
            "{name} costs {measure} from severity {} ({}), where {left}",
            first.severity, first.amount
        );
        if lowest.severity > first.severity {
            sentence +=
                &format!("; at {} ({}), {}", lowest.severity, lowest.amount, whole(lowest.value()));
        }
        Some(sentence + ".")
    }

    /// A detector's sizes, its weakest classes, and any slices that are clearly worse.
    fn weakest_objects(&self) -> Vec<String> {
        let figures = |name: &str, own: &Curves| {
            format!("{name} {} to {}", whole(own.clean.map), whole(own.changed_map))
        };
        let Scores { sizes, classes, slices, .. } = &self.scores;
        let mut classes = Vec::from_iter(
            classes
                .iter()
                .filter(|own| own.curves.clean.objects >= LEAST_IMAGES && classes.len() > 1),
        );
        classes.sort_by(|a, b| a.curves.changed_map.total_cmp(&b.curves.changed_map));
        let slices = slices.iter().filter(|own| own.clearly_worse);
        let groups: [(_, Vec<_>); 3] = [
            (
                "by the objects' size",
                sizes.iter().map(|own| figures(&own.name, &own.curves)).collect(),
            ),
            (
                "for the weakest classes",
                classes
                    .iter()
                    .take(WORST_SHOWN)
                    .map(|own| figures(&own.name, &own.curves))
                    .collect(),
            ),
            (
                "for the slices that are clearly worse",
                slices
                    .filter_map(|own| {
                        Some(figures(
                            &format!("{} {}:", own.column, own.value),
                            own.precision.as_ref()?,
                        ))
                    })
                    .collect(),
            ),
        ];
        let filled = groups.into_iter().filter(|(_, all)| !all.is_empty());
        filled
            .map(|(what, all)| {
                format!("mAP from clean to changed images, {what}: {}.", listed(&all))
            })
            .collect()
    }

    fn weakest_slice(&self) -> String {
        let (slices, all) = (&self.scores.slices, self.scores.clean);
        let Some(slice) = slices
            .first()
            .filter(|own| own.images >= LEAST_IMAGES && own.images + LEAST_IMAGES <= all.images)
        else {
            return format!(
                "There are no slices to compare: that takes classes, or a column such as a camera, with {LEAST_IMAGES} images or more on each side."
            );
        };
        let name = |Slice { column, value, .. }: &Slice| {
            format!("{column} {}", if value.is_empty() { "(blank)" } else { value })
        };
        // One condition is named only where the slice is not worse overall.
        let is_overall = !slice.clearly_worse
            || slice.worse_under.iter().any(|measure| !slice.conditions.contains_key(measure));
        let only = slice.worse_under.first().filter(|_| !is_overall);
        let counts = |cell: &&super::Cell| only.is_none_or(|only| *only == cell.name);
        let own: usize =
            only.map_or(slice.changed_correct, |only| slice.conditions[only].iter().sum());
        let (cells, everyone) = self
            .scores
            .conditions
            .iter()
            .filter(counts)
            .fold((0, 0), |(cells, sum), cell| (cells + 1, sum + cell.accuracy.correct));
        let against_rest = |own: usize, everyone: usize, cells: usize| {
            let [own, rest] = [(own, slice.images), (everyone - own, all.images - slice.images)]
                .map(|(right, images)| whole(right as f64 / (images * cells) as f64));
            format!("{own} against {rest}")
        };
        let figures = format!(
            "{} ({} images). Beside the other images, it gets {} when clean, and {} under {}",
            name(slice),
            slice.images,
            against_rest(slice.correct, all.correct, 1),
            against_rest(own, everyone, cells),
            only.map_or("the conditions", String::as_str)
        );
        let more = Vec::from_iter(slices[1..].iter().filter(|own| own.clearly_worse).map(name));
        match (slice.clearly_worse, more.is_empty()) {
            (true, true) => format!("The weakest slice, and clearly so, is {figures}."),
            (true, false) => format!(
                "The weakest slice, and clearly so, is {figures}. Also clearly worse: {}.",
                listed(&more)
            ),
            (false, _) => format!(
                "No slice is clearly worse than the rest. The lowest, which may be chance, is {figures}."
            ),
        }
    }

    fn comparison(&self, rival: &Rival) -> String {
        let verdicts = [("worse", &rival.worse_under), ("better", &rival.better_under)];
        let clear = verdicts
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(word, names)| format!("clearly {word} ({})", listed(names)));
        let verdict = Some(Vec::from_iter(clear).join(" and ")).filter(|all| !all.is_empty());
        let [own, theirs] = [&self.scores, &rival.scores].map(|scores| {
            let changed = scores.ranking.iter().map(|own| own.accuracy).sum::<f64>()
                / scores.ranking.len() as f64;
            [scores.value(), changed].map(percent)
        });
        format!(
            "Beside {}, the model is {}. It gets {}{} against {} when clean, and {} against {} under the conditions. {} images got worse.",
            rival.scores.model,
            verdict.unwrap_or("nowhere clearly worse or better".into()),
            if self.scores.precision.is_some() { "an mAP of " } else { "" },
            own[0],
            theirs[0],
            own[1],
            theirs[1],
            rival.worse_images.len()
        )
    }
}
