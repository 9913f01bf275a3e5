use std::fmt;
use std::ops::Range;

use cagfuzz_core::{
    Activations, CellSet, Coverage, Criterion, Error, Feedback, Layout, Result, Trials,
};
use fearless_simd::Level;
use rayon::prelude::*;

use crate::kernels;

/// Values checked and then measured in one go, few enough to be read from cache the second time.
const BLOCK_VALUES: usize = 1 << 13;
/// Below this many values, waking another thread costs more than it saves.
const VALUES_PER_THREAD: usize = 1 << 18;

/// Remembers which cells of a [`Criterion`] have been hit. It also serves a campaign as [`Feedback`].
///
/// A NaN or infinity is an error that names its layer and row, and no error changes the state.
pub struct Tracker {
    criterion: Box<dyn Criterion>,
    covered: CellSet,
}

impl Tracker {
    /// A tracker with nothing covered.
    pub fn new(criterion: impl Criterion + 'static) -> Self {
        Self::from(Box::new(criterion) as Box<dyn Criterion>)
    }

    /// The criterion that it tracks.
    pub fn criterion(&self) -> &dyn Criterion {
        self.criterion.as_ref()
    }

    /// The cells hit so far.
    pub fn covered(&self) -> &CellSet {
        &self.covered
    }

    /// How many cells have been hit, out of how many.
    pub fn coverage(&self) -> Coverage {
        self.covered.coverage()
    }

    /// Records a batch and returns how many cells it newly covered. The fastest way to measure.
    pub fn add(&mut self, activations: &Activations<'_>) -> Result<usize> {
        let parts = self.in_parallel(activations, |rows, mut hits| {
            self.hit(activations, rows, &mut hits)?;
            Ok(hits)
        })?;
        Ok(parts.iter().map(|hits| absorb(&mut self.covered, hits)).sum())
    }

    /// How many new cells each row would cover if it alone were recorded.
    pub fn gains(&self, activations: &Activations<'_>) -> Result<Vec<usize>> {
        let parts = self.in_parallel(activations, |rows, mut hits| {
            let gain = |row| {
                hits.clear();
                self.hit(activations, row..row + 1, &mut hits)?;
                Ok(self.covered.count_new(&hits))
            };
            rows.map(gain).collect::<Result<Vec<_>>>()
        })?;
        Ok(parts.concat())
    }

    /// Records rows in order, and returns how many new cells each covered after those before it.
    pub fn commit(&mut self, activations: &Activations<'_>) -> Result<Vec<usize>> {
        check_layout(self.criterion.layout(), activations)?;
        let mut covered = self.covered.clone();
        let mut hits = CellSet::new(self.criterion.cells());
        let gain = |row| {
            self.hit(activations, row..row + 1, &mut hits)?;
            Ok(absorb(&mut covered, &hits))
        };
        let gains = (0..activations.rows()).map(gain).collect::<Result<_>>()?;
        self.covered = covered;
        Ok(gains)
    }

    /// Shares the rows out among threads, each with an empty set to work in.
    fn in_parallel<T: Send>(
        &self,
        activations: &Activations<'_>,
        work: impl Fn(Range<usize>, CellSet) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        check_layout(self.criterion.layout(), activations)?;
        let rows = activations.rows();
        let worthwhile = (activations.values().len() / VALUES_PER_THREAD).min(rows);
        let parts = worthwhile.clamp(1, rayon::current_num_threads());
        let part = |n: usize| {
            work(rows * n / parts..rows * (n + 1) / parts, CellSet::new(self.criterion.cells()))
        };
        if parts == 1 {
            return Ok(vec![part(0)?]);
        }
        (0..parts).into_par_iter().map(part).collect()
    }

    fn hit(
        &self,
        activations: &Activations<'_>,
        rows: Range<usize>,
        hits: &mut CellSet,
    ) -> Result<()> {
        let block_rows = (BLOCK_VALUES / activations.layout().neurons()).max(1);
        for start in rows.clone().step_by(block_rows) {
            let block = activations.slice(start..rows.end.min(start + block_rows));
            check_finite(&block, activations)?;
            self.criterion.hit(&block, hits)?;
        }
        Ok(())
    }
}

fn absorb(covered: &mut CellSet, hits: &CellSet) -> usize {
    let new = covered.count_new(hits);
    covered.union(hits);
    new
}

/// Scans `block` quickly, and on a fault lets its whole `batch` say where the first one lies.
pub(crate) fn check_finite(block: &Activations<'_>, batch: &Activations<'_>) -> Result<()> {
    let level = Level::new();
    let extremes = block.extremes().unwrap_or_default().as_flattened();
    if kernels::all_finite(level, block.values()) && kernels::all_finite(level, extremes) {
        return Ok(());
    }
    batch.check_finite()
}

pub(crate) fn check_layout(expected: &Layout, activations: &Activations<'_>) -> Result<()> {
    let found = activations.layout();
    if found == expected {
        return Ok(());
    }
    let same = expected.layers().iter().zip(found.layers()).take_while(|(a, b)| a == b).count();
    let describe = |layout: &Layout| match layout.layers().get(same) {
        Some(layer) => format!("`{}` with {} neurons", layer.name(), layer.neurons().len()),
        None => "no layer".to_owned(),
    };
    Err(Error::invalid(format!(
        "these activations are of another model: at layer {same} they have {}, where {} is expected",
        describe(found),
        describe(expected)
    )))
}

impl From<Box<dyn Criterion>> for Tracker {
    fn from(criterion: Box<dyn Criterion>) -> Self {
        Self { covered: CellSet::new(criterion.cells()), criterion }
    }
}

impl fmt::Debug for Tracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tracker({}, {:?})", self.criterion.name(), self.coverage())
    }
}

impl Feedback for Tracker {
    fn name(&self) -> String {
        self.criterion.name()
    }

    fn needs_activations(&self) -> bool {
        true
    }

    fn gains(&self, trials: &Trials) -> Result<Vec<f64>> {
        Self::gains(self, trials.outputs().activations()?).map(as_scores)
    }

    fn commit(&mut self, trials: &Trials) -> Result<Vec<f64>> {
        Self::commit(self, trials.outputs().activations()?).map(as_scores)
    }

    fn coverage(&self) -> Option<Coverage> {
        Some(Self::coverage(self))
    }
}

fn as_scores(gains: Vec<usize>) -> Vec<f64> {
    gains.into_iter().map(|gain| gain as f64).collect()
}
