use ndarray::{Array2, ArrayView2};

use crate::{Error, Result};

/// Floats with one row an image: logits, features, genomes, float pixels or their gradients.
#[derive(Debug, Clone, PartialEq)]
pub struct Matrix {
    columns: usize,
    values: Vec<f32>,
}

impl Matrix {
    /// Takes `values` as consecutive rows of `columns` each. There may be no rows.
    pub fn new(columns: usize, values: Vec<f32>) -> Result<Self> {
        whole_rows(values.len(), columns)?;
        Ok(Self { columns, values })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    /// The length of a row, at least 1.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// One row. Panics if there is no such row, as slice indexing does.
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// The rows in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.values.chunks_exact(self.columns)
    }

    /// All values, row after row.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Gives up all values, row after row.
    pub fn into_values(self) -> Vec<f32> {
        self.values
    }

    /// A copy of the given rows. Panics if one does not exist.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self { columns: self.columns, values: select_rows(&self.values, self.columns, rows) }
    }

    /// Adds the rows of `other`, which must be as wide.
    pub fn append(&mut self, other: &Self) -> Result<()> {
        if other.columns != self.columns {
            return Err(Error::invalid(format!(
                "cannot join rows of {} values to rows of {}",
                other.columns, self.columns
            )));
        }
        self.values.extend_from_slice(&other.values);
        Ok(())
    }
}

impl TryFrom<ArrayView2<'_, f32>> for Matrix {
    type Error = Error;

    fn try_from(array: ArrayView2<'_, f32>) -> Result<Self> {
        Self::new(array.ncols(), array.iter().copied().collect())
    }
}

impl From<&Matrix> for Array2<f32> {
    fn from(matrix: &Matrix) -> Self {
        let shape = (matrix.rows(), matrix.columns);
        Self::from_shape_fn(shape, |(row, column)| matrix.row(row)[column])
    }
}

/// How many rows of `width` make up `len` values.
pub(crate) fn whole_rows(len: usize, width: usize) -> Result<usize> {
    if width == 0 || !len.is_multiple_of(width) {
        return Err(Error::invalid(format!("{len} values do not make whole rows of {width}")));
    }
    Ok(len / width)
}

pub(crate) fn select_rows<T: Copy>(values: &[T], width: usize, rows: &[usize]) -> Vec<T> {
    let mut selected = Vec::with_capacity(rows.len() * width);
    for row in rows {
        selected.extend_from_slice(&values[row * width..][..width]);
    }
    selected
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use ndarray::array;

    use super::*;

    #[test]
    fn a_transposed_array_keeps_its_meaning() {
        let array = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
        let matrix = Matrix::try_from(array.t()).unwrap();
        assert_abs_diff_eq!(matrix.row(1), &[2.0, 5.0][..]);
        assert_abs_diff_eq!(Array2::from(&matrix)[(2, 1)], 6.0);
    }

    #[test]
    fn ragged_values_are_refused() {
        assert!(Matrix::new(2, vec![0.0; 3]).is_err());
        assert!(Matrix::new(0, vec![]).is_err());
    }
}
