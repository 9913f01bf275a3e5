use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use cagfuzz_core::{Error, ImageBatch, ImageShape, Matrix, Parameters, Parametric, Result, Rng};
use cagfuzz_torch::Device;
use cagfuzz_torch::backend::{
    OrBackend, SharedTensors, WeightsFile, even_chunk, images_to_tensor, map_chunks, raw_device,
    tensor_to_images, tensor_to_vec,
};
use serde::{Deserialize, Serialize};
use tch::{TchError, Tensor};

use crate::genome::{self, Genomes, LATENT_CHANNELS};
use crate::layers::{generator_parameters, half};
use crate::networks::{Translator, generator_layers};

const KIND: &str = "aeg";
/// Format 1 has no whitening.
const FORMAT: u32 = 2;
const WHITENING: &str = "whitening";
/// A pixel is fully open to change if the values within 2 pixels of it span this much.
const BUSY: f64 = 0.2;

#[derive(Serialize, Deserialize)]
struct Header {
    channels: usize,
}

/// A trained AEG. It takes images of any size, and grey ones even if it was trained on colour.
///
/// Its genome is an offset in the latent space, of RMS at most 1, which the
/// [limit](Self::with_limit) scales. Cloning shares the weights.
#[derive(Debug, Clone)]
pub struct Aeg {
    channels: usize,
    weights: Arc<SharedTensors>,
    whitening: Option<Arc<SharedTensors>>,
    device: Device,
    genomes: Genomes,
    last_batch: Arc<Mutex<Option<Arc<Batch>>>>,
}

/// Images with their latents and round trips, two tensors a chunk. A gradient step needs them three times over.
#[derive(Debug)]
struct Batch {
    images: ImageBatch,
    encoded: SharedTensors,
}

impl Aeg {
    /// The default bound on the RMS of a latent offset.
    pub const DEFAULT_LIMIT: f32 = genome::DEFAULT_LIMIT;
    /// The bound that suits a search by surrogates, whose steps are less direct.
    pub const SURROGATE_LIMIT: f32 = genome::SURROGATE_LIMIT;

    pub(crate) fn new(
        channels: usize,
        weights: Vec<Tensor>,
        whitening: Option<Tensor>,
        device: Device,
    ) -> Self {
        Self {
            channels,
            weights: Arc::new(SharedTensors::new(weights)),
            whitening: whitening.map(|own| Arc::new(SharedTensors::new(vec![own]))),
            device,
            genomes: Genomes::default(),
            last_batch: Arc::default(),
        }
    }

    /// The one that comes with CAGFuzz, trained on photographs and CIFAR-10. It serves any images.
    pub fn general(device: Device) -> Result<Self> {
        Self::parse("the general AEG", crate::GENERAL, device)
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn open(path: impl AsRef<Path>, device: Device) -> Result<Self> {
        Self::from_file(WeightsFile::read(path.as_ref())?, device)
    }

    /// Reads the bytes of such a file. `name` stands for it in errors.
    pub fn parse(name: impl AsRef<Path>, bytes: &[u8], device: Device) -> Result<Self> {
        Self::from_file(WeightsFile::parse(name.as_ref(), bytes)?, device)
    }

    fn from_file(mut file: WeightsFile, device: Device) -> Result<Self> {
        let Some(Header { channels: channels @ (1 | 3) }) = file.header(KIND, FORMAT)? else {
            return Err(file.error("is not an AEG; make one with `cagfuzz aeg train`"));
        };
        let is_whitened = file.names().any(|name| name == WHITENING);
        let mut load = |(name, size): (String, Vec<i64>)| {
            file.take(&name, &size)?.f_to_device(raw_device(device)).or_backend()
        };
        let weights = parameters(channels).map(&mut load).collect::<Result<_>>()?;
        let whitening = is_whitened.then(|| load((WHITENING.into(), vec![LATENT_CHANNELS; 2])));
        Ok(Self::new(channels, weights, whitening.transpose()?, device))
    }

    /// Writes both generators as safetensors. The discriminators serve only in training.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let names = parameters(self.channels).map(|(name, _)| name);
        let whitening =
            self.whitening.iter().map(|own| (WHITENING.into(), own.handles().remove(0)));
        let tensors: Vec<_> = names.zip(self.weights.handles()).chain(whitening).collect();
        WeightsFile::write(
            path.as_ref(),
            KIND,
            FORMAT,
            &Header { channels: self.channels },
            &tensors,
        )
    }

    /// Sets the bound on the RMS of a latent offset: above 0 and at most 1.
    pub fn with_limit(self, limit: f32) -> Result<Self> {
        Ok(Self { genomes: self.genomes.with_limit(limit)?, ..self })
    }

    /// With an offset for every 4 by 4 pixels of images up to 256 a side. Findings then transfer far better, and their recipes are larger.
    ///
    /// Without whitening, as in files of format 1, detail gains nothing, and this has no effect.
    #[must_use]
    pub fn in_detail(self) -> Self {
        Self { genomes: Genomes { in_detail: self.whitening.is_some(), ..self.genomes }, ..self }
    }

    /// Checks that it can serve images of `shape`.
    pub fn check_shape(&self, shape: ImageShape) -> Result<()> {
        if shape.channels() == 1 { Ok(()) } else { check_channels(self.channels, shape) }
    }

    /// A genome's height, width and channels.
    fn grid(&self, shape: ImageShape) -> [i64; 3] {
        self.genomes.grid(shape).map(|side| side as i64)
    }

    /// The latent offsets that genomes stand for.
    fn offsets(&self, genomes: &Tensor, shape: ImageShape) -> Result<Tensor, TchError> {
        let offsets = genomes.f_mul_scalar(f64::from(self.genomes.limit))?;
        let Some(whitening) = &self.whitening else { return Ok(offsets) };
        let mixing = whitening.handles().remove(0).f_mul_scalar(f64::from(genome::reach(shape)))?;
        offsets.f_permute([0, 2, 3, 1])?.f_matmul(&mixing)?.f_permute([0, 3, 1, 2])
    }

    /// Carries images to the other half of the data and back.
    pub fn round_trip(&self, images: &ImageBatch) -> Result<ImageBatch> {
        self.map_to_images(images, |chunk| chunk.like_seeds(chunk.round_trip))
    }

    /// Lets `work` see the images a chunk at a time, on their way back through the return generator.
    fn map_latents<T: Send>(
        &self,
        images: &ImageBatch,
        work: impl Fn(&Encoded<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.check_shape(images.shape())?;
        let most = images_per_chunk(images.shape(), self.device);
        let chunk = even_chunk(images.len(), most, self.device);
        let batch = self.encode(images, chunk)?;
        map_chunks(self.device, images.len(), chunk, |rows| {
            let (weights, encoded) = (self.weights.handles(), batch.encoded.handles());
            let [latent, round_trip] = &encoded.as_chunks().0[rows.start / chunk];
            let pixels = self.pixels(images, rows.clone()).or_backend()?;
            work(&Encoded {
                rows,
                pixels,
                latent,
                round_trip,
                back: Translator(half(&weights, 1)),
                spares_flat: self.whitening.is_some() && !images.shape().is_photograph(),
            })
        })
    }

    /// Only a whole batch is reused, because an image's last bits depend on the batch that it is in.
    fn encode(&self, images: &ImageBatch, chunk: usize) -> Result<Arc<Batch>> {
        let last = || self.last_batch.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(batch) = last().clone().filter(|batch| batch.images == *images) {
            return Ok(batch);
        }
        let encode = |rows| {
            let weights = self.weights.handles();
            let [there, back] = [0, 1].map(|direction| Translator(half(&weights, direction)));
            let pixels =
                self.pixels(images, rows)?.f_expand([-1, self.channels as i64, -1, -1], false)?;
            let latent = back.encode(&there.translate(&pixels)?)?;
            back.decode(&latent, &pixels).map(|round_trip| [latent, round_trip])
        };
        let encoded =
            map_chunks(self.device, images.len(), chunk, |rows| encode(rows).or_backend())?;
        let encoded = SharedTensors::new(encoded.into_iter().flatten().collect());
        Ok(last().insert(Arc::new(Batch { images: images.clone(), encoded })).clone())
    }

    fn pixels(&self, images: &ImageBatch, rows: Range<usize>) -> Result<Tensor, TchError> {
        images_to_tensor(&images.slice(rows), raw_device(self.device))
    }

    fn map_to_images(
        &self,
        images: &ImageBatch,
        make: impl Fn(&Encoded<'_>) -> Result<Tensor, TchError> + Sync,
    ) -> Result<ImageBatch> {
        let parts = self.map_latents(images, |chunk| {
            tensor_to_images(&make(chunk).or_backend()?, images.shape())
        })?;
        ImageBatch::new(
            images.shape(),
            parts.iter().map(ImageBatch::bytes).collect::<Vec<_>>().concat(),
        )
    }
}

/// Some rows of a batch, at the bottleneck of the return generator.
struct Encoded<'a> {
    rows: Range<usize>,
    pixels: Tensor,
    latent: &'a Tensor,
    round_trip: &'a Tensor,
    back: Translator<'a>,
    /// In a small image, a haze over a plain background is what the gate minds most.
    spares_flat: bool,
}

impl Encoded<'_> {
    /// Its own rows of `matrix`, each laid out by row, column and channel, as an NCHW tensor.
    fn rows_of(
        &self,
        matrix: &Matrix,
        [height, width, channels]: [i64; 3],
    ) -> Result<Tensor, TchError> {
        let values =
            &matrix.values()[self.rows.start * matrix.columns()..self.rows.end * matrix.columns()];
        Tensor::f_from_slice(values)?
            .f_to_device(self.latent.device())?
            .f_view([-1, height, width, channels])?
            .f_permute([0, 3, 1, 2])
    }

    fn mutants(&self, offsets: &Tensor) -> Result<Tensor, TchError> {
        let offsets = offsets.f_upsample_bilinear2d(&self.latent.size()[2..], false, None, None)?;
        let moved = self.back.decode(&self.latent.f_add(&offsets)?, &self.pixels)?;
        let change = self.like_seeds(&moved.f_sub(self.round_trip)?)?;
        let change =
            if self.spares_flat { change.f_mul(&busyness(&self.pixels)?)? } else { change };
        self.pixels.f_add(&change)?.f_clamp(0.0, 1.0)
    }

    /// Turns colour grey, if the seeds are.
    fn like_seeds(&self, decoded: &Tensor) -> Result<Tensor, TchError> {
        if self.pixels.size4()?.1 == 1 {
            decoded.f_mean_dim(1, true, None)
        } else {
            Ok(decoded.shallow_clone())
        }
    }
}

impl Parametric for Aeg {
    fn name(&self) -> &str {
        "aeg"
    }

    fn genes(&self, shape: ImageShape) -> usize {
        self.genomes.grid(shape).iter().product()
    }

    fn sample(&self, shape: ImageShape, rng: &mut Rng) -> Vec<f32> {
        self.genomes.sample(shape, rng)
    }

    fn project(&self, genome: &mut [f32]) {
        genome::project(genome);
    }

    fn render(&self, seeds: &ImageBatch, genomes: &Matrix) -> Result<ImageBatch> {
        self.check_genomes(seeds, genomes)?;
        self.map_to_images(seeds, |chunk| {
            chunk.mutants(
                &self.offsets(&chunk.rows_of(genomes, self.grid(seeds.shape()))?, seeds.shape())?,
            )
        })
    }

    fn pull_back(
        &self,
        seeds: &ImageBatch,
        genomes: &Matrix,
        gradients: &Matrix,
    ) -> Result<Matrix> {
        self.check_genomes(seeds, genomes)?;
        let shape = seeds.shape();
        if (gradients.rows(), gradients.columns()) != (seeds.len(), shape.values()) {
            return Err(Error::invalid(format!("these are not gradients of {seeds:?}")));
        }
        let pull = |chunk: &Encoded<'_>| {
            let genomes = chunk.rows_of(genomes, self.grid(shape))?.f_set_requires_grad(true)?;
            let gradients = chunk.rows_of(
                gradients,
                [shape.height(), shape.width(), shape.channels()].map(|side| side as i64),
            )?;
            let along =
                chunk.mutants(&self.offsets(&genomes, shape)?)?.f_mul(&gradients)?.f_sum(None)?;
            Tensor::f_run_backward(&[along], &[genomes], false, false)?[0].f_permute([0, 2, 3, 1])
        };
        let parts = self.map_latents(seeds, |chunk| tensor_to_vec(&pull(chunk).or_backend()?))?;
        Matrix::new(genomes.columns(), parts.concat())
    }

    fn describe(&self, _shape: ImageShape, genome: &[f32]) -> String {
        self.genomes.describe(genome)
    }

    fn parameters(&self, _shape: ImageShape, genome: &[f32]) -> Parameters {
        self.genomes.parameters(genome)
    }
}

/// For each pixel, from 0.1 where the image around it is flat to 1 where it has texture or an edge.
fn busyness(pixels: &Tensor) -> Result<Tensor, TchError> {
    let around = |x: &Tensor| x.f_max_pool2d([5; 2], [1; 2], [2; 2], [1; 2], false);
    let range = around(pixels)?.f_add(&around(&pixels.f_neg()?)?)?.f_amax(1, true)?;
    range.f_div_scalar(BUSY)?.f_clamp(0.1, 1.0)
}

/// Few enough to stay in a processor's cache, or enough to fill a GPU.
pub(crate) fn images_per_chunk(shape: ImageShape, device: Device) -> usize {
    let pixels: usize = if device == Device::CPU { 1 << 14 } else { 1 << 21 };
    pixels.div_ceil(shape.height() * shape.width())
}

fn parameters(channels: usize) -> impl Iterator<Item = (String, Vec<i64>)> {
    generator_parameters(&generator_layers(channels as i64)).into_iter()
}

pub(crate) fn check_channels(trained_on: usize, shape: ImageShape) -> Result<()> {
    if shape.channels() == trained_on {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "this AEG was trained on images of {trained_on} channel(s), but these have {}; train one on images like these",
        shape.channels()
    )))
}
