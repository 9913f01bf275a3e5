//! The state of a criterion with a fixed set of cells: one bit each.

use cagfuzz_core::{Activations, CellSet, Coverage, Criterion, Fingerprint, Layout, Result};
use fearless_simd::{Level, dispatch};

use super::state::State;
use crate::checks::{check_batch, check_extremes, check_layout, check_values};
use crate::parallel::in_parts;
use crate::stored::{Reader, Writer, damaged};

pub(super) struct Cells {
    pub(super) criterion: Box<dyn Criterion>,
    pub(super) covered: CellSet,
}

impl Cells {
    pub(super) fn new(criterion: Box<dyn Criterion>) -> Self {
        let mut covered = CellSet::new(criterion.cells());
        // Fresh pages that are read before they are written fault twice.
        std::hint::black_box(&mut covered).clear();
        Self { criterion, covered }
    }

    /// The cells that any row of `part` hits.
    fn hits(&self, part: &Activations<'_>) -> Result<CellSet> {
        check_extremes(part)?;
        if !self.criterion.checks_finite() {
            check_values(part)?;
        }
        let mut hits = CellSet::new(self.criterion.cells());
        self.criterion.hit(part, &mut hits)?;
        Ok(hits)
    }
}

impl State for Cells {
    fn name(&self) -> String {
        self.criterion.name()
    }

    fn definition(&self) -> String {
        self.criterion.definition()
    }

    fn layout(&self) -> &Layout {
        self.criterion.layout()
    }

    fn profile_fingerprint(&self) -> Option<Fingerprint> {
        self.criterion.profile_fingerprint()
    }

    fn coverage(&self) -> Coverage {
        self.covered.coverage()
    }

    fn layer_coverage(&self, layer: usize) -> Option<Coverage> {
        self.criterion.layer_coverage(layer, &self.covered)
    }

    fn gains(&self, batch: &Activations<'_>) -> Result<Vec<f64>> {
        let parts = in_parts(batch.rows(), self.layout().neurons(), |rows| {
            let mut gains = Vec::with_capacity(rows.len());
            self.criterion.hit_each(&batch.slice(rows), &mut |cells| {
                let new = cells.iter().map(|&(first, mask)| mask & !self.covered.mask(first));
                gains.push(new.map(|new| u64::from(new.count_ones())).sum::<u64>() as f64);
            })?;
            Ok(gains)
        })?;
        Ok(parts.concat())
    }

    fn commit(&mut self, batch: &Activations<'_>) -> Result<Vec<f64>> {
        let (mut gains, mut added) = (Vec::with_capacity(batch.rows()), Vec::new());
        let outcome = self.criterion.hit_each(batch, &mut |cells| {
            let mut gain = 0;
            for &(first, mask) in cells {
                let new = mask & !self.covered.mask(first);
                if new != 0 {
                    self.covered.insert_mask(first, new);
                    added.push((first, new));
                    gain += u64::from(new.count_ones());
                }
            }
            gains.push(gain as f64);
        });
        if outcome.is_err() {
            added.into_iter().for_each(|(first, new)| self.covered.remove_mask(first, new));
        }
        outcome.map(|()| gains)
    }

    fn add(&mut self, batch: &Activations<'_>) -> Result<()> {
        // A second table would cost a batch that is small beside it more than a second pass does.
        if batch.values().len() < self.criterion.cells() / 8 {
            check_batch(self.layout(), batch)?;
            if self.criterion.checks_finite() {
                return self.criterion.hit(batch, &mut self.covered);
            }
            return self.commit(batch).map(drop);
        }
        check_layout(self.layout(), batch.layout())?;
        let parts =
            in_parts(batch.rows(), self.layout().neurons(), |rows| self.hits(&batch.slice(rows)));
        // A part numbers its rows from 0, so the whole batch says where a NaN lies.
        for hits in parts.or_else(|error| batch.check_finite().and(Err(error)))? {
            dispatch!(Level::new(), _ => self.covered.union(&hits));
        }
        Ok(())
    }

    fn write(&self, writer: &mut Writer) {
        writer.count(self.criterion.cells());
        writer.list(self.covered.masks().map(|(_, mask)| mask));
    }

    fn read(&mut self, reader: &mut Reader<'_>, merge: bool) -> Result<()> {
        let cells = self.criterion.cells();
        let (stored_cells, masks) = (reader.count()?, reader.list_of::<u64>(cells.div_ceil(64))?);
        let overflows = masks.get(cells / 64).is_some_and(|last| last >> (cells % 64) != 0);
        if stored_cells != cells || overflows {
            return Err(damaged());
        }
        if !merge {
            self.covered.clear();
        }
        masks
            .into_iter()
            .enumerate()
            .for_each(|(word, mask)| self.covered.insert_mask(64 * word, mask));
        Ok(())
    }
}
