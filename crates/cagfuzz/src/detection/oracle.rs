//! What it is for a detector to fail.

use cagfuzz_core::{
    Detection, Error, Judgement, Model, NOTHING, Object, Oracle, Rect, Result, Sight, Trials, Truth,
};

/// The IoU from which a detection is of an object.
const SAME_PLACE: f64 = 0.5;
/// An object is not lost until the IoU is below this. A box that slips a little is no failure.
const STILL_THERE: f64 = 0.25;
/// How many logits an IoU of 1 is worth.
const IOU_WEIGHT: f32 = 20.0;
/// The margin where nothing comes near to failing, or to being right.
const FAR: f32 = 20.0;
/// A detection with a greater IoU, or that lies mostly inside an object, is of something.
const NEAR_AN_OBJECT: f64 = 0.1;

/// Calls it a failure when a seed's object is lost or misnamed, or when a seed of [`NOTHING`] gets a confident detection away from all objects.
#[derive(Debug, Clone)]
pub struct DetectionOracle {
    least_score: f32,
}

fn logit(score: f32) -> f32 {
    let score = score.clamp(1e-6, 1.0 - 1e-6);
    (score / (1.0 - score)).ln()
}

/// The oracle's word on one place.
struct Verdict {
    margin: f32,
    /// Whether it is right with room to spare, as a seed must be.
    is_clear: bool,
    place: Rect,
    class: usize,
    confidence: f32,
}

impl DetectionOracle {
    /// Its name in results.
    pub const NAME: &str = "detection";

    /// For this detector.
    pub fn new(model: &dyn Model) -> Result<Self> {
        model
            .least_score()
            .map(|least_score| Self { least_score })
            .ok_or_else(|| Error::invalid("the model is no detector"))
    }

    fn of_object(&self, object: &Object, found: &[Detection]) -> Verdict {
        let confident = || found.iter().filter(|own| own.score >= self.least_score);
        let hold = |own: &Detection| {
            let (score, overlap) = (
                logit(own.score) - logit(self.least_score),
                IOU_WEIGHT * (own.rect.iou(object.rect) - STILL_THERE) as f32,
            );
            // Either can break it, so a fall in either must show.
            if score.min(overlap) > 0.0 {
                score * overlap / (score + overlap)
            } else {
                score.min(overlap)
            }
        };
        let held =
            found.iter().filter(|own| own.class == object.class).map(hold).fold(-FAR, f32::max);
        let margin = if object.is_ignored() { FAR } else { held };
        let best = |wanted: &dyn Fn(&Detection) -> bool| {
            found.iter().filter(|own| wanted(own)).max_by(|a, b| a.score.total_cmp(&b.score))
        };
        let own =
            best(&|own| own.class == object.class && own.rect.iou(object.rect) >= STILL_THERE);
        let other =
            best(&|own| own.score >= self.least_score && own.rect.iou(object.rect) >= SAME_PLACE);
        let (class, confidence) = match own.filter(|own| own.score >= self.least_score).or(other) {
            Some(best) => (best.class, best.score),
            None => (NOTHING, 1.0 - own.map_or(0.0, |own| own.score)),
        };
        let is_clear = confident()
            .any(|own| own.class == object.class && own.rect.iou(object.rect) >= SAME_PLACE);
        Verdict { margin, is_clear, place: object.rect, class, confidence }
    }

    /// Labels miss some objects. So a failure needs a score half-way from the least to 1, where the seed had none at the least.
    fn of_nothing(&self, truth: &Truth, found: &[Detection]) -> Verdict {
        let is_of = |own: &Detection, object: &Object| {
            own.rect.iou(object.rect) > NEAR_AN_OBJECT || own.rect.share_in(object.rect) > 0.5
        };
        let alone = found.iter().filter(|own| {
            own.rect.share_in(truth.picture) > 0.5
                && !truth.objects.iter().any(|object| is_of(own, object))
        });
        let best = alone.max_by(|a, b| a.score.total_cmp(&b.score));
        let (score, place) = best.map_or((0.0, truth.picture), |own| (own.score, own.rect));
        let (class, confidence) = best
            .filter(|_| score >= self.least_score)
            .map_or((NOTHING, 1.0 - score), |own| (own.class, score));
        Verdict {
            margin: logit((1.0 + self.least_score) / 2.0) - logit(score),
            is_clear: class == NOTHING,
            place,
            class,
            confidence,
        }
    }

    /// Its word on one image, with these detections. If it is `strict`, only what would make a seed is right.
    pub(crate) fn judge_one(
        &self,
        truth: &Truth,
        mut detections: Vec<Detection>,
        strict: bool,
    ) -> Judgement {
        let Verdict { margin, is_clear, place, class, confidence } = match truth.subject() {
            Some(object) => self.of_object(object, &detections),
            None => self.of_nothing(truth, &detections),
        };
        detections.retain(|own| own.score >= self.least_score);
        let sight = Sight {
            truth: truth.clone(),
            detections,
            focus: [truth.before(place), place],
            class,
            confidence,
        };
        Judgement::new(margin)
            .with_right(if strict { is_clear } else { margin >= 0.0 })
            .with_sight(sight)
    }
}

impl Oracle for DetectionOracle {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>> {
        let rows = trials.rows().iter().zip(trials.truths()).zip(trials.outputs().logits().iter());
        Ok(rows
            .map(|((trial, truth), row)| {
                self.judge_one(truth, Detection::in_row(row), trial.generator.is_none())
            })
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use cagfuzz_core::Motion;

    use super::*;

    const DOG: Rect = Rect([10.0, 10.0, 50.0, 50.0]);
    const ELSEWHERE: Rect = Rect([60.0, 60.0, 90.0, 90.0]);

    fn judged(
        subject: Option<usize>,
        motions: &[Motion],
        found: &[(Rect, f32, usize)],
    ) -> (bool, usize) {
        let dog = Object { class: 1, rect: DOG, area: 1600.0, crowd: false, visible: 1.0 };
        let truth = Truth {
            objects: vec![dog],
            picture: Rect([0.0, 0.0, 100.0, 100.0]),
            subject,
            ..Truth::default()
        };
        let found = found.iter().map(|&(rect, score, class)| Detection { rect, score, class });
        let own = DetectionOracle { least_score: 0.5 }.judge_one(
            &truth.after(motions.to_vec()),
            found.collect(),
            false,
        );
        (own.fails(), own.sight.unwrap().class)
    }

    #[test]
    fn an_object_fails_if_it_is_lost_or_misnamed_while_in_sight() {
        let right = [Motion::Warp(Motion::shift([-30.0, 0.0]))];
        assert_eq!(judged(Some(0), &[], &[(DOG, 0.6, 1), (DOG, 0.9, 2)]), (false, 1));
        assert_eq!(judged(Some(0), &[], &[(DOG, 0.4, 1), (DOG, 0.9, 2)]), (true, 2));
        assert_eq!(judged(Some(0), &[], &[(DOG, 0.4, 1), (ELSEWHERE, 0.9, 1)]), (true, NOTHING));
        assert_eq!(judged(Some(0), &right, &[(DOG, 0.9, 1)]), (true, NOTHING));
        assert_eq!(judged(Some(0), &[], &[(Rect([10.0, 10.0, 50.0, 22.0]), 0.9, 1)]), (false, 1));
        assert_eq!(
            judged(Some(0), &right, &[(DOG.placed([1.0; 2], [30.0, 0.0]), 0.9, 1)]),
            (false, 1)
        );
        assert!(!judged(Some(0), &[Motion::Cover(DOG)], &[]).0);
    }

    #[test]
    fn a_detection_of_nothing_is_confident_and_away_from_every_object() {
        assert_eq!(judged(None, &[], &[(ELSEWHERE, 0.8, 2)]), (true, 2));
        assert_eq!(judged(None, &[], &[(ELSEWHERE, 0.7, 2)]), (false, 2));
        assert_eq!(
            judged(None, &[], &[(Rect([20.0, 20.0, 25.0, 25.0]), 0.99, 2)]),
            (false, NOTHING)
        );
    }
}
