use std::sync::Arc;

use cagfuzz_core::{Candidate, Error, ImageShape, Parents, Recipe, Result, RngKey};

use crate::Seed;

/// The most parents that one seed has in the queue. It bounds memory, and keeps a fertile seed
/// from crowding out the rest.
const PARENTS_PER_SEED: usize = 3;

/// The queue of parents for one generator, and how each descends from its seed.
///
/// A seed's three newest parents are queued, the seed itself being the first. A position in the
/// queue holds from one [`advance`](Self::advance) to the next.
#[derive(Debug)]
pub struct Corpus {
    shape: ImageShape,
    families: Vec<Family>,
    /// Every parent that was ever queued, with the place here of its own parent.
    history: Vec<(Ancestor, Option<usize>)>,
    /// The queue, oldest first, and beside it what schedulers do not need to see.
    candidates: Vec<Candidate>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Family {
    seed: Seed,
    visits: usize,
}

#[derive(Debug)]
struct Entry {
    family: usize,
    in_history: usize,
    image: Arc<[u8]>,
    recipe: Recipe,
}

/// One step in a mutant's descent.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Ancestor {
    /// The round in which it joined the queue: 0 for the seed.
    pub round: usize,
    /// Its label's logit minus the best other.
    pub margin: f32,
}

/// A mutant that is to join the queue.
#[derive(Debug, Clone)]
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
        let mut corpus = Self {
            shape,
            families,
            history: Vec::new(),
            candidates: Vec::new(),
            entries: Vec::new(),
        };
        for (family, seed) in seeds.iter().enumerate() {
            corpus.check_image(seed.image())?;
            let origin = Ancestor { round: 0, margin: seed.margin() };
            corpus.enqueue(family, (origin, None), seed.image.clone(), Recipe::default());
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

    /// The descent of the parent at `position`, from its seed to itself. Panics if there is none.
    pub fn lineage(&self, position: usize) -> Vec<Ancestor> {
        let own = Some(self.entries[position].in_history);
        let steps = std::iter::successors(own, |&step| self.history[step].1);
        let mut lineage: Vec<_> = steps.map(|step| self.history[step].0).collect();
        lineage.reverse();
        lineage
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
            parents.push(
                family.seed.image(),
                family.seed.label(),
                &entry.image,
                entry.recipe.clone(),
                key,
            )?;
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
            let Entry { family, in_history, .. } = self.entries[parent];
            self.enqueue(family, (Ancestor { round, margin }, Some(in_history)), image, recipe);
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
        Ok(())
    }

    fn enqueue(
        &mut self,
        family: usize,
        step: (Ancestor, Option<usize>),
        image: Arc<[u8]>,
        recipe: Recipe,
    ) {
        self.candidates.push(Candidate::new(
            self.families[family].seed.index(),
            step.0.round,
            step.0.margin,
        ));
        self.entries.push(Entry { family, in_history: self.history.len(), image, recipe });
        self.history.push(step);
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
        let alone = corpus().visit(&[1, 1], key).unwrap();
        let mixed = corpus().visit(&[0, 1, 0, 1], key).unwrap();
        assert_eq!(alone.keys(), [mixed.keys()[1], mixed.keys()[3]]);
        assert_ne!(alone.keys()[0], alone.keys()[1]);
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
