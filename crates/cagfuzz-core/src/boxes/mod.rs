//! What an image holds, and what a detector makes of it.

mod letterbox;
mod motion;

use serde::{Deserialize, Serialize};

pub use letterbox::Window;
pub use motion::Motion;

/// Stands for the class where a detector finds no object, or is to find none.
pub const NOTHING: usize = u32::MAX as usize - 1;
/// An object of which less is in sight is neither to be found, nor wrong to find.
const LEAST_VISIBLE: f32 = 2.0 / 3.0;

/// Left, top, right and bottom, in pixels from an image's top left corner.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Rect(pub [f32; 4]);

impl Rect {
    /// From its centre and its size.
    pub fn around([x, y]: [f32; 2], [width, height]: [f32; 2]) -> Self {
        Self([x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0])
    }

    /// Across and down.
    pub fn centre(self) -> [f32; 2] {
        [0, 1].map(|axis| (self.0[axis] + self.0[axis + 2]) / 2.0)
    }

    /// Its width and height, neither below 0.
    pub fn size(self) -> [f32; 2] {
        [0, 1].map(|axis| (self.0[axis + 2] - self.0[axis]).max(0.0))
    }

    /// In pixels.
    pub fn area(self) -> f64 {
        self.size().map(f64::from).iter().product()
    }

    /// The part of it that lies in `other`, which may have no area.
    #[must_use]
    pub fn within(self, other: Self) -> Self {
        Self([0, 1, 2, 3].map(|at| self.0[at].max(other.0[at % 2]).min(other.0[at % 2 + 2])))
    }

    /// The share of it that lies in `other`.
    pub fn share_in(self, other: Self) -> f64 {
        self.within(other).area() / self.area().max(f64::MIN_POSITIVE)
    }

    /// The intersection over the union.
    pub fn iou(self, other: Self) -> f64 {
        let shared = self.within(other).area();
        shared / (self.area() + other.area() - shared).max(f64::MIN_POSITIVE)
    }

    /// Multiplied by `scale`, and then moved by `offset`.
    #[must_use]
    pub fn placed(self, scale: [f32; 2], offset: [f32; 2]) -> Self {
        Self([0, 1, 2, 3].map(|at| self.0[at] * scale[at % 2] + offset[at % 2]))
    }
}

/// One labelled box.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// Its number in the data.
    pub class: usize,
    /// Where it is.
    pub rect: Rect,
    /// In pixels of its own file. COCO's is that of its outline.
    pub area: f32,
    /// Whether it stands for many objects that were not told apart.
    pub crowd: bool,
    /// The share of it that conditions have left in sight.
    pub visible: f32,
}

impl Object {
    /// Whether it counts neither way, as a crowd or because it is out of sight.
    pub fn is_ignored(&self) -> bool {
        self.crowd || self.visible < LEAST_VISIBLE
    }
}

/// All the objects of one image.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Truth {
    /// In the data's order.
    pub objects: Vec<Object>,
    /// Where the picture lies between any bars.
    pub picture: Rect,
    /// How many of its file's pixels make one here, by area.
    pub pixel_area: f32,
    /// The object that a seed stands for. With none, the seed stands for all places that hold [`NOTHING`].
    pub subject: Option<usize>,
    /// What has been done to the image, in order.
    pub motions: Vec<Motion>,
}

impl Truth {
    /// The object that a seed stands for.
    pub fn subject(&self) -> Option<&Object> {
        self.objects.get(self.subject?)
    }

    /// The objects that are to be found.
    pub fn counted(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|own| !own.is_ignored())
    }
}

/// One box that a detector gives.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    /// Where it is.
    pub rect: Rect,
    /// Above 0, and at most 1.
    pub score: f32,
    /// What it is taken for.
    pub class: usize,
}

impl Detection {
    /// The most of one image that are kept.
    pub const MOST: usize = 300;
    /// The length of a detector's row of outputs.
    pub const ROW: usize = 6 * Self::MOST;

    /// The first of `all`, as a detector's row of outputs.
    pub fn to_row(all: &[Self]) -> Vec<f32> {
        let values =
            all.iter().flat_map(|own| own.rect.0.into_iter().chain([own.score, own.class as f32]));
        values.chain(std::iter::repeat(0.0)).take(Self::ROW).collect()
    }

    /// Those in such a row. One of NaNs has none.
    pub fn in_row(row: &[f32]) -> Vec<Self> {
        let all = row.as_chunks().0.iter().map(|&[left, top, right, bottom, score, class]| Self {
            rect: Rect([left, top, right, bottom]),
            score,
            class: class as usize,
        });
        all.take_while(|own| own.score > 0.0).collect()
    }
}

/// What a detector made of one seed or mutant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sight {
    /// The objects, as they lie in that image.
    pub truth: Truth,
    /// Those that are confident.
    pub detections: Vec<Detection>,
    /// The place that was judged: in the seed, and in that image.
    pub focus: [Rect; 2],
    /// What it found there, which may be [`NOTHING`].
    pub class: usize,
    /// How sure it is of that.
    pub confidence: f32,
}

impl Sight {
    /// Of an image for which the model has given no answer. Its focus is its subject, or else the whole picture.
    pub fn unanswered(truth: &Truth) -> Self {
        let place = truth.subject().map_or(truth.picture, |own| own.rect);
        Self {
            truth: truth.clone(),
            detections: Vec::new(),
            focus: [truth.before(place), place],
            class: crate::NO_ANSWER,
            confidence: 0.0,
        }
    }
}
