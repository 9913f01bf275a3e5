//! Activations that another framework saved: one array a layer, and `predicted`.

use std::path::Path;

use cagfuzz_core::{Activations, Error, Layout, Result, advice};

use super::archive::Archive;
use super::array::Header;
pub use super::layer::Channels;
use super::layer::Layer;
use crate::files::{LFS_MAGIC, LFS_POINTER, explain, start_of};
use crate::limits;
use crate::text::{listed, quoted};

const PREDICTED: &str = "predicted";
const WAY_OUT: &str = "save one rows-by-neurons array a layer with `np.savez`";

/// Reads activations from an `.npz` file with one array a layer, and optionally `predicted`.
///
/// An array of more than two axes is unpooled, and each channel is averaged. If any is, the layers'
/// [extremes](Activations::extremes) are supplied too.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ActivationReader {
    channels: Option<Channels>,
    every_element: bool,
    layout: Option<Layout>,
}

impl ActivationReader {
    /// Takes layers in the file's order. Channels are last with three axes, and first with more.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says where the channels of every unpooled array lie.
    pub fn channels(self, channels: Channels) -> Self {
        Self { channels: Some(channels), ..self }
    }

    /// Takes every element of an array's row as a neuron, with no averaging.
    pub fn every_element(self) -> Self {
        Self { every_element: true, ..self }
    }

    /// Asks for just these layers, in this order, as for a second file of the same model.
    pub fn layout(self, layout: &Layout) -> Self {
        Self { layout: Some(layout.clone()), ..self }
    }

    /// Reads the whole file. `warn` is told of each array passed over and each thing assumed.
    pub fn open(
        &self,
        path: impl AsRef<Path>,
        warn: &mut dyn FnMut(String),
    ) -> Result<Activations<'static>> {
        let path = path.as_ref();
        let warn = &mut |warning: String| warn(format!("{}: {warning}", path.display()));
        self.read(path, warn).map_err(|cause| Error::file(path, cause))
    }

    fn read(&self, path: &Path, warn: &mut dyn FnMut(String)) -> Result<Activations<'static>> {
        match start_of(path).map_err(explain).map_err(Error::invalid)? {
            start if start.starts_with(LFS_MAGIC) => return Err(Error::invalid(LFS_POINTER)),
            start if !start.starts_with(b"PK") => {
                return Err(Error::invalid(format!("is not an .npz file; {WAY_OUT}")));
            }
            _ => {}
        }
        let mut archive = Archive::open(path).map_err(Error::invalid)?;
        let names = archive.names().map_err(Error::invalid)?;
        let layers = self.layers(&mut archive, &names, warn)?;
        let rows = layers[0].rows;
        if let Some(other) = layers.iter().find(|layer| layer.rows != rows) {
            return Err(Error::invalid(format!(
                "array {} has {rows} rows and {} has {}; {WAY_OUT}",
                quoted(&layers[0].name),
                quoted(&other.name),
                other.rows
            )));
        }
        let layout = Layout::new(layers.iter().map(|layer| (&layer.name, layer.neurons)))?;
        let bytes =
            (rows as u64).saturating_mul(4 * layout.neurons() as u64 + 8 * layers.len() as u64);
        limits::check_bytes("its neurons", bytes, limits::KEPT_BYTES)
            .map_err(|cause| cause + "; save fewer rows or layers")
            .map_err(Error::invalid)?;

        let (mut values, mut extremes) =
            (vec![0.0; rows * layout.neurons()], vec![[0.0; 2]; rows * layers.len()]);
        for (index, (layer, place)) in layers.iter().zip(layout.layers()).enumerate() {
            let (header, mut stored) = archive.array(&layer.name).map_err(Error::invalid)?;
            let put = |row: usize, neuron: usize, value| {
                values[row * layout.neurons() + place.neurons().start + neuron] = value
            };
            let of_rows = layer.read(&header, &mut stored, put).map_err(about(&layer.name))?;
            extremes
                .chunks_mut(layers.len())
                .zip(of_rows)
                .for_each(|(row, ends)| row[index] = ends);
        }
        let mut activations = Activations::new(&layout, values)?;
        if self.every_element || layers.iter().any(|layer| layer.positions > 1) {
            activations = activations.with_extremes(extremes)?;
        }
        activations.check_finite()?;
        if names.iter().any(|name| name == PREDICTED) {
            let classes = predicted(&mut archive, rows).map_err(about(PREDICTED))?;
            activations = activations.with_predicted(classes)?;
        }
        Ok(activations)
    }

    /// The arrays that are layers: at least one.
    fn layers(
        &self,
        archive: &mut Archive,
        names: &[String],
        warn: &mut dyn FnMut(String),
    ) -> Result<Vec<Layer>> {
        let (mut layers, mut guessed) = (Vec::new(), Vec::new());
        for name in names.iter().filter(|&name| name != PREDICTED) {
            let header = archive.array(name).map_err(about(name))?.0;
            if header.shape.len() < 2 || matches!(name.as_str(), "label" | "labels") {
                warn(format!("array {} is not a layer, and is passed over", quoted(name)));
                continue;
            }
            let channels = match self.channels {
                _ if self.every_element => None,
                Some(channels) => Some(channels),
                None if header.shape.len() == 2 => None,
                None => {
                    guessed.push(name);
                    Some(guess_channels(&header).map_err(about(name))?)
                }
            };
            layers.push(Layer::new(name, &header, channels).map_err(about(name))?);
        }
        if !guessed.is_empty() {
            warn(format!(
                "the channels of {} are taken to be last with three axes and first with more, unless the `channels` setting says otherwise",
                listed(guessed)
            ));
        }
        if layers.is_empty() {
            return Err(Error::invalid(format!("has no layer among {}; {WAY_OUT}", listed(names))));
        }
        match &self.layout {
            Some(layout) => arranged(layers, layout),
            None => Ok(layers),
        }
    }
}

fn about<E: Into<Box<dyn std::error::Error + Send + Sync>>>(name: &str) -> impl Fn(E) -> Error {
    move |cause| Error::context(format!("array {}", quoted(name)), cause)
}

fn guess_channels(header: &Header) -> Result<Channels> {
    match header.shape[..] {
        [_, _, _] => Ok(Channels::Last),
        [_, height, width, channels] if height == width && width != channels => Err(
            Error::invalid(format!("has shape {:?}, which looks like channels last", header.shape))
                .advise(advice!("give {}, or {}", channels = "last", channels = "first")),
        ),
        _ => Ok(Channels::First),
    }
}

fn arranged(mut layers: Vec<Layer>, layout: &Layout) -> Result<Vec<Layer>> {
    let take = |wanted: &cagfuzz_core::Layer| {
        let (name, neurons) = (wanted.name(), wanted.neurons().len());
        let found = layers.iter().position(|layer| layer.name == name && layer.neurons == neurons);
        found.map(|index| layers.swap_remove(index)).ok_or_else(|| {
            Error::invalid(format!(
                "has no layer {} of {neurons} neurons; save the same layers in both files",
                quoted(name)
            ))
        })
    };
    layout.layers().iter().map(take).collect()
}

fn predicted(archive: &mut Archive, rows: usize) -> Result<Vec<usize>> {
    let (header, mut stored) = archive.array(PREDICTED).map_err(Error::invalid)?;
    let fits = matches!(header.shape[..], [count] | [count, 1] if count == rows);
    if !fits || header.element.is_text() {
        return Err(Error::invalid(format!(
            "(shape {:?}) is not {rows} numbers; save one class number a row",
            header.shape
        )));
    }
    let mut numbers = Vec::with_capacity(rows);
    header.read_numbers(&mut stored, |number| numbers.push(number)).map_err(Error::invalid)?;
    let class = |(row, number): (usize, f64)| {
        let sound = number.fract() == 0.0 && (0.0..limits::CLASSES as f64).contains(&number);
        sound.then_some(number as usize).ok_or_else(|| {
            Error::invalid(format!("holds {number} in row {row}; save one class number a row"))
        })
    };
    numbers.into_iter().enumerate().map(class).collect()
}
