//! Cluster coverage, as in TensorFuzz but with exact distances.

use cagfuzz_core::{Activations, Coverage, Error, Layer, Layout, Result};
use fearless_simd::Level;

use super::state::State;
use crate::checks::find_layer;
use crate::kernels::Points;
use crate::parallel::in_parts;
use crate::stored::{Reader, Writer, damaged};

/// Vectors that are compared together with those kept before them, and then singly with each other.
const CHUNK: usize = 192;

pub(super) struct Clusters {
    layout: Layout,
    layer: usize,
    radius: f64,
    kept: Points,
}

pub(crate) fn check_radius(radius: f64) -> Result<()> {
    if radius.is_finite() && radius >= 0.0 {
        return Ok(());
    }
    Err(Error::invalid(format!("the radius must be finite and at least 0, not {radius}")))
}

impl Clusters {
    pub(super) fn new(layout: &Layout, layer: &str, radius: f64) -> Result<Self> {
        check_radius(radius)?;
        let layer = find_layer(layout, Some(layer))?;
        let kept = Points::new(layout.layers()[layer].neurons().len());
        Ok(Self { layout: layout.clone(), layer, radius, kept })
    }

    fn tap(&self) -> &Layer {
        &self.layout.layers()[self.layer]
    }

    fn vectors<'a>(&self, batch: &'a Activations<'_>) -> Vec<&'a [f32]> {
        batch.iter().map(|row| &row[self.tap().neurons()]).collect()
    }

    /// Whether each vector is farther than the radius from every kept one from `first` on.
    fn are_far(&self, vectors: &[&[f32]], first: usize) -> Result<Vec<bool>> {
        let among = first..self.kept.len();
        let parts =
            in_parts(vectors.len(), among.len() * self.tap().neurons().len() / 4, |rows| {
                let queries = vectors[rows].iter().map(|&vector| (vector, 0..0));
                Ok(self.kept.nearest(Level::new(), among.clone(), queries))
            })?;
        Ok(parts
            .iter()
            .flatten()
            .map(|nearest| nearest.squared_distance.sqrt() > self.radius)
            .collect())
    }

    fn keep_far(&mut self, vectors: &[&[f32]]) -> Result<Vec<f64>> {
        let mut gains = Vec::with_capacity(vectors.len());
        for vectors in vectors.chunks(CHUNK) {
            let earlier = self.kept.len();
            for (&vector, far) in vectors.iter().zip(self.are_far(vectors, 0)?) {
                let is_new = far && self.are_far(&[vector], earlier)?[0];
                if is_new {
                    self.kept.push(vector);
                }
                gains.push(f64::from(is_new));
            }
        }
        Ok(gains)
    }
}

impl State for Clusters {
    fn name(&self) -> String {
        format!("cluster:radius={},layer={}", self.radius, self.tap().name())
    }

    fn definition(&self) -> String {
        format!(
            "inputs farther than {} from all such inputs before them, by Euclidean distance",
            self.radius
        )
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn coverage(&self) -> Coverage {
        Coverage::count(self.kept.len())
    }

    fn layer_coverage(&self, layer: usize) -> Option<Coverage> {
        (layer == self.layer).then(|| self.coverage())
    }

    fn gains(&self, batch: &Activations<'_>) -> Result<Vec<f64>> {
        Ok(self.are_far(&self.vectors(batch), 0)?.into_iter().map(f64::from).collect())
    }

    fn commit(&mut self, batch: &Activations<'_>) -> Result<Vec<f64>> {
        self.keep_far(&self.vectors(batch))
    }

    fn write(&self, writer: &mut Writer) {
        writer.list(self.kept.values().iter().copied());
    }

    fn read(&mut self, reader: &mut Reader<'_>, merge: bool) -> Result<()> {
        let (stored, width) = (reader.list::<f32>()?, self.tap().neurons().len());
        if !stored.len().is_multiple_of(width) {
            return Err(damaged());
        }
        let own = std::mem::replace(&mut self.kept, Points::new(width));
        let mut sides = [if merge { own.values() } else { &[] }, &stored];
        // The larger side stays whole, so a merge loses nothing and does not depend on who asks.
        sides.sort_by(|left, right| {
            let bits = |value: &f32| value.to_bits();
            let by_values = || left.iter().map(bits).cmp(right.iter().map(bits));
            right.len().cmp(&left.len()).then_with(by_values)
        });
        sides[0].chunks(width).for_each(|vector| self.kept.push(vector));
        self.keep_far(&sides[1].chunks(width).collect::<Vec<_>>()).map(drop)
    }
}
