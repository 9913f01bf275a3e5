//! Top-k neuron patterns (TKNP).

use std::collections::BTreeSet;

use cagfuzz_core::{Activations, Coverage, Criterion, Layout, Result};

use super::state::State;
use crate::TopCoverage;
use crate::kernels::set_bits;
use crate::parallel::in_parts;
use crate::stored::{Reader, Writer};

/// A pattern is remembered by 128 bits of its BLAKE3 hash, however many neurons it has.
type Pattern = i128;

pub(super) struct Patterns {
    k: usize,
    top: TopCoverage,
    /// The distinct top-k sets of each layer, and last the distinct tuples of them.
    seen: Vec<BTreeSet<Pattern>>,
}

impl Patterns {
    pub(super) fn new(layout: &Layout, k: usize) -> Result<Self> {
        let seen = vec![BTreeSet::new(); layout.layers().len() + 1];
        Ok(Self { k, top: TopCoverage::new(layout, k)?, seen })
    }

    fn tuples(&self) -> &BTreeSet<Pattern> {
        &self.seen[self.seen.len() - 1]
    }

    /// For each row, the pattern of each layer if `by_layer`, and then that of the whole row.
    fn patterns(&self, batch: &Activations<'_>, by_layer: bool) -> Result<Vec<Pattern>> {
        let parts = in_parts(batch.rows(), self.layout().neurons(), |rows| {
            let mut patterns = Vec::with_capacity(rows.len() * self.seen.len());
            let mut neurons = Vec::new();
            self.top.hit_each(&batch.slice(rows), &mut |cells| {
                neurons.clear();
                for &(first, mask) in cells {
                    neurons.extend(set_bits(mask).map(|bit| ((first + bit) as u64).to_le_bytes()));
                }
                let mut rest = &neurons[..];
                for layer in self.layout().layers().iter().filter(|_| by_layer) {
                    let top;
                    (top, rest) = rest.split_at(self.k.min(layer.neurons().len()));
                    patterns.push(hash(top));
                }
                patterns.push(hash(&neurons));
            })?;
            Ok(patterns)
        })?;
        Ok(parts.concat())
    }
}

fn hash(neurons: &[[u8; 8]]) -> Pattern {
    let hash = blake3::hash(neurons.as_flattened());
    Pattern::from_le_bytes(hash.as_bytes().as_chunks().0[0])
}

impl State for Patterns {
    fn name(&self) -> String {
        format!("tknp:k={}", self.k)
    }

    fn definition(&self) -> String {
        format!(
            "distinct tuples of each layer's {} largest neurons; ties go to the lower index",
            self.k
        )
    }

    fn layout(&self) -> &Layout {
        self.top.layout()
    }

    fn coverage(&self) -> Coverage {
        Coverage::count(self.tuples().len())
    }

    fn layer_coverage(&self, layer: usize) -> Option<Coverage> {
        Some(Coverage::count(self.seen[layer].len()))
    }

    fn gains(&self, batch: &Activations<'_>) -> Result<Vec<f64>> {
        let patterns = self.patterns(batch, false)?;
        Ok(patterns.iter().map(|pattern| f64::from(!self.tuples().contains(pattern))).collect())
    }

    fn commit(&mut self, batch: &Activations<'_>) -> Result<Vec<f64>> {
        let (patterns, per_row) = (self.patterns(batch, true)?, self.seen.len());
        let record = |row: &[Pattern]| {
            let mut last_is_new = false;
            for (seen, &pattern) in self.seen.iter_mut().zip(row) {
                last_is_new = seen.insert(pattern);
            }
            f64::from(last_is_new)
        };
        Ok(patterns.chunks(per_row).map(record).collect())
    }

    fn write(&self, writer: &mut Writer) {
        self.seen.iter().for_each(|seen| writer.list(seen.iter().copied()));
    }

    fn read(&mut self, reader: &mut Reader<'_>, merge: bool) -> Result<()> {
        let stored: Vec<Vec<Pattern>> =
            self.seen.iter().map(|_| reader.list()).collect::<Result<_>>()?;
        for (seen, stored) in self.seen.iter_mut().zip(stored) {
            if !merge {
                seen.clear();
            }
            seen.extend(stored);
        }
        Ok(())
    }
}
