use std::ops::Range;

use crate::{Activations, Coverage, Fingerprint, Layout, Result};

/// A coverage criterion: a fixed set of cells, and a rule for which of them activations hit.
///
/// A criterion holds no state. `cagfuzz_coverage::Tracker` adds that to any of them.
pub trait Criterion: Send + Sync {
    /// Its name and settings, such as `kmnc:k=1000`.
    fn name(&self) -> String;

    /// The layers that it measures.
    fn layout(&self) -> &Layout;

    /// How many cells there are to cover.
    fn cells(&self) -> usize;

    /// Adds to `hits` every cell that any row hits.
    ///
    /// The tracker passes only finite values of the right layout, and a set of the right size.
    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()>;

    /// Calls `visit` once a row, in order, with the cells that the row hits, each of them once.
    ///
    /// The default goes through a whole [`CellSet`] for each row. Replace it if a row hits few of
    /// many cells, or if rows are cheaper together.
    fn hit_each(&self, activations: &Activations<'_>, visit: &mut OnCells<'_>) -> Result<()> {
        let mut hits = CellSet::new(self.cells());
        let mut masks = Vec::with_capacity(hits.words.len());
        for row in 0..activations.rows() {
            self.hit(&activations.slice(row..row + 1), &mut hits)?;
            masks.clear();
            masks.extend(hits.masks());
            hits.clear();
            visit(&masks);
        }
        Ok(())
    }

    /// Whether [`hit`](Self::hit) itself fails on a NaN or infinity among the values, and for
    /// nothing else once it has added a cell. That saves the tracker a pass or a second set.
    fn checks_finite(&self) -> bool {
        false
    }

    /// What a cell is, in a sentence for reports.
    fn definition(&self) -> String {
        self.name()
    }

    /// Identifies what it took from training data. Saved state is refused if this differs.
    fn profile_fingerprint(&self) -> Option<Fingerprint> {
        None
    }

    /// The part of `covered` that belongs to a layer, given by its position, if any does.
    fn layer_coverage(&self, _layer: usize, _covered: &CellSet) -> Option<Coverage> {
        None
    }
}

/// Receives one row's cells as pairs of `first` and `mask`, as [`CellSet::insert_mask`] takes them.
pub type OnCells<'a> = dyn FnMut(&[(usize, u64)]) + 'a;

/// A set of cells numbered from 0, at one bit a cell.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CellSet {
    words: Vec<u64>,
    cells: usize,
}

impl CellSet {
    /// An empty set with room for cells `0..cells`.
    pub fn new(cells: usize) -> Self {
        Self { words: vec![0; cells.div_ceil(64)], cells }
    }

    /// Adds one cell. Panics if there is no room for it, as slice indexing does.
    #[inline]
    pub fn insert(&mut self, cell: usize) {
        assert!(cell < self.cells, "cell {cell} is not below {}", self.cells);
        self.words[cell / 64] |= 1 << (cell % 64);
    }

    /// Adds cell `first + i` for each set bit `i` of `mask`. Panics if there is no room for one.
    #[inline]
    pub fn insert_mask(&mut self, first: usize, mask: u64) {
        let room = self.cells.saturating_sub(first);
        assert!(room >= 64 || mask >> room == 0, "a cell is not below {}", self.cells);
        // Whether a mask is empty cannot be predicted, so nothing branches on that.
        let spread = u128::from(mask) << (first % 64);
        if let Some(word) = self.words.get_mut(first / 64) {
            *word |= spread as u64;
        }
        if !first.is_multiple_of(64)
            && let Some(word) = self.words.get_mut(first / 64 + 1)
        {
            *word |= (spread >> 64) as u64;
        }
    }

    /// Adds consecutive masks of 64 cells each, from `first` on. Panics if there is no room for a cell.
    #[inline(always)]
    #[doc(hidden)]
    pub fn insert_masks(&mut self, first: usize, masks: &[u64]) {
        let whole = masks.len().min(self.cells.saturating_sub(first) / 64);
        if let Some(last) = whole.checked_sub(1) {
            let (words, shift) = (&mut self.words[first / 64..][..whole], first % 64);
            for ((word, mask), before) in words[1..].iter_mut().zip(&masks[1..]).zip(masks) {
                *word |= mask << shift | before >> 1 >> (63 - shift);
            }
            self.insert_mask(first, masks[0]);
            self.insert_mask(first + 64 * last, masks[last]);
        }
        for (index, &mask) in masks.iter().enumerate().skip(whole) {
            self.insert_mask(first + 64 * index, mask);
        }
    }

    /// The 64 cells from `first` on: bit `i` is set if cell `first + i` is in the set.
    #[inline]
    pub fn mask(&self, first: usize) -> u64 {
        let word = |index: usize| u128::from(self.words.get(index).copied().unwrap_or(0));
        ((word(first / 64 + 1) << 64 | word(first / 64)) >> (first % 64)) as u64
    }

    /// The whole set as pairs of `first` and `mask`, with `first` at each multiple of 64.
    #[inline]
    #[doc(hidden)]
    pub fn masks(&self) -> impl ExactSizeIterator<Item = (usize, u64)> {
        self.words.iter().enumerate().map(|(index, &word)| (64 * index, word))
    }

    /// How many of the given cells are in the set.
    pub fn count_in(&self, cells: Range<usize>) -> usize {
        let end = cells.end.min(self.cells);
        let within = |first: usize| self.mask(first) << 64usize.saturating_sub(end - first);
        (cells.start..end).step_by(64).map(|first| within(first).count_ones() as usize).sum()
    }

    /// Whether `cell` is in the set.
    pub fn contains(&self, cell: usize) -> bool {
        cell < self.cells && self.words[cell / 64] >> (cell % 64) & 1 == 1
    }

    /// How many cells are in the set, out of how many there is room for.
    pub fn coverage(&self) -> Coverage {
        let covered = self.words.iter().map(|word| word.count_ones() as usize);
        Coverage::cells(covered.sum(), self.cells)
    }

    /// Adds the cells of `other`, and returns how many were new. Panics if their sizes differ.
    #[inline(always)]
    pub fn union(&mut self, other: &Self) -> usize {
        assert_eq!(self.cells, other.cells, "cell sets differ in size");
        let mut new = 0;
        for (word, other) in self.words.iter_mut().zip(&other.words) {
            new += (other & !*word).count_ones() as usize;
            *word |= other;
        }
        new
    }

    /// Removes cell `first + i` for each set bit `i` of `mask`.
    #[doc(hidden)]
    pub fn remove_mask(&mut self, first: usize, mask: u64) {
        let spread = u128::from(mask) << (first % 64);
        let words = self.words.iter_mut().skip(first / 64);
        for (word, part) in words.zip([spread as u64, (spread >> 64) as u64]) {
            *word &= !part;
        }
    }

    /// Removes every cell.
    pub fn clear(&mut self) {
        self.words.fill(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RngKey;

    #[test]
    fn consecutive_masks_equal_each_alone() {
        let mut rng = RngKey::new(1).rng();
        for (first, count) in (0..130).map(|first| (first, first % 6)) {
            let mut masks = Vec::from_iter((0..count).map(|_| !(rng.below(usize::MAX) as u64)));
            masks.extend([0b101, 0]);
            let room = first + 64 * count + 3;
            let (mut at_once, mut singly) = (CellSet::new(room), CellSet::new(room));
            at_once.insert_masks(first, &masks);
            for (index, &mask) in masks.iter().enumerate() {
                singly.insert_mask(first + 64 * index, mask);
            }
            assert_eq!(at_once, singly, "{count} masks at {first}");
        }
    }

    #[test]
    fn a_mask_at_any_offset_equals_its_bits_one_by_one() {
        let mut rng = RngKey::new(0).rng();
        for first in 0..130 {
            let mask = rng.below(usize::MAX) as u64 >> rng.below(64);
            let (mut at_once, mut singly) = (CellSet::new(first + 64), CellSet::new(first + 64));
            at_once.insert_mask(first, mask);
            for bit in (0..64).filter(|bit| mask >> bit & 1 == 1) {
                singly.insert(first + bit);
            }
            assert_eq!(at_once, singly, "mask {mask:x} at {first}");
            assert_eq!(at_once.coverage(), Coverage::cells(mask.count_ones() as usize, first + 64));
            assert_eq!(at_once.mask(first), mask);
            for cells in [0..first + 9, first + 3..first + 200, first..first] {
                let expected = cells.clone().filter(|&cell| singly.contains(cell)).count();
                assert_eq!(at_once.count_in(cells), expected);
            }
            at_once.remove_mask(first, mask);
            assert_eq!(at_once, CellSet::new(first + 64));
        }
    }
}
