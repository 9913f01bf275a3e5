use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use cagfuzz_core::{
    Dataset, Error, Generator, ImageBatch, ImageShape, Mutants, Parents, Recipe, Result,
};
use cagfuzz_torch::Device;
use cagfuzz_torch::backend::{
    OrBackend, SharedTensors, WeightsFile, images_to_tensor, map_chunks, raw_device,
    tensor_to_images,
};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::aeg::{check_channels, images_per_chunk};
use crate::layers::{generator_parameters, half};
use crate::unet::{DESIGN, translate};

const KIND: &str = "paired aeg";
const FORMAT: u32 = 1;
pub(crate) const CHECKPOINTS: usize = 4;
/// Each pair takes 50 MB.
const MAX_CLASSES: usize = 20;
/// A chain is replayed from its seed, so one of this length starts again from there.
const MAX_TRIPS: usize = 32;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Header {
    channels: usize,
    pairs: Vec<[usize; 2]>,
}

/// The AEG as Zhang et al. published it: a CycleGAN for each pair of classes.
///
/// A mutant is its parent's round trip to the other class of its pair and back, through one of
/// four checkpoints of the training. Cloning shares the weights.
#[derive(Debug, Clone)]
pub struct PairedAeg {
    header: Header,
    /// By pair, then checkpoint, then direction.
    weights: Arc<SharedTensors>,
    device: Device,
}

/// The data's classes in order, two by two. An odd one out is paired with the first.
pub(crate) fn pair_classes(data: &dyn Dataset) -> Result<Vec<[usize; 2]>> {
    let classes =
        Vec::from_iter(BTreeSet::from_iter((0..data.len()).filter_map(|index| data.label(index))));
    if !(2..=MAX_CLASSES).contains(&classes.len()) {
        return Err(Error::invalid(format!(
            "the published AEG needs labelled images of 2 to {MAX_CLASSES} classes, and these have {}; the default AEG takes any",
            classes.len()
        )));
    }
    Ok(classes.chunks(2).map(|pair| [pair[0], *pair.get(1).unwrap_or(&classes[0])]).collect())
}

impl Header {
    fn parameters(&self) -> Vec<(String, Vec<i64>)> {
        let own = generator_parameters(&(DESIGN.generator_layers)(self.channels as i64));
        let named = |set: usize| {
            own.iter().map(move |(name, size)| {
                (
                    format!("pair{}.checkpoint{}.{name}", set / CHECKPOINTS, set % CHECKPOINTS),
                    size.clone(),
                )
            })
        };
        (0..self.pairs.len() * CHECKPOINTS).flat_map(named).collect()
    }
}

impl PairedAeg {
    /// The checkpoints that it holds, which is how many different mutants a parent has.
    pub const CHECKPOINTS: usize = CHECKPOINTS;

    pub(crate) fn new(
        channels: usize,
        pairs: Vec<[usize; 2]>,
        weights: Vec<Tensor>,
        device: Device,
    ) -> Self {
        Self {
            header: Header { channels, pairs },
            weights: Arc::new(SharedTensors::new(weights)),
            device,
        }
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn open(path: impl AsRef<Path>, device: Device) -> Result<Self> {
        let mut file = WeightsFile::read(path.as_ref())?;
        let sound = |header: &Header| {
            matches!(header.channels, 1 | 3) && (1..=MAX_CLASSES / 2).contains(&header.pairs.len())
        };
        let Some(header) = file.header(KIND, FORMAT)?.filter(sound) else {
            return Err(file.error("is not a paired AEG; train one with the preset `paper`"));
        };
        let load = |(name, size): (String, Vec<i64>)| {
            file.take(&name, &size)?.f_to_device(raw_device(device)).or_backend()
        };
        let weights = header.parameters().into_iter().map(load).collect::<Result<_>>()?;
        Ok(Self::new(header.channels, header.pairs, weights, device))
    }

    /// Whether `path` says that it holds a paired AEG.
    pub fn is_in(path: impl AsRef<Path>) -> bool {
        WeightsFile::read(path.as_ref()).is_ok_and(|file| file.kind().as_deref() == Some(KIND))
    }

    /// Writes every checkpoint of every generator as safetensors.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let names = self.header.parameters().into_iter().map(|(name, _)| name);
        let tensors: Vec<_> = names.zip(self.weights.handles()).collect();
        WeightsFile::write(path.as_ref(), KIND, FORMAT, &self.header, &tensors)
    }

    /// Checks that it was trained on images like those of `data`, and on all of its classes.
    pub fn check_data(&self, data: &dyn Dataset) -> Result<()> {
        check_channels(self.header.channels, data.shape())?;
        (0..data.len())
            .filter_map(|index| data.label(index))
            .try_for_each(|class| self.home(class).map(drop))
    }

    /// Carries each image from its class to the other of its pair and back, at one checkpoint.
    pub fn round_trip(
        &self,
        images: &ImageBatch,
        classes: &[usize],
        checkpoint: usize,
    ) -> Result<ImageBatch> {
        if classes.len() != images.len() || checkpoint >= CHECKPOINTS {
            return Err(Error::invalid(format!(
                "{images:?} cannot take {} classes through checkpoint {checkpoint}",
                classes.len()
            )));
        }
        self.travel(images, classes.iter().map(|&class| Some((class, checkpoint))))
    }

    /// A class's pair, and its side in that.
    fn home(&self, class: usize) -> Result<(usize, usize)> {
        let place = self.header.pairs.as_flattened().iter().position(|&member| member == class);
        let unknown = || {
            Error::invalid(format!(
                "this AEG was not trained on class {class}; train one on data that has it"
            ))
        };
        place.map(|place| (place / 2, place % 2)).ok_or_else(unknown)
    }

    /// Makes each row's trip, given as class and checkpoint. A row with none stays as it is.
    fn travel(
        &self,
        images: &ImageBatch,
        trips: impl Iterator<Item = Option<(usize, usize)>>,
    ) -> Result<ImageBatch> {
        let shape = images.shape();
        check_channels(self.header.channels, shape)?;
        let mut parties = BTreeMap::<_, Vec<usize>>::new();
        for (row, (class, checkpoint)) in
            trips.enumerate().filter_map(|(row, trip)| Some((row, trip?)))
        {
            parties.entry((self.home(class)?, checkpoint)).or_default().push(row);
        }
        let most = images_per_chunk(shape, self.device);
        let parties: Vec<_> = parties
            .iter()
            .flat_map(|(&trip, rows)| rows.chunks(most).map(move |rows| (trip, rows)))
            .collect();
        let returned = map_chunks(self.device, parties.len(), 1, |party| {
            let (((pair, side), checkpoint), rows) = parties[party.start];
            let all = self.weights.handles();
            let size = all.len() / self.header.pairs.len() / CHECKPOINTS;
            let weights = &all[(pair * CHECKPOINTS + checkpoint) * size..][..size];
            let pixels = images_to_tensor(&images.select(rows), raw_device(self.device));
            let back = [side, 1 - side]
                .into_iter()
                .fold(pixels, |pixels, way| translate(half(weights, way), &pixels?));
            tensor_to_images(&back.or_backend()?, shape)
        })?;
        let mut bytes = images.bytes().to_vec();
        for (&row, image) in parties
            .iter()
            .zip(&returned)
            .flat_map(|((_, rows), images)| rows.iter().zip(images.iter()))
        {
            bytes[row * shape.values()..][..shape.values()].copy_from_slice(image);
        }
        ImageBatch::new(shape, bytes)
    }
}

/// A genome is the class, and then the checkpoint of each trip.
fn recipe(class: usize, trips: &[usize]) -> Recipe {
    let numbers: Vec<_> = trips.iter().map(|checkpoint| (checkpoint + 1).to_string()).collect();
    let genome = std::iter::once(&class).chain(trips).map(|&gene| gene as f32).collect();
    Recipe::new(genome, format!("round trip at checkpoint {}", numbers.join(", then ")))
        .with_cause("round trip")
}

fn read(recipe: &Recipe) -> Result<(usize, Vec<usize>)> {
    let genes: Vec<_> = recipe.genome().iter().map(|&gene| gene as usize).collect();
    let (&class, trips) = genes.split_first().unwrap_or((&0, &[]));
    if genes.iter().map(|&gene| gene as f32).ne(recipe.genome().iter().copied())
        || trips.iter().any(|&trip| trip >= CHECKPOINTS)
    {
        return Err(Error::invalid("this recipe is not one of a paired AEG's"));
    }
    Ok((class, trips.into()))
}

impl Generator for PairedAeg {
    fn name(&self) -> &str {
        "aeg"
    }

    fn mutate(&self, parents: &Parents) -> Result<Mutants> {
        let (mut starts, mut trips, mut recipes) =
            (ImageBatch::empty(parents.seeds().shape()), Vec::new(), Vec::new());
        for (row, (parent, visit)) in parents.recipes().iter().zip(parents.visits()).enumerate() {
            let (_, mut chain) = read(parent)?;
            chain.truncate(chain.len() % MAX_TRIPS);
            starts.push(
                if chain.is_empty() { parents.seeds() } else { parents.images() }.image(row),
            )?;
            // A parent's visits go through the checkpoints in turn, so that none repeats before it must.
            let checkpoint = CHECKPOINTS - 1 - visit.parent.visits % CHECKPOINTS;
            chain.push(checkpoint);
            trips.push(Some((visit.label, checkpoint)));
            recipes.push(recipe(visit.label, &chain));
        }
        Mutants::new(self.travel(&starts, trips.into_iter())?, recipes)
    }

    fn replay(&self, seeds: &ImageBatch, recipes: &[Recipe]) -> Result<ImageBatch> {
        if seeds.len() != recipes.len() {
            return Err(Error::invalid(format!(
                "{} seeds came with {} recipes",
                seeds.len(),
                recipes.len()
            )));
        }
        let chains = recipes.iter().map(read).collect::<Result<Vec<_>>>()?;
        let longest = chains.iter().map(|(_, trips)| trips.len()).max().unwrap_or(0);
        (0..longest).try_fold(seeds.clone(), |images, trip| {
            self.travel(
                &images,
                chains.iter().map(|(class, trips)| Some((*class, *trips.get(trip)?))),
            )
        })
    }

    fn simpler(&self, _shape: ImageShape, whole: &Recipe) -> Vec<Recipe> {
        let (class, trips) = read(whole).unwrap_or_default();
        let without = |trip| recipe(class, &[&trips[..trip], &trips[trip + 1..]].concat());
        if trips.len() > 1 { (0..trips.len()).map(without).collect() } else { Vec::new() }
    }
}
