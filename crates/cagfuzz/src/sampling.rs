//! Choosing some of a data set's images.

use std::collections::{BTreeMap, HashSet};

use cagfuzz_core::{Dataset, Error, ImageShape, Loaded, Result, RngKey, Sample};

use crate::OnEvent;
use crate::passes::load;

/// Which images become seeds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pick {
    /// Random ones, as nearly as possible the same number from each class.
    Stratified,
    /// The first ones in the data set.
    First,
}

/// Up to `count` random images of `data`, in random order, from as many classes as can be. Fewer are taken if they would pass 1 GiB.
pub fn sample_images(
    data: &dyn Dataset,
    count: usize,
    key: RngKey,
    on_event: &mut OnEvent<'_>,
) -> Result<Loaded> {
    load(data, &sample_indices(data, count.min((1 << 30) / data.shape().values()), key), on_event)
}

/// The start of a shuffle, but that its last images make way for one of each class that it lacks.
pub(crate) fn sample_indices(data: &dyn Dataset, count: usize, key: RngKey) -> Vec<usize> {
    let mut classes = HashSet::new();
    let shuffled = key.rng().permutation(data.len()).into_iter();
    let marked = Vec::from_iter(shuffled.map(|index| (index, classes.insert(data.label(index)))));
    let mut spare = count.saturating_sub(classes.len());
    let taken = marked.into_iter().filter(|&(_, first_of_its_class)| {
        first_of_its_class || spare.checked_sub(1).inspect(|&left| spare = left).is_some()
    });
    taken.map(|(index, _)| index).take(count).collect()
}

/// Some of a data set's images, as a data set.
pub struct Subset<'a> {
    data: &'a dyn Dataset,
    indices: Vec<usize>,
}

impl<'a> Subset<'a> {
    /// Up to `count` images of `data`.
    pub fn new(data: &'a dyn Dataset, count: usize, pick: Pick, key: RngKey) -> Self {
        let mut indices = Vec::from_iter(0..data.len());
        if pick == Pick::Stratified {
            // Every class's first image comes before any class's second.
            let mut seen = BTreeMap::new();
            let turn = |index: usize| {
                (
                    *seen.entry(data.label(index)).and_modify(|turn| *turn += 1).or_insert(0usize),
                    index,
                )
            };
            let mut turns: Vec<_> =
                key.rng().permutation(data.len()).into_iter().map(turn).collect();
            turns.sort_by_key(|&(turn, _)| turn);
            indices = turns.into_iter().map(|(_, index)| index).collect();
        }
        indices.truncate(count);
        Self { data, indices }
    }

    #[cfg(all(feature = "store", feature = "runtime"))]
    pub(crate) fn into_indices(self) -> Vec<usize> {
        self.indices
    }
}

impl Dataset for Subset<'_> {
    fn len(&self) -> usize {
        self.indices.len()
    }

    fn shape(&self) -> ImageShape {
        self.data.shape()
    }

    fn label(&self, index: usize) -> Option<usize> {
        self.data.label(*self.indices.get(index)?)
    }

    fn class_name(&self, class: usize) -> Option<&str> {
        self.data.class_name(class)
    }

    fn sample(&self, index: usize) -> Sample {
        self.indices.get(index).map_or_else(|| Sample::at(index), |&outer| self.data.sample(outer))
    }

    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        let outer = |&index: &usize| {
            self.indices
                .get(index)
                .copied()
                .ok_or_else(|| Error::invalid(format!("the sample has no image {index}")))
        };
        let outer = indices.iter().map(outer).collect::<Result<Vec<_>>>()?;
        let (whole, inner) =
            (self.data.load(&outer)?, BTreeMap::from_iter(outer.iter().zip(indices)));
        let mut loaded = Loaded::new(self.shape());
        for (index, image) in whole.indices().iter().zip(whole.images().iter()) {
            inner.get(index).map_or(Ok(()), |&&own| loaded.push(own, image))?;
        }
        for skipped in whole.skipped() {
            inner
                .get(&skipped.index)
                .into_iter()
                .for_each(|&&own| loaded.skip(own, &skipped.reason));
        }
        Ok(loaded)
    }
}

#[cfg(test)]
mod tests {
    use cagfuzz_core::{ImageBatch, ImageShape, MemoryDataset};

    use super::*;

    #[test]
    fn a_sample_reaches_every_class_that_it_has_room_for() {
        let labels = [vec![0; 997], vec![1, 2, 3]].concat();
        let images = ImageBatch::new(ImageShape::new(1, 1, 1).unwrap(), vec![0; 1000]).unwrap();
        let data = MemoryDataset::new(images, labels.clone()).unwrap();
        for (seed, count) in [2, 4, 10, 1000, 2000].into_iter().enumerate() {
            let sample = sample_indices(&data, count, RngKey::new(seed as u64));
            assert_eq!(HashSet::<_>::from_iter(&sample).len(), count.min(1000));
            let classes = HashSet::<_>::from_iter(sample.iter().map(|&index| labels[index]));
            assert_eq!(classes.len(), count.min(4));
        }
        let key = RngKey::new(0);
        assert_eq!(sample_indices(&data, 1000, key), key.rng().permutation(1000));
    }
}
