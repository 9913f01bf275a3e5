//! Convolutions and matrix products.

use cagfuzz_core::Result;
use serde::Serialize;

use super::pointwise::broadcast;
use super::shape::{Shape, misfit};
use super::window::Window;
use crate::limits;

/// A two-dimensional convolution.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Conv {
    pub window: Window,
    pub groups: i64,
}

impl Conv {
    pub(super) fn shape(&self, x: &[i64], kernel: &[i64], bias: &[&[i64]]) -> Result<Shape> {
        match (x, kernel) {
            (&[batch, channels, height, width], &[filters, depth, rows, columns])
                if depth.checked_mul(self.groups) == Some(channels)
                    && filters % self.groups == 0
                    && [rows, columns] == self.window.kernel
                    && bias.iter().all(|bias| *bias == [filters]) =>
            {
                let [height, width] = self.window.output([height, width])?;
                // Some of libtorch's kernels lay every window out in memory.
                if height * width * channels > limits::TOTAL_VALUES / (rows * columns) {
                    return Err(misfit("within the memory limit, a convolution", &[x, kernel]));
                }
                Ok(vec![batch, filters, height, width])
            }
            _ => {
                let what = format!("a 2-D convolution in {} group(s)", self.groups);
                Err(misfit(&what, &[&[x, kernel], bias].concat()))
            }
        }
    }
}

pub(super) fn dense_shape(x: &[i64], matrix: &[i64], bias: &[&[i64]]) -> Result<Shape> {
    match (x, matrix) {
        ([rows @ .., width], &[units, inputs])
            if *width == inputs && bias.iter().all(|bias| *bias == [units]) =>
        {
            Ok([rows, &[units]].concat())
        }
        _ => Err(misfit("a dense layer", &[&[x, matrix], bias].concat())),
    }
}

pub(super) fn product_shape(a: &[i64], b: &[i64]) -> Result<Shape> {
    match (a, b) {
        ([a_stack @ .., rows, a_inner], [b_stack @ .., b_inner, columns]) if a_inner == b_inner => {
            let stack = broadcast(a_stack, b_stack)?;
            // libtorch copies each side out to the whole stack.
            limits::count(&[&stack[..], &[*rows.max(columns), *a_inner]].concat())?;
            Ok([&stack[..], &[*rows, *columns]].concat())
        }
        _ => Err(misfit("a matrix product", &[a, b])),
    }
}

pub(super) fn attention_shape(queries: &[i64], keys: &[i64], values: &[i64]) -> Result<Shape> {
    match (queries, keys) {
        ([stack @ .., _, _], [key_stack @ .., count, width])
            if stack == key_stack && !stack.is_empty() && values.starts_with(stack) =>
        {
            let scores = product_shape(queries, &[stack, &[*width, *count]].concat())?;
            limits::count(&scores)?;
            product_shape(&scores, values)
        }
        _ => Err(misfit("attention", &[queries, keys, values])),
    }
}
