use cagfuzz_core::{Activations, Error, Layout, Result};
use fearless_simd::Level;

use crate::kernels;
use crate::tracker::{check_finite, check_layout};

/// Each neuron's range on the training data, built up a batch at a time.
#[derive(Debug, Clone)]
pub struct Profile {
    layout: Layout,
    low: Vec<f32>,
    high: Vec<f32>,
    rows: usize,
}

impl Profile {
    /// A profile that has seen nothing.
    pub fn new(layout: &Layout) -> Self {
        Self {
            layout: layout.clone(),
            low: vec![f32::INFINITY; layout.neurons()],
            high: vec![f32::NEG_INFINITY; layout.neurons()],
            rows: 0,
        }
    }

    /// Takes in a batch of training inputs. An error changes nothing.
    pub fn add(&mut self, activations: &Activations<'_>) -> Result<()> {
        check_layout(&self.layout, activations)?;
        check_finite(activations, activations)?;
        let level = Level::new();
        for values in activations.iter() {
            kernels::widen(level, values, &mut self.low, &mut self.high);
        }
        self.rows += activations.rows();
        Ok(())
    }

    /// The layers that it describes.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The least and the greatest value of each neuron, or an error if no input has been added.
    pub fn ranges(&self) -> Result<(&[f32], &[f32])> {
        if self.rows == 0 {
            return Err(Error::invalid(
                "the profile is empty: add training activations to it first",
            ));
        }
        Ok((&self.low, &self.high))
    }

    /// How many neurons never changed. Their sections cannot be covered.
    pub fn constant_neurons(&self) -> usize {
        self.low.iter().zip(&self.high).filter(|(low, high)| low == high).count()
    }
}
