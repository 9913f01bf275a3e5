//! Which inputs to label first, and which to keep.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cagfuzz_core::{Activations, Error, Result};
use rayon::prelude::*;

use crate::checks::check_batch;
use crate::kernels::set_bits;
use crate::{Surprise, Tracker};

/// Prioritises and minimises a set of inputs, which it takes a batch at a time.
///
/// ```
/// use cagfuzz_coverage::{Activations, Layout, NeuronCoverage, Scale, Suite, Tracker};
///
/// let layout = Layout::new([("dense", 3)])?;
/// let mut suite = Suite::new(Tracker::new(NeuronCoverage::new(&layout, 0.0, Scale::Raw)?))?;
/// suite.add(&Activations::new(&layout, vec![1., 0., 0., /**/ 0., 0., 1., /**/ 1., 1., 0.])?)?;
/// let ranking: Vec<_> = suite.rank().iter().map(|entry| (entry.input, entry.keep)).collect();
/// assert_eq!(ranking, [(2, true), (1, true), (0, false)]);
/// # Ok::<(), cagfuzz_coverage::Error>(())
/// ```
#[derive(Debug)]
pub struct Suite {
    tracker: Tracker,
    surprise: Option<Surprise>,
    scores: Vec<f64>,
    /// The cells of each input in turn, and where each input's end.
    cells: Vec<u32>,
    ends: Vec<usize>,
}

/// An input's place in a [`Suite`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Ranked {
    /// Its position among the inputs added, from 0.
    pub input: usize,
    /// What it adds to the coverage of those ranked before it.
    pub gain: usize,
    /// Whether it is in the minimised suite, which covers all that the whole one does. None of
    /// those can be spared, though a smaller choice may exist.
    pub keep: bool,
    /// Its score, if the suite is ranked by surprise.
    pub surprise: Option<f64>,
}

impl Suite {
    /// The most inputs, and the most cells summed over inputs. Ranking takes 16 bytes for each.
    const MAX_HITS: usize = 1 << 27;

    /// Ranks by coverage: next comes the input that adds most, then that which covers most alone,
    /// then the earliest. What `tracker` has already covered counts for nothing.
    ///
    /// A pattern or cluster is credited to the first input that has it. NLC is refused.
    pub fn new(tracker: Tracker) -> Result<Self> {
        if tracker.is_score() {
            return Err(Error::Unsupported(
                "nlc is a score of a whole set, so it ranks no inputs; use another criterion"
                    .into(),
            ));
        }
        if tracker.coverage().total().is_some_and(|cells| u32::try_from(cells).is_err()) {
            return Err(Error::invalid("inputs can be ranked by fewer than 2^32 cells only"));
        }
        Ok(Self {
            tracker,
            surprise: None,
            scores: Vec::new(),
            cells: Vec::new(),
            ends: Vec::new(),
        })
    }

    /// Ranks by surprise, highest first. `tracker` still decides which inputs to keep.
    pub fn by_surprise(tracker: Tracker, surprise: Surprise) -> Result<Self> {
        Ok(Self { surprise: Some(surprise), ..Self::new(tracker)? })
    }

    /// Takes in more inputs. An error changes nothing.
    pub fn add(&mut self, activations: &Activations<'_>) -> Result<()> {
        let scores =
            self.surprise.as_ref().map(|surprise| surprise.scores(activations)).transpose()?;
        let (inputs, hits) = (self.ends.len(), self.cells.len());
        let outcome = self.list_cells(activations);
        if outcome.is_ok() {
            self.scores.extend(scores.into_iter().flatten());
        } else {
            self.ends.truncate(inputs);
            self.cells.truncate(hits);
        }
        outcome
    }

    fn list_cells(&mut self, batch: &Activations<'_>) -> Result<()> {
        let too_many = || {
            Error::invalid(format!(
                "ranking holds at most {} cells summed over inputs; rank fewer inputs, or by another criterion",
                Self::MAX_HITS
            ))
        };
        if self.ends.len() + batch.rows() > Self::MAX_HITS {
            return Err(too_many());
        }
        let Some((criterion, covered)) = self.tracker.cells() else {
            for gain in self.tracker.commit(batch)? {
                self.cells.extend((gain > 0.0).then_some(self.ends.len() as u32));
                self.ends.push(self.cells.len());
            }
            return Ok(());
        };
        check_batch(criterion.layout(), batch)?;
        criterion.hit_each(batch, &mut |cells| {
            if self.cells.len() <= Self::MAX_HITS {
                for &(first, mask) in cells {
                    let new = set_bits(mask & !covered.mask(first));
                    self.cells.extend(new.map(|bit| (first + bit) as u32));
                }
            }
            self.ends.push(self.cells.len());
        })?;
        if self.cells.len() > Self::MAX_HITS { Err(too_many()) } else { Ok(()) }
    }

    /// Every input, those to label first at the front.
    pub fn rank(&self) -> Vec<Ranked> {
        let hits = Hits::new(self);
        let mut order = hits.greedy_order();
        let keep = hits.needed(&order);
        if self.surprise.is_some() {
            order.sort_by(|&a, &b| self.scores[b].total_cmp(&self.scores[a]).then(a.cmp(&b)));
        }
        let ranked = |(&input, gain): (&usize, usize)| Ranked {
            input,
            gain,
            keep: keep[input],
            surprise: self.scores.get(input).copied(),
        };
        order.iter().zip(hits.gains(&order)).map(ranked).collect()
    }
}

/// Which input hits which cell, to be looked up from either side. Cells are numbered anew from 0.
struct Hits<'a> {
    ends: &'a [usize],
    cells: Vec<u32>,
    /// Pairs of a cell and an input, sorted, and where each cell's begin.
    pairs: Vec<(u32, u32)>,
    starts: Vec<u32>,
}

impl<'a> Hits<'a> {
    fn new(suite: &'a Suite) -> Self {
        let mut next: Vec<_> = std::iter::once(0).chain(suite.ends.iter().copied()).collect();
        let mut pairs = Vec::with_capacity(suite.cells.len());
        for (input, span) in next.windows(2).enumerate() {
            pairs.extend(suite.cells[span[0]..span[1]].iter().map(|&cell| (cell, input as u32)));
        }
        pairs.par_sort_unstable_by_key(|&(cell, _)| cell);
        let (mut cells, mut starts) = (vec![0; pairs.len()], vec![0]);
        for (cell, hits) in pairs.chunk_by(|a, b| a.0 == b.0).enumerate() {
            for &(_, input) in hits {
                cells[next[input as usize]] = cell as u32;
                next[input as usize] += 1;
            }
            starts.push(starts[cell] + hits.len() as u32);
        }
        Self { ends: &suite.ends, cells, pairs, starts }
    }

    fn cells_of(&self, input: usize) -> impl ExactSizeIterator<Item = usize> {
        let start = input.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.cells[start..self.ends[input]].iter().map(|&cell| cell as usize)
    }

    fn greedy_order(&self) -> Vec<usize> {
        let mut gains: Vec<_> =
            (0..self.ends.len()).map(|input| self.cells_of(input).len()).collect();
        let entries =
            gains.iter().enumerate().map(|(input, &alone)| (alone, alone, Reverse(input)));
        let mut queue: BinaryHeap<_> = entries.collect();
        let (mut order, mut covered) = (Vec::new(), vec![false; self.starts.len()]);
        while let Some((gain, alone, Reverse(input))) = queue.pop() {
            // Gains only fall, so an entry that is still true at the top of the queue is the best.
            if gain > gains[input] {
                queue.push((gains[input], alone, Reverse(input)));
                continue;
            }
            order.push(input);
            for cell in self.cells_of(input) {
                if !std::mem::replace(&mut covered[cell], true) {
                    let rivals =
                        &self.pairs[self.starts[cell] as usize..self.starts[cell + 1] as usize];
                    rivals.iter().for_each(|&(_, rival)| gains[rival as usize] -= 1);
                }
            }
        }
        order
    }

    fn gains(&self, order: &[usize]) -> Vec<usize> {
        let mut covered = vec![false; self.starts.len()];
        let gain = |&input: &usize| {
            self.cells_of(input)
                .filter(|&cell| !std::mem::replace(&mut covered[cell], true))
                .count()
        };
        order.iter().map(gain).collect()
    }

    /// Drops, last first, each input whose cells all have another input left.
    fn needed(&self, order: &[usize]) -> Vec<bool> {
        let mut holders: Vec<_> = self.starts.windows(2).map(|span| span[1] - span[0]).collect();
        let mut keep = vec![true; order.len()];
        for &input in order.iter().rev() {
            if self.cells_of(input).all(|cell| holders[cell] > 1) {
                self.cells_of(input).for_each(|cell| holders[cell] -= 1);
                keep[input] = false;
            }
        }
        keep
    }
}
