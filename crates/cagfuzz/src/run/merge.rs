//! Joining the shards of one campaign into one run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cagfuzz_core::{Error, Fingerprint, Layout, Result, link_or_copy};
use cagfuzz_coverage::{CriterionSpec, Profile, Tracker};

use super::{PREPARED, RunFolder, Setup, Store, Terms, database_in, prepared_in, results_in};
use crate::results::Moment;
use crate::{Results, Shard};

/// One shard, as it stood when it was read.
struct Part {
    path: PathBuf,
    setup: Setup,
    /// All that shards must agree on.
    common: Terms,
    results: Results,
    layout: Option<Layout>,
    guides: Vec<Vec<u8>>,
}

impl RunFolder {
    /// Joins all the finished shards of one campaign, given in any order, and writes the report.
    ///
    /// `out` is new or empty, or holds an earlier merge of the same campaign, which is replaced.
    pub fn merge(shards: &[impl AsRef<Path>], out: impl Into<PathBuf>) -> Result<(Self, Results)> {
        let mut parts =
            shards.iter().map(|path| Part::read(path.as_ref())).collect::<Result<Vec<_>>>()?;
        parts.sort_by_key(|part| part.shard().index());
        let first = check_whole(&parts)?;
        let results = join(&parts)?;

        let mut setup = first.setup.clone().setting("merged shards", parts.len());
        setup.settings.0.extend(
            first
                .common
                .0
                .clone()
                .into_iter()
                .filter(|(name, _)| name != "budget" && name != "witness"),
        );
        let folder = Self::create_or_resume(out, setup)?;
        for (name, source) in prepared_in(&first.path)? {
            folder.prepared(&name, |path| link_or_copy(&source, path))?;
        }
        folder.store.upgrade()?;
        folder.store.atomically(|| {
            folder.store.clear_results()?;
            folder.store.set_fact("setup", &folder.setup)?;
            folder.store.set_results(&results)
        })?;
        let results = folder.results()?;
        folder.write_report(&results)?;
        Ok((folder, results))
    }
}

impl Part {
    fn read(path: &Path) -> Result<Self> {
        let store = Store::open(&database_in(path)?)?;
        store.atomically(|| {
            let (setup, results): (Setup, _) =
                (store.fact("setup")?.unwrap_or_default(), results_in(path, &store)?);
            let (Some(mut common), Some((queries, time))) = (
                store.fact::<Terms>("campaign")?,
                store.fact::<(usize, Option<Duration>)>("budget")?,
            ) else {
                return Err(Error::file(path, "is itself a merged run, not a shard"));
            };
            if !results.summary().finished {
                return Err(Error::file(
                    path,
                    "has not finished; resume it with the command that started it",
                ));
            }
            common.0.extend(setup.settings.0.clone());
            common.0.remove("shard");
            common.set_any(
                "witness",
                results
                    .summary()
                    .witness
                    .as_ref()
                    .filter(|own| own.present)
                    .map(|own| &own.description),
            );
            common.set("shards", results.record.shard.count());
            let limits = [
                (queries < usize::MAX).then(|| format!("{queries} queries")),
                time.map(|time| format!("{} s", time.as_secs_f64())),
            ];
            common.set("budget", limits.into_iter().flatten().collect::<Vec<_>>().join(" and "));
            let guide = |place| Ok(store.state(&format!("guide {place}"))?.bytes().to_vec());
            let guides = (0..results.summary().guides.len()).map(guide).collect::<Result<_>>()?;
            let lay_out = |(layers, model): (Vec<(String, usize)>, Option<Fingerprint>)| {
                Ok(model.into_iter().fold(Layout::new(layers)?, Layout::with_model))
            };
            let layout = store.fact("layout")?.map(lay_out).transpose()?;
            Ok(Self { path: path.into(), setup, common, layout, guides, results })
        })
    }

    fn shard(&self) -> Shard {
        self.results.record.shard
    }
}

/// Refuses foreign, repeated and missing shards, and gives the first. `parts` are in order.
fn check_whole(parts: &[Part]) -> Result<&Part> {
    let first = parts.first().ok_or_else(|| Error::invalid("give the shards to merge"))?;
    let mut seeds = BTreeSet::new();
    for (place, part) in parts.iter().enumerate() {
        let foreign = |how: &str| {
            Error::file(
                &part.path,
                format!("belongs to another campaign than {} ({how})", first.path.display()),
            )
        };
        if let Some(differences) = part.common.differences(&first.common) {
            return Err(foreign(&differences));
        }
        if let Some(twin) = parts[..place].last().filter(|before| before.shard() == part.shard()) {
            return Err(Error::file(
                &part.path,
                format!("repeats shard {}, which {} also is", part.shard(), twin.path.display()),
            ));
        }
        let chose_alike =
            part.results.summary().seed_queries == first.results.summary().seed_queries;
        if !chose_alike || !part.results.seeds().iter().all(|seed| seeds.insert(seed.index())) {
            return Err(foreign("it chose other seeds; run all shards on one kind of machine"));
        }
    }
    let count = first.shard().count();
    let present: BTreeSet<_> = parts.iter().map(|part| part.shard().index()).collect();
    match (0..count).find(|index| !present.contains(index)) {
        Some(index) => Err(Error::invalid(format!(
            "shard {index}/{count} is missing, and only {} of the {count} were given",
            parts.len()
        ))),
        None => Ok(first),
    }
}

fn join(parts: &[Part]) -> Result<Results> {
    let mut record = parts[0].results.record.clone();
    record.shard = Shard::WHOLE;
    for Part { results, .. } in &parts[1..] {
        let (all, own) = (&mut record.summary, results.summary());
        all.queries += own.queries;
        all.shrink_queries += own.shrink_queries;
        all.surrogate_passes += own.surrogate_passes;
        all.search_seconds += own.search_seconds;
        all.time.add(own.time);
        for (all, own) in all.generators.iter_mut().zip(&own.generators) {
            all.queries += own.queries;
            all.kept += own.kept;
            all.rejected += own.rejected;
            all.survive_jpeg = all.survive_jpeg.zip(own.survive_jpeg).map(|(all, own)| all + own);
        }
        record.verdicts.extend(results.record.verdicts.clone());
        record.tried.extend(&results.record.tried);
        record.turned_away.extend(&results.record.turned_away);
        record.shrinking_cut_short |= results.record.shrinking_cut_short;
    }
    for (place, guide) in
        record.summary.guides.iter_mut().enumerate().filter(|(_, guide)| guide.at_end.is_some())
    {
        match joint_coverage(parts, place, &guide.name)? {
            Some(tracker) => guide.update(&tracker),
            None => {
                (guide.at_end, guide.layers) = (None, Vec::new());
                record.notes.push(format!("The shards' coverage of `{}` was not joined: that takes a built-in criterion and its profile.", guide.name));
            }
        }
    }
    record.timeline = joint_timeline(parts);

    let mut seeds: Vec<_> = parts.iter().flat_map(|part| part.results.seeds()).cloned().collect();
    seeds.sort_by_key(|seed| seed.index());
    let mut findings: Vec<_> =
        parts.iter().flat_map(|part| part.results.findings()).cloned().collect();
    findings.sort_by_key(|finding| finding.seed.index());
    let mut results = Results::new(record, seeds, findings);
    results.tally();
    Ok(results)
}

/// The union of what the shards covered under one guide, if its criterion can be made again from its name.
fn joint_coverage(parts: &[Part], guide: usize, name: &str) -> Result<Option<Tracker>> {
    let (Ok(spec), Some(layout)) = (name.parse::<CriterionSpec>(), &parts[0].layout) else {
        return Ok(None);
    };
    let profile = match parts[0].path.join(PREPARED).join(RunFolder::PROFILE) {
        _ if !spec.needs_training_data() => Profile::new(layout),
        path if path.exists() => Profile::open(layout, path)?,
        _ => return Ok(None),
    };
    let (mut joint, mut own) = (spec.build(&profile)?, spec.build(&profile)?);
    for part in parts {
        own.restore_bytes(&part.guides[guide]).map_err(|cause| Error::file(&part.path, cause))?;
        joint.merge(&own)?;
    }
    Ok(Some(joint))
}

/// The shards' counts, added up round by round. Coverage does not add up, and is left out.
fn joint_timeline(parts: &[Part]) -> Vec<Moment> {
    let timelines = || parts.iter().map(|part| &part.results.record.timeline);
    let longest = timelines().max_by_key(|timeline| timeline.last().map(|moment| moment.round));
    let at = |&Moment { round, .. }: &Moment| {
        let moments: Vec<_> = timelines()
            .filter_map(|timeline| timeline.iter().rfind(|moment| moment.round <= round))
            .collect();
        let sum = |count: fn(&&Moment) -> usize| moments.iter().map(count).sum();
        Moment {
            round,
            queries: sum(|moment| moment.queries),
            broken_seeds: sum(|moment| moment.broken_seeds),
            findings: sum(|moment| moment.findings),
            coverage: Vec::new(),
        }
    };
    longest.into_iter().flatten().map(at).collect()
}
