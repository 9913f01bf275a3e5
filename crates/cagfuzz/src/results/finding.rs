use cagfuzz_core::{Judgement, NO_ANSWER, NOTHING, Parameters, Reading, Recipe, Sight};
use cagfuzz_corpus::{Ancestor, Seed};
use serde::{Deserialize, Serialize};

/// The generator whose changes are fitted to a model, pixel by pixel.
pub(super) const ADVERSARY: &str = "aeg";

/// A mutant that passed the gate and that the oracle called a failure, or one for which the model gave a NaN or infinity.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    /// The image that it was made from.
    pub seed: Seed,
    /// Its pixels, of shape [`Results::shape`](crate::Results::shape).
    pub mutant: Vec<u8>,
    /// The class that the model gave it, or [`NO_ANSWER`]. For a detector it may be [`NOTHING`].
    pub predicted: usize,
    /// The probability that the model gave that class.
    pub confidence: f32,
    /// The classes that other models gave it, if the oracle asked any.
    pub others: Vec<usize>,
    /// The oracle's margin, which is below 0.
    pub margin: f32,
    /// The gate's similarity between it and its seed.
    pub similarity: f32,
    /// The name of the generator that made it.
    pub generator: String,
    /// What [`Generator::replay`](crate::Generator::replay) needs to make it again.
    pub recipe: Recipe,
    /// The amounts of that recipe's changes, by name.
    pub parameters: Parameters,
    /// Its descent, from the seed to its parent.
    pub lineage: Vec<Ancestor>,
    /// What the search first found, if shrinking then made it smaller.
    pub unshrunk: Option<Unshrunk>,
    /// Whether the witness gives it its label. There is no verdict if there is no witness, or that misses the seed.
    pub witness: Option<bool>,
    /// Whether a person has marked it as no longer showing its label.
    pub marked: bool,
    /// Its objects and what a detector made of them, if the model is one.
    pub sight: Option<Sight>,
}

/// A finding as it was before shrinking. It too passed the gate and failed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unshrunk {
    /// Its pixels.
    pub mutant: Vec<u8>,
    /// How it was made.
    pub recipe: Recipe,
}

impl Finding {
    /// Its kinds of change, such as `rotate + blur`, or else its generator's name.
    pub fn cause(&self) -> &str {
        self.recipe.cause().filter(|cause| !cause.is_empty()).unwrap_or(&self.generator)
    }

    /// The greatest severity among its conditions, if it is made of those.
    pub fn severity(&self) -> Option<f32> {
        self.parameters.get("severity").copied()
    }

    /// Whether the witness vouches for it, and no person has said otherwise.
    pub fn is_confirmed(&self) -> bool {
        self.witness == Some(true) && !self.marked
    }

    /// Whether it comes from an attack, and not from changes that images meet by themselves.
    pub fn is_adversarial(&self) -> bool {
        self.generator == ADVERSARY
    }

    /// The witness's verdict in a word, or nothing.
    #[cfg(feature = "store")]
    pub(crate) fn verdict(&self) -> &'static str {
        self.witness.map_or("", |yes| if yes { "confirmed" } else { "doubted" })
    }

    /// The L2 distance from its seed, on pixels in `[0, 1]`.
    pub fn distance(&self) -> f64 {
        self.distance_to(&self.mutant)
    }

    /// Its pixels before any shrinking.
    pub fn as_found(&self) -> &[u8] {
        self.unshrunk.as_ref().map_or(&self.mutant, |first| &first.mutant)
    }

    /// Whether a classifier can be trained on it.
    pub fn teaches(&self) -> bool {
        self.predicted != NO_ANSWER && !self.marked && self.sight.is_none()
    }

    /// Its seed's pixels and its own, with what the gate is to look at.
    pub(crate) fn pair(&self) -> ([&[u8]; 2], Option<&Sight>) {
        ([self.seed.image(), &self.mutant], self.sight.as_ref())
    }

    pub(crate) fn distance_to(&self, image: &[u8]) -> f64 {
        let squares =
            self.seed.image().iter().zip(image).map(|(a, b)| f64::from(a.abs_diff(*b)).powi(2));
        squares.sum::<f64>().sqrt() / 255.0
    }

    /// The class that it was taken for: by the tested model, or else by the first other that left the seed's.
    pub(crate) fn taken_for(&self) -> usize {
        std::iter::once(&self.predicted)
            .chain(&self.others)
            .copied()
            .find(|&class| class != self.seed.label())
            .unwrap_or(self.predicted)
    }

    /// The name of its PNG file, if it is at position `number` among a run's findings.
    #[doc(hidden)]
    pub fn file_name(&self, number: usize) -> String {
        format!(
            "{number:05}-seed{}-{}-as-{}.png",
            self.seed.index(),
            Self::class_number(self.seed.label()),
            Self::class_number(self.predicted)
        )
    }

    /// An answer as file names and tables spell it: its number, `NaN` or `nothing`.
    #[doc(hidden)]
    pub fn class_number(class: usize) -> String {
        match class {
            NO_ANSWER => "NaN".into(),
            NOTHING => "nothing".into(),
            _ => class.to_string(),
        }
    }

    /// One that has no mutant until it is [remade](Self::remade).
    pub(crate) fn pending(
        seed: Seed,
        generator: String,
        similarity: f32,
        lineage: Vec<Ancestor>,
    ) -> Self {
        let (mutant, others, recipe, parameters) = Default::default();
        Self {
            seed,
            mutant,
            predicted: 0,
            confidence: 0.0,
            others,
            margin: 0.0,
            similarity,
            generator,
            recipe,
            parameters,
            lineage,
            unshrunk: None,
            witness: None,
            marked: false,
            sight: None,
        }
    }

    /// A copy with another mutant.
    pub(crate) fn remade(
        &self,
        mutant: &[u8],
        recipe: &Recipe,
        judgement: &Judgement,
        reading: Reading,
    ) -> Self {
        Self {
            mutant: mutant.into(),
            predicted: reading.class,
            confidence: reading.confidence,
            others: judgement.others.clone(),
            margin: judgement.margin,
            recipe: recipe.clone(),
            sight: judgement.sight.clone(),
            ..self.clone()
        }
    }
}
