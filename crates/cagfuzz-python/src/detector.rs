//! The package's `Detector` as the library's network.

use std::path::PathBuf;
use std::sync::Arc;

use cagfuzz::detection::{Description, Layout, Network, Output};
use cagfuzz::spec::{ModelSpec, OpenDetector};
use cagfuzz::{Fingerprint, ImageShape, ModelConfig, Normalization, Result};
use pyo3::prelude::*;

use crate::bridge::{Remote, to_bytes, to_floats};

#[derive(FromPyObject)]
struct Stated {
    identity: String,
    has_queries: bool,
    sigmoids: bool,
    is_torchvisions: bool,
    classes: Option<usize>,
    folder: Option<PathBuf>,
}

pub(crate) fn opener(host: Remote) -> Arc<OpenDetector> {
    Arc::new(move |spec: &ModelSpec| {
        let name = spec.file.clone().into_os_string();
        let opened = host.call(move |host| {
            let own = host.call_method1("open_detector", (name,))?;
            if own.is_none() {
                Ok(None)
            } else {
                Ok(Some((own.extract::<Stated>()?, own.unbind())))
            }
        });
        let Some((stated, model)) = opened else { return Ok(None) };
        let layout = if stated.has_queries {
            Layout::Detr { sigmoids: stated.sigmoids }
        } else {
            Layout::Lists
        };
        let mut own = Description::new(
            Arc::new(host.beside(model)),
            Fingerprint::of(stated.identity),
            layout,
        );
        own.config = stated
            .folder
            .map(|folder| ModelConfig::of_detector(&folder))
            .transpose()?
            .flatten()
            .unwrap_or_default();
        own.classes = stated.classes;

        own.takes_any_size = stated.is_torchvisions || stated.has_queries;
        if stated.is_torchvisions {
            own.config.normalization = Some(Normalization::default());
        }
        Ok(Some(own))
    })
}

impl Network for Remote {
    fn run(&self, shape: ImageShape, planes: &[f32]) -> Result<Vec<Output>> {
        let given = (to_bytes(planes), <[usize; 3]>::from(shape));
        Ok(self.call(|model| {
            let outputs: Vec<(String, Vec<usize>, Bound<'_, PyAny>)> =
                model.call_method1("run", given)?.extract()?;
            outputs
                .into_iter()
                .map(|(name, shape, bytes)| Ok(Output { name, shape, values: to_floats(&bytes)? }))
                .collect()
        }))
    }
}
