//! The native part of the Python package. It builds a [`cagfuzz::Spec`], lends it Python's objects, and runs it.

mod bridge;
mod data;
mod detector;
mod job;
mod model;
mod parts;

use std::path::PathBuf;

use cagfuzz::{Conditions, Error, ImageShape, ModelConfig, Normalization, Setting};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::json;

pyo3::create_exception!(
    cagfuzz,
    CagfuzzError,
    PyValueError,
    "Bad input, or a job that cannot be done as it was asked."
);

/// Settings as keyword arguments.
fn as_keywords(settings: &[Setting]) -> String {
    let keyword = |Setting { name, value, .. }: &Setting| match value.as_deref() {
        None => name.to_string(),
        Some("true") => format!("{name}=True"),
        Some("false") => format!("{name}=False"),
        Some(value) if value.parse::<f64>().is_ok() => format!("{name}={value}"),
        Some(value) => format!("{name}={}", json!(value)),
    };
    format!("`{}`", Vec::from_iter(settings.iter().map(keyword)).join(", "))
}

fn raised(error: Error) -> PyErr {
    CagfuzzError::new_err(error.worded(&as_keywords))
}

/// One image under one condition. It starts no thread, so a forked data loader may call it.
#[pyfunction]
fn corrupt(
    py: Python<'_>,
    image: &[u8],
    shape: [usize; 3],
    name: &str,
    severity: f32,
    seed: u64,
) -> PyResult<Vec<u8>> {
    let changed = py.detach(|| {
        let (conditions, shape) = (name.parse::<Conditions>()?, ImageShape::try_from(shape)?);
        let [condition] = conditions.all() else {
            return Err(Error::invalid(format!("`{name}` is several conditions; name one")));
        };
        let mut image = image.to_vec();
        Conditions::apply(
            condition.as_ref(),
            shape,
            &mut image,
            severity,
            cagfuzz::sweep::key(seed),
        )
        .map(|()| image)
    });
    changed.map_err(raised)
}

#[pyfunction]
fn condition_names(set: &str) -> PyResult<Vec<String>> {
    Ok(set.parse::<Conditions>().map_err(raised)?.names().map(String::from).collect())
}

/// What the config files in `folder` say, as JSON.
#[pyfunction]
fn config(folder: PathBuf) -> PyResult<String> {
    let own = ModelConfig::in_folder(&folder).map_err(raised)?.unwrap_or_default();
    let normalization: Normalization = own.normalization.unwrap_or_default();
    Ok(json!({"shape": own.input_shape, "resize": own.resize.map(|own| own.to_string()), "normalization": normalization, "names": own.class_names}).to_string())
}

#[pyfunction]
fn general_aeg(py: Python<'_>) -> Bound<'_, PyBytes> {
    PyBytes::new(py, cagfuzz::aeg::GENERAL)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("CagfuzzError", module.py().get_type::<CagfuzzError>())?;
    module.add("PREFIX", cagfuzz::spec::Lent::PREFIX)?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(job::run, module)?)?;
    module.add_function(wrap_pyfunction!(corrupt, module)?)?;
    module.add_function(wrap_pyfunction!(condition_names, module)?)?;
    module.add_function(wrap_pyfunction!(config, module)?)?;
    module.add_function(wrap_pyfunction!(general_aeg, module)?)
}
