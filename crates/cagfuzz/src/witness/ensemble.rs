//! The witness for small images: a few small networks, trained on strongly changed images and on destroyed ones.

use cagfuzz_core::{
    Dataset, ImageBatch, ImageShape, Loaded, Matrix, Model, Parametric, Result, RngKey,
};
use cagfuzz_torch::{Architecture, Loader, Network, Trainer};
use cagfuzz_transforms::Transforms;
use rayon::prelude::*;

use super::making::Lesson;
use super::{Witness, junk};
use crate::{Event, OnEvent};

const MEMBERS: usize = 3;
const MOST_IMAGES: usize = 200_000;
const MOST_EPOCHS: usize = 100;
const CHANGES: &str = "rotate=25,shift=0.12,scale=0.25,shear=0.35,exposure=0.5,brightness=0.15,blur,noise=0.3,gamma=2,perspective=0.2,occlusion=0.25";
/// Coprime to the usual numbers of classes, so that each class loses its share.
const DESTROYED_ONE_IN: usize = 11;

/// The lesson's images over and over, each time changed afresh.
struct Changed<'a> {
    lesson: &'a Lesson<'a>,
    changes: Transforms,
    key: RngKey,
}

impl Changed<'_> {
    fn original(&self, index: usize) -> usize {
        self.lesson.indices[index % self.lesson.indices.len()]
    }
}

impl Dataset for Changed<'_> {
    fn len(&self) -> usize {
        MOST_IMAGES.min(MOST_EPOCHS * self.lesson.indices.len())
    }

    fn shape(&self) -> ImageShape {
        self.lesson.data.shape()
    }

    fn label(&self, index: usize) -> Option<usize> {
        if index.is_multiple_of(DESTROYED_ONE_IN) {
            Some(self.lesson.classes)
        } else {
            self.lesson.data.label(self.original(index))
        }
    }

    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        let (shape, read) = (
            self.shape(),
            self.lesson
                .data
                .load(&Vec::from_iter(indices.iter().map(|&index| self.original(index))))?,
        );
        let readable = Vec::from_iter(
            indices.iter().filter(|&&index| read.indices().contains(&self.original(index))),
        );
        let change = |(row, &&index): (usize, &&usize)| {
            let (mut rng, mut image) =
                (self.key.index(index).rng(), read.images().image(row).to_vec());
            if index.is_multiple_of(DESTROYED_ONE_IN) {
                junk::destroy(shape, &mut image, &mut rng);
            }
            // Most changes are mild or absent, so that plain images are learnt too.
            let genome = Vec::from_iter(
                self.changes
                    .sample(shape, &mut rng)
                    .into_iter()
                    .map(|gene| gene * rng.uniform(-0.3, 1.3).clamp(0.0, 1.0)),
            );
            self.changes
                .render(&ImageBatch::new(shape, image)?, &Matrix::new(genome.len(), genome)?)
        };
        let mut loaded = Loaded::new(shape);
        for (image, &&index) in readable
            .par_iter()
            .enumerate()
            .map(change)
            .collect::<Result<Vec<_>>>()?
            .iter()
            .zip(&readable)
        {
            loaded.push(index, image.bytes())?;
        }
        Ok(loaded)
    }
}

pub(super) fn make(lesson: &Lesson<'_>, on_event: &mut OnEvent<'_>) -> Result<Witness> {
    let members =
        (0..MEMBERS).map(|number| member(lesson, number, on_event)).collect::<Result<Vec<_>>>()?;
    let columns = lesson.classes + 1;
    Ok(Witness::of(
        format!("an ensemble of {MEMBERS} small networks"),
        lesson.classes,
        move |images| {
            let mut mean = vec![0.0; images.len() * columns];
            for member in &members {
                mean.iter_mut()
                    .zip(member.logits(images)?.values())
                    .for_each(|(mean, own)| *mean += own / MEMBERS as f32);
            }
            Matrix::new(columns, mean)
        },
    ))
}

fn member(lesson: &Lesson<'_>, number: usize, on_event: &mut OnEvent<'_>) -> Result<Network> {
    let path = lesson.folder.join(format!("{number}.safetensors"));
    if !path.exists() {
        let data = Changed {
            lesson,
            changes: CHANGES.parse()?,
            key: RngKey::new(number as u64).purpose("witness"),
        };
        let trainer = Trainer::new(Architecture::LeNet5)
            .epochs(1)
            .random_seed(number as u64)
            .device(lesson.device);
        let on_step = &mut |at: &cagfuzz_torch::TrainingStep| {
            on_event(Event::Training {
                step: number * at.steps + at.step,
                steps: MEMBERS * at.steps,
                loss: at.loss,
            })
        };
        trainer.train(&data, on_step)?.save(&path)?;
    }
    Loader::new().device(lesson.device).open(path)
}
