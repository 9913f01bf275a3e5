//! Neural coverage (NLC): the sum over layers of the mean absolute population covariance.

use cagfuzz_core::{Activations, Coverage, Error, Layout, Result};

use super::moments::{self, Moments};
use super::state::State;
use crate::checks::check_batch;
use crate::stored::{Reader, Writer};

/// The most pairs of neurons that share a layer: 512 MiB.
const MAX_PAIRS: usize = 1 << 25;

pub(super) struct Covariance {
    layout: Layout,
    layers: Vec<Moments>,
}

pub(crate) fn check_pairs(layout: &Layout) -> Result<()> {
    let widths = layout.layers().iter().map(|layer| layer.neurons().len());
    let pairs = widths.map(moments::pairs).fold(0, usize::saturating_add);
    if pairs > MAX_PAIRS {
        return Err(Error::invalid(format!(
            "nlc would track {pairs} pairs of neurons, and the limit is {MAX_PAIRS}; measure fewer or narrower layers"
        )));
    }
    Ok(())
}

impl Covariance {
    pub(super) fn new(layout: &Layout) -> Result<Self> {
        check_pairs(layout)?;
        let layers = layout.layers().iter().map(|layer| Moments::new(layer.neurons())).collect();
        Ok(Self { layout: layout.clone(), layers })
    }

    fn check_room(&self, rows: usize) -> Result<()> {
        if self.layers[0].rows().saturating_add(rows) > moments::MAX_ROWS {
            return Err(Error::invalid(format!("nlc holds at most {} inputs", moments::MAX_ROWS)));
        }
        Ok(())
    }

    fn check_size(&self, batch: &Activations<'_>) -> Result<()> {
        let Some(at) = batch.values().iter().position(|value| value.abs() > moments::MAX_VALUE)
        else {
            return self.check_room(batch.rows());
        };
        let (row, neuron) = (at / self.layout.neurons(), at % self.layout.neurons());
        let layer = self.layout.layers().partition_point(|layer| layer.neurons().end <= neuron);
        Err(Error::invalid(format!(
            "layer `{}` holds {:e} in row {row}, and nlc takes values up to {} in size; check the model's normalisation",
            self.layout.layers()[layer].name(),
            batch.values()[at],
            moments::MAX_VALUE
        )))
    }

    fn changes(&self, batch: &Activations<'_>, in_turn: bool) -> Result<Vec<f64>> {
        self.check_size(batch)?;
        let mut changes = vec![0.0; batch.rows()];
        for layer in &self.layers {
            changes
                .iter_mut()
                .zip(layer.changes(batch, in_turn))
                .for_each(|(sum, change)| *sum += change);
        }
        Ok(changes)
    }
}

impl State for Covariance {
    fn name(&self) -> String {
        "nlc".into()
    }

    fn definition(&self) -> String {
        "the sum over layers of the mean absolute population covariance of their neurons".into()
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn coverage(&self) -> Coverage {
        Coverage::score(self.layers.iter().map(Moments::score).sum())
    }

    fn layer_coverage(&self, layer: usize) -> Option<Coverage> {
        Some(Coverage::score(self.layers[layer].score()))
    }

    fn gains(&self, batch: &Activations<'_>) -> Result<Vec<f64>> {
        self.changes(batch, false)
    }

    fn commit(&mut self, batch: &Activations<'_>) -> Result<Vec<f64>> {
        let changes = self.changes(batch, true)?;
        self.layers.iter_mut().for_each(|layer| layer.add(batch));
        Ok(changes)
    }

    fn add(&mut self, batch: &Activations<'_>) -> Result<()> {
        check_batch(&self.layout, batch)?;
        self.check_size(batch)?;
        self.layers.iter_mut().for_each(|layer| layer.add(batch));
        Ok(())
    }

    fn write(&self, writer: &mut Writer) {
        self.layers.iter().for_each(|layer| layer.write(writer));
    }

    fn read(&mut self, reader: &mut Reader<'_>, merge: bool) -> Result<()> {
        let stored =
            self.layout.layers().iter().map(|layer| Moments::read(layer.neurons(), reader));
        let stored = stored.collect::<Result<Vec<_>>>()?;
        if merge {
            self.check_room(stored[0].rows())?;
            self.layers.iter_mut().zip(&stored).for_each(|(own, other)| own.merge(other));
        } else {
            self.layers = stored;
        }
        Ok(())
    }
}
