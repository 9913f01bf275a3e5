//! A sweep on disk: checkpoints, going on from the last, and joining shards.

use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Inputs, Lock, Result, advice, claim_folder};

use super::example::Example;
use super::record::{FORMAT, Plan, Row};
use super::report::WRITTEN;
use super::{Requirement, Sweep, Swept};
use crate::run::Store;
use crate::{OnEvent, Setup, Shard, Terms};

const DATABASE: &str = "sweep.sqlite";
const LOCK: &str = "sweep.lock";

/// The folder of one sweep, locked against other writers for as long as this lives.
#[derive(Debug)]
pub struct SweepFolder {
    pub(super) path: PathBuf,
    store: Store,
    _lock: Lock,
}

impl SweepFolder {
    /// Whether `path` holds a sweep.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        path.as_ref().join(DATABASE).is_file()
    }

    /// Takes a new or empty folder, or a sweep's. It must lie apart from `inputs`, which learn of its files.
    pub fn open(path: impl Into<PathBuf>, inputs: &mut Inputs) -> Result<Self> {
        let (path, written) = (path.into(), [&WRITTEN[..], &[DATABASE, LOCK]].concat());
        inputs.check_folder(&path, &written)?;
        let lock = claim_folder(&path, DATABASE, LOCK)?;
        Store::create_if_absent(&path.join(DATABASE))?;
        written.iter().try_for_each(|name| inputs.claim(&path.join(name), |_| true).map(drop))?;
        Ok(Self { store: Store::open(&path.join(DATABASE))?, path, _lock: lock })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The sweep at `path`, as of its last checkpoint. This takes no lock, so it may be going on.
    pub fn read(path: impl AsRef<Path>) -> Result<Swept> {
        let path = path.as_ref();
        let stored =
            Self::is_at(path).then(|| load(&Store::open(&path.join(DATABASE))?)).transpose()?;
        stored.flatten().ok_or_else(|| Error::file(path, "holds no sweep"))
    }

    /// Keeps a merged sweep, in place of an earlier merge of the same.
    pub fn keep(&self, swept: &Swept) -> Result<()> {
        self.resumed(&swept.plan)?;
        self.save(swept, &Vec::from_iter(swept.rows.keys().copied()), |_| true)
    }

    /// What it holds, if that is the sweep of `plan` or nothing.
    fn resumed(&self, plan: &Plan) -> Result<Swept> {
        let Some(stored) = load(&self.store)? else {
            if self.report_html().exists() {
                return Err(self
                    .store
                    .damaged("the results that its report was made from are gone"));
            }
            return Ok(Swept::new(plan.clone()));
        };
        match terms(&stored.plan).differences(&terms(plan)) {
            Some(differences) => Err(Error::file(
                &self.path,
                format!("holds a sweep with other settings ({differences}), and is left as it is"),
            )
            .advise(advice!("give the same ones, or another {}", out))),
            None => Ok(Swept { plan: plan.clone(), ..stored }),
        }
    }

    fn save(&self, swept: &Swept, rows: &[usize], is_new: impl Fn(&Example) -> bool) -> Result<()> {
        self.store.atomically(|| {
            self.store.set_fact("sweep", &swept.plan)?;
            rows.iter().try_for_each(|index| {
                self.store.set_fact(&format!("image {index}"), &swept.rows[index])
            })?;
            let mut examples = swept.examples.values().filter(|own| is_new(own));
            examples
                .try_for_each(|own| self.store.set_fact(&format!("example {}", own.condition), own))
        })
    }
}

fn terms(plan: &Plan) -> Terms {
    let mut terms = plan.setup.settings.clone();
    terms.set("shard", plan.shard);
    terms
}

fn load(store: &Store) -> Result<Option<Swept>> {
    store.atomically(|| {
        let format =
            store.fact::<serde_json::Value>("sweep")?.and_then(|plan| plan["format"].as_u64());
        if let Some(format) = format.filter(|&format| format > FORMAT.into()) {
            return Err(Error::invalid(format!(
                "the sweep is in format {format}, and this CAGFuzz reads up to {FORMAT}; upgrade it"
            )));
        }
        let Some(mut swept) = store.fact("sweep")?.map(Swept::new) else { return Ok(None) };
        swept.rows.extend(store.facts::<Row>("image ")?.into_iter().map(|row| (row.index, row)));
        if swept.rows.values().flat_map(|row| &row.boxes).any(|own| own.matches().is_none()) {
            return Err(store.damaged("its detections cannot be read"));
        }
        swept.examples.extend(
            store.facts::<Example>("example ")?.into_iter().map(|own| (own.condition, own)),
        );
        Ok(Some(swept))
    })
}

impl Sweep<'_> {
    /// As [`run`](Self::run), with checkpoints in `folder`. If that holds a part of the same sweep, this goes on
    /// from there, and ends as an unbroken one would. Slices, requirements and names may differ.
    pub fn run_in(
        &self,
        folder: &SweepFolder,
        setup: Setup,
        on_event: &mut OnEvent<'_>,
    ) -> Result<Swept> {
        let mut swept = self.start_in(folder, setup)?;
        let mut renamed = Vec::new();
        for row in swept.rows.values_mut().filter(|row| row.sample != self.data.sample(row.index)) {
            row.sample = self.data.sample(row.index);
            renamed.push(row.index);
        }
        folder.save(&swept, &renamed, |_| false)?;
        self.fill(&mut swept, on_event, &mut |swept, new| {
            folder.save(swept, new, |example| new.contains(&example.index))
        })?;
        Ok(swept)
    }

    /// What `folder` holds of this sweep, of which nothing is run. It is an error if that is another.
    pub fn start_in(&self, folder: &SweepFolder, setup: Setup) -> Result<Swept> {
        self.check()?;
        let models =
            Vec::from_iter(self.models.iter().map(|(_, model)| model.fingerprint().to_string()));
        let setup = setup
            .setting("model", &models[0])
            .setting(
                "against",
                Some(models[1..].join(" ")).filter(|all| !all.is_empty()).unwrap_or("none".into()),
            )
            .setting("conditions", Vec::from_iter(self.conditions.names()).join(","))
            .setting("severities", crate::preprocessing::list(&self.severities))
            .setting("random seed", self.random_seed)
            .data("data", self.data)?;
        folder.resumed(&self.plan(setup)?)
    }
}

impl Swept {
    /// Joins all the shards of one sweep, given by their folders in any order.
    pub fn merge(folders: &[PathBuf]) -> Result<Self> {
        let mut shards = folders
            .iter()
            .map(|path| Ok((SweepFolder::read(path)?, path)))
            .collect::<Result<Vec<_>>>()?;
        shards.sort_by_key(|(shard, _)| shard.plan.shard.index());
        let first =
            shards.first().ok_or_else(|| Error::invalid("name at least one shard"))?.0.plan.clone();
        let (count, given) = (first.shard.count(), shards.len());
        let missing = |index| Error::invalid(format!("shard {index}/{count} is missing"));
        let mut whole = Self::new(Plan { shard: Shard::WHOLE, images: 0, ..first });
        for (index, (shard, path)) in shards.into_iter().enumerate() {
            let own = shard.plan.shard;
            if let Some(differences) =
                shard.plan.setup.settings.differences(&whole.plan.setup.settings)
            {
                return Err(Error::file(path, format!("is of another sweep ({differences})")));
            } else if own.count() != count {
                return Err(Error::file(path, format!("is shard {own}, and not one of {count}")));
            } else if own.index() != index {
                return Err(if own.index() < index {
                    Error::file(path, format!("repeats shard {own}"))
                } else {
                    missing(index)
                });
            } else if !shard.is_finished() {
                return Err(Error::file(path, "has not finished; run its command again"));
            }
            for requirement in shard.plan.requirements {
                if whole
                    .plan
                    .requirements
                    .iter()
                    .all(|other| other.to_string() != requirement.to_string())
                {
                    whole.plan.requirements.push(requirement);
                }
            }
            whole.plan.images += shard.plan.images;
            whole.rows.extend(shard.rows);
            for (condition, example) in shard.examples {
                if whole.examples.get(&condition).is_none_or(|best| example.merit > best.merit) {
                    whole.examples.insert(condition, example);
                }
            }
        }
        if given < count { Err(missing(given)) } else { Ok(whole) }
    }

    /// With `more` requirements than it was run with.
    pub fn requiring(mut self, more: &[Requirement]) -> Result<Self> {
        more.iter().try_for_each(|own| own.check(&self.plan))?;
        self.plan.requirements.extend_from_slice(more);
        Ok(self)
    }

    /// What it is to be judged by.
    pub fn requirements(&self) -> &[Requirement] {
        &self.plan.requirements
    }

    /// What it read, as far as that is still there.
    pub fn inputs(&self) -> Inputs {
        self.plan.setup.inputs()
    }
}
