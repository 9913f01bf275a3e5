//! What the gate sees of a detector's images: one object at a time.

use cagfuzz_core::{
    Dataset, FeatureExtractor, ImageBatch, ImageShape, NOTHING, Rect, Result, RngKey, Sight, Window,
};
use cagfuzz_data::Resize;
use cagfuzz_features::Gate;

use crate::passes::load;
use crate::{Event, OnEvent};

/// The channels, height and width that every crop is stretched to.
pub const CROP: [usize; 3] = [3, 112, 112];
/// A crop is this much larger than its box, since an outline needs some ground to stand out from.
const CONTEXT: f32 = 1.2;
const CALIBRATION_CROPS: usize = 500;
/// So that a crowded image does not decide the threshold.
const CROPS_OF_AN_IMAGE: usize = 8;

fn crop(frame: ImageShape, image: &[u8], picture: Rect, rect: Rect) -> Result<Vec<u8>> {
    let surroundings = Rect::around(rect.centre(), rect.size().map(|side| CONTEXT * side));
    let window = Window::holding(frame, surroundings.within(picture));
    Resize::stretch().apply(window.shape, &window.cut(image), CROP.try_into()?)
}

/// A seed and its mutant, and what a detector made of that.
type Pair<'a> = ([&'a [u8]; 2], Option<&'a Sight>);

/// What the gate compares of each seed and its mutant: the two as they are or, with a detector's sight, the crops of its focus.
pub(crate) fn compared<'a>(
    frame: ImageShape,
    rows: impl Iterator<Item = Pair<'a>>,
) -> Result<[ImageBatch; 2]> {
    let rows = Vec::from_iter(rows);
    let side =
        |at: usize| gated(frame, at, rows.iter().map(|(images, sight)| (images[at], *sight)));
    Ok([side(0)?, side(1)?])
}

/// One `side` of that: 0 for seeds, and 1 for mutants.
pub(crate) fn gated<'a>(
    frame: ImageShape,
    side: usize,
    rows: impl Iterator<Item = (&'a [u8], Option<&'a Sight>)>,
) -> Result<ImageBatch> {
    let mut rows = rows.peekable();
    let shape =
        if rows.peek().is_some_and(|row| row.1.is_some()) { CROP.try_into()? } else { frame };
    let mut all = ImageBatch::empty(shape);
    for (image, sight) in rows {
        match sight {
            Some(own) => all.push(&crop(frame, image, own.truth.picture, own.focus[side])?)?,
            None => all.push(image)?,
        }
    }
    Ok(all)
}

/// A [calibrated](Gate::calibrated) gate, from crops of the objects in `data`. Places with none serve as one more class.
pub fn calibrate_gate(
    extractor: impl FeatureExtractor + 'static,
    data: &dyn Dataset,
    random_seed: u64,
    on_event: &mut OnEvent<'_>,
) -> Result<Gate> {
    on_event(Event::Stage("Calibrating the gate"));
    let mut rng = RngKey::new(random_seed).purpose("calibration").rng();
    let (mut crops, mut classes) = (ImageBatch::empty(CROP.try_into()?), Vec::new());
    for indices in rng.permutation(data.len()).chunks(data.shape().batch_len()) {
        let loaded = load(data, indices, on_event)?;
        for (&index, image) in loaded.indices().iter().zip(loaded.images().iter()) {
            let truth = data.truth(index).unwrap_or_default();
            let mut places = Vec::from_iter(
                truth.counted().take(CROPS_OF_AN_IMAGE).map(|own| (own.rect, own.class)),
            );
            let (Rect([left, top, right, bottom]), size) =
                (truth.picture, truth.picture.size().map(|side| side / 5.0));
            let mut anywhere = (0..10)
                .map(|_| Rect::around([rng.uniform(left, right), rng.uniform(top, bottom)], size));
            places.extend(
                anywhere
                    .find(|rect| {
                        truth
                            .objects
                            .iter()
                            .all(|own| own.rect.share_in(*rect) + rect.share_in(own.rect) < 0.1)
                    })
                    .map(|rect| (rect, NOTHING)),
            );
            for (rect, class) in places {
                crops.push(&crop(data.shape(), image, truth.picture, rect)?)?;
                classes.push(class);
            }
        }
        if classes.len() >= CALIBRATION_CROPS {
            break;
        }
    }
    Gate::calibrated(extractor, &crops, &classes)
}
