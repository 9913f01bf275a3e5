use std::collections::BTreeMap;
use std::path::Path;

use cagfuzz_core::{Activations, Error, Layout, Result};
use fearless_simd::{Level, dispatch};

use crate::checks::{check_batch, find_layer, predicted};
use crate::stored::{self, Reader, Writer};

const SIGNATURE: &str = "cagfuzz profile";

/// What criteria need to know of the training data, built up a batch at a time.
///
/// It holds each neuron's range and standard deviation, in memory that does not grow. Surprise also
/// needs one layer's values for every input: see [`keeping`](Self::keeping). The size of the batches
/// changes nothing.
#[derive(Debug, Clone)]
pub struct Profile {
    layout: Layout,
    rows: usize,
    low: Vec<f32>,
    high: Vec<f32>,
    mean: Vec<f64>,
    /// Summed squares of the distances from the mean.
    scatter: Vec<f64>,
    /// Every row of the kept layers, by their position.
    kept: BTreeMap<usize, Vec<f32>>,
    /// Each row's predicted class, if a layer is kept.
    classes: Vec<usize>,
}

impl Profile {
    /// The most values kept of one layer: 1 GiB.
    const MAX_KEPT_VALUES: usize = 1 << 28;

    /// A profile that has seen nothing.
    pub fn new(layout: &Layout) -> Self {
        let neurons = layout.neurons();
        Self {
            layout: layout.clone(),
            rows: 0,
            low: vec![f32::INFINITY; neurons],
            high: vec![f32::NEG_INFINITY; neurons],
            mean: vec![0.0; neurons],
            scatter: vec![0.0; neurons],
            kept: BTreeMap::new(),
            classes: Vec::new(),
        }
    }

    /// Also keeps every input's values in `layer`, to take surprise on. Call it before adding any.
    ///
    /// Batches then need their [predicted classes](Activations::with_predicted).
    pub fn keeping(mut self, layer: &str) -> Result<Self> {
        if self.rows > 0 {
            return Err(Error::invalid("a layer can be kept only before inputs are added"));
        }
        self.kept.insert(find_layer(&self.layout, Some(layer))?, Vec::new());
        Ok(self)
    }

    /// Refuses `rows` more inputs if they would pass the limit on kept values,
    /// so that a caller can find out before running a model on them.
    #[doc(hidden)]
    pub fn check_room(&self, rows: usize) -> Result<()> {
        for layer in self.kept.keys().map(|&index| &self.layout.layers()[index]) {
            let most = Self::MAX_KEPT_VALUES / layer.neurons().len();
            if self.rows.saturating_add(rows) > most {
                return Err(Error::invalid(format!(
                    "surprise can keep at most {most} training inputs of layer `{}`; use fewer, or a narrower layer",
                    layer.name()
                )));
            }
        }
        Ok(())
    }

    /// Takes in a batch of training inputs. An error changes nothing.
    pub fn add(&mut self, activations: &Activations<'_>) -> Result<()> {
        check_batch(&self.layout, activations)?;
        self.check_room(activations.rows())?;
        if !self.kept.is_empty() {
            self.classes.extend_from_slice(predicted(activations)?);
        }
        for (&index, kept) in &mut self.kept {
            let neurons = self.layout.layers()[index].neurons();
            activations.iter().for_each(|row| kept.extend_from_slice(&row[neurons.clone()]));
        }
        dispatch!(Level::new(), _ => {
            for row in activations.iter() {
                self.add_row(row);
            }
        });
        Ok(())
    }

    #[inline(always)]
    fn add_row(&mut self, row: &[f32]) {
        self.rows += 1;
        for ((&value, low), high) in row.iter().zip(&mut self.low).zip(&mut self.high) {
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
        }
        // Welford's update, which loses nothing to a large mean.
        let share = 1.0 / self.rows as f64;
        for ((&value, mean), scatter) in row.iter().zip(&mut self.mean).zip(&mut self.scatter) {
            let distance = f64::from(value) - *mean;
            *mean += distance * share;
            *scatter += distance * (f64::from(value) - *mean);
        }
    }

    /// The layers that it describes.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// How many inputs it has seen.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The predicted class of each input, or of none if no layer is kept.
    pub fn classes(&self) -> &[usize] {
        &self.classes
    }

    /// The least and the greatest value of each neuron, or an error if no input has been added.
    pub fn ranges(&self) -> Result<(&[f32], &[f32])> {
        self.check_filled()?;
        Ok((&self.low, &self.high))
    }

    /// How many neurons never changed. Their sections cannot be covered.
    pub fn constant_neurons(&self) -> usize {
        self.low.iter().zip(&self.high).filter(|(low, high)| low == high).count()
    }

    /// Each neuron's population standard deviation.
    pub(crate) fn deviations(&self) -> impl Iterator<Item = f64> {
        self.scatter.iter().map(|scatter| (scatter / self.rows as f64).sqrt())
    }

    /// Each input's predicted class and its values in a kept layer.
    pub(crate) fn kept(&self, layer: usize) -> Result<impl Iterator<Item = (usize, &[f32])>> {
        self.check_filled()?;
        let (values, layer) = (self.kept.get(&layer), &self.layout.layers()[layer]);
        let values = values.ok_or_else(|| {
            Error::invalid(format!(
                "the profile has not kept layer `{}`; make it with `Profile::keeping` or `CriterionSpec::profile`",
                layer.name()
            ))
        })?;
        Ok(self.classes.iter().copied().zip(values.chunks_exact(layer.neurons().len())))
    }

    fn check_filled(&self) -> Result<()> {
        if self.rows == 0 {
            return Err(Error::invalid(
                "the profile is empty: add training activations to it first",
            ));
        }
        Ok(())
    }

    /// All that it holds, exactly.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(SIGNATURE, &self.layout);
        writer.count(self.rows);
        [&self.low, &self.high].iter().for_each(|list| writer.list(list.iter().copied()));
        [&self.mean, &self.scatter].iter().for_each(|list| writer.list(list.iter().copied()));
        writer.list(self.classes.iter().map(|&class| class as u64));
        writer.count(self.kept.len());
        for (&layer, values) in &self.kept {
            writer.count(layer);
            writer.list(values.iter().copied());
        }
        writer.finish()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote, unless that is of another model or layout.
    pub fn from_bytes(layout: &Layout, bytes: &[u8]) -> Result<Self> {
        let (mut reader, neurons) = (Reader::new(SIGNATURE, layout, bytes)?, layout.neurons());
        let mut profile = Self {
            layout: layout.clone(),
            rows: reader.count()?,
            low: reader.list_of(neurons)?,
            high: reader.list_of(neurons)?,
            mean: reader.list_of(neurons)?,
            scatter: reader.list_of(neurons)?,
            classes: reader.list::<u64>()?.into_iter().map(|class| class as usize).collect(),
            kept: BTreeMap::new(),
        };
        for _ in 0..reader.count()? {
            let index = reader.count()?;
            let width = layout.layers().get(index).ok_or_else(stored::damaged)?.neurons().len();
            profile.kept.insert(index, reader.list_of(width * profile.classes.len())?);
        }
        Ok(profile)
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        stored::write_file(path.as_ref(), &self.to_bytes())
    }

    /// Reads what [`save`](Self::save) wrote, unless that is of another model or layout.
    pub fn open(layout: &Layout, path: impl AsRef<Path>) -> Result<Self> {
        stored::read_file(path.as_ref(), |bytes| Self::from_bytes(layout, bytes))
    }
}
