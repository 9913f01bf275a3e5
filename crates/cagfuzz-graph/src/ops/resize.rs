//! Resizing along one axis, as a matrix. Every runtime can then resize in every way by a product.

use cagfuzz_core::Result;
use serde::Serialize;

use super::shape::{Shape, misfit};
use crate::limits;

/// Which input an output takes, where it lies between two.
#[derive(Debug, Clone, Copy, Serialize)]
pub enum Rounding {
    Down,
    Up,
    HalfDown,
    HalfUp,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub enum Filter {
    Nearest(Rounding),
    Linear,
    /// Keys' cubic, with this coefficient.
    Cubic(f64),
}

/// Output `i` of `size` along `axis` is taken at the input position `first + i * step`.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Resize {
    pub axis: usize,
    pub size: i64,
    pub first: f64,
    pub step: f64,
    pub filter: Filter,
    /// How many times wider the filter is made, to antialias.
    pub widening: f64,
    /// Whether the filter's part outside the input is left out, and not given the edge's value.
    pub inside_only: bool,
}

impl Resize {
    /// One that takes `step` inputs for each output, with the centres of pixels half a pixel in.
    pub fn centred(axis: usize, size: i64, step: f64, filter: Filter) -> Self {
        Self {
            axis,
            size,
            first: step / 2.0 - 0.5,
            step,
            filter,
            widening: 1.0,
            inside_only: false,
        }
    }

    /// As Pillow and PyTorch antialias.
    #[must_use]
    pub fn antialiased(self) -> Self {
        Self { widening: self.step.max(1.0), inside_only: true, ..self }
    }

    pub(super) fn shape(&self, x: &[i64]) -> Result<Shape> {
        let far = limits::WINDOW as f64;
        let fits = [self.first, self.step].iter().all(|number| number.abs() <= far)
            && (1.0..=far).contains(&self.widening)
            && x.get(self.axis).is_some_and(|&from| limits::count(&[from, self.size]).is_ok());
        if !fits {
            return Err(misfit(&format!("resizing axis {} to {}", self.axis, self.size), &[x]));
        }
        let mut shape = x.to_vec();
        shape[self.axis] = self.size;
        Ok(shape)
    }

    /// The inputs of one output, among `from`, each with its weight.
    pub fn taps(&self, from: i64, output: i64) -> Vec<(usize, f32)> {
        let centre = self.first + output as f64 * self.step;
        let clamped = |input: i64| input.clamp(0, from - 1) as usize;
        let reach = match self.filter {
            Filter::Nearest(rounding) => return vec![(clamped(rounding.of(centre)), 1.0)],
            Filter::Linear => self.widening,
            Filter::Cubic(_) => 2.0 * self.widening,
        };
        let inputs = (centre - reach).ceil() as i64..=(centre + reach).floor() as i64;
        let inputs = inputs.filter(|input| !self.inside_only || (0..from).contains(input));
        let weight = |input: i64| self.filter.at((input as f64 - centre).abs() / self.widening);
        let total: f64 = inputs.clone().map(weight).sum();
        inputs.map(|input| (clamped(input), (weight(input) / total) as f32)).collect()
    }

    /// A row for each of `from` inputs, and a column for each output.
    pub fn matrix(&self, from: i64) -> Vec<f32> {
        let mut matrix = vec![0.0; (from * self.size) as usize];
        for output in 0..self.size {
            for (input, weight) in self.taps(from, output) {
                matrix[input * self.size as usize + output as usize] += weight;
            }
        }
        matrix
    }
}

impl Rounding {
    fn of(self, position: f64) -> i64 {
        // A position that is whole but for its rounding error must not fall to either side.
        let position = (position * 1e6).round() / 1e6;
        (match self {
            Self::Down => position.floor(),
            Self::Up => position.ceil(),
            Self::HalfDown => (position - 0.5).ceil(),
            Self::HalfUp => (position + 0.5).floor(),
        }) as i64
    }
}

impl Filter {
    fn at(self, x: f64) -> f64 {
        match self {
            Self::Cubic(a) if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Self::Cubic(a) if x < 2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => (1.0 - x).max(0.0),
        }
    }
}
