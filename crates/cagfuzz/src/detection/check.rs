//! Will this detector, on this data, give true results?

use std::collections::BTreeSet;

use cagfuzz_core::{
    Advice, Dataset, Detection, Error, Fingerprint, ImageBatch, Model, Result, RngKey, Setting,
    Truth, advice,
};
use rayon::prelude::*;

use super::detector::{Detector, Numbering, Pass, renumbered};
use super::{BoxFormat, Evaluation, Layout, Matches, Precision, detect};
use crate::check::{CERTAINTY, Change, preprocessing, setting};
use crate::passes::load;
use crate::{Event, OnEvent, Remedy};

/// The images that the verdict rests on, and those of them that every usual preprocessing is tried on.
const JUDGED_IMAGES: usize = 24;
const HEAT_IMAGES: usize = 4;
/// Below the first mAP50 a set-up is refused, and below the second the usual mistakes are tried.
const NEAR_CHANCE: f64 = 0.05;
const DOUBTFUL: f64 = 0.9;

/// The verdict on a set-up.
pub(crate) struct Verdict {
    /// On the images that were judged.
    pub(crate) precision: Precision,
    pub(crate) remedy: Option<Remedy>,
    /// What to do, unless it has passed.
    pub(crate) advice: Option<Advice>,
    pub(crate) warnings: Vec<String>,
}

type Found = Vec<Vec<Detection>>;

/// How one way of reading a detector does.
struct Score {
    /// For each object, whether it is among its image's first detections. That needs no threshold.
    hits: Vec<bool>,
    precision: Precision,
}

impl Score {
    fn new(truths: &[Truth], found: &Found) -> Self {
        let hits = truths.iter().zip(found).flat_map(|(truth, found)| {
            let first = || found.iter().take(2 * truth.objects.len() + 2);
            truth.counted().map(move |object| {
                first().any(|own| own.class == object.class && own.rect.iou(object.rect) >= 0.5)
            })
        });
        let matches = Vec::from_iter(
            truths.iter().zip(found).map(|(truth, found)| Matches::new(truth, found)),
        );
        Self { hits: hits.collect(), precision: Evaluation::new(&matches).whole() }
    }

    fn count(&self) -> usize {
        self.hits.iter().filter(|&&hit| hit).count()
    }

    /// By McNemar's test or, where few objects leave that no room, by going from next to none to most.
    fn clearly_beats(&self, other: &Self) -> bool {
        let changed = self.hits.iter().zip(&other.hits).filter(|(own, other)| own != other).count();
        let is_sure =
            self.count() as f64 - other.count() as f64 > CERTAINTY * (changed as f64).sqrt();
        self.precision.map50 > other.precision.map50 + if is_sure { NEAR_CHANCE } else { 0.5 }
    }
}

/// Runs `model` on some images of `data` and, if it does poorly, looks for the cause. Its normalisation is doubted unless that is `stated`.
pub(crate) fn check(
    model: &Detector,
    stated: bool,
    data: &dyn Dataset,
    on_event: &mut OnEvent<'_>,
) -> Result<Verdict> {
    let shuffled = RngKey::new(0).purpose("check").rng().permutation(data.len()).into_iter();
    let with_objects = shuffled
        .filter(|&index| data.truth(index).is_some_and(|own| own.counted().next().is_some()));
    let loaded = load(data, &Vec::from_iter(with_objects.take(JUDGED_IMAGES)), on_event)?;
    let (images, truths) = (
        loaded.images(),
        Vec::from_iter(loaded.indices().iter().filter_map(|&index| data.truth(index))),
    );
    let (mut passes, mut rows) = (Vec::new(), Vec::new());
    for some in Vec::from_iter(images.iter()).chunks(data.shape().batch_len()) {
        passes.extend(
            some.par_iter()
                .with_max_len(1)
                .map(|image| model.pass(image))
                .collect::<Result<Vec<_>>>()?,
        );
        on_event(Event::Reading { done: passes.len(), total: images.len() });
    }
    for (image, pass) in images.iter().zip(&passes) {
        rows.push(model.row(Fingerprint::of(image), pass)?);
    }
    if rows.is_empty() {
        return Err(Error::invalid("none of the images that were tried could be read"));
    } else if rows.iter().all(|row| row[0].is_nan()) {
        return Err(Error::invalid(
            "the model gives a NaN or infinity for every image; check its weights and normalisation",
        ));
    }
    let found = Vec::from_iter(rows.iter().map(|row| Detection::in_row(row)));
    let before = Score::new(&truths, &found);
    let (precision, near_chance) = (before.precision, before.precision.map50 < NEAR_CHANCE);

    let mut mended = None;
    if precision.map50 < DOUBTFUL {
        let wins = |own: &Change<Score>| own.value.clearly_beats(&before);
        mended = best(readings(model, &passes, &truths)?)
            .filter(wins)
            .or_else(|| best(scales(&found, &truths)).filter(wins));
        if mended.is_none() && (near_chance || !stated) {
            mended = normalizations(model, images, (&truths, &found), on_event)?.filter(wins);
        }
    }
    let remedy = mended.map(|Change { cause, settings, value }| {
        let with = if settings.is_empty() { "mended," } else { "with {}" };
        let sentence = format!(
            "the model seems to {cause}: {with} its mAP50 is {:.0}%, not {:.0}%",
            100.0 * value.precision.map50,
            100.0 * precision.map50
        );
        Remedy {
            advice: Advice::new(
                sentence,
                Vec::from_iter((!settings.is_empty()).then(|| settings.clone())),
            ),
            settings,
        }
    });
    let lacking = lacking(model, data);
    let advice = remedy.as_ref().map(|own| own.advice.clone()).or(match (&lacking, near_chance) {
        (Some(_), _) => Some(advice!("list the model's classes in the order of its outputs, as the data spells them, with {}", classes)),
        (None, true) => Some(advice!("none of the usual causes explains it: check that {}, {}, {} and {} are as in training, and that the model was trained on images like these", classes, boxes, mean, std)),
        (None, false) => None,
    });
    let poor = near_chance.then(|| {
        format!(
            "The model finds next to none of the objects: it has {precision} on {} images.",
            images.len()
        )
    });
    Ok(Verdict { precision, remedy, advice, warnings: lacking.into_iter().chain(poor).collect() })
}

/// A tie goes to the earlier.
fn best(changes: Vec<Change<Score>>) -> Option<Change<Score>> {
    changes
        .into_iter()
        .rev()
        .max_by(|a, b| a.value.precision.map50.total_cmp(&b.value.precision.map50))
}

/// A sentence that names the classes which the data has objects of, and the model no output for.
fn lacking(model: &Detector, data: &dyn Dataset) -> Option<String> {
    let objects = (0..data.len()).filter_map(|index| data.truth(index)).flat_map(|own| own.objects);
    let lacking = &BTreeSet::from_iter(objects.map(|own| own.class))
        - &BTreeSet::from_iter(model.table().into_values());
    let names = Vec::from_iter(
        lacking
            .iter()
            .take(8)
            .map(|class| format!("`{}` ({class})", model.classes[class].escape_debug())),
    );
    let more = if lacking.len() > names.len() {
        format!(" and {} more", lacking.len() - names.len())
    } else {
        String::new()
    };
    (!names.is_empty()).then(|| {
        format!(
            "The model lacks the data's {}{more}, so those objects count as missed.",
            names.join(", ")
        )
    })
}

/// Every box format with every likely numbering. None needs the network again.
fn readings(model: &Detector, passes: &[Pass], truths: &[Truth]) -> Result<Vec<Change<Score>>> {
    let by_name = model.numbering.goes_by_name(&model.classes);
    let gaps = [model.numbering.closes_gaps]
        .into_iter()
        .chain((!by_name && !model.numbering.closes_gaps).then_some(true));
    let numberings = gaps.flat_map(|closes_gaps| {
        [model.numbering.offset, 0, -1, 1].map(|offset| Numbering {
            closes_gaps,
            offset,
            ..model.numbering.clone()
        })
    });
    let (numberings, mut changes) = (Vec::from_iter(numberings), Vec::new());
    let formats =
        [model.boxes].into_iter().chain(BoxFormat::all()).map(|boxes| (boxes, model.own.layout));
    let other = if let Layout::Detr { sigmoids } = model.own.layout {
        Some((model.boxes, Layout::Detr { sigmoids: !sigmoids }))
    } else {
        None
    };
    for (boxes, layout) in formats.chain(other) {
        let mut reader = Detector { boxes, ..model.clone() };
        reader.own.layout = layout;
        let found: Found = passes
            .par_iter()
            .map(|pass| Ok(reader.read(pass)?.unwrap_or_default()))
            .collect::<Result<_>>()?;
        for own in &numberings {
            let table = own.table(&model.classes, model.own.classes);
            let differences: [(bool, &str, Setting); 4] = [
                (boxes != model.boxes, "give its boxes in another format", setting("boxes", boxes)),
                (
                    layout != model.own.layout,
                    "have other scores",
                    setting(
                        "scores",
                        if layout == (Layout::Detr { sigmoids: true }) {
                            "sigmoids"
                        } else {
                            "logits"
                        },
                    ),
                ),
                (
                    own.closes_gaps != model.numbering.closes_gaps,
                    "number its classes with no gaps",
                    setting("class_order", "numeric"),
                ),
                (
                    own.offset != model.numbering.offset,
                    "count its classes from another number",
                    setting("label_offset", own.offset),
                ),
            ];
            let (causes, settings): (Vec<_>, _) = differences
                .into_iter()
                .filter(|own| own.0)
                .map(|(_, cause, setting)| (cause, setting))
                .unzip();
            let value =
                Score::new(truths, &found.iter().map(|own| renumbered(own, &table)).collect());
            changes.push(Change { cause: causes.join(", and to "), settings, value });
        }
    }
    Ok(changes)
}

/// The boxes as they would be if an image's first detection were one of its objects, in pixels of another size.
fn scales(found: &Found, truths: &[Truth]) -> Vec<Change<Score>> {
    let firsts =
        truths.iter().zip(found).filter_map(|(truth, found)| Some((truth, found.first()?)));
    let ratios = firsts.flat_map(|(truth, first)| {
        let alike = truth.counted().filter(|own| own.class == first.class).take(2);
        alike.map(|own| [0, 1].map(|axis| own.rect.size()[axis] / first.rect.size()[axis]))
    });
    let scaled = |scale: [f32; 2]| {
        let each = truths.iter().zip(found).map(|(truth, found)| {
            let offset = [0, 1].map(|axis| truth.picture.0[axis] * (1.0 - scale[axis]));
            Vec::from_iter(
                found.iter().map(|own| Detection { rect: own.rect.placed(scale, offset), ..*own }),
            )
        });
        let cause = format!(
            "give boxes that are {:.2} times too wide and {:.2} times too high, and not in pixels of the image that it is given",
            1.0 / scale[0],
            1.0 / scale[1]
        );
        Change { cause, settings: Vec::new(), value: Score::new(truths, &each.collect()) }
    };
    ratios.filter(|scale| scale.iter().all(|own| own.is_normal())).map(scaled).collect()
}

/// The usual preprocessing that does best on a few images, if that beats the present one there.
fn normalizations(
    model: &Detector,
    images: &ImageBatch,
    (truths, found): (&[Truth], &Found),
    on_event: &mut OnEvent<'_>,
) -> Result<Option<Change<Score>>> {
    let mut candidates = preprocessing::candidates(model)?;
    // A pass is expensive, so BGR is tried only with the present numbers, and with the ones that OpenCV's users have.
    candidates.retain(|own| {
        let pixels = own.value.pixels();
        let is_likely =
            !pixels.is_bgr() || pixels == model.pixels().bgr() || pixels.std()[0] < 0.01;
        is_likely
            && pixels != model.pixels()
            && !own.cause.contains("CIFAR")
            && !own.cause.contains("MNIST")
    });
    let (heat, total) = (images.slice(0..images.len().min(HEAT_IMAGES)), candidates.len() + 1);
    let rank = |found: &Found| {
        let score = Score::new(&truths[..heat.len()], found);
        (score.count(), score.precision.map)
    };
    let (mut best, mut winner) = (rank(found), None);
    for (done, own) in candidates.into_iter().enumerate() {
        on_event(Event::Diagnosing { done, total });
        let reached = rank(&detect(own.value.as_ref(), &heat)?);
        if reached > best {
            (best, winner) = (reached, Some(own));
        }
    }
    let Some(Change { cause, settings, value }) = winner else { return Ok(None) };
    Ok(Some(Change {
        cause: format!("expect {cause}"),
        settings,
        value: Score::new(truths, &detect(value.as_ref(), images)?),
    }))
}
