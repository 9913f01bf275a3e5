use crate::{Coverage, Error, ImageBatch, Judgement, Outputs, Result, State, answer, margin};

/// Where one row of [`Trials`] came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trial {
    /// Its seed's position in the data set.
    pub seed: usize,
    /// The class that the model should give it.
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
}

impl Trials {
    /// Checks that the three agree on the number of rows, and that every label has a logit.
    pub fn new(rows: Vec<Trial>, images: ImageBatch, outputs: Outputs) -> Result<Self> {
        let logits = outputs.logits();
        if images.len() != rows.len() || logits.rows() != rows.len() {
            return Err(Error::invalid(format!(
                "{} trials came with {} images and {} rows of logits",
                rows.len(),
                images.len(),
                logits.rows()
            )));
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
        Ok(Self { rows, images, outputs, margins })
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
        }
    }
}

/// Steers a campaign: a mutant with a gain above 0 is worth keeping as a parent.
///
/// Asking is apart from recording, because only mutants that then pass the gate may count.
pub trait Feedback: Send + Sync {
    /// The name that it is reported under.
    fn name(&self) -> String;

    /// Whether it reads activations, which makes the model run with taps.
    fn needs_activations(&self) -> bool {
        false
    }

    /// Whether a mutant that gains is simply better than its parent, and so takes its place in the queue.
    fn replaces_parent(&self) -> bool {
        false
    }

    /// What each row would gain if it alone were committed.
    fn gains(&self, trials: &Trials) -> Result<Vec<f64>>;

    /// Records the rows in order, and returns what each gained after those before it.
    fn commit(&mut self, trials: &Trials) -> Result<Vec<f64>>;

    /// The cells covered so far, if it counts any.
    fn coverage(&self) -> Option<Coverage> {
        None
    }

    /// The same for each layer that it reads, by name.
    fn coverage_by_layer(&self) -> Vec<(String, Coverage)> {
        Vec::new()
    }

    /// All that it has recorded, for a checkpoint. Without this, a campaign runs in memory only.
    fn save(&self) -> Result<State> {
        Err(unsaved(&self.name()))
    }

    /// Takes back what [`save`](Self::save) gave.
    fn restore(&mut self, _state: &State) -> Result<()> {
        Err(unsaved(&self.name()))
    }
}

fn unsaved(name: &str) -> Error {
    Error::Unsupported(format!(
        "guide `{name}` cannot be checkpointed: implement `Feedback::save` and `restore`"
    ))
}

impl<F: Feedback + ?Sized> Feedback for Box<F> {
    fn name(&self) -> String {
        (**self).name()
    }

    fn needs_activations(&self) -> bool {
        (**self).needs_activations()
    }

    fn replaces_parent(&self) -> bool {
        (**self).replaces_parent()
    }

    fn gains(&self, trials: &Trials) -> Result<Vec<f64>> {
        (**self).gains(trials)
    }

    fn commit(&mut self, trials: &Trials) -> Result<Vec<f64>> {
        (**self).commit(trials)
    }

    fn coverage(&self) -> Option<Coverage> {
        (**self).coverage()
    }

    fn coverage_by_layer(&self) -> Vec<(String, Coverage)> {
        (**self).coverage_by_layer()
    }

    fn save(&self) -> Result<State> {
        (**self).save()
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        (**self).restore(state)
    }
}
