//! A detector's seeds are objects, and not images.

use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::{
    Dataset, Error, Fingerprint, ImageShape, Loaded, NOTHING, Result, Sample, Truth,
};

/// A data set with boxes, as one with a row for each object, whose label is its class.
///
/// Each image has one more row, with the label [`NOTHING`], for all the places where it has no object.
pub struct Objects<'a> {
    data: &'a dyn Dataset,
    /// Each row's image, its object in that, and its label.
    rows: Vec<(usize, Option<usize>, usize)>,
}

impl<'a> Objects<'a> {
    /// Those of `data`.
    pub fn new(data: &'a dyn Dataset) -> Self {
        let mut rows = Vec::new();
        for (image, truth) in (0..data.len()).filter_map(|image| Some((image, data.truth(image)?)))
        {
            let counted = truth.objects.iter().enumerate().filter(|(_, own)| !own.is_ignored());
            rows.extend(
                counted
                    .map(|(at, own)| (image, Some(at), own.class))
                    .chain([(image, None, NOTHING)]),
            );
        }
        Self { data, rows }
    }
}

impl Dataset for Objects<'_> {
    fn len(&self) -> usize {
        self.rows.len()
    }

    fn shape(&self) -> ImageShape {
        self.data.shape()
    }

    fn label(&self, index: usize) -> Option<usize> {
        Some(self.rows.get(index)?.2)
    }

    fn class_name(&self, class: usize) -> Option<&str> {
        self.data.class_name(class)
    }

    fn box_classes(&self) -> Option<&BTreeMap<usize, String>> {
        self.data.box_classes()
    }

    fn truth(&self, index: usize) -> Option<Truth> {
        let &(image, subject, _) = self.rows.get(index)?;
        Some(Truth { subject, ..self.data.truth(image)? })
    }

    fn sample(&self, index: usize) -> Sample {
        self.rows.get(index).map_or_else(|| Sample::at(index), |row| self.data.sample(row.0))
    }

    fn contents(&self) -> Result<Fingerprint> {
        self.data.contents()
    }

    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        let image = |&index: &usize| {
            self.rows
                .get(index)
                .map(|row| row.0)
                .ok_or_else(|| Error::invalid(format!("there is no object {index}")))
        };
        let images = indices.iter().map(image).collect::<Result<Vec<_>>>()?;
        let (whole, mut loaded) = (
            self.data.load(&Vec::from_iter(BTreeSet::from_iter(images.clone())))?,
            Loaded::new(self.shape()),
        );
        for (&index, image) in indices.iter().zip(images) {
            if let Ok(at) = whole.indices().binary_search(&image) {
                loaded.push(index, whole.images().image(at))?;
            }
            whole
                .skipped()
                .iter()
                .filter(|own| own.index == image)
                .for_each(|own| loaded.skip(index, &own.reason));
        }
        Ok(loaded)
    }
}
