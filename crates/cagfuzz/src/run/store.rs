//! A run's SQLite database. One transaction writes a whole checkpoint, so a kill leaves the last one intact.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cagfuzz_core::{Error, Recipe, Result, State};
use cagfuzz_corpus::{Ancestor, Corpus, Seed};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::results::Record;
use crate::{Finding, Results, Unshrunk};

/// `CAGF`, in the header of every database of ours.
const APPLICATION_ID: i32 = 0x4341_4746;
const FORMAT: i32 = 1;
/// How long a reader waits for a checkpoint, or a checkpoint for a reader.
const PATIENCE: Duration = Duration::from_secs(120);

const SCHEMA: &str = "
    CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE seeds (
        position INTEGER PRIMARY KEY, seed_index INTEGER NOT NULL UNIQUE, label INTEGER NOT NULL,
        margin REAL NOT NULL, confidence REAL, pixels BLOB NOT NULL);
    CREATE TABLE findings (
        number INTEGER PRIMARY KEY, seed_index INTEGER NOT NULL, generator TEXT NOT NULL,
        predicted INTEGER NOT NULL, confidence REAL NOT NULL, margin REAL NOT NULL,
        similarity REAL NOT NULL, cause TEXT NOT NULL, details BLOB NOT NULL, pixels BLOB NOT NULL);
    CREATE TABLE parents (generator INTEGER, id INTEGER, state BLOB NOT NULL, PRIMARY KEY (generator, id));
    CREATE TABLE states (part TEXT PRIMARY KEY, state BLOB NOT NULL);";

type Details = (Recipe, Vec<usize>, Vec<Ancestor>, Option<Unshrunk>);

#[derive(Debug)]
pub(crate) struct Store {
    path: PathBuf,
    connection: Connection,
}

impl Store {
    /// Opens the database, making it if it is new and `may_create`.
    pub(super) fn open(path: &Path, may_create: bool) -> Result<Self> {
        // Even a reader may have to roll back what a killed writer left. An absolute path cannot be taken for a URI.
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, may_create);
        let absolute = std::path::absolute(path).map_err(|cause| Error::file(path, cause))?;
        let connection =
            Connection::open_with_flags(absolute, flags).map_err(|cause| explain(path, cause))?;
        let store = Self { path: path.into(), connection };
        store.sql(store.connection.busy_timeout(PATIENCE))?;
        let number =
            |query| store.sql(store.connection.query_row(query, [], |row| row.get::<_, i32>(0)));
        match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
            (APPLICATION_ID, FORMAT) => {}
            (APPLICATION_ID, format) if format > FORMAT => {
                return Err(Error::file(path, format!("is in format {format}, and this CAGFuzz reads up to {FORMAT}; upgrade it")));
            }
            // The default journal is kept: WAL needs shared memory, which network file systems lack.
            (0, 0) if may_create && number("SELECT count(*) FROM sqlite_schema")? == 0 => store.sql(store.connection.execute_batch(&format!(
                "BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {SCHEMA} COMMIT;"
            )))?,
            _ => return Err(Error::file(path, "is not the database of a CAGFuzz run")),
        }
        Ok(store)
    }

    /// Does `work` on one state of the database, and keeps all that it wrote or nothing.
    pub(crate) fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.sql(self.connection.unchecked_transaction())?;
        let result = work()?;
        self.sql(transaction.commit())?;
        Ok(result)
    }

    pub(crate) fn fact<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json =
            self.connection.query_row("SELECT json FROM facts WHERE name = ?1", [name], |row| {
                row.get::<_, String>(0)
            });
        let parse = |json: String| {
            serde_json::from_str(&json).map_err(|cause| self.damaged(format!("`{name}`: {cause}")))
        };
        self.sql(json.optional())?.map(parse).transpose()
    }

    pub(crate) fn set_fact(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value).map_err(|cause| Error::file(&self.path, cause))?;
        self.change("INSERT OR REPLACE INTO facts VALUES (?1, ?2)", params![name, json])
    }

    pub(crate) fn state(&self, part: &str) -> Result<State> {
        self.blob("SELECT state FROM states WHERE part = ?1", params![part])
    }

    pub(crate) fn set_state(&self, part: &str, state: &State) -> Result<()> {
        self.change("INSERT OR REPLACE INTO states VALUES (?1, ?2)", params![part, state.bytes()])
    }

    /// Turns a new `corpus` into the stored one of a generator.
    pub(crate) fn corpus(&self, generator: usize, corpus: Corpus) -> Result<Corpus> {
        let mut mutant = |id: usize| {
            self.blob(
                "SELECT state FROM parents WHERE generator = ?1 AND id = ?2",
                params![generator, id],
            )
        };
        corpus.restore(&self.state(&format!("queue {generator}"))?, &mut mutant)
    }

    /// Writes the parents that have joined the queue, and deletes those that have left it.
    pub(crate) fn set_corpus(&self, generator: usize, corpus: &Corpus) -> Result<()> {
        let ids =
            self.rows("SELECT id FROM parents WHERE generator = ?1", params![generator], |row| {
                row.get(0)
            })?;
        let mut gone: BTreeSet<usize> = ids.into_iter().collect();
        let new: Vec<_> = corpus.mutants().filter(|(id, _)| !gone.remove(id)).collect();
        for id in gone {
            self.change(
                "DELETE FROM parents WHERE generator = ?1 AND id = ?2",
                params![generator, id],
            )?;
        }
        for (id, position) in new {
            self.change(
                "INSERT INTO parents VALUES (?1, ?2, ?3)",
                params![generator, id, corpus.save_mutant(position)?.bytes()],
            )?;
        }
        self.set_state(&format!("queue {generator}"), &corpus.save_queue()?)
    }

    /// The results at the last checkpoint, if there has been one.
    pub(crate) fn results(&self) -> Result<Option<Results>> {
        let Some(record) = self.fact::<Record>("record")? else {
            return Ok(None);
        };
        let seeds = self.rows(
            "SELECT seed_index, label, pixels, margin, confidence FROM seeds ORDER BY position",
            [],
            |row| {
                let seed =
                    Seed::new(row.get(0)?, row.get(1)?, &row.get::<_, Vec<u8>>(2)?, row.get(3)?);
                Ok(row.get::<_, Option<f32>>(4)?.into_iter().fold(seed, Seed::with_confidence))
            },
        )?;
        let by_index: BTreeMap<_, _> = seeds.iter().map(|seed| (seed.index(), seed)).collect();
        let query = "SELECT seed_index, details, pixels, generator, predicted, confidence, margin, similarity FROM findings ORDER BY number";
        let findings = self.rows(query, [], |row| {
            let details = State::from(row.get::<_, Vec<u8>>(1)?).read::<Details>();
            let (Some(&seed), Ok((recipe, others, lineage, unshrunk))) =
                (by_index.get(&row.get(0)?), details)
            else {
                return Ok(None);
            };
            let (mutant, generator, predicted) = (row.get(2)?, row.get(3)?, row.get(4)?);
            let (confidence, margin, similarity) = (row.get(5)?, row.get(6)?, row.get(7)?);
            Ok(Some(Finding {
                seed: seed.clone(),
                mutant,
                predicted,
                confidence,
                others,
                margin,
                similarity,
                generator,
                recipe,
                lineage,
                unshrunk,
            }))
        })?;

        let (digest, size) = (record.summary.digest.clone(), record.shape.values());
        let whole = seeds.len() == record.summary.seeds
            && seeds.iter().all(|seed| seed.image().len() == size);
        let mut results = Results::new(record, seeds, findings.into_iter().flatten().collect());
        results.tally();
        if !whole || results.summary().digest != digest {
            return Err(self.damaged("its seeds and findings are not those that were written"));
        }
        Ok(Some(results))
    }

    /// Seeds and findings never change, so only those that are new are written.
    pub(crate) fn set_results(&self, results: &Results) -> Result<()> {
        let count =
            |query| self.sql(self.connection.query_row(query, [], |row| row.get::<_, usize>(0)));
        for (position, seed) in
            results.seeds().iter().enumerate().skip(count("SELECT count(*) FROM seeds")?)
        {
            let row = params![
                position,
                seed.index(),
                seed.label(),
                seed.margin(),
                seed.confidence(),
                seed.image()
            ];
            self.change("INSERT INTO seeds VALUES (?1, ?2, ?3, ?4, ?5, ?6)", row)?;
        }
        for (number, finding) in
            results.findings().iter().enumerate().skip(count("SELECT count(*) FROM findings")?)
        {
            let Finding {
                seed,
                mutant,
                predicted,
                confidence,
                others,
                margin,
                similarity,
                generator,
                recipe,
                lineage,
                unshrunk,
            } = finding;
            let details = State::of(&(recipe, others, lineage, unshrunk))?;
            let row = params![
                number,
                seed.index(),
                generator,
                predicted,
                confidence,
                margin,
                similarity,
                finding.cause(),
                details.bytes(),
                mutant
            ];
            self.change(
                "INSERT INTO findings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
                row,
            )?;
        }
        self.set_fact("record", &results.record)
    }

    /// Makes way for results that do not continue the stored ones.
    pub(super) fn clear_results(&self) -> Result<()> {
        self.sql(self.connection.execute_batch("DELETE FROM seeds; DELETE FROM findings;"))
    }

    fn change(&self, statement: &str, values: impl rusqlite::Params) -> Result<()> {
        self.sql(
            self.connection
                .prepare_cached(statement)
                .and_then(|mut statement| statement.execute(values)),
        )
        .map(drop)
    }

    fn rows<T>(
        &self,
        query: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.sql(
            self.connection
                .prepare_cached(query)
                .and_then(|mut query| query.query_map(values, read)?.collect()),
        )
    }

    fn blob(&self, query: &str, values: impl rusqlite::Params) -> Result<State> {
        let found = self.rows(query, values, |row| row.get::<_, Vec<u8>>(0))?.pop();
        found.map(State::from).ok_or_else(|| self.damaged("part of its checkpoint is missing"))
    }

    fn sql<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|cause| explain(&self.path, cause))
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::file(&self.path, format!("is damaged: {cause}"))
    }
}

fn explain(path: &Path, cause: rusqlite::Error) -> Error {
    let advice = match cause.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            "; the disk may be full or over its quota. The last checkpoint is intact: make room, and run the same command"
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "; close the program that has it open"
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "; it is damaged, or is not the database of a CAGFuzz run"
        }
        _ => "",
    };
    Error::file(path, format!("{cause}{advice}"))
}
