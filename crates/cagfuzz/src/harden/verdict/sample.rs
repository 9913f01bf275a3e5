use std::collections::BTreeMap;

use cagfuzz_core::{Dataset, Error, ImageShape, Loaded, Result, RngKey};

use crate::Pick;

/// Some of a data set's images, as a data set.
pub(crate) struct Sample<'a> {
    data: &'a dyn Dataset,
    indices: Vec<usize>,
}

impl<'a> Sample<'a> {
    pub(crate) fn new(data: &'a dyn Dataset, count: usize, pick: Pick, key: RngKey) -> Self {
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
}

impl Dataset for Sample<'_> {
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
