//! One array of activations, averaged over its positions as it is read.

use std::io::Read;
use std::str::FromStr;

use cagfuzz_core::{Error, Result};

use super::array::Header;

pub(super) struct Layer {
    pub(super) name: String,
    pub(super) rows: usize,
    pub(super) neurons: usize,
    /// How many values are averaged into a neuron.
    pub(super) positions: usize,
    /// For each axis, how many neurons a step along it moves on.
    strides: Vec<usize>,
}

impl Layer {
    /// With no `channels`, every element of a row is a neuron.
    pub(super) fn new(
        name: &str,
        header: &Header,
        channels: Option<Channels>,
    ) -> Result<Self, String> {
        let shape = &header.shape;
        if header.element.is_text() {
            return Err("holds text; save activations as numbers".into());
        }
        if shape.contains(&0) {
            return Err(format!("has shape {shape:?}, so it is empty; save at least one input"));
        }
        let axes = match channels {
            None => 1..shape.len(),
            Some(Channels::First) => 1..2,
            Some(Channels::Last) => shape.len() - 1..shape.len(),
        };
        let (mut strides, mut neurons) = (vec![0; shape.len()], 1);
        for axis in axes.rev() {
            strides[axis] = neurons;
            neurons *= shape[axis];
        }
        let positions = shape[1..].iter().product::<usize>() / neurons;
        Ok(Self { name: name.into(), rows: shape[0], neurons, positions, strides })
    }

    /// Gives `put` each row, neuron and value, and returns each row's extremes before averaging.
    pub(super) fn read(
        &self,
        header: &Header,
        stored: &mut dyn Read,
        mut put: impl FnMut(usize, usize, f32),
    ) -> Result<Vec<[f32; 2]>, String> {
        let mut extremes = vec![[f32::INFINITY, f32::NEG_INFINITY]; self.rows];
        let mut sums = vec![0.0; if self.positions > 1 { self.rows * self.neurons } else { 0 }];
        let mut fastest_first = Vec::from_iter(0..header.shape.len());
        if !header.fortran_order {
            fastest_first.reverse();
        }
        let (mut place, mut neuron) = (vec![0; header.shape.len()], 0);
        header.read_numbers(stored, |value| {
            let [low, high] = &mut extremes[place[0]];
            (*low, *high) = (low.min(value as f32), high.max(value as f32));
            match sums.get_mut(place[0] * self.neurons + neuron) {
                Some(sum) => *sum += value,
                None => put(place[0], neuron, value as f32),
            }
            for &axis in &fastest_first {
                place[axis] += 1;
                neuron += self.strides[axis];
                if place[axis] < header.shape[axis] {
                    break;
                }
                neuron -= std::mem::take(&mut place[axis]) * self.strides[axis];
            }
        })?;
        for (at, sum) in sums.into_iter().enumerate() {
            put(at / self.neurons, at % self.neurons, (sum / self.positions as f64) as f32);
        }
        Ok(extremes)
    }
}

/// Where the channels of an unpooled array lie.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channels {
    /// Right after the rows, as in PyTorch's convolutions.
    First,
    /// On the last axis, as in Keras and in sequences of tokens.
    Last,
}

impl FromStr for Channels {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            _ => Err(Error::invalid("give first or last")),
        }
    }
}

impl std::fmt::Display for Channels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(if *self == Self::First { "first" } else { "last" })
    }
}
