//! The state of any criterion, behind one type.

mod cells;
mod clusters;
mod covariance;
mod moments;
mod patterns;
mod state;

use std::any::Any;
use std::fmt;
use std::path::Path;

use cagfuzz_core::{
    Activations, CellSet, Coverage, Criterion, Error, Feedback, Layer, Layout, Result, Trials,
};

use crate::checks::check_batch;
use crate::stored::{self, Reader, Writer, text_of};
use cells::Cells;
use clusters::Clusters;
pub(crate) use clusters::check_radius;
use covariance::Covariance;
pub(crate) use covariance::check_pairs;
use patterns::Patterns;
use state::State;

const SIGNATURE: &str = "cagfuzz coverage state";

/// Remembers what inputs have covered under one criterion. It also serves a campaign as [`Feedback`].
///
/// A NaN or infinity is an error that names its layer and row, and no error changes the state.
/// No result depends on the number of threads.
pub struct Tracker(Box<dyn State>);

impl Tracker {
    /// Tracks a fixed set of cells, at one bit each.
    pub fn new(criterion: impl Criterion + 'static) -> Self {
        Self::from(Box::new(criterion) as Box<dyn Criterion>)
    }

    /// Top-k neuron patterns (TKNP): counts the distinct tuples of each layer's `k` largest neurons.
    pub fn patterns(layout: &Layout, k: usize) -> Result<Self> {
        Ok(Self(Box::new(Patterns::new(layout, k)?)))
    }

    /// Keeps and counts each input whose values in `layer` are farther than `radius` from those of
    /// every input kept before it. The count depends on their order.
    pub fn clusters(layout: &Layout, layer: &str, radius: f64) -> Result<Self> {
        Ok(Self(Box::new(Clusters::new(layout, layer, radius)?)))
    }

    /// Neural coverage (NLC): the sum over layers of the mean absolute population covariance.
    ///
    /// Values are rounded to multiples of 2^-30 and summed as integers, so order and batch size
    /// change no bit. A value above 2^20 in size is an error. An input can lower the score.
    pub fn covariance(layout: &Layout) -> Result<Self> {
        Ok(Self(Box::new(Covariance::new(layout)?)))
    }

    /// The criterion's name and settings, such as `kmnc:k=1000`.
    pub fn name(&self) -> String {
        self.0.name()
    }

    /// What is counted, in a sentence for reports.
    pub fn definition(&self) -> String {
        self.0.definition()
    }

    /// The layers that its activations must have.
    pub fn layout(&self) -> &Layout {
        self.0.layout()
    }

    /// The cells hit so far, if the criterion has a fixed set of them.
    pub fn covered(&self) -> Option<&CellSet> {
        self.cells().map(|(_, covered)| covered)
    }

    pub(crate) fn cells(&self) -> Option<(&dyn Criterion, &CellSet)> {
        let cells: &Cells = (self.0.as_ref() as &dyn Any).downcast_ref()?;
        Some((cells.criterion.as_ref(), &cells.covered))
    }

    /// Whether it gives a score, which no choice of inputs can be said to keep.
    pub(crate) fn is_score(&self) -> bool {
        (self.0.as_ref() as &dyn Any).is::<Covariance>()
    }

    /// The coverage so far.
    pub fn coverage(&self) -> Coverage {
        self.0.coverage()
    }

    /// The coverage of each layer that the criterion reads.
    pub fn by_layer(&self) -> Vec<(&Layer, Coverage)> {
        let layers = self.layout().layers().iter().enumerate();
        layers.filter_map(|(index, layer)| Some((layer, self.0.layer_coverage(index)?))).collect()
    }

    /// Records a batch. The fastest way to measure.
    pub fn add(&mut self, activations: &Activations<'_>) -> Result<()> {
        self.0.add(activations)
    }

    /// How much each row would add to the coverage if it alone were recorded.
    pub fn gains(&self, activations: &Activations<'_>) -> Result<Vec<f64>> {
        check_batch(self.layout(), activations)?;
        self.0.gains(activations)
    }

    /// Records rows in order, and returns how much each added after those before it.
    pub fn commit(&mut self, activations: &Activations<'_>) -> Result<Vec<f64>> {
        check_batch(self.layout(), activations)?;
        self.0.commit(activations)
    }

    /// Takes in what `other` has covered, unless it is of another criterion, model, layout or profile.
    ///
    /// Either way round gives the same state. Merging twice changes nothing, except that NLC then
    /// counts the inputs twice. Of two sets of clusters, the larger stays whole and takes in the other.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.read(&other.to_bytes(), true)
    }

    /// Its state, exactly, with what that belongs to.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(SIGNATURE, self.layout());
        writer.text(&self.name());
        writer.text(&text_of(self.0.profile_fingerprint()));
        self.0.write(&mut writer);
        writer.finish()
    }

    /// Replaces its state by what [`to_bytes`](Self::to_bytes) wrote, unless that is damaged or of
    /// another criterion, [model](Layout::with_model), layout or profile.
    pub fn restore_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.read(bytes, false)
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file, whole or not at all.
    pub fn save_to(&self, path: impl AsRef<Path>) -> Result<()> {
        stored::write_file(path.as_ref(), &self.to_bytes())
    }

    /// [Restores](Self::restore_bytes) what [`save_to`](Self::save_to) wrote.
    pub fn restore_from(&mut self, path: impl AsRef<Path>) -> Result<()> {
        stored::read_file(path.as_ref(), |bytes| self.restore_bytes(bytes))
    }

    fn read(&mut self, bytes: &[u8], merge: bool) -> Result<()> {
        let mut reader = Reader::new(SIGNATURE, self.layout(), bytes)?;
        let (found, expected) = (reader.text()?, self.name());
        if found != expected {
            return Err(Error::invalid(format!(
                "the state belongs to another criterion: `{found}`, not `{expected}`"
            )));
        }
        reader.expect("profile of training data", &text_of(self.0.profile_fingerprint()))?;
        self.0.read(&mut reader, merge)
    }
}

impl From<Box<dyn Criterion>> for Tracker {
    fn from(criterion: Box<dyn Criterion>) -> Self {
        Self(Box::new(Cells::new(criterion)))
    }
}

impl fmt::Debug for Tracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tracker({}, {})", self.name(), self.coverage())
    }
}

impl Feedback for Tracker {
    fn name(&self) -> String {
        Self::name(self)
    }

    fn needs_activations(&self) -> bool {
        true
    }

    fn gains(&self, trials: &Trials) -> Result<Vec<f64>> {
        Self::gains(self, trials.outputs().activations()?).map(without_losses)
    }

    fn commit(&mut self, trials: &Trials) -> Result<Vec<f64>> {
        Self::commit(self, trials.outputs().activations()?).map(without_losses)
    }

    fn coverage(&self) -> Option<Coverage> {
        Some(Self::coverage(self))
    }

    fn coverage_by_layer(&self) -> Vec<(String, Coverage)> {
        self.by_layer()
            .into_iter()
            .map(|(layer, coverage)| (layer.name().into(), coverage))
            .collect()
    }

    fn save(&self) -> Result<cagfuzz_core::State> {
        Ok(self.to_bytes().into())
    }

    fn restore(&mut self, state: &cagfuzz_core::State) -> Result<()> {
        self.restore_bytes(state.bytes())
    }
}

/// A fall in NLC must not cancel what another guide gains.
fn without_losses(gains: Vec<f64>) -> Vec<f64> {
    gains.into_iter().map(|gain| gain.max(0.0)).collect()
}
