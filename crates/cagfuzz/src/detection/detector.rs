//! A network that has met its data: it takes the data's frames, and answers in the data's classes.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use cagfuzz_core::{
    Detection, Error, Fingerprint, ImageBatch, ImageShape, Matrix, Model, Normalization, Rect,
    Result, Window,
};
use cagfuzz_data::Resize;
use rayon::prelude::*;

use super::{BoxFormat, Description, Output};

/// The first images are the clean ones, which the check runs and then every object's seed does again.
const REMEMBERED: usize = 1024;

/// Which of a model's classes each of the data's is.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Numbering {
    /// The model's. If it has some and so has the data, they settle it.
    pub(crate) names: Vec<String>,
    /// Whether the data's numbers are otherwise taken in order from 0, with no gaps.
    pub(crate) closes_gaps: bool,
    pub(crate) offset: isize,
}

impl Numbering {
    pub(super) fn goes_by_name(&self, classes: &BTreeMap<usize, String>) -> bool {
        let is_name = |name: &String| name.parse::<usize>().is_err();
        self.names.iter().any(is_name) && classes.values().any(is_name)
    }

    /// The data's class for each of the model's that has one.
    pub(super) fn table(
        &self,
        classes: &BTreeMap<usize, String>,
        outputs: Option<usize>,
    ) -> BTreeMap<usize, usize> {
        let plain = |name: &String| {
            name.to_lowercase()
                .replace(|letter: char| letter.is_whitespace() || "_-".contains(letter), "")
        };
        let positions = HashMap::<_, _>::from_iter(
            self.names.iter().map(plain).zip(0..).collect::<Vec<_>>().into_iter().rev(),
        );
        let by_name = self.goes_by_name(classes);
        let each = classes.iter().enumerate().filter_map(|(rank, (&class, name))| {
            let own = if by_name {
                *positions.get(&plain(name))?
            } else if self.closes_gaps {
                rank
            } else {
                class
            };
            Some((
                own.checked_add_signed(self.offset)
                    .filter(|&own| outputs.is_none_or(|count| own < count))?,
                class,
            ))
        });
        each.collect()
    }
}

#[derive(Clone)]
pub(crate) struct Detector {
    pub(crate) own: Description,
    /// The data's.
    pub(crate) frame: ImageShape,
    pub(crate) classes: BTreeMap<usize, String>,
    /// How pictures are brought to its own frame, if that is another.
    pub(crate) refit: Option<(ImageShape, Resize)>,
    /// Whether it is given the bars too.
    pub(crate) takes_bars: bool,
    pub(crate) normalization: Normalization,
    pub(crate) boxes: BoxFormat,
    pub(crate) numbering: Numbering,
    pub(crate) least_score: f32,
    pub(crate) remembered: Arc<Mutex<HashMap<Fingerprint, Vec<f32>>>>,
}

/// A network's outputs for one image.
pub(super) struct Pass {
    outputs: Vec<Output>,
    /// Of what it was given.
    size: [f32; 2],
    /// Where the picture lay in that, and in the data's frame.
    pictures: [Rect; 2],
}

impl Detector {
    pub(super) fn pass(&self, image: &[u8]) -> Result<Pass> {
        let picture = Window::of_picture(self.frame, image);
        let refitted;
        let (frame, image, own) = match self.refit {
            Some((frame, resize)) => {
                refitted = resize.apply(picture.shape, &picture.cut(image), frame)?;
                (
                    frame,
                    &refitted[..],
                    resize.window([picture.shape.width(), picture.shape.height()], frame)?,
                )
            }
            None => (self.frame, image, picture),
        };
        let given = if self.takes_bars {
            Window::centred(frame, frame.height(), frame.width())
        } else {
            own
        };
        let (shape, pixels) = (given.shape, given.cut(image));
        let (channels, mut planes) = (shape.channels(), Vec::with_capacity(shape.values()));
        for channel in 0..channels {
            let [mean, std] = [self.normalization.mean(), self.normalization.std()]
                .map(|own| own[channel % own.len()]);
            let levels: [f32; 256] =
                std::array::from_fn(|level| (level as f32 / 255.0 - mean) / std);
            let from = if self.normalization.is_bgr() { channels - 1 - channel } else { channel };
            planes.extend(
                pixels.chunks_exact(channels).map(|pixel| levels[usize::from(pixel[from])]),
            );
        }
        let within = own.rect().placed([1.0; 2], given.corner.map(|edge| -(edge as f32)));
        Ok(Pass {
            outputs: self.own.network.run(shape, &planes)?,
            size: given.rect().size(),
            pictures: [within, picture.rect()],
        })
    }

    /// In the data's frame and the model's own classes. There are none to tell if the outputs hold a NaN or infinity.
    pub(super) fn read(
        &self,
        Pass { outputs, size, pictures: [from, to] }: &Pass,
    ) -> Result<Option<Vec<Detection>>> {
        if !outputs
            .iter()
            .all(|own| own.values.iter().fold(true, |all, value| all & value.is_finite()))
        {
            return Ok(None);
        }
        let scale = [0, 1].map(|axis| to.size()[axis] / from.size()[axis]);
        let mut found = self.own.layout.read(outputs, self.boxes, *size)?;
        for own in &mut found {
            // Only YOLO's own code cuts its boxes to the picture.
            let rect = if self.own.layout.is_yolo() { own.rect.within(*from) } else { own.rect };
            own.rect =
                rect.placed(scale, [0, 1].map(|axis| to.0[axis] - scale[axis] * from.0[axis]));
        }
        Ok(Some(found))
    }

    pub(super) fn table(&self) -> BTreeMap<usize, usize> {
        self.numbering.table(&self.classes, self.own.classes)
    }

    /// The row of outputs for an `image` that has had its `pass`.
    pub(super) fn row(&self, image: Fingerprint, pass: &Pass) -> Result<Vec<f32>> {
        let row = self.read(pass)?.map_or(vec![f32::NAN; Detection::ROW], |found| {
            Detection::to_row(&renumbered(&found, &self.table()))
        });
        let mut remembered = self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        if remembered.len() < REMEMBERED {
            remembered.insert(image, row.clone());
        }
        Ok(row)
    }
}

/// Those of a class that the data does not label are left out.
pub(super) fn renumbered(found: &[Detection], table: &BTreeMap<usize, usize>) -> Vec<Detection> {
    found
        .iter()
        .filter_map(|own| Some(Detection { class: *table.get(&own.class)?, ..*own }))
        .collect()
}

impl Model for Detector {
    fn input_shape(&self) -> ImageShape {
        self.frame
    }

    fn classes(&self) -> usize {
        self.classes.last_key_value().map_or(0, |(last, _)| last + 1)
    }

    fn fingerprint(&self) -> Fingerprint {
        let refit =
            self.refit.map(|(frame, resize)| format!("{frame} {resize}")).unwrap_or_default();
        let reading = format!(
            "{refit} {} {} {} {:?} {}",
            self.takes_bars,
            self.own.layout,
            self.boxes,
            self.table(),
            self.least_score
        );
        self.own.identity.and(self.normalization.to_bytes()).and(reading)
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        if images.shape() != self.frame {
            return Err(Error::invalid(format!(
                "the model takes {} images, not {}",
                self.frame,
                images.shape()
            )));
        }
        let rows = images.bytes().par_chunks(self.frame.values()).with_max_len(1).map(|image| {
            let key = Fingerprint::of(image);
            let known =
                self.remembered.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
            known.map_or_else(|| self.row(key, &self.pass(image)?), Ok)
        });
        Matrix::new(Detection::ROW, rows.collect::<Result<Vec<_>>>()?.concat())
    }

    fn least_score(&self) -> Option<f32> {
        Some(self.least_score)
    }

    fn check_gradients(&self) -> Result<()> {
        Err(Error::Unsupported("a detector gives no gradients".into()))
    }

    fn pixels(&self) -> Normalization {
        self.normalization.clone()
    }

    fn with_pixels(&self, normalization: Normalization) -> Option<Box<dyn Model>> {
        normalization.check(self.frame).ok()?;
        Some(Box::new(Self { normalization, remembered: Arc::default(), ..self.clone() }))
    }
}
