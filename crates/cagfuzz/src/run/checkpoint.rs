//! Running a campaign in a folder: checkpoints, and going on from the last.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use cagfuzz_core::{Dataset, Error, Result, State, advice};

use super::marks::marked;
use super::{RunFolder, Setup, Store, Terms};
use crate::engine::Search;
use crate::{Campaign, OnEvent, Pick, Results};

/// The least time between checkpoints. When they fall has no effect on the results.
const INTERVAL: Duration = Duration::from_secs(1);
/// A slow checkpoint is followed by this many times as much searching.
const SEARCH_PER_CHECKPOINT: u32 = 20;

impl Campaign<'_> {
    /// As [`run`](Self::run), with checkpoints in `folder`, and its report written at the end.
    ///
    /// If `folder` holds a checkpoint of the same campaign, this goes on from there, and ends as an
    /// unbroken run would. Only the queries and the time may differ; both count from the run's start.
    pub fn run_in(self, folder: &RunFolder, on_event: &mut OnEvent<'_>) -> Result<Results> {
        self.parts.check().and(self.limits.check())?;
        let (store, settings) = (&folder.store, self.settings(folder)?);
        let (mut setup, mut renamed) = (folder.setup.clone(), false);
        let mut search = match store.results()? {
            Some(mut results) => {
                let stored: Terms = store.fact("campaign")?.unwrap_or_default();
                folder.check_preparation(&stored, &settings)?;
                if let Some(differences) = stored.differences(&settings) {
                    return Err(folder.foreign(&differences));
                }
                renamed = find_seeds(self.parts.data, folder, &stored, &mut results)?;
                setup.commands = self.commands(folder, &results)?;
                restore(store, Search::of(self.parts, self.limits, results)?)?
            }
            None => Search::start(self.parts, self.limits, on_event)?,
        };
        search.results = search.results.noting(&setup);
        search.results.testify(None, &[]);
        store.upgrade()?;
        let mut checkpoint = |search: &Search<'_>| {
            store.atomically(|| {
                if std::mem::take(&mut renamed) {
                    store.clear_results()?;
                }
                store.set_fact("setup", &setup)?;
                store.set_fact("campaign", &settings)?;
                save(store, search)
            })
        };

        let mut due = Instant::now();
        search.run(self.stop, on_event, &mut |search| {
            let started = Instant::now();
            if started >= due {
                search.results.conclude(false, search.parts.feedbacks.all());
                checkpoint(search)?;
                due = Instant::now() + INTERVAL.max(started.elapsed() * SEARCH_PER_CHECKPOINT);
            }
            Ok(())
        })?;
        // A witness that fails must not cost the search.
        checkpoint(&search)?;
        search.review(self.witness.as_ref(), on_event)?;
        checkpoint(&search)?;
        search.results = marked(folder.path(), search.results)?;
        folder.write_report(&search.results)?;
        Ok(search.results)
    }

    fn settings(&self, folder: &RunFolder) -> Result<Terms> {
        let list = |names: &mut dyn Iterator<Item = String>| {
            Some(Vec::from_iter(names).join(" "))
                .filter(|all| !all.is_empty())
                .unwrap_or("none".into())
        };
        let mut settings = Terms::default();
        settings.set("model", self.parts.model.fingerprint());
        settings.set_data("data", self.parts.data)?;
        settings.set("similarity threshold", self.parts.gate.threshold());
        settings.set(
            "generators",
            list(&mut self.parts.generators.iter().map(|generator| generator.name().into())),
        );
        settings
            .set("guides", list(&mut self.parts.feedbacks.guides.iter().map(|guide| guide.name())));
        settings.set(
            "watched",
            list(&mut self.parts.feedbacks.watched.iter().map(|watched| watched.name())),
        );
        settings.set("oracle", self.parts.oracle.name());
        settings.set("seeds", self.limits.seeds);
        settings.set(
            "pick",
            match self.limits.pick {
                Pick::Stratified => "stratified",
                Pick::First => "first",
            },
        );
        settings.set("random seed", self.limits.random_seed);
        settings.set("round queries", self.limits.round_queries);
        settings.set("shrinking", self.limits.shrink);
        settings.set(
            "mutants run of those made",
            format!("{}/{}", self.limits.screen.run, self.limits.screen.made),
        );
        settings.set("shard", self.limits.shard);
        settings.0.extend(folder.preparation()?.0);
        Ok(settings)
    }

    /// The commands that repeat the run, once this one has continued it.
    fn commands(&self, folder: &RunFolder, results: &Results) -> Result<Vec<String>> {
        let summary = results.summary();
        if self.limits.shard.part_of(self.limits.queries) < summary.queries {
            return Err(Error::file(
                folder.path(),
                format!("has already spent {} queries, more than this budget", summary.queries),
            )
            .advise(advice!("give a larger one, or another {}", out)));
        }
        let mut commands = folder.store.fact::<Setup>("setup")?.unwrap_or_default().commands;
        // Only a budget that was spent to its end has left a mark on the results.
        if !summary.finished
            || folder.store.fact("budget")? == Some((self.limits.queries, self.limits.time))
        {
            commands.pop();
        }
        Ok([commands, folder.setup.commands.clone()].concat())
    }
}

/// Gives stored seeds the names that they have in `data` now, and says whether any differed.
fn find_seeds(
    data: &dyn Dataset,
    folder: &RunFolder,
    stored: &Terms,
    results: &mut Results,
) -> Result<bool> {
    let indices =
        HashMap::<_, _>::from_iter((0..data.len()).map(|index| (data.position(index), index)));
    let index = |seed: usize| indices.get(&seed).copied().unwrap_or(seed);
    // A run of format 1 knows only a sample of its data's pixels, so its seeds are read again.
    for seed in results.seeds().iter().filter(|_| !stored.knows_every_image("data")) {
        if data.load(&[index(seed.index())])?.images().bytes() != seed.image() {
            return Err(
                folder.foreign(&format!("{} has changed", data.sample(index(seed.index())).source))
            );
        }
    }
    Ok(results.rename(|seed| data.sample(index(seed))))
}

fn save(store: &Store, search: &Search<'_>) -> Result<()> {
    let Search { parts, limits, rounds, corpora, yields, results, .. } = search;
    store.set_results(results)?;
    store.set_fact("budget", &(limits.queries, limits.time))?;
    if parts.feedbacks.need_taps() {
        let layout = parts.model.layout()?;
        let layers = layout.layers().iter().map(|layer| (layer.name(), layer.neurons().len()));
        store.set_fact("layout", &(Vec::from_iter(layers), layout.model()))?;
    }
    store.set_state("rounds", &State::of(&(rounds, yields))?)?;
    store.set_state("scheduler", &parts.scheduler.save()?)?;
    for (place, (generator, corpus)) in parts.generators.iter().zip(corpora).enumerate() {
        store.set_state(&format!("generator {place}"), &generator.save()?)?;
        store.set_corpus(place, corpus)?;
    }
    let mut feedbacks = parts.feedbacks.all().enumerate();
    feedbacks.try_for_each(|(place, own)| store.set_state(&format!("guide {place}"), &own.save()?))
}

fn restore<'a>(store: &Store, mut search: Search<'a>) -> Result<Search<'a>> {
    let new = std::mem::take(&mut search.corpora).into_iter().enumerate();
    search.corpora = new.map(|(place, new)| store.corpus(place, new)).collect::<Result<_>>()?;
    (search.rounds, search.yields) = store.state("rounds")?.read()?;
    let parts = &mut search.parts;
    parts.scheduler.restore(&store.state("scheduler")?)?;
    for (place, generator) in parts.generators.iter_mut().enumerate() {
        generator.restore(&store.state(&format!("generator {place}"))?)?;
    }
    for (place, own) in
        parts.feedbacks.guides.iter_mut().chain(&mut parts.feedbacks.watched).enumerate()
    {
        own.restore(&store.state(&format!("guide {place}"))?)?;
    }
    Ok(search)
}
