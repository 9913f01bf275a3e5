use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayView2;

use crate::matrix::{select_rows, whole_rows};
use crate::{Error, Fingerprint, Result};

/// One tapped layer of a [`Layout`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layer {
    name: String,
    neurons: Range<usize>,
}

impl Layer {
    /// The name that the model's author gave it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its neurons lie in a row of activations.
    pub fn neurons(&self) -> Range<usize> {
        self.neurons.clone()
    }
}

/// The names and widths of a model's tapped layers. Cloning is cheap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    layers: Arc<[Layer]>,
    model: Option<Fingerprint>,
}

impl Layout {
    /// Lays out `(name, width)` pairs end to end. There is at least one, and no width is 0.
    pub fn new<S: Into<String>>(layers: impl IntoIterator<Item = (S, usize)>) -> Result<Self> {
        let mut laid = Vec::new();
        let mut start = 0usize;
        for (name, width) in layers {
            let name = name.into();
            let Some(end) = start.checked_add(width).filter(|_| width > 0) else {
                return Err(Error::invalid(format!("layer `{name}` cannot have {width} neurons")));
            };
            laid.push(Layer { name, neurons: start..end });
            start = end;
        }
        if laid.is_empty() {
            return Err(Error::invalid("a layout needs at least one layer"));
        }
        Ok(Self { layers: laid.into(), model: None })
    }

    /// Says whose layers these are, so that coverage state is refused for any other model.
    #[must_use]
    pub fn with_model(self, model: Fingerprint) -> Self {
        Self { model: Some(model), ..self }
    }

    /// The model that the layers belong to, if that was said.
    pub fn model(&self) -> Option<Fingerprint> {
        self.model
    }

    /// The layers in order.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The neurons in all layers together.
    pub fn neurons(&self) -> usize {
        self.layers.last().map_or(0, |layer| layer.neurons.end)
    }
}

/// Neuron values for a batch: one row an input, its layers end to end.
///
/// A neuron is a unit of a dense layer, or a channel averaged over positions. Averaging loses the
/// layer's smallest and largest output, which neuron coverage scales by, so a model supplies those
/// as [`extremes`](Self::with_extremes). Values are borrowed where they can be.
#[derive(Debug, Clone)]
pub struct Activations<'a> {
    layout: Cow<'a, Layout>,
    values: Cow<'a, [f32]>,
    extremes: Option<Cow<'a, [[f32; 2]]>>,
    predicted: Option<Cow<'a, [usize]>>,
}

impl<'a> Activations<'a> {
    /// Takes a slice or a vector as consecutive rows of `layout.neurons()` values.
    pub fn new(layout: &Layout, values: impl Into<Cow<'a, [f32]>>) -> Result<Self> {
        let values = values.into();
        whole_rows(values.len(), layout.neurons())?;
        Ok(Self { layout: Cow::Owned(layout.clone()), values, extremes: None, predicted: None })
    }

    /// Adds the `[min, max]` of each layer's output before averaging: row by row, layer by layer.
    pub fn with_extremes(mut self, extremes: impl Into<Cow<'a, [[f32; 2]]>>) -> Result<Self> {
        let extremes = extremes.into();
        let (rows, layers) = (self.rows(), self.layout.layers().len());
        if extremes.len() != rows * layers {
            return Err(Error::invalid(format!(
                "{rows} rows of {layers} layers need {} pairs of extremes, not {}",
                rows * layers,
                extremes.len()
            )));
        }
        self.extremes = Some(extremes);
        Ok(self)
    }

    /// Adds the class that the model gave each row, which surprise needs.
    pub fn with_predicted(mut self, classes: impl Into<Cow<'a, [usize]>>) -> Result<Self> {
        let classes = classes.into();
        if classes.len() != self.rows() {
            return Err(Error::invalid(format!(
                "{} rows came with {} predicted classes",
                self.rows(),
                classes.len()
            )));
        }
        self.predicted = Some(classes);
        Ok(self)
    }

    /// The layers that make up a row.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The number of inputs.
    pub fn rows(&self) -> usize {
        self.values.len() / self.layout.neurons()
    }

    /// All values, row after row.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The rows in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.values.chunks_exact(self.layout.neurons())
    }

    /// Each layer's `[min, max]`, row by row, if they were supplied.
    pub fn extremes(&self) -> Option<&[[f32; 2]]> {
        self.extremes.as_deref()
    }

    /// The class that the model gave each row, if that was supplied.
    pub fn predicted(&self) -> Option<&[usize]> {
        self.predicted.as_deref()
    }

    /// Borrows a run of rows. Panics if one does not exist, as slice indexing does.
    pub fn slice(&self, rows: Range<usize>) -> Activations<'_> {
        let scaled = |width: usize| rows.start * width..rows.end * width;
        let layers = self.layout.layers().len();
        Activations {
            layout: Cow::Borrowed(self.layout()),
            values: Cow::Borrowed(&self.values[scaled(self.layout.neurons())]),
            extremes: self.extremes().map(|all| all[scaled(layers)].into()),
            predicted: self.predicted().map(|all| all[scaled(1)].into()),
        }
    }

    /// A copy of the given rows. Panics if one does not exist.
    pub fn select(&self, rows: &[usize]) -> Activations<'static> {
        let layers = self.layout.layers().len();
        Activations {
            layout: Cow::Owned(self.layout().clone()),
            values: select_rows(&self.values, self.layout.neurons(), rows).into(),
            extremes: self.extremes().map(|all| select_rows(all, layers, rows).into()),
            predicted: self.predicted().map(|all| select_rows(all, 1, rows).into()),
        }
    }

    /// Names the layer and row of the first NaN or infinity, if there is one.
    pub fn check_finite(&self) -> Result<()> {
        let layers = self.layout.layers();
        for (row, values) in self.iter().enumerate() {
            for (index, layer) in layers.iter().enumerate() {
                let extremes = self.extremes().map(|all| all[row * layers.len() + index]);
                let mut all = values[layer.neurons()].iter().chain(extremes.iter().flatten());
                if !all.all(|value| value.is_finite()) {
                    let layer = layer.name.clone();
                    return Err(Error::NotFinite { layer, row });
                }
            }
        }
        Ok(())
    }
}

/// Borrows a rows-by-neurons array, or copies it if it is not in row-major order.
impl<'a> TryFrom<(&Layout, ArrayView2<'a, f32>)> for Activations<'a> {
    type Error = Error;

    fn try_from((layout, array): (&Layout, ArrayView2<'a, f32>)) -> Result<Self> {
        if array.ncols() != layout.neurons() {
            return Err(Error::invalid(format!(
                "the array has {} columns, but the layout has {} neurons",
                array.ncols(),
                layout.neurons()
            )));
        }
        match array.to_slice() {
            Some(values) => Self::new(layout, values),
            None => Self::new(layout, array.iter().copied().collect::<Vec<_>>()),
        }
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use ndarray::array;

    use super::*;

    fn layout() -> Layout {
        Layout::new([("hidden", 2), ("out", 1)]).unwrap()
    }

    #[test]
    fn a_column_major_array_is_read_by_rows() {
        let array = array![[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]];
        let activations = Activations::try_from((&layout(), array.t())).unwrap();
        assert_abs_diff_eq!(activations.values(), &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0][..]);
        assert!(Activations::try_from((&layout(), array.view())).is_err());
    }

    #[test]
    fn extremes_and_classes_follow_their_rows() {
        let extremes = vec![[0.0, 1.0], [0.0, 2.0], [0.0, 3.0], [0.0, 4.0]];
        let activations = Activations::new(&layout(), vec![0.0; 6]).unwrap();
        let activations = activations.with_extremes(extremes).unwrap();
        assert!(activations.clone().with_predicted(vec![7]).is_err());
        let activations = activations.with_predicted(vec![7, 9]).unwrap();
        for second in [activations.slice(1..2), activations.select(&[1])] {
            let extremes = second.extremes().unwrap().as_flattened();
            assert_abs_diff_eq!(extremes, &[0.0, 3.0, 0.0, 4.0][..]);
            assert_eq!(second.predicted(), Some(&[9][..]));
        }
    }

    #[test]
    fn an_infinity_is_traced_to_its_layer_and_row() {
        let values = vec![0.0, 0.0, 0.0, 0.0, 0.0, f32::INFINITY];
        let error = Activations::new(&layout(), values).unwrap().check_finite();
        assert_eq!(error.unwrap_err().to_string(), "layer `out` holds a NaN or infinity in row 1");
    }
}
