//! Mean average precision, as COCO defines it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::matching::{Hit, Matches, THRESHOLDS};

/// Objects of under 32 by 32 pixels in their own files, those up to 96 by 96, and the rest.
pub const SIZES: [&str; 3] = ["small", "medium", "large"];

/// How well some objects are detected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Precision {
    /// How many they are. Crowds, and those that are out of sight, do not count.
    pub objects: usize,
    /// The mean over their classes, and over IoUs from 0.5 to 0.95. It is 0 if there are none.
    pub map: f64,
    /// The same at an IoU of 0.5.
    pub map50: f64,
}

/// Writes `mAP 42.0% and mAP50 62.4%`.
impl std::fmt::Display for Precision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "mAP {:.1}% and mAP50 {:.1}%", 100.0 * self.map, 100.0 * self.map50)
    }
}

impl Precision {
    /// Of `hits` in order of their scores, among `objects` of one range of areas.
    fn of(hits: &[&Hit], objects: usize, range: usize) -> Self {
        let each: [f64; THRESHOLDS] = std::array::from_fn(|threshold| {
            average(hits.iter().filter_map(|own| own.verdict(range, threshold)), objects)
        });
        Self { objects, map: each.iter().sum::<f64>() / THRESHOLDS as f64, map50: each[0] }
    }

    /// The mean over those of `parts` that have objects, and the sum of their objects.
    pub(crate) fn mean(parts: impl Iterator<Item = Self>) -> Self {
        let parts = Vec::from_iter(parts.filter(|own| own.objects > 0));
        let mean = |of: fn(&Self) -> f64| {
            parts.iter().map(of).fold(0.0, |a, b| a + b) / parts.len().max(1) as f64
        };
        Self {
            objects: parts.iter().map(|own| own.objects).sum(),
            map: mean(|own| own.map),
            map50: mean(|own| own.map50),
        }
    }
}

/// The best precision at each of 101 recalls or any higher one, averaged.
fn average(verdicts: impl Iterator<Item = bool>, objects: usize) -> f64 {
    let ranks = (1..).zip(verdicts).filter_map(|(rank, is_true)| is_true.then_some(rank));
    let mut precisions =
        Vec::from_iter((1..).zip(ranks).map(|(found, rank)| f64::from(found) / f64::from(rank)));
    for at in (1..precisions.len()).rev() {
        precisions[at - 1] = precisions[at - 1].max(precisions[at]);
    }
    let (mut at, mut sum) = (0, 0.0);
    for recall in (0..=100).map(|step| f64::from(step) * 0.01) {
        while at < precisions.len() && ((at + 1) as f64 / objects as f64) < recall {
            at += 1;
        }
        sum += precisions.get(at).unwrap_or(&0.0);
    }
    sum / 101.0
}

/// How well the objects of some images are detected, for each class and size.
#[derive(Debug, Clone)]
pub struct Evaluation(BTreeMap<usize, [Precision; 4]>);

impl Evaluation {
    /// Of these images. Their order settles ties between scores.
    pub fn new<'m>(images: impl IntoIterator<Item = &'m Matches>) -> Self {
        let mut classes = BTreeMap::<usize, ([usize; 4], Vec<&Hit>)>::new();
        for image in images {
            for &(class, ranges) in &image.objects {
                let counts = classes.entry(class).or_default().0.iter_mut();
                counts
                    .zip(0..)
                    .for_each(|(count, range)| *count += usize::from(ranges >> range & 1));
            }
            image.hits.iter().for_each(|hit| classes.entry(hit.class).or_default().1.push(hit));
        }
        let each = classes.into_iter().filter(|(_, (objects, _))| objects[0] > 0).map(
            |(class, (objects, mut hits))| {
                hits.sort_by(|a, b| b.score.total_cmp(&a.score));
                (class, [0, 1, 2, 3].map(|range| Precision::of(&hits, objects[range], range)))
            },
        );
        Self(each.collect())
    }

    /// Of all the objects.
    pub fn whole(&self) -> Precision {
        Precision::mean(self.0.values().map(|own| own[0]))
    }

    /// Of each of the [`SIZES`].
    pub fn sizes(&self) -> [Precision; 3] {
        [1, 2, 3].map(|range| Precision::mean(self.0.values().map(|own| own[range])))
    }

    /// Of each class that has objects.
    pub fn classes(&self) -> BTreeMap<usize, Precision> {
        self.0.iter().map(|(&class, own)| (class, own[0])).collect()
    }
}

impl Matches {
    /// The image's own average precision, with all classes ranked together. With no objects, it is 1 less the highest false score.
    pub fn score(&self) -> f64 {
        if self.objects.is_empty() {
            return 1.0
                - self
                    .hits
                    .iter()
                    .find(|own| own.verdict(0, 0).is_some())
                    .map_or(0.0, |own| own.score.into());
        }
        Precision::of(&Vec::from_iter(&self.hits), self.objects.len(), 0).map
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use cagfuzz_core::{Detection, Object, Rect, Truth};

    use super::*;

    #[test]
    fn a_small_case_has_its_closed_form() {
        let square = |left: f32, side: f32| Rect([left, 0.0, left + side, side]);
        let object = |rect: Rect, crowd| Object {
            class: 3,
            rect,
            area: rect.area() as f32,
            crowd,
            visible: 1.0,
        };
        let objects = vec![
            object(square(0.0, 10.0), false),
            object(square(20.0, 100.0), false),
            object(square(200.0, 100.0), true),
        ];
        // In the crowd, exact, of nothing, and at an IoU of 0.81.
        let found = [
            (square(210.0, 5.0), 0.9),
            (square(0.0, 10.0), 0.8),
            (square(400.0, 10.0), 0.7),
            (square(20.0, 90.0), 0.6),
        ];
        let found = found.map(|(rect, score)| Detection { rect, score, class: 3 });
        let matches = Matches::new(&Truth { objects, pixel_area: 1.0, ..Truth::default() }, &found);
        let (own, both, one) =
            (Evaluation::new([&matches]), (51.0 + 50.0 * 2.0 / 3.0) / 101.0, 51.0 / 101.0);

        assert_abs_diff_eq!(own.whole().map50, both, epsilon = 1e-12);
        assert_abs_diff_eq!(own.whole().map, 0.7 * both + 0.3 * one, epsilon = 1e-12);
        assert_abs_diff_eq!(
            own.sizes().map(|own| own.map)[..],
            [1.0, 0.0, 0.7][..],
            epsilon = 1e-12
        );
        assert_eq!(matches.counts(0.65).to_string(), "1 of 2 found, 1 false");
    }
}
