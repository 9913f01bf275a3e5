//! A run's SQLite database. One transaction writes a whole checkpoint, so a kill leaves the last one intact.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result, Sight, State};
use cagfuzz_corpus::{Corpus, Seed};
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::checksum;
use super::schema::{self, Details, explain};
use crate::results::Record;
use crate::{Finding, Results};

#[derive(Debug)]
pub(crate) struct Store {
    path: PathBuf,
    file: Connection,
    /// What is read in place of a file in an older format, until that is upgraded.
    copy: Option<Connection>,
    upgraded: Cell<bool>,
}

impl Store {
    pub(crate) fn create_if_absent(path: &Path) -> Result<()> {
        if path.exists() { Ok(()) } else { schema::create(path) }
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = schema::open(path)?;
        let copy = schema::migrated_copy(&file).map_err(|cause| explain(path, cause))?;
        Ok(Self { path: path.into(), file, copy, upgraded: Cell::new(false) })
    }

    fn connection(&self) -> &Connection {
        self.copy.as_ref().filter(|_| !self.upgraded.get()).unwrap_or(&self.file)
    }

    /// Must come before any write.
    pub(crate) fn upgrade(&self) -> Result<()> {
        self.sql(schema::upgrade(&self.file)).map(|()| self.upgraded.set(true))
    }

    /// Does `work` on one state of the database, and keeps all that it wrote or nothing.
    pub(crate) fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.sql(self.connection().unchecked_transaction())?;
        let result = work()?;
        self.sql(transaction.commit())?;
        Ok(result)
    }

    pub(crate) fn fact<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json =
            self.connection().query_row("SELECT json FROM facts WHERE name = ?1", [name], |row| {
                row.get::<_, String>(0)
            });
        let parse = |json: String| {
            serde_json::from_str(&json).map_err(|cause| self.damaged(format!("`{name}`: {cause}")))
        };
        self.sql(json.optional())?.map(parse).transpose()
    }

    /// Those whose names start with `prefix`, in no order.
    pub(crate) fn facts<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        let query = "SELECT json FROM facts WHERE instr(name, ?1) = 1";
        let facts = self.rows(query, [prefix], |row| json_in(row, 0))?;
        facts
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| self.damaged(format!("`{prefix}` cannot be read")))
    }

    pub(crate) fn set_fact(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.insert("facts", params![name, self.json(value)?])
    }

    fn json(&self, value: &impl Serialize) -> Result<String> {
        serde_json::to_string(value).map_err(|cause| Error::file(&self.path, cause))
    }

    pub(crate) fn state(&self, part: &str) -> Result<State> {
        self.blob("SELECT state FROM states WHERE part = ?1", params![part])
    }

    pub(crate) fn set_state(&self, part: &str, state: &State) -> Result<()> {
        self.insert("states", params![part, state.bytes()])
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
            let statement = "DELETE FROM parents WHERE generator = ?1 AND id = ?2";
            let statement = self.connection().prepare_cached(statement);
            self.sql(statement.and_then(|mut delete| delete.execute(params![generator, id])))?;
        }
        for (id, position) in new {
            self.insert("parents", params![generator, id, corpus.save_mutant(position)?.bytes()])?;
        }
        self.set_state(&format!("queue {generator}"), &corpus.save_queue()?)
    }

    /// The results at the last checkpoint, if there has been one.
    pub(crate) fn results(&self) -> Result<Option<Results>> {
        let Some(record) = self.fact::<Record>("record")? else {
            let has_seeds = !self.rows("SELECT 1 FROM seeds LIMIT 1", [], |_| Ok(()))?.is_empty();
            return if has_seeds { Err(self.damaged("its summary is missing")) } else { Ok(None) };
        };
        if self.fact::<serde::de::IgnoredAny>("setup")?.is_none() {
            return Err(self.damaged("its settings are missing"));
        }
        let mut seeds = self.rows(
            "SELECT seed_index, label, pixels, margin, confidence, sample FROM seeds ORDER BY position",
            [],
            |row| {
                let seed =
                    Seed::new(row.get(0)?, row.get(1)?, &row.get::<_, Vec<u8>>(2)?, row.get(3)?);
                let seed = json_in(row, 5)?.into_iter().fold(seed, Seed::with_sample);
                Ok(row.get::<_, Option<f32>>(4)?.into_iter().fold(seed, Seed::with_confidence))
            },
        )?;
        let is_of_detector = record.summary.is_of_detector();
        for seed in seeds.iter_mut().filter(|_| is_of_detector) {
            *seed = seed.clone().with_sight(self.sight("seed", seed.index())?);
        }
        let by_index: BTreeMap<_, _> = seeds.iter().map(|seed| (seed.index(), seed)).collect();
        let query = "SELECT seed_index, details, pixels, generator, predicted, confidence, margin, similarity, parameters FROM findings ORDER BY number";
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
                parameters: json_in(row, 8)?.unwrap_or_default(),
                lineage,
                unshrunk,
                witness: None,
                marked: false,
                sight: None,
            }))
        })?;

        let (digest, size) = (record.summary.digest.clone(), record.shape.values());
        let whole = seeds.len() == record.summary.seeds
            && seeds.iter().all(|seed| seed.image().len() == size);
        let mut findings = Vec::from_iter(findings.into_iter().flatten());
        for (number, finding) in findings.iter_mut().enumerate().filter(|_| is_of_detector) {
            finding.sight = Some(self.sight("finding", number)?);
        }
        let mut results = Results::new(record, seeds, findings);
        results.tally();
        if !whole || results.summary().digest != digest {
            return Err(self.damaged("its seeds and findings are not those that were written"));
        }
        Ok(Some(results))
    }

    fn sight(&self, of: &str, number: usize) -> Result<Sight> {
        self.fact(&format!("boxes of {of} {number}"))?
            .ok_or_else(|| self.damaged(format!("the boxes of {of} {number} are missing")))
    }

    fn set_sight(&self, of: &str, number: usize, sight: Option<&Sight>) -> Result<()> {
        sight.map_or(Ok(()), |own| self.set_fact(&format!("boxes of {of} {number}"), own))
    }

    /// Seeds and findings never change, so only those that are new are written.
    pub(crate) fn set_results(&self, results: &Results) -> Result<()> {
        let count =
            |query| self.sql(self.connection().query_row(query, [], |row| row.get::<_, usize>(0)));
        for (position, seed) in
            results.seeds().iter().enumerate().skip(count("SELECT count(*) FROM seeds")?)
        {
            let row = params![
                position,
                seed.index(),
                seed.label(),
                seed.margin(),
                seed.confidence(),
                seed.image(),
                self.json(seed.sample())?
            ];
            self.insert("seeds", row)?;
            self.set_sight("seed", seed.index(), seed.sight())?;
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
                parameters,
                lineage,
                unshrunk,
                ..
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
                mutant,
                recipe.to_string(),
                self.json(parameters)?
            ];
            self.insert("findings", row)?;
            self.set_sight("finding", number, finding.sight.as_ref())?;
        }
        self.set_fact("record", &results.record)
    }

    /// Makes way for results that do not continue the stored ones.
    pub(super) fn clear_results(&self) -> Result<()> {
        self.sql(self.connection().execute_batch("DELETE FROM seeds; DELETE FROM findings;"))
    }

    fn insert(&self, table: &str, row: &[&dyn ToSql]) -> Result<()> {
        self.sql(checksum::insert(self.connection(), table, row))
    }

    fn rows<T>(
        &self,
        query: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.sql(
            self.connection()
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

    pub(crate) fn damaged(
        &self,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Error {
        Error::file(&self.path, Error::context("is damaged", cause))
    }
}

/// A column of JSON, which rows from format 1 have empty.
fn json_in<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<String>>(column)?.and_then(|json| serde_json::from_str(&json).ok()))
}
