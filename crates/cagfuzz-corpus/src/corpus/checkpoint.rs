//! Saving a corpus in pieces: a parent's pixels are written once, and only the queue every time.

use cagfuzz_core::{Candidate, Error, Result, State};
use serde::{Deserialize, Serialize};

use super::{Corpus, Entry};

#[derive(Serialize, Deserialize)]
struct Queue {
    queued: usize,
    visits: Vec<usize>,
    parents: Vec<(usize, Candidate)>,
}

impl Corpus {
    /// The id and position of each queued mutant. Ids only grow, and a mutant never changes.
    pub fn mutants(&self) -> impl Iterator<Item = (usize, usize)> {
        let ids = self.entries.iter().map(|entry| entry.id);
        ids.zip(0..).filter(|&(id, _)| id >= self.families.len())
    }

    /// The mutant at `position`. Panics if there is none.
    pub fn save_mutant(&self, position: usize) -> Result<State> {
        State::of(&self.entries[position])
    }

    /// All that is neither a seed nor a mutant.
    pub fn save_queue(&self) -> Result<State> {
        State::of(&Queue {
            queued: self.queued,
            visits: self.families.iter().map(|family| family.visits).collect(),
            parents: self
                .entries
                .iter()
                .map(|entry| entry.id)
                .zip(self.candidates.iter().copied())
                .collect(),
        })
    }

    /// Turns a new corpus into the saved one of the same seeds. `mutant` gives what was saved for an id.
    pub fn restore(
        mut self,
        queue: &State,
        mutant: &mut dyn FnMut(usize) -> Result<State>,
    ) -> Result<Self> {
        let foreign = || Error::invalid("a saved queue belongs to other seeds");
        let Queue { queued, visits, parents } = queue.read()?;
        if visits.len() != self.families.len() {
            return Err(foreign());
        }
        self.families.iter_mut().zip(visits).for_each(|(family, visits)| family.visits = visits);
        let mut seeds: Vec<_> = self.entries.drain(..).map(Some).collect();
        self.candidates.clear();
        for (id, candidate) in parents {
            let entry: Entry = match seeds.get_mut(id) {
                Some(seed) => seed.take().ok_or_else(foreign)?,
                None => mutant(id)?.read()?,
            };
            self.check_image(&entry.image)?;
            if self
                .families
                .get(entry.family)
                .is_none_or(|family| family.seed.index() != candidate.seed)
            {
                return Err(foreign());
            }
            self.entries.push(entry);
            self.candidates.push(candidate);
        }
        Ok(Self { queued, ..self })
    }
}
