//! Which of an image's detections are of which objects, by COCO's rules.

use cagfuzz_core::{Detection, Object, Truth};
use serde::{Deserialize, Serialize};

/// The least IoUs of a match run from 0.5 to 0.95 in so many steps.
pub(super) const THRESHOLDS: usize = 10;
/// Of any size, small, medium and large, in pixels. Both ends belong to a range.
const AREAS: [[f64; 2]; 4] = [[0.0, 1e10], [0.0, 1024.0], [1024.0, 9216.0], [9216.0, 1e10]];
const MOST_OF_A_CLASS: usize = 100;

/// All that mAP needs of one image.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Matches {
    /// The class of each that is to be found, and a bit for each range that holds its area.
    pub(super) objects: Vec<(usize, u8)>,
    /// The most confident first.
    pub(super) hits: Vec<Hit>,
}

/// One detection.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Hit {
    pub(super) class: usize,
    pub(super) score: f32,
    ranges: u8,
    /// For each range, a bit for each threshold at which it matches an object that counts there, and one that does not.
    matched: Option<Box<[[u16; 2]; 4]>>,
}

/// What a detector's confident detections come to in one image, at an IoU of 0.5.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// The objects that are to be found.
    pub objects: usize,
    /// Those that are.
    pub found: usize,
    /// Detections that match none.
    pub false_detections: usize,
}

impl Counts {
    /// Whether it finds every object, and nothing else.
    pub fn is_right(self) -> bool {
        self.found == self.objects && self.false_detections == 0
    }
}

/// Writes `3 of 5 found, 1 false`.
impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} found, {} false", self.found, self.objects, self.false_detections)
    }
}

impl Hit {
    /// Whether it is true or false, unless it counts neither way.
    pub(super) fn verdict(&self, range: usize, threshold: usize) -> Option<bool> {
        let [counted, ignored] = self
            .matched
            .as_ref()
            .map_or([0; 2], |all| all[range])
            .map(|bits| bits >> threshold & 1 == 1);
        (counted || !ignored && self.ranges >> range & 1 == 1).then_some(counted)
    }
}

fn ranges(area: f64) -> u8 {
    AREAS
        .iter()
        .zip(0..)
        .map(|([least, most], bit)| u8::from((*least..=*most).contains(&area)) << bit)
        .sum()
}

impl Matches {
    /// Of `detections` in an image that holds `truth`.
    pub fn new(truth: &Truth, detections: &[Detection]) -> Self {
        let mut detections = detections.to_vec();
        detections.sort_by(|a, b| a.class.cmp(&b.class).then(b.score.total_cmp(&a.score)));
        let mut hits = Vec::new();
        for of_class in detections.chunk_by(|a, b| a.class == b.class) {
            let objects =
                Vec::from_iter(truth.objects.iter().filter(|own| own.class == of_class[0].class));
            let mut taken = vec![[0; AREAS.len()]; objects.len()];
            hits.extend(of_class.iter().take(MOST_OF_A_CLASS).map(|own| Hit {
                class: own.class,
                score: own.score,
                ranges: ranges(own.rect.area() * f64::from(truth.pixel_area)),
                matched: claim(own, &objects, &mut taken),
            }));
        }
        hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        Self {
            objects: truth.counted().map(|own| (own.class, ranges(own.area.into()))).collect(),
            hits,
        }
    }

    /// Of the detections with at least this score.
    pub fn counts(&self, least_score: f32) -> Counts {
        let confident = self.hits.iter().take_while(|own| own.score >= least_score);
        let count =
            |verdict| confident.clone().filter(|own| own.verdict(0, 0) == Some(verdict)).count();
        Counts { objects: self.objects.len(), found: count(true), false_detections: count(false) }
    }
}

/// Takes the free object that `detection` overlaps most, for each range and threshold. One that counts there comes first.
fn claim(
    detection: &Detection,
    objects: &[&Object],
    taken: &mut [[u16; 4]],
) -> Option<Box<[[u16; 2]; 4]>> {
    let overlap = |own: &Object| {
        if own.is_ignored() {
            detection.rect.share_in(own.rect)
        } else {
            detection.rect.iou(own.rect)
        }
    };
    let near = Vec::from_iter(
        objects.iter().map(|own| overlap(own)).enumerate().filter(|&(_, overlap)| overlap >= 0.5),
    );
    if near.is_empty() {
        return None;
    }
    let mut matched = [[0; 2]; AREAS.len()];
    for (range, threshold) in
        (0..AREAS.len()).flat_map(|range| (0..THRESHOLDS).map(move |threshold| (range, threshold)))
    {
        // Rounded as NumPy's `linspace` does.
        let (least, bit) = (threshold as f64 * ((0.95 - 0.5) / 9.0) + 0.5, 1 << threshold);
        let counts = |at: usize| {
            !objects[at].is_ignored() && ranges(objects[at].area.into()) >> range & 1 == 1
        };
        let free = near.iter().filter(|&&(at, overlap)| {
            overlap >= least && (objects[at].is_ignored() || taken[at][range] & bit == 0)
        });
        if let Some(&(at, _)) =
            free.max_by(|a, b| counts(a.0).cmp(&counts(b.0)).then(a.1.total_cmp(&b.1)))
        {
            taken[at][range] |= bit;
            matched[range][usize::from(!counts(at))] |= bit;
        }
    }
    Some(matched.into())
}
