//! A study's TOML file.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use cagfuzz_core::{Error, ImageShape, Result};
use cagfuzz_data::{ClassOrder, Resize, read_text};
use cagfuzz_robustness::{Attack, Clever, Method, Norm, parse_fraction};
use cagfuzz_torch::{Architecture, Scores};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::{DataSpec, ModelSpec};

/// The variant of a model that has not been retrained.
pub(super) const ORIGINAL: &str = "original";
const MAX_MODELS: usize = 10_000;
const MAX_NAME: usize = 64;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Design {
    #[serde(default)]
    pub(super) measure: Measure,
    data: Vec<Data>,
    #[serde(rename = "model")]
    pub(super) models: Vec<Model>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Measure {
    pub(super) profile_images: usize,
    pub(super) attack_images: usize,
    pub(super) clever_images: usize,
    pub(super) clever_batches: usize,
    pub(super) clever_samples: usize,
    pub(super) clever_radii: [Parsed<Fraction>; 3],
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Data {
    pub(super) name: String,
    pub(super) train: PathBuf,
    pub(super) test: PathBuf,
    pub(super) shape: Option<ImageShape>,
    classes: Option<Vec<String>>,
    class_order: Option<Parsed<ClassOrder>>,
    #[serde(default)]
    label_offset: isize,
    label_column: Option<String>,
    image_folder: Option<PathBuf>,
    bit_depth: Option<u8>,
    resize: Option<Parsed<Resize>>,
    pub(super) attack: AttackSettings,
    #[serde(default, rename = "retrain")]
    pub(super) retrainings: Vec<Retraining>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AttackSettings {
    method: Parsed<Method>,
    norm: Option<Parsed<Norm>>,
    eps: Option<Parsed<Fraction>>,
    steps: Option<NonZeroUsize>,
    #[serde(default)]
    all_steps: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Retraining {
    name: Option<String>,
    pub(super) attack: AttackSettings,
    pub(super) examples: NonZeroUsize,
    pub(super) steps: NonZeroUsize,
    pub(super) learning_rate: Option<f64>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Model {
    #[serde(default)]
    pub(super) name: String,
    data: Option<String>,
    pub(super) arch: Option<Parsed<Architecture>>,
    pub(super) file: Option<PathBuf>,
    pub(super) mean: Option<Vec<f32>>,
    pub(super) std: Option<Vec<f32>>,
    #[serde(default)]
    pub(super) bgr: bool,
    output: Option<usize>,
    scores: Option<Parsed<Scores>>,
    pub(super) epochs: Option<NonZeroUsize>,
    pub(super) learning_rate: Option<f64>,
}

/// A value that reads as it does on the command line.
#[derive(Debug, Clone, Copy)]
pub(super) struct Parsed<T>(pub(super) T);

#[derive(Debug, Clone, Copy)]
pub(super) struct Fraction(pub(super) f32);

impl Design {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mut design: Self = toml::from_str(&read_text(path)?)
            .map_err(|cause| Error::file(path, format!("is not a study: {cause}")))?;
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

    pub(super) fn data_of(&self, model: &Model) -> Result<&Data> {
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
                let refuse = |cause| Error::invalid(format!("data set `{}`: {cause}", data.name));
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

pub(super) fn is_plain(name: &str) -> bool {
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
    pub(super) const NORMS: [Norm; 3] = [Norm::L1, Norm::L2, Norm::Linf];

    pub(super) fn estimators(&self) -> Result<Vec<Clever>> {
        let estimator = |(norm, Parsed(Fraction(radius)))| {
            Clever::new(norm, radius)?.sampling(self.clever_batches, self.clever_samples)
        };
        Self::NORMS.into_iter().zip(self.clever_radii).map(estimator).collect()
    }

    fn check(&self) -> Result<()> {
        if [self.profile_images, self.attack_images, self.clever_images].contains(&0) {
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
            clever_images: 10,
            clever_batches: 30,
            clever_samples: 32,
            clever_radii: Self::NORMS.map(|norm| Parsed(Fraction(Clever::usual_radius(norm)))),
        }
    }
}

impl AttackSettings {
    pub(super) fn build(&self) -> Result<Attack> {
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
    pub(super) fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.attack.method.0.to_string())
    }
}

impl Data {
    pub(super) fn spec(&self) -> DataSpec {
        DataSpec {
            classes: self.classes.clone(),
            class_order: self.class_order.map(|order| order.0),
            label_offset: self.label_offset,
            label_column: self.label_column.clone(),
            image_folder: self.image_folder.clone(),
            bit_depth: self.bit_depth,
            resize: self.resize.map(|resize| resize.0),
            ..DataSpec::new(&self.test)
        }
    }
}

impl Model {
    pub(super) fn hub_name(&self) -> Option<&str> {
        self.file.as_ref()?.to_str()?.strip_prefix("hf:")
    }

    pub(super) fn spec(&self, data: &Data) -> ModelSpec {
        ModelSpec {
            file: self.file.clone().unwrap_or_default(),
            arch: self.arch.map(|arch| arch.0),
            input_shape: data.shape,
            output: self.output,
            scores: self.scores.map(|scores| scores.0),
            mean: self.mean.clone().unwrap_or_default(),
            std: self.std.clone().unwrap_or_default(),
            bgr: self.bgr,
        }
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
        if self.file.is_some() && (self.epochs.is_some() || self.learning_rate.is_some()) {
            return Err(Error::invalid(format!(
                "model `{}` has a `file`, so it is not trained and takes no `epochs` or `learning_rate`",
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
