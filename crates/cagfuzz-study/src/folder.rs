//! A study on disk: `study.json`, and for each model a record and its weights under `models/`.

use std::fmt;
use std::path::{Path, PathBuf};

use cagfuzz::{Error, Lock, Result, write_bytes};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Row;
use crate::design::is_plain;
use cagfuzz::{Terms, claim_folder, link_or_copy, remove_file};

pub(crate) const PLAN: &str = "study.json";
const LOCK: &str = "study.lock";
const FORMAT: u32 = 1;
const WEIGHTS: [&str; 3] = ["safetensors", "pt2", "onnx"];

/// Every model of the whole study, whichever shard this is.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    format: u32,
    pub(crate) random_seed: u64,
    pub(crate) families: Vec<Vec<Entry>>,
}

/// One model, and all that decides its values.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) dataset: String,
    pub(crate) model: String,
    pub(crate) variant: String,
    /// What decides its weights.
    pub(crate) making: Terms,
    pub(crate) measuring: Terms,
}

/// Written before a model is made, so that its weights are known by their settings, and again with its row.
#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    making: Terms,
    measuring: Terms,
    row: Option<Row>,
}

pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    _lock: Lock,
}

impl Plan {
    pub(crate) fn new(random_seed: u64) -> Self {
        Self { format: FORMAT, random_seed, families: Vec::new() }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.families.iter().flatten()
    }

    fn find(&self, other: &Entry) -> Option<&Entry> {
        self.entries().find(|own| own.names() == other.names())
    }

    /// The first way in which it lacks, or has changed, a model of `other`.
    fn shortfall(&self, other: &Self) -> Option<String> {
        other.entries().find_map(|entry| match self.find(entry) {
            Some(own) => entry.differences_from(&own.making, &own.measuring),
            None => Some(format!("only one has {entry}")),
        })
    }

    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(PLAN);
        let plan: Self = read_json(&path)?.ok_or_else(|| {
            Error::file(
                folder,
                format!(
                    "is not a study: it holds no {PLAN}; give the folder that one was written to"
                ),
            )
        })?;
        if !plan.entries().flat_map(Entry::names).all(is_plain) {
            return Err(Error::file(path, "is damaged: it holds a name that no study can have"));
        }
        Ok(plan)
    }
}

impl Entry {
    fn names(&self) -> [&str; 3] {
        [&self.dataset, &self.model, &self.variant]
    }

    fn file(&self, folder: &Path, ending: &str) -> PathBuf {
        let family = folder.join("models").join(&self.dataset).join(&self.model);
        family.join(format!("{}.{ending}", self.variant))
    }

    fn differences_from(&self, making: &Terms, measuring: &Terms) -> Option<String> {
        making.differences(&self.making).or_else(|| measuring.differences(&self.measuring))
    }

    /// Its row, if `folder` holds one. One that was measured otherwise is an error.
    fn row_in(&self, folder: &Path) -> Result<Option<Row>> {
        let path = self.file(folder, "json");
        let Some(Record { making, measuring, row: Some(row), .. }) = read_json(&path)? else {
            return Ok(None);
        };
        if let Some(differences) = self.differences_from(&making, &measuring) {
            return Err(Error::file(
                path,
                format!(
                    "was measured with other settings ({differences}), and is left as it is; give the same ones, or another folder"
                ),
            ));
        }
        let (dataset, model, variant) =
            (self.dataset.clone(), self.model.clone(), self.variant.clone());
        Ok(Some(Row { dataset, model, variant, ..row }))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.dataset, self.model, self.variant)
    }
}

impl Folder {
    /// Takes a new or empty folder, or a study's whose finished models agree with `plan`.
    pub(crate) fn open(path: &Path, plan: &Plan) -> Result<Self> {
        let lock = claim_folder(path, PLAN, LOCK)?;
        if path.join(PLAN).exists() {
            for old in Plan::read(path)?.entries().filter(|old| plan.find(old).is_none()) {
                if old.row_in(path)?.is_some() {
                    return Err(Error::file(
                        path,
                        format!(
                            "holds {old}, which this study lacks, and is left as it is; give another folder, or remove that model's folder"
                        ),
                    ));
                }
            }
        }
        plan.entries().try_for_each(|entry| entry.row_in(path).map(drop))?;
        write_json(&path.join(PLAN), plan)?;
        Ok(Self { path: path.into(), _lock: lock })
    }

    pub(crate) fn file(&self, entry: &Entry, ending: &str) -> PathBuf {
        entry.file(&self.path, ending)
    }

    pub(crate) fn row_or_make(
        &self,
        entry: &Entry,
        make: impl FnOnce() -> Result<Row>,
    ) -> Result<Row> {
        let path = self.file(entry, "json");
        let Entry { making, measuring, .. } = entry.clone();
        let (stored, row) = (read_json::<Record>(&path)?, entry.row_in(&self.path)?);
        let mut record = Record { format: FORMAT, making, measuring, row };
        let files =
            WEIGHTS.into_iter().chain(["checkpoint"]).map(|ending| self.file(entry, ending));
        let mut files = files.filter(|file| file.exists());
        match &stored {
            // Nothing has been measured, so corrected settings may start again.
            Some(begun) if begun.making.differences(&entry.making).is_some() => {
                files.try_for_each(|stale| remove_file(&stale))?;
            }
            None if files.next().is_some() => {
                let cause = "is missing, though its model's weights are there; put it back, or remove those too";
                return Err(Error::file(path, cause));
            }
            _ => {}
        }
        // This also tells a record of the first release the contents of its data.
        if stored.is_none_or(|stored| stored.making != entry.making) {
            write_json(&path, &record)?;
        }
        if let Some(row) = record.row {
            return Ok(row);
        }
        let row = make()?;
        record.row = Some(row.clone());
        write_json(&path, &record).map(|()| row)
    }

    pub(crate) fn merge(shards: &[impl AsRef<Path>], out: &Path) -> Result<(Self, Plan, Vec<Row>)> {
        let shards = Vec::from_iter(shards.iter().map(AsRef::as_ref));
        let first = shards.first().ok_or_else(|| Error::invalid("there are no shards to merge"))?;
        let plan = Plan::read(first)?;
        for shard in &shards {
            let own = Plan::read(shard)?;
            if let Some(how) = own.shortfall(&plan).or_else(|| plan.shortfall(&own)) {
                return Err(Error::file(
                    shard,
                    format!(
                        "is not of the same study as {} ({how}); run every shard with one file and seed",
                        first.display()
                    ),
                ));
            }
        }
        let mut found = Vec::new();
        for entry in plan.entries() {
            let mut rows = shards.iter().filter_map(|&shard| {
                Some(entry.row_in(shard).transpose()?.map(|row| (entry, shard, row)))
            });
            found.push(rows.next().ok_or_else(|| {
                Error::invalid(format!("no shard has finished {entry}; give every shard, and resume any that was cut short"))
            })??);
        }
        let (folder, mut rows) = (Self::open(out, &plan)?, Vec::new());
        for (entry, shard, row) in found {
            rows.push(folder.adopt(entry, shard, row)?);
        }
        Ok((folder, plan, rows))
    }

    fn adopt(&self, entry: &Entry, shard: &Path, row: Row) -> Result<Row> {
        self.row_or_make(entry, || {
            for ending in WEIGHTS.into_iter().filter(|ending| entry.file(shard, ending).exists()) {
                link_or_copy(&entry.file(shard, ending), &self.file(entry, ending))?;
            }
            Ok(row)
        })
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    if !path.exists() {
        return Ok(None);
    }
    let text = cagfuzz::data::read_text(path)?;
    let damaged =
        |cause| Error::file(path, Error::context("is damaged, or no part of a study", cause));
    match serde_json::from_str(&text).map_err(damaged)? {
        Versioned { format: FORMAT } => serde_json::from_str(&text).map_err(damaged),
        Versioned { format } => Err(Error::file(
            path,
            format!("has format {format}, and this version reads {FORMAT}; use a newer cagfuzz"),
        )),
    }
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).map_err(|cause| Error::file(path, cause))?;
    write_bytes(path, json + "\n")
}
