use std::sync::Arc;

/// An image that the model gets right, which mutants descend from. Cloning shares the pixels.
#[derive(Debug, Clone)]
pub struct Seed {
    index: usize,
    label: usize,
    pub(crate) image: Arc<[u8]>,
    margin: f32,
}

impl Seed {
    /// The image at `index` of the data set, with its class and that class's margin.
    pub fn new(index: usize, label: usize, image: &[u8], margin: f32) -> Self {
        Self { index, label, image: image.into(), margin }
    }

    /// Its position in the data set.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its class.
    pub fn label(&self) -> usize {
        self.label
    }

    /// Its pixels.
    pub fn image(&self) -> &[u8] {
        &self.image
    }

    /// Its label's logit minus the best other.
    pub fn margin(&self) -> f32 {
        self.margin
    }
}
