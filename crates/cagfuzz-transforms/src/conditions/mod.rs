//! Named changes with a severity: what they are to their users.

mod blur;
mod boxed;
mod catalogue;
mod compression;
mod field;
mod geometry;
mod lens;
mod light;
mod noise;
mod scene;
#[cfg(test)]
mod tests;
mod weather;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use cagfuzz_core::{Error, Fingerprint, ImageBatch, ImageShape, Motion, Result, RngKey};
use rayon::prelude::*;

use crate::Transform;
pub use catalogue::alexnet_error;
use catalogue::{BUILT_IN, PATH_OF_LIGHT, SETS};

/// The greatest severity. At 0 an image is unchanged.
pub const MAX_SEVERITY: f32 = 5.0;

/// One named change, with a severity from 0 to 5.
pub trait Condition: Send + Sync {
    /// What it is called in results.
    fn name(&self) -> &str;

    /// Changes `image` in place. The severity is above 0, and any random numbers must come from `key`.
    fn apply(&self, shape: ImageShape, image: &mut [u8], severity: f32, key: RngKey) -> Result<()>;

    /// How [`apply`](Self::apply) with the same arguments moves or hides things, if it does. A detector's boxes follow that.
    fn motion(
        &self,
        _shape: ImageShape,
        _image: &[u8],
        _severity: f32,
        _key: RngKey,
    ) -> Option<Motion> {
        None
    }

    /// What a severity comes to in its own unit, such as `12 degrees`.
    fn amount(&self, _shape: ImageShape, severity: f32) -> String {
        format!("severity {severity}")
    }
}

/// Some conditions, each once. It reads from a list of names and sets, such as `weather,motion_blur`.
#[derive(Clone, Default)]
pub struct Conditions(Vec<Arc<dyn Condition>>);

impl Conditions {
    /// The sets `camera`, `weather` and `geometry`.
    pub fn everyday() -> Self {
        "camera,weather,geometry".parse().expect("these are sets")
    }

    /// All but `elastic_transform`, which too often changes what an image shows for a search to be let loose on it.
    pub fn searched() -> Self {
        let all = BUILT_IN.iter().filter(|own| own.name != "elastic_transform");
        Self(all.map(|own| Arc::new(*own) as Arc<dyn Condition>).collect())
    }

    /// With one of your own, whose name no other may have.
    pub fn with(self, condition: impl Condition + 'static) -> Result<Self> {
        self.with_shared(Arc::new(condition))
    }

    /// The same, for one that is shared.
    pub fn with_shared(mut self, condition: Arc<dyn Condition>) -> Result<Self> {
        let name = condition.name();
        let is_taken = name.parse::<Self>().is_ok() || Transform::named(name).is_some();
        if is_taken || ["", "clean"].contains(&name) || self.names().any(|other| other == name) {
            return Err(Error::invalid(format!(
                "`{name}` is taken; give the condition another name"
            )));
        }
        self.0.push(condition);
        Ok(self)
    }

    /// Each, in order.
    pub fn all(&self) -> &[Arc<dyn Condition>] {
        &self.0
    }

    /// Their names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|own| own.name())
    }

    /// Every image under every condition at every severity, nested in that order.
    ///
    /// The random parts depend on `key`, the image's pixels and the condition's name. So an image
    /// comes out the same in any batch, and has the same fog, only thicker, at a higher severity.
    pub fn render(
        &self,
        images: &ImageBatch,
        severities: &[f32],
        key: RngKey,
    ) -> Result<ImageBatch> {
        let versions = images.len() * self.0.len() * severities.len();
        self.render_part(images, severities, key, 0..versions)
    }

    /// The `part` of what [`render`](Self::render) gives, for when the whole is too large.
    pub fn render_part(
        &self,
        images: &ImageBatch,
        severities: &[f32],
        key: RngKey,
        part: std::ops::Range<usize>,
    ) -> Result<ImageBatch> {
        let (shape, each) = (images.shape(), self.0.len() * severities.len());
        if part.end > images.len() * each {
            return Err(Error::invalid(format!("there is no changed image {}", part.end - 1)));
        }
        let mut bytes = vec![0; part.len() * shape.values()];
        bytes.par_chunks_mut(shape.values()).zip(part).try_for_each(|(changed, at)| {
            let (image, condition, severity) = self.version(images, severities, at);
            changed.copy_from_slice(image);
            Self::apply(condition, shape, changed, severity, key)
        })?;
        ImageBatch::new(shape, bytes)
    }

    /// Changes one image in place, as [`render`](Self::render) would, on the calling thread.
    pub fn apply(
        condition: &dyn Condition,
        shape: ImageShape,
        image: &mut [u8],
        severity: f32,
        key: RngKey,
    ) -> Result<()> {
        if !(0.0..=MAX_SEVERITY).contains(&severity) {
            return Err(Error::invalid(format!("a severity is from 0 to 5, not {severity}")));
        } else if image.len() != shape.values() {
            return Err(Error::invalid(format!(
                "a {shape} image does not have {} values",
                image.len()
            )));
        } else if severity == 0.0 {
            return Ok(());
        }
        let key = own_key(condition, image, key);
        condition.apply(shape, image, severity, key)
    }

    /// The motion in one of the images that [`render`](Self::render) gives, by its position.
    pub fn motion(
        &self,
        images: &ImageBatch,
        severities: &[f32],
        key: RngKey,
        at: usize,
    ) -> Option<Motion> {
        let (image, condition, severity) = self.version(images, severities, at);
        (severity > 0.0).then(|| {
            condition.motion(images.shape(), image, severity, own_key(condition, image, key))
        })?
    }

    fn version<'a>(
        &'a self,
        images: &'a ImageBatch,
        severities: &[f32],
        at: usize,
    ) -> (&'a [u8], &'a dyn Condition, f32) {
        let each = self.0.len() * severities.len();
        (
            images.image(at / each),
            self.0[at % each / severities.len()].as_ref(),
            severities[at % severities.len()],
        )
    }

    /// As they are for images with boxes, whose pictures are `usually` of this shape.
    ///
    /// They leave a letterbox's bars alone. What a move uncovers is black, since a mirror would show objects that have no label.
    #[must_use]
    pub fn for_boxes(self, usually: ImageShape) -> Self {
        Self(
            self.0
                .into_iter()
                .map(|inner| Arc::new(boxed::ForBoxes { inner, usually }) as Arc<dyn Condition>)
                .collect(),
        )
    }

    /// In the order in which they would befall one photograph: moves first, and JPEG last. Your own come before all.
    #[must_use]
    pub fn in_physical_order(mut self) -> Self {
        self.0.sort_by_key(|own| PATH_OF_LIGHT.split(' ').position(|name| name == own.name()));
        self
    }

    /// The one at `position` alone.
    #[must_use]
    pub fn only(&self, position: usize) -> Self {
        Self(self.0.get(position).cloned().into_iter().collect())
    }
}

fn own_key(condition: &dyn Condition, image: &[u8], key: RngKey) -> RngKey {
    key.purpose(condition.name()).purpose(&Fingerprint::of(image).to_string())
}

impl FromStr for Conditions {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut chosen = Self::default();
        for word in text.split(',').map(str::trim) {
            let name = Transform::named(word).and_then(Transform::condition).unwrap_or(word);
            let set = SETS.iter().find(|(set, _)| *set == name).map_or(name, |(_, names)| names);
            let is_meant = |own: &str| name == "all" || set.split(' ').any(|member| member == own);
            let meant = Vec::from_iter(BUILT_IN.iter().filter(|own| is_meant(own.name)));
            if meant.is_empty() {
                let [sets, names] = [
                    SETS.map(|(set, _)| set).join(", "),
                    Vec::from_iter(BUILT_IN.iter().map(|own| own.name)).join(", "),
                ];
                return Err(Error::invalid(format!(
                    "`{word}` is not a condition: use the sets {sets} or all, or {names}"
                )));
            }
            for own in meant {
                if chosen.names().all(|other| other != own.name) {
                    chosen.0.push(Arc::new(*own));
                }
            }
        }
        Ok(chosen)
    }
}

/// Writes the built-in ones, as a list that reads back.
impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let built_in = self.names().filter(|name| BUILT_IN.iter().any(|own| own.name == *name));
        f.pad(&Vec::from_iter(built_in).join(","))
    }
}

impl fmt::Debug for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
