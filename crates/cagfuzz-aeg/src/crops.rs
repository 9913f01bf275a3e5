//! The pool of crops that the AEG trains on, whose size does not depend on the images'.

use cagfuzz_core::{Dataset, Error, ImageBatch, ImageShape, Result, Rng, Skipped};

const CROP_SIDE: usize = 32;
const POOL: usize = 8192;
/// Large images give several crops each, so that reading them takes a bounded time.
const PIXELS_READ: usize = 1 << 26;

/// Random crops of images chosen at random `among` those given, those of one image together, and the images skipped.
pub(crate) fn sample(
    data: &dyn Dataset,
    among: &[usize],
    rng: &mut Rng,
) -> Result<(ImageBatch, Vec<Skipped>)> {
    let shape = data.shape();
    let crop = ImageShape::new(
        shape.channels(),
        shape.height().min(CROP_SIDE),
        shape.width().min(CROP_SIDE),
    )?;
    let slack = [shape.height() - crop.height(), shape.width() - crop.width()];
    let mut chosen: Vec<_> =
        rng.permutation(among.len()).into_iter().map(|place| among[place]).collect();
    chosen.truncate((PIXELS_READ / (shape.height() * shape.width())).min(POOL));
    let per_image = POOL.div_ceil(chosen.len().max(1));

    let (mut bytes, mut skipped) = (Vec::new(), Vec::new());
    for indices in chosen.chunks(shape.batch_len()) {
        let loaded = data.load(indices)?;
        skipped.extend_from_slice(loaded.skipped());
        let images =
            (0..loaded.images().len()).flat_map(|image| std::iter::repeat_n(image, per_image));
        let windows = images.map(|image| (image, slack.map(|slack| rng.below(slack + 1))));
        bytes.extend_from_slice(loaded.images().crop(crop, windows)?.bytes());
    }
    let crops = ImageBatch::new(crop, bytes)?;
    if crops.len() < 2 {
        let example =
            skipped.first().map(|first| format!(" ({})", first.reason)).unwrap_or_default();
        return Err(Error::invalid(format!(
            "there are no readable images to train the AEG on{example}"
        )));
    }
    Ok((crops, skipped))
}

#[cfg(test)]
mod tests {
    use cagfuzz_core::{MemoryDataset, RngKey};

    use super::*;

    #[test]
    fn crops_are_windows_from_all_over_the_image() {
        let shape = ImageShape::new(3, 20, 70).unwrap();
        let coordinates = (0..20).flat_map(|y| (0..70).flat_map(move |x| [y, x, 7]));
        let data =
            MemoryDataset::unlabelled(ImageBatch::new(shape, coordinates.collect()).unwrap());

        let (crops, _) = sample(&data, &[0], &mut RngKey::new(0).rng()).unwrap();

        assert_eq!((crops.shape(), crops.len()), (ImageShape::new(3, 20, 32).unwrap(), POOL));
        for crop in crops.iter() {
            let window = (0..20).flat_map(|y| (0..32).flat_map(move |x| [y, crop[1] + x, 7]));
            assert!(crop.iter().copied().eq(window));
        }
        let lefts = || crops.iter().map(|crop| crop[1]);
        assert_eq!((lefts().min(), lefts().max()), (Some(0), Some(38)));
    }
}
