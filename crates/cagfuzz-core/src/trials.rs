use crate::{Error, ImageBatch, Outputs, Result, Sight, Truth, answer, margin};

/// Where one row of [`Trials`] came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trial {
    /// Its seed's position in the data set.
    pub seed: usize,
    /// The class that the model should give it: its seed's [label](crate::Oracle::label).
    pub label: usize,
    /// Which of the campaign's generators made it, or `None` for the seed itself.
    pub generator: Option<usize>,
}

impl Trial {
    /// A row with the given fields.
    pub fn new(seed: usize, label: usize, generator: Option<usize>) -> Self {
        Self { seed, label, generator }
    }
}

/// Images that have been through the model, with what it made of them.
#[derive(Debug, Clone)]
pub struct Trials {
    rows: Vec<Trial>,
    images: ImageBatch,
    outputs: Outputs,
    margins: Vec<f32>,
    truths: Vec<Truth>,
}

impl Trials {
    /// Checks that the three agree on the number of rows, and that every label has a logit.
    pub fn new(rows: Vec<Trial>, images: ImageBatch, outputs: Outputs) -> Result<Self> {
        Self::with_truths(rows, images, outputs, Vec::new())
    }

    /// The same, with the objects in each row if the model is a detector.
    #[doc(hidden)]
    pub fn with_truths(
        rows: Vec<Trial>,
        images: ImageBatch,
        outputs: Outputs,
        truths: Vec<Truth>,
    ) -> Result<Self> {
        let logits = outputs.logits();
        if images.len() != rows.len()
            || ![0, rows.len()].contains(&truths.len())
            || logits.rows() != rows.len()
        {
            return Err(Error::invalid(format!(
                "{} trials came with {} images and {} rows of logits",
                rows.len(),
                images.len(),
                logits.rows()
            )));
        }
        if !truths.is_empty() {
            return Ok(Self { margins: vec![0.0; rows.len()], rows, images, outputs, truths });
        }
        if let Some(trial) = rows.iter().find(|trial| trial.label >= logits.columns()) {
            return Err(Error::invalid(format!(
                "image {} has label {}, but the model has only {} classes",
                trial.seed,
                trial.label,
                logits.columns()
            )));
        }
        let margins = rows
            .iter()
            .zip(logits.iter())
            .map(|(trial, logits)| margin(logits, trial.label))
            .collect();
        Ok(Self { rows, images, outputs, margins, truths })
    }

    /// Puts an oracle's margins in place of the labels'.
    #[doc(hidden)]
    pub fn judged(self, judgements: &[Judgement]) -> Result<Self> {
        if judgements.len() != self.rows.len() {
            return Err(Error::invalid(format!(
                "the oracle gave {} answers for {} rows",
                judgements.len(),
                self.rows.len()
            )));
        }
        if judgements.iter().any(|judgement| !judgement.margin.is_finite()) {
            return Err(Error::invalid("the oracle gave a NaN or infinity as a margin"));
        }
        Ok(Self { margins: judgements.iter().map(|judgement| judgement.margin).collect(), ..self })
    }

    /// Where each row came from.
    pub fn rows(&self) -> &[Trial] {
        &self.rows
    }

    /// What the model saw.
    pub fn images(&self) -> &ImageBatch {
        &self.images
    }

    /// What the model made of it.
    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }

    /// The objects as they lie in each row. There are none unless the model is a detector.
    pub fn truths(&self) -> &[Truth] {
        &self.truths
    }

    /// How far a row is from failing: its label's [`margin`], until an oracle has [judged](Self::judged).
    /// Panics if there is no such row.
    pub fn margin(&self, row: usize) -> f32 {
        self.margins[row]
    }

    /// The model's [`answer`] for a row. Panics if there is no such row.
    pub fn predicted(&self, row: usize) -> usize {
        answer(self.outputs.logits().row(row))
    }

    /// A copy of the given rows. Panics if one does not exist.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            rows: rows.iter().map(|&row| self.rows[row]).collect(),
            images: self.images.select(rows),
            outputs: self.outputs.select(rows),
            margins: rows.iter().map(|&row| self.margins[row]).collect(),
            truths: rows.iter().filter_map(|&row| self.truths.get(row).cloned()).collect(),
        }
    }
}

/// What an oracle makes of one image.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Judgement {
    /// How far it is from failing. Guides and searches push this down, and take it to be of about a logit's size.
    pub margin: f32,
    /// Whether the model's answer is right. Only such an image becomes a seed.
    pub right: bool,
    /// The classes that other models gave it, if the oracle asked any.
    pub others: Vec<usize>,
    /// What a detector made of it.
    pub sight: Option<Sight>,
}

impl Judgement {
    /// Logits move by some millionths with the batch size. A failure must clear that by far, so that
    /// it still fails when run again.
    pub const CLEARANCE: f32 = 1e-3;

    /// An image that is `margin` from failing, and right unless that is below 0.
    pub fn new(margin: f32) -> Self {
        Self { margin, right: margin >= 0.0, others: Vec::new(), sight: None }
    }

    /// Settles whether the answer is right, as a tie needs.
    #[must_use]
    pub fn with_right(self, right: bool) -> Self {
        Self { right, ..self }
    }

    /// Adds the classes that other models gave it.
    #[must_use]
    pub fn with_others(self, others: Vec<usize>) -> Self {
        Self { others, ..self }
    }

    /// Adds what a detector made of it. The gate then looks at its focus alone.
    #[must_use]
    pub fn with_sight(self, sight: Sight) -> Self {
        Self { sight: Some(sight), ..self }
    }

    /// Whether its margin is below 0 by more than [`CLEARANCE`](Self::CLEARANCE).
    pub fn fails(&self) -> bool {
        self.margin < -Self::CLEARANCE
    }
}
