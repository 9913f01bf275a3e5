//! A study's TOML file.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use cagfuzz::data::{ClassOrder, Resize, read_text};
use cagfuzz::robustness::{Attack, Clever, Method, Norm, parse_fraction};
use cagfuzz::torch::{Architecture, Scores};
use cagfuzz::{Error, ImageShape, Result};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use cagfuzz::spec::{Classes, DataSpec, ModelSpec};

/// The variant of a model that has not been retrained.
pub(crate) const ORIGINAL: &str = "original";
const MAX_MODELS: usize = 10_000;
const MAX_NAME: usize = 64;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Design {
    #[serde(default)]
    pub(crate) measure: Measure,
    data: Vec<Data>,
    #[serde(rename = "model")]
    pub(crate) models: Vec<Model>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Measure {
    pub(crate) profile_images: usize,
    pub(crate) attack_images: usize,
    pub(crate) condition_images: usize,
    pub(crate) clever_images: usize,
    pub(crate) clever_batches: usize,
    pub(crate) clever_samples: usize,
    pub(crate) clever_radii: [Parsed<Fraction>; 3],
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Data {
    pub(crate) name: String,
    pub(crate) train: PathBuf,
    pub(crate) test: PathBuf,
    pub(crate) shape: Option<ImageShape>,
    classes: Option<Vec<String>>,
    class_order: Option<Parsed<ClassOrder>>,
    #[serde(default)]
    label_offset: isize,
    label_column: Option<String>,
    image_folder: Option<PathBuf>,
    bit_depth: Option<u8>,
    resize: Option<Parsed<Resize>>,
    pub(crate) attack: AttackSettings,
    #[serde(default, rename = "retrain")]
    pub(crate) retrainings: Vec<Retraining>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttackSettings {
    method: Parsed<Method>,
    norm: Option<Parsed<Norm>>,
    eps: Option<Parsed<Fraction>>,
    steps: Option<NonZeroUsize>,
    #[serde(default)]
    all_steps: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Retraining {
    name: Option<String>,
    pub(crate) attack: AttackSettings,
    pub(crate) examples: NonZeroUsize,
    pub(crate) steps: NonZeroUsize,
    pub(crate) learning_rate: Option<f64>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Model {
    #[serde(default)]
    pub(crate) name: String,
    data: Option<String>,
    pub(crate) arch: Option<Parsed<Architecture>>,
    pub(crate) file: Option<PathBuf>,
    pub(crate) mean: Option<Vec<f32>>,
    pub(crate) std: Option<Vec<f32>>,
    #[serde(default)]
    pub(crate) bgr: bool,
    output: Option<usize>,
    scores: Option<Parsed<Scores>>,
    pub(crate) epochs: Option<NonZeroUsize>,
    pub(crate) images: Option<NonZeroUsize>,
    pub(crate) learning_rate: Option<f64>,
}

/// A value that reads as it does on the command line.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Parsed<T>(pub(crate) T);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Fraction(pub(crate) f32);

impl Design {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut design: Self = toml::from_str(&read_text(path)?)
            .map_err(|cause| Error::file(path, Error::context("is not a study", cause)))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for data in &mut design.data {
            (data.train, data.test) = (folder.join(&data.train), folder.join(&data.test));
            data.image_folder = data.image_folder.as_ref().map(|images| folder.join(images));
        }
        for model in &mut design.models {
            if model.name.is_empty() {
                model.name = model.usual_name();
            }
            if model.hub_name().is_none() {
                model.file = model.file.as_ref().map(|file| folder.join(file));
            }
        }
        design.check().map_err(|cause| Error::file(path, cause))?;
        Ok(design)
    }

    pub(crate) fn data_of(&self, model: &Model) -> Result<&Data> {
        let is_its = |data: &&Data| match &model.data {
            Some(name) => *name == data.name,
            None => self.data.len() == 1,
        };
        self.data.iter().find(is_its).ok_or_else(|| {
            let names = Vec::from_iter(self.data.iter().map(|data| data.name.as_str())).join(", ");
            Error::invalid(format!("model `{}` needs `data` to be one of: {names}", model.name))
        })
    }

    fn check(&self) -> Result<()> {
        self.measure.check()?;
        check_names("data set", self.data.iter().map(|data| data.name.clone()))?;
        let mut count = 0;
        for model in &self.models {
            model.check()?;
            count += 1 + self.data_of(model)?.retrainings.len();
        }
        if !(1..=MAX_MODELS).contains(&count) {
            return Err(Error::invalid(format!(
                "comes to {count} models, and a study takes 1 to {MAX_MODELS}"
            )));
        }
        for data in &self.data {
            let is_own =
                |model: &&Model| self.data_of(model).is_ok_and(|own| own.name == data.name);
            check_names("model", self.models.iter().filter(is_own).map(|own| own.name.clone()))?;
            let variants = data.retrainings.iter().map(Retraining::name);
            check_names("retraining", variants.chain([ORIGINAL.into()]))?;
            for settings in data.retrainings.iter().map(|own| &own.attack).chain([&data.attack]) {
                let refuse = |cause| Error::context(format!("data set `{}`", data.name), cause);
                settings.build().map_err(refuse)?;
            }
            data.retrainings.iter().try_for_each(|own| check_rate(own.learning_rate))?;
        }
        Ok(())
    }
}

/// Names become folders and CSV cells, so they are kept plain, and distinct on any file system.
fn check_names(kind: &str, names: impl Iterator<Item = String>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        if !is_plain(&name) {
            return Err(Error::invalid(format!(
                "give the {kind} `{name}` a `name` of up to {MAX_NAME} letters, digits, `-`, `_` and `.`, with a letter or digit first"
            )));
        }
        if !seen.insert(name.to_lowercase()) {
            return Err(Error::invalid(format!(
                "the name `{name}` is taken; give each {kind} a `name` of its own"
            )));
        }
    }
    Ok(())
}

pub(crate) fn is_plain(name: &str) -> bool {
    name.chars().count() <= MAX_NAME
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter))
}

fn check_rate(rate: Option<f64>) -> Result<()> {
    match rate {
        Some(rate) if !(rate > 0.0 && rate.is_finite()) => {
            Err(Error::invalid(format!("`learning_rate` must be above 0, not {rate}")))
        }
        _ => Ok(()),
    }
}

impl Measure {
    pub(crate) const NORMS: [Norm; 3] = [Norm::L1, Norm::L2, Norm::Linf];

    pub(crate) fn estimators(&self) -> Result<Vec<Clever>> {
        let estimator = |(norm, Parsed(Fraction(radius)))| {
            Clever::new(norm, radius)?.sampling(self.clever_batches, self.clever_samples)
        };
        Self::NORMS.into_iter().zip(self.clever_radii).map(estimator).collect()
    }

    fn check(&self) -> Result<()> {
        if [self.profile_images, self.attack_images, self.condition_images, self.clever_images]
            .contains(&0)
        {
            return Err(Error::invalid("each number of images in `[measure]` must be at least 1"));
        }
        self.estimators().map(drop)
    }
}

impl Default for Measure {
    fn default() -> Self {
        Self {
            profile_images: 10_000,
            attack_images: 500,
            condition_images: 200,
            clever_images: 10,
            clever_batches: 30,
            clever_samples: 32,
            clever_radii: Self::NORMS.map(|norm| Parsed(Fraction(Clever::usual_radius(norm)))),
        }
    }
}

impl AttackSettings {
    pub(crate) fn build(&self) -> Result<Attack> {
        let norm = self.norm.map_or(self.method.0.usual_norm(), |norm| norm.0);
        let attack = match self.eps {
            Some(Parsed(Fraction(eps))) => Attack::new(self.method.0, norm, eps),
            None => Attack::unbounded(self.method.0, norm),
        }?;
        let attack = self.steps.into_iter().fold(attack, |own, steps| own.steps(steps.get()));
        Ok(attack.stop_early(!self.all_steps))
    }
}

impl Retraining {
    pub(crate) fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.attack.method.0.to_string())
    }
}

impl Data {
    pub(crate) fn spec(&self) -> DataSpec {
        let mut spec = DataSpec::new(&self.test);
        (spec.classes, spec.class_order) =
            (self.classes.clone().map(Classes), self.class_order.map(|order| order.0));
        (spec.label_offset, spec.label_column) = (self.label_offset, self.label_column.clone());
        (spec.image_folder, spec.bit_depth) = (self.image_folder.clone(), self.bit_depth);
        spec.resize = self.resize.map(|resize| resize.0);
        spec
    }
}

impl Model {
    pub(crate) fn hub_name(&self) -> Option<&str> {
        self.file.as_ref()?.to_str()?.strip_prefix("hf:")
    }

    pub(crate) fn spec(&self, data: &Data) -> ModelSpec {
        let mut spec = ModelSpec::new(self.file.clone().unwrap_or_default());
        (spec.arch, spec.input_shape) = (self.arch.map(|arch| arch.0), data.shape);
        (spec.output, spec.scores) = (self.output, self.scores.map(|scores| scores.0));
        (spec.mean, spec.std) =
            (self.mean.clone().unwrap_or_default(), self.std.clone().unwrap_or_default());
        spec.bgr = self.bgr;
        spec
    }

    fn usual_name(&self) -> String {
        let whole = self.hub_name().is_some();
        let of_file = self.file.as_ref().and_then(|file| {
            let name = if whole { file.file_name() } else { file.file_stem() };
            Some(name?.to_string_lossy().into_owned())
        });
        of_file.or(self.arch.map(|arch| arch.0.to_string())).unwrap_or_default()
    }

    fn check(&self) -> Result<()> {
        if self.file.is_none() && self.arch.is_none() {
            return Err(Error::invalid("every model needs a `file`, or an `arch` to train"));
        }
        if self.file.is_some()
            && (self.epochs.is_some() || self.images.is_some() || self.learning_rate.is_some())
        {
            return Err(Error::invalid(format!(
                "model `{}` has a `file`, so it is not trained and takes no `epochs`, `images` or `learning_rate`",
                self.name
            )));
        }
        if self.file.is_none() && (self.output.is_some() || self.scores.is_some()) {
            return Err(Error::invalid(format!(
                "model `{}` has no `file`, so it takes no `output` or `scores`",
                self.name
            )));
        }
        check_rate(self.learning_rate)
    }
}

impl FromStr for Fraction {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_fraction(text).map(Self)
    }
}

impl<'de, T: FromStr<Err = Error>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map(Self).map_err(D::Error::custom)
    }
}
