//! Running a campaign in a folder: checkpoints, and going on from the last.

use std::time::{Duration, Instant};

use cagfuzz_core::{Error, Result, State};

use super::rounds::Search;
use super::{Campaign, Clock, Pick};
use crate::run::{Settings, Store};
use crate::{OnEvent, Results, RunFolder, Setup};

/// The least time between checkpoints. When they fall has no effect on the results.
const INTERVAL: Duration = Duration::from_secs(1);
/// A slow checkpoint is followed by this many times as much searching.
const SEARCH_PER_CHECKPOINT: u32 = 20;

impl Campaign<'_> {
    /// As [`run`](Self::run), with checkpoints in `folder`, and its report written at the end.
    ///
    /// If `folder` holds a checkpoint of the same campaign, this goes on from there, and ends as an
    /// unbroken run would. Only the queries and the time may differ; both count from the run's start.
    pub fn run_in(mut self, folder: &RunFolder, on_event: &mut OnEvent<'_>) -> Result<Results> {
        self.check()?;
        self.clock = Clock::start();
        let settings = self.settings(folder)?;
        let mut setup = folder.setup.clone();
        let mut search = match folder.store.results()? {
            Some(results) => {
                let stored: Settings = folder.store.fact("campaign")?.unwrap_or_default();
                folder.check_preparation(&stored, &settings)?;
                if let Some(differences) = stored.differences(&settings) {
                    return Err(folder.foreign(&differences));
                }
                if !stored.knows_every_image("data") {
                    self.check_seeds(folder, &results)?;
                }
                setup.commands = self.commands(folder, &results)?;
                self.restore(&folder.store, results)?
            }
            None => {
                let chosen = self.choose_seeds(on_event)?;
                self.start(chosen)?
            }
        };
        search.results.record.notes.clone_from(&folder.setup.warnings);
        search.results.record.summary.preprocessing.clone_from(&folder.setup.preprocessing);
        folder.store.upgrade()?;
        let save = |campaign: &Self, search: &Search| {
            folder.store.atomically(|| {
                folder.store.set_fact("setup", &setup)?;
                folder.store.set_fact("campaign", &settings)?;
                campaign.save(&folder.store, search)
            })
        };

        let mut due = Instant::now();
        self.search(&mut search, on_event, &mut |campaign, search| {
            let started = Instant::now();
            if started >= due {
                search.results.conclude(false, campaign.feedbacks());
                save(campaign, search)?;
                due = Instant::now() + INTERVAL.max(started.elapsed() * SEARCH_PER_CHECKPOINT);
            }
            Ok(())
        })?;
        save(&self, &search)?;
        folder.write_report(&search.results)?;
        Ok(search.results)
    }

    fn settings(&self, folder: &RunFolder) -> Result<Settings> {
        let list = |names: &mut dyn Iterator<Item = String>| {
            Some(Vec::from_iter(names).join(" "))
                .filter(|all| !all.is_empty())
                .unwrap_or("none".into())
        };
        let mut settings = Settings::default();
        settings.set("model", self.model.fingerprint());
        settings.set_data("data", self.data)?;
        settings.set("similarity threshold", self.gate.threshold());
        settings.set(
            "generators",
            list(&mut self.generators.iter().map(|generator| generator.name().into())),
        );
        settings.set("guides", list(&mut self.guides.iter().map(|guide| guide.name())));
        settings.set("watched", list(&mut self.watched.iter().map(|watched| watched.name())));
        settings.set("oracle", self.oracle.name());
        settings.set("seeds", self.seeds);
        settings.set(
            "pick",
            match self.pick {
                Pick::Stratified => "stratified",
                Pick::First => "first",
            },
        );
        settings.set("random seed", self.random_seed);
        settings.set("round queries", self.round_queries);
        settings.set("shrinking", self.shrink);
        settings
            .set("mutants run of those made", format!("{}/{}", self.screen.run, self.screen.made));
        settings.set("shard", self.shard);
        settings.0.extend(folder.preparation()?.0);
        Ok(settings)
    }

    /// The commands that repeat the run, once this one has continued it.
    fn commands(&self, folder: &RunFolder, results: &Results) -> Result<Vec<String>> {
        let summary = results.summary();
        if self.shard.part_of(self.queries) < summary.queries {
            return Err(Error::file(
                folder.path(),
                format!(
                    "has already spent {} queries, more than this budget; give a larger one, or another `--out`",
                    summary.queries
                ),
            ));
        }
        let mut commands = folder.store.fact::<Setup>("setup")?.unwrap_or_default().commands;
        // Only a budget that was spent to its end has left a mark on the results.
        if !summary.finished || folder.store.fact("budget")? == Some((self.queries, self.time)) {
            commands.pop();
        }
        Ok([commands, folder.setup.commands.clone()].concat())
    }

    /// A run of format 1 knows only a sample of its data's pixels, so its seeds are read again.
    fn check_seeds(&self, folder: &RunFolder, results: &Results) -> Result<()> {
        for seeds in results.seeds().chunks(self.data.shape().batch_len()) {
            let now = self.data.load(&Vec::from_iter(seeds.iter().map(|seed| seed.index())))?;
            let mut images = now.images().iter();
            if let Some(seed) = seeds.iter().find(|seed| images.next() != Some(seed.image())) {
                return Err(
                    folder.foreign(&format!("image {} of the data has changed", seed.index()))
                );
            }
        }
        Ok(())
    }

    fn save(&self, store: &Store, search: &Search) -> Result<()> {
        store.set_results(&search.results)?;
        store.set_fact("budget", &(self.queries, self.time))?;
        if self.needs_taps() {
            let layout = self.model.layout()?;
            let layers: Vec<_> =
                layout.layers().iter().map(|layer| (layer.name(), layer.neurons().len())).collect();
            store.set_fact("layout", &(layers, layout.model()))?;
        }
        store.set_state("rounds", &State::of(&(search.rounds, &search.yields))?)?;
        store.set_state("scheduler", &self.scheduler.save()?)?;
        for (place, (generator, corpus)) in self.generators.iter().zip(&search.corpora).enumerate()
        {
            store.set_state(&format!("generator {place}"), &generator.save()?)?;
            store.set_corpus(place, corpus)?;
        }
        self.feedbacks().enumerate().try_for_each(|(place, guide)| {
            store.set_state(&format!("guide {place}"), &guide.save()?)
        })
    }

    fn restore(&mut self, store: &Store, results: Results) -> Result<Search> {
        let Search { corpora, results, .. } = self.begin(results)?;
        let corpora = corpora
            .into_iter()
            .enumerate()
            .map(|(place, new)| store.corpus(place, new))
            .collect::<Result<_>>()?;
        let (rounds, yields) = store.state("rounds")?.read()?;
        self.scheduler.restore(&store.state("scheduler")?)?;
        for (place, generator) in self.generators.iter_mut().enumerate() {
            generator.restore(&store.state(&format!("generator {place}"))?)?;
        }
        for (place, guide) in self.guides.iter_mut().chain(&mut self.watched).enumerate() {
            guide.restore(&store.state(&format!("guide {place}"))?)?;
        }
        Ok(Search { rounds, corpora, yields, results })
    }
}
