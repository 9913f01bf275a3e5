//! What is asked of activations before any state changes.

use cagfuzz_core::{Activations, Error, Layout, Result};
use fearless_simd::Level;

use crate::kernels;

/// Refuses activations of another model, and any NaN or infinity.
pub(crate) fn check_batch(expected: &Layout, batch: &Activations<'_>) -> Result<()> {
    check_layout(expected, batch.layout())?;
    check_extremes(batch)?;
    check_values(batch)
}

pub(crate) fn check_values(batch: &Activations<'_>) -> Result<()> {
    locate_fault(kernels::all_finite(Level::new(), batch.values()), batch)
}

pub(crate) fn check_extremes(batch: &Activations<'_>) -> Result<()> {
    let extremes = batch.extremes().unwrap_or_default().as_flattened();
    locate_fault(kernels::all_finite(Level::new(), extremes), batch)
}

/// Turns a kernel's verdict into an error that names the layer and row.
pub(crate) fn locate_fault(finite: bool, batch: &Activations<'_>) -> Result<()> {
    if finite { Ok(()) } else { batch.check_finite() }
}

pub(crate) fn check_layout(expected: &Layout, found: &Layout) -> Result<()> {
    if expected.model().zip(found.model()).is_some_and(|(expected, found)| expected != found) {
        return Err(Error::invalid(
            "these activations are of another model: its fingerprint differs",
        ));
    }
    if std::ptr::eq(found.layers(), expected.layers()) || found.layers() == expected.layers() {
        return Ok(());
    }
    let same = expected.layers().iter().zip(found.layers()).take_while(|(a, b)| a == b).count();
    let describe = |layout: &Layout| match layout.layers().get(same) {
        Some(layer) => format!("`{}` with {} neurons", layer.name(), layer.neurons().len()),
        None => "no layer".to_owned(),
    };
    Err(Error::invalid(format!(
        "these activations are of another model: at layer {same} they have {}, where {} is expected",
        describe(found),
        describe(expected)
    )))
}

/// The position of the layer called `name`, or of the last one.
pub(crate) fn find_layer(layout: &Layout, name: Option<&str>) -> Result<usize> {
    const LISTED: usize = 12;
    let layers = layout.layers();
    let Some(name) = name else { return Ok(layers.len() - 1) };
    layers.iter().position(|layer| layer.name() == name).ok_or_else(|| {
        let last = &layers[layers.len().saturating_sub(LISTED)..];
        let names: Vec<_> = last.iter().map(|layer| layer.name()).collect();
        let more = if last.len() < layers.len() { "..., " } else { "" };
        Error::invalid(format!(
            "there is no layer `{name}`; choose from {more}{}",
            names.join(", ")
        ))
    })
}

pub(crate) fn predicted<'a>(batch: &'a Activations<'_>) -> Result<&'a [usize]> {
    batch.predicted().ok_or_else(|| {
        Error::invalid(
            "surprise needs the class that the model gave each input; supply `predicted`",
        )
    })
}
