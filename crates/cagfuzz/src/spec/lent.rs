//! What a front end holds in memory, and a spec knows only by name.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use cagfuzz_aeg::Networks;
use cagfuzz_core::{
    Dataset, Fingerprint, ImageBatch, Matrix, Model, Oracle, Outputs, Result, RngKey, Trial, Trials,
};
use cagfuzz_data::{Reader, Resize};
use cagfuzz_transforms::Condition;

use super::model::ModelSpec;
use crate::detection::Description;

/// Opens a model, and says how it wants images resized. [`Error::UnknownInputShape`](crate::Error) gets it the data's shape.
pub type OpenModel = dyn Fn(&ModelSpec) -> Result<(Arc<dyn Model>, Option<Resize>)> + Send + Sync;
/// Opens a detector, unless its name is a file's that the job is to read itself.
pub type OpenDetector = dyn Fn(&ModelSpec) -> Result<Option<Description>> + Send + Sync;
/// Opens a data set with a reader that has the job's settings.
pub type OpenData = dyn Fn(Reader) -> Result<Box<dyn Dataset>> + Send + Sync;

/// The parts that a [`Host`](super::Host) lends to a job. Their names start with [`PREFIX`](Self::PREFIX), and stand where a file's would.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Lent {
    /// It opens every model, whatever its name. Its normalisation is then set as the spec says.
    pub models: Option<Arc<OpenModel>>,
    /// It takes the place of that where the data has boxes.
    pub detectors: Option<Arc<OpenDetector>>,
    /// For `data` and `train`, in the jobs that run a model.
    pub data: BTreeMap<PathBuf, Arc<OpenData>>,
    /// For `learned`.
    pub conditions: BTreeMap<PathBuf, Arc<dyn Condition>>,
    /// It judges a campaign or a replay, in place of a built-in one.
    pub oracle: Option<Arc<dyn Oracle>>,
    /// They run the general AEG, for a model that has gradients.
    pub aeg: Option<Arc<dyn Networks>>,
}

impl Lent {
    /// What a name starts with.
    pub const PREFIX: &str = "memory:";

    /// Its oracle by what that makes of random outputs, so that a run is not resumed with another of the same name.
    pub(super) fn oracle_setting(
        &self,
        model: &dyn Model,
    ) -> Result<Option<(&'static str, String)>> {
        const ROWS: usize = 32;
        let Some(oracle) = &self.oracle else { return Ok(None) };
        let (shape, classes, mut rng) =
            (model.input_shape(), model.classes(), RngKey::new(0).rng());
        let logits =
            Matrix::new(classes, (0..ROWS * classes).map(|_| 4.0 * rng.normal()).collect())?;
        let rows = (0..ROWS).map(|row| Trial::new(row, rng.below(classes), None)).collect();
        let trials = Trials::new(
            rows,
            ImageBatch::new(shape, vec![0; ROWS * shape.values()])?,
            Outputs::new(logits, None)?,
        )?;
        let margins = String::from_iter(
            oracle.judge(&trials)?.iter().map(|own| format!("{:.3} ", own.margin)),
        );
        Ok(Some(("own oracle", Fingerprint::of(margins).to_string())))
    }
}

impl std::fmt::Debug for Lent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.data.keys().chain(self.conditions.keys())).finish()
    }
}
