mod checkpoint;

use std::sync::Arc;

use cagfuzz_core::{Candidate, Error, ImageShape, Parents, Recipe, Result, RngKey, Visit};
use serde::{Deserialize, Serialize};

use crate::Seed;

/// The most parents that one seed has in the queue. It bounds memory, and keeps a fertile seed
/// from crowding out the rest.
const PARENTS_PER_SEED: usize = 3;
/// The most steps in a lineage, so that memory does not grow with a campaign's length.
const LINEAGE_STEPS: usize = 64;

/// The queue of parents for one generator, and how each descends from its seed.
///
/// A seed's three newest parents are queued, the seed itself being the first. A position in the
/// queue holds from one [`advance`](Self::advance) to the next.
#[derive(Debug)]
#[doc(hidden)]
pub struct Corpus {
    shape: ImageShape,
    families: Vec<Family>,
    /// How many parents were ever queued, which is the next one's id.
    queued: usize,
    /// The queue, oldest first, and beside it what schedulers do not need to see.
    candidates: Vec<Candidate>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Family {
    seed: Seed,
    visits: usize,
}

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    id: usize,
    family: usize,
    lineage: Vec<Ancestor>,
    image: Arc<[u8]>,
    recipe: Recipe,
}

/// One step in a mutant's descent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ancestor {
    /// The round in which it joined the queue: 0 for the seed.
    pub round: usize,
    /// How far it was from failing, in logits.
    pub margin: f32,
}

/// A mutant that is to join the queue.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Offspring {
    parent: usize,
    image: Arc<[u8]>,
    recipe: Recipe,
    margin: f32,
    replaces_parent: bool,
}

impl Offspring {
    /// A mutant of the parent at position `parent` of the queue.
    pub fn new(parent: usize, image: &[u8], recipe: Recipe, margin: f32) -> Self {
        Self { parent, image: image.into(), recipe, margin, replaces_parent: false }
    }

    /// Sets whether its parent leaves the queue as it joins.
    #[must_use]
    pub fn replacing_parent(self, replaces_parent: bool) -> Self {
        Self { replaces_parent, ..self }
    }
}

impl Corpus {
    /// A queue of the seeds themselves.
    pub fn new(shape: ImageShape, seeds: &[Seed]) -> Result<Self> {
        let families = seeds.iter().map(|seed| Family { seed: seed.clone(), visits: 0 }).collect();
        let mut corpus =
            Self { shape, families, queued: 0, candidates: Vec::new(), entries: Vec::new() };
        for (family, seed) in seeds.iter().enumerate() {
            corpus.check_image(seed.image())?;
            let origin = Ancestor { round: 0, margin: seed.margin() };
            corpus.enqueue(family, Vec::new(), origin, seed.image.clone(), Recipe::default());
        }
        Ok(corpus)
    }

    /// The parents to choose from. It is empty once every seed has retired.
    pub fn queue(&self) -> &[Candidate] {
        &self.candidates
    }

    /// The seed of the parent at `position`. Panics if there is none, as slice indexing does.
    pub fn seed(&self, position: usize) -> &Seed {
        &self.families[self.entries[position].family].seed
    }

    /// The descent of the parent at `position`, from its seed to itself. Of a long one, the seed and
    /// the last 63 steps are kept. Panics if there is no such parent.
    pub fn lineage(&self, position: usize) -> Vec<Ancestor> {
        self.entries[position].lineage.clone()
    }

    /// Counts a visit to each pick and hands over what a generator needs.
    ///
    /// A row's key derives from `key`, its seed and how often that seed has been visited.
    pub fn visit(&mut self, picks: &[usize], key: RngKey) -> Result<Parents> {
        picks.iter().try_for_each(|&pick| self.check_position(pick))?;
        let mut parents = Parents::new(self.shape);
        for &pick in picks {
            let entry = &self.entries[pick];
            let family = &mut self.families[entry.family];
            let key = key.index(family.seed.index()).index(family.visits);
            let visit = Visit::new(self.candidates[pick], family.seed.label(), key);
            parents.push(family.seed.image(), &entry.image, entry.recipe.clone(), visit)?;
            family.visits += 1;
            self.candidates[pick].visits += 1;
        }
        Ok(parents)
    }

    /// Ends a round: queues `kept`, and retires the seeds of the parents at the positions in `broken`.
    pub fn advance(&mut self, round: usize, kept: Vec<Offspring>, broken: &[usize]) -> Result<()> {
        broken.iter().try_for_each(|&position| self.check_position(position))?;
        for child in &kept {
            self.check_position(child.parent)?;
            self.check_image(&child.image)?;
        }
        let mut replaced = vec![false; self.entries.len() + kept.len()];
        for Offspring { parent, image, recipe, margin, replaces_parent } in kept {
            replaced[parent] |= replaces_parent;
            let (family, lineage) = (self.entries[parent].family, self.lineage(parent));
            self.enqueue(family, lineage, Ancestor { round, margin }, image, recipe);
        }

        let mut room = vec![PARENTS_PER_SEED; self.families.len()];
        for &position in broken {
            room[self.entries[position].family] = 0;
        }
        let queue = self.candidates.drain(..).zip(self.entries.drain(..));
        let remaining =
            queue.zip(replaced).filter_map(|(parent, replaced)| (!replaced).then_some(parent));
        let newest_first = remaining.rev().filter(|(_, entry)| {
            let fits = room[entry.family] > 0;
            room[entry.family] -= usize::from(fits);
            fits
        });
        (self.candidates, self.entries) = newest_first.unzip();
        self.candidates.reverse();
        self.entries.reverse();
        for (candidate, entry) in self.candidates.iter_mut().zip(&self.entries) {
            candidate.seed_visits = self.families[entry.family].visits;
        }
        Ok(())
    }

    fn enqueue(
        &mut self,
        family: usize,
        mut lineage: Vec<Ancestor>,
        step: Ancestor,
        image: Arc<[u8]>,
        recipe: Recipe,
    ) {
        if lineage.len() == LINEAGE_STEPS {
            lineage.remove(1);
        }
        lineage.push(step);
        self.candidates.push(Candidate::new(
            self.families[family].seed.index(),
            step.round,
            step.margin,
        ));
        self.entries.push(Entry { id: self.queued, family, lineage, image, recipe });
        self.queued += 1;
    }

    fn check_position(&self, position: usize) -> Result<()> {
        if position < self.entries.len() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "there is no position {position} in a queue of {}",
            self.entries.len()
        )))
    }

    fn check_image(&self, image: &[u8]) -> Result<()> {
        if image.len() == self.shape.values() {
            return Ok(());
        }
        Err(Error::invalid(format!("{} bytes are not a {} image", image.len(), self.shape)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corpus() -> Corpus {
        let seeds = [Seed::new(70, 0, &[10], 5.0), Seed::new(71, 1, &[20], 6.0)];
        Corpus::new(ImageShape::new(1, 1, 1).unwrap(), &seeds).unwrap()
    }

    fn child(parent: usize, pixel: u8) -> Vec<Offspring> {
        vec![Offspring::new(parent, &[pixel], Recipe::new(vec![], pixel.to_string()), 1.0)]
    }

    fn queued(corpus: &Corpus) -> Vec<(usize, usize)> {
        corpus.queue().iter().map(|candidate| (candidate.seed, candidate.joined)).collect()
    }

    #[test]
    fn old_parents_leave_the_queue_but_stay_in_the_lineage() {
        let mut corpus = corpus();
        corpus.advance(1, child(0, 11), &[]).unwrap();
        corpus.advance(2, child(0, 12), &[]).unwrap();
        corpus.advance(3, child(2, 13), &[]).unwrap();

        assert_eq!(queued(&corpus), [(71, 0), (70, 1), (70, 2), (70, 3)]);
        assert_eq!(corpus.lineage(3).iter().map(|step| step.round).collect::<Vec<_>>(), [0, 1, 3]);
        let parents = corpus.visit(&[3], RngKey::new(0)).unwrap();
        assert_eq!((parents.seeds().bytes(), parents.images().bytes()), (&[10][..], &[13][..]));
        assert_eq!(parents.recipes()[0].to_string(), "13");
    }

    #[test]
    fn a_long_lineage_keeps_its_seed_and_its_last_steps() {
        let mut corpus = corpus();
        for round in 1..=100 {
            corpus.advance(round, child(corpus.queue().len() - 1, 11), &[]).unwrap();
        }
        let rounds = corpus.lineage(3).into_iter().map(|step| step.round);
        assert!(rounds.eq([0].into_iter().chain(38..=100)));
    }

    #[test]
    fn a_better_mutant_takes_its_parents_place() {
        let mut corpus = corpus();
        corpus.advance(1, vec![child(0, 11).remove(0).replacing_parent(true)], &[]).unwrap();
        assert_eq!(queued(&corpus), [(71, 0), (70, 1)]);
    }

    #[test]
    fn a_broken_seed_takes_its_whole_family_with_it() {
        let mut corpus = corpus();
        corpus.advance(1, child(0, 11), &[]).unwrap();
        corpus.advance(2, child(0, 12), &[2]).unwrap();
        assert_eq!(queued(&corpus), [(71, 0)]);
    }

    #[test]
    fn a_seeds_keys_do_not_depend_on_visits_to_other_seeds() {
        let key = RngKey::new(0);
        let keys = |picks| {
            Vec::from_iter(
                corpus().visit(picks, key).unwrap().visits().iter().map(|visit| visit.key),
            )
        };
        let (alone, mixed) = (keys(&[1, 1]), keys(&[0, 1, 0, 1]));
        assert_eq!(alone, [mixed[1], mixed[3]]);
        assert_ne!(alone[0], alone[1]);
    }

    #[test]
    fn a_position_outside_the_queue_is_an_error_that_changes_nothing() {
        let mut corpus = corpus();
        assert!(corpus.visit(&[0, 2], RngKey::new(0)).is_err());
        assert!(corpus.advance(1, child(0, 11), &[2]).is_err());
        assert_eq!(queued(&corpus), [(70, 0), (71, 0)]);
        assert_eq!(corpus.queue()[0].visits, 0);
    }
}
