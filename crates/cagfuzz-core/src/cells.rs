use crate::{Activations, Coverage, Layout, Result};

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
}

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
        if mask == 0 {
            return;
        }
        let last = first + mask.ilog2() as usize;
        assert!(last < self.cells, "cell {last} is not below {}", self.cells);
        let shift = first % 64;
        self.words[first / 64] |= mask << shift;
        if last / 64 > first / 64 {
            self.words[last / 64] |= mask >> (64 - shift);
        }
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

    /// How many cells of `other` this set lacks. Panics if their sizes differ.
    #[inline]
    pub fn count_new(&self, other: &Self) -> usize {
        assert_eq!(self.cells, other.cells, "cell sets differ in size");
        let pairs = self.words.iter().zip(&other.words);
        pairs.map(|(old, new)| (new & !old).count_ones() as usize).sum()
    }

    /// Adds the cells of `other`. Panics if their sizes differ.
    #[inline]
    pub fn union(&mut self, other: &Self) {
        assert_eq!(self.cells, other.cells, "cell sets differ in size");
        for (word, new) in self.words.iter_mut().zip(&other.words) {
            *word |= new;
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
        }
    }
}
