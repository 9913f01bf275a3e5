//! A user's own conditions and oracle, and the AEG on their PyTorch.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use cagfuzz::aeg::{Networks, Offsets};
use cagfuzz::spec::Lent;
use cagfuzz::{Condition, Error, ImageShape, Judgement, Matrix, Oracle, Result, RngKey, Trials};
use pyo3::prelude::*;

use crate::bridge::{Remote, to_bytes, to_floats};

/// One of the host's methods, and what it is called in results.
struct Named(String, Remote);

fn sides(shape: ImageShape) -> [usize; 3] {
    [shape.height(), shape.width(), shape.channels()]
}

pub(crate) fn conditions(host: &Remote) -> BTreeMap<PathBuf, Arc<dyn Condition>> {
    let all =
        host.call(|host| host.getattr("conditions")?.extract::<BTreeMap<String, Py<PyAny>>>());
    let each = all.into_iter().map(|(name, own)| {
        (
            format!("{}{name}", Lent::PREFIX).into(),
            Arc::new(Named(name, host.beside(own))) as Arc<dyn Condition>,
        )
    });
    each.collect()
}

pub(crate) fn oracle(host: &Remote) -> Option<Arc<dyn Oracle>> {
    let (name, own) =
        host.call(|host| host.getattr("oracle")?.extract::<Option<(String, Py<PyAny>)>>())?;
    Some(Arc::new(Named(name, host.beside(own))))
}

pub(crate) fn networks(host: &Remote) -> Arc<dyn Networks> {
    Arc::new(host.clone())
}

impl Condition for Named {
    fn name(&self) -> &str {
        &self.0
    }

    fn apply(&self, shape: ImageShape, image: &mut [u8], severity: f32, key: RngKey) -> Result<()> {
        let given = (image.to_vec(), sides(shape), severity, key.rng().below(u32::MAX as usize));
        let changed = self.1.call(|own| Ok(own.call1(given)?.extract::<&[u8]>()?.to_vec()));
        if changed.len() != image.len() {
            return Err(Error::invalid(format!("`{}` changed the size of an image", self.0)));
        }
        image.copy_from_slice(&changed);
        Ok(())
    }
}

impl Oracle for Named {
    fn name(&self) -> &str {
        &self.0
    }

    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>> {
        let given = (
            to_bytes(trials.outputs().logits().values()),
            Vec::from_iter(trials.rows().iter().map(|own| own.label)),
        );
        Ok(self
            .1
            .call(|own| to_floats(&own.call1(given)?))
            .into_iter()
            .map(Judgement::new)
            .collect())
    }
}

impl Networks for Remote {
    fn run(&self, offsets: &Offsets<'_>, gradients: Option<&Matrix>) -> Result<Matrix> {
        let Offsets { seeds, genomes, grid, scale, spares_flat, .. } = *offsets;
        let columns = if gradients.is_some() { genomes.columns() } else { seeds.shape().values() };
        let given = (
            seeds.bytes().to_vec(),
            sides(seeds.shape()),
            to_bytes(genomes.values()),
            grid,
            scale,
            spares_flat,
            gradients.map(|own| to_bytes(own.values())),
        );
        Matrix::new(columns, self.call(|host| to_floats(&host.getattr("aeg")?.call1(given)?)))
    }
}
