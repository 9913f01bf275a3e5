//! The change from one set of images to another, as a condition.

use std::path::Path;
use std::sync::Arc;

use cagfuzz_core::{ImageBatch, ImageShape, Result, RngKey};
use cagfuzz_torch::backend::{
    OrBackend, SharedTensors, WeightsFile, images_to_tensor, tensor_to_images, uniform, use_threads,
};
use cagfuzz_transforms::{Condition, MAX_SEVERITY};
use serde::{Deserialize, Serialize};
use tch::{Device, TchError, Tensor};

use crate::aeg::check_channels;
use crate::design::{Design, Objective};
use crate::layers::{Convolution, Scale, generator_parameters, half, prepare};
use crate::networks::{self, run};

const KIND: &str = "learned change";
const FORMAT: u32 = 1;

/// It adds to the image, where the AEG rebuilds it: that blur would itself cost accuracy.
pub(crate) const DESIGN: Design = Design {
    generator_layers,
    gain: |layer| if layer == "change" { 0.1 } else { 1.0 },
    translate,
    // No round trip can bring back noise or lost detail, and a change of exposure leaves no image alone.
    objective: Objective { cycle: 3.0, identity: 0.0, block: 4 },
    ..networks::DESIGN
};

fn generator_layers(channels: i64) -> Vec<Convolution> {
    vec![
        Convolution("stem", Scale::Same, 2 * channels, 16),
        Convolution("middle", Scale::Same, 16, 16),
        Convolution("change", Scale::Same, 16, channels),
    ]
}

/// It is given noise beside the image, so that it can learn a sensor's.
fn translate(weights: &[Tensor], images: &Tensor, key: RngKey) -> Result<Tensor, TchError> {
    let noise = uniform(&images.size(), 0.3, &mut key.rng())?.f_to_device(images.device())?;
    let input = Tensor::f_cat(&[prepare(images, 1, 0)?, noise], 1)?;
    images.f_add(&run(&generator_layers(images.size4()?.1), weights, &input)?.f_mul_scalar(0.5)?)
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Header {
    channels: usize,
}

/// What [`AegTrainer::train_change`](crate::AegTrainer::train_change) learned: a [`Condition`] whose severity 5 is the whole change.
///
/// It sees 7 by 7 pixels at a time, so it learns light, colour, noise and slight blur, but nothing that depends on the place in the frame.
#[derive(Debug, Clone)]
pub struct LearnedChange {
    name: String,
    header: Header,
    weights: Arc<SharedTensors>,
}

impl Header {
    /// Those of the one direction that is kept.
    fn parameters(&self) -> Vec<(String, Vec<i64>)> {
        let mut both = generator_parameters(&generator_layers(self.channels as i64));
        both.truncate(both.len() / 2);
        both
    }
}

impl LearnedChange {
    pub(crate) fn new(channels: usize, generators: &[Tensor]) -> Result<Self> {
        let weights =
            half(generators, 0).iter().map(|own| own.f_to_device(Device::Cpu).or_backend());
        let weights = Arc::new(SharedTensors::new(weights.collect::<Result<_>>()?));
        Ok(Self { name: "learned".into(), header: Header { channels }, weights })
    }

    /// Reads a file that [`save`](Self::save) wrote. The condition takes the file's name, without its extension.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut file = WeightsFile::read(path.as_ref())?;
        let Some(header @ Header { channels: 1 | 3 }) = file.header(KIND, FORMAT)? else {
            return Err(file.error("is not a learned change"));
        };
        let weights = header.parameters().into_iter().map(|(name, size)| file.take(&name, &size));
        let weights = Arc::new(SharedTensors::new(weights.collect::<Result<_>>()?));
        let name = path.as_ref().file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self { name, header, weights })
    }

    /// Writes it as safetensors.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let names = self.header.parameters().into_iter().map(|(name, _)| name);
        let tensors = Vec::from_iter(names.zip(self.weights.handles()));
        WeightsFile::write(path.as_ref(), KIND, FORMAT, &self.header, &tensors)
    }

    /// Checks that it was trained on images with as many channels as `shape` has.
    pub fn check_shape(&self, shape: ImageShape) -> Result<()> {
        check_channels(self.header.channels, shape)
    }
}

impl Condition for LearnedChange {
    fn name(&self) -> &str {
        &self.name
    }

    fn apply(&self, shape: ImageShape, image: &mut [u8], severity: f32, key: RngKey) -> Result<()> {
        self.check_shape(shape)?;
        use_threads(1);
        let pixels =
            images_to_tensor(&ImageBatch::new(shape, image.into())?, Device::Cpu).or_backend()?;
        let changed = translate(&self.weights.handles(), &pixels, key)
            .and_then(|whole| pixels.f_lerp(&whole, f64::from(severity / MAX_SEVERITY)));
        image.copy_from_slice(tensor_to_images(&changed.or_backend()?, shape)?.bytes());
        Ok(())
    }

    fn amount(&self, _: ImageShape, severity: f32) -> String {
        format!("{:.0}% of the change", 100.0 * severity / MAX_SEVERITY)
    }
}
