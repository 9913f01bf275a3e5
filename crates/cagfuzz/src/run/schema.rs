//! The tables of a run's database, and the one migration from the first release's.

use std::path::Path;
use std::time::Duration;

use cagfuzz_core::{Error, Recipe, Result, State, write_bytes};
use cagfuzz_corpus::Ancestor;
use rusqlite::backup::Backup;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};
use serde_json::{Map, Value, json};

use super::checksum::{add_checksums, altered_table};
use crate::Unshrunk;

/// What a finding's `details` column holds.
pub(super) type Details = (Recipe, Vec<usize>, Vec<Ancestor>, Option<Unshrunk>);

/// `CAGF`, in the header of every database of ours.
const APPLICATION_ID: i32 = 0x4341_4746;
const FORMAT: i32 = 2;
/// How long a reader waits for a checkpoint, or a checkpoint for a reader.
const PATIENCE: Duration = Duration::from_secs(120);

const FORMAT_1: &str = "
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

const ADDED_IN_FORMAT_2: &str = "
    ALTER TABLE seeds ADD COLUMN sample TEXT;
    ALTER TABLE findings ADD COLUMN recipe TEXT;
    ALTER TABLE findings ADD COLUMN parameters TEXT;";

/// Makes a new database whole or not at all, so that an empty file can only be a damaged one.
pub(super) fn create(path: &Path) -> Result<()> {
    let bytes = || {
        let new = Connection::open_in_memory()?;
        // The default journal is kept: WAL needs shared memory, which network file systems lack.
        new.execute_batch(&format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1; {FORMAT_1}"
        ))?;
        upgrade(&new)?;
        Ok(new.serialize(rusqlite::MAIN_DB)?.to_vec())
    };
    write_bytes(path, bytes().map_err(|cause| explain(path, cause))?)
}

/// Opens a database of any format so far, and checks every row that has a checksum.
pub(super) fn open(path: &Path) -> Result<Connection> {
    let sql = |cause| explain(path, cause);
    // Even a reader may have to roll back what a killed writer left. An absolute path cannot be taken for a URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let absolute = std::path::absolute(path).map_err(|cause| Error::file(path, cause))?;
    let connection = Connection::open_with_flags(absolute, flags).map_err(sql)?;
    connection.busy_timeout(PATIENCE).map_err(sql)?;
    let header = |name| pragma(&connection, name).map_err(sql);
    let fault = match (header("application_id")?, header("user_version")?) {
        (APPLICATION_ID, 1) => None,
        (APPLICATION_ID, FORMAT) => altered_table(&connection)
            .map_err(sql)?
            .map(|table| format!("is damaged: its `{table}` are not those that were written")),
        (APPLICATION_ID, format) if format > FORMAT => Some(format!(
            "is in format {format}, and this CAGFuzz reads up to {FORMAT}; upgrade it"
        )),
        _ if header("page_count")? == 0 => {
            Some("is damaged: it is empty. Put back a copy, or start again in a new folder".into())
        }
        _ => Some("is not the database of a CAGFuzz run".into()),
    };
    fault.map_or(Ok(connection), |fault| Err(Error::file(path, fault)))
}

/// Brings it to the present format, in one transaction.
pub(super) fn upgrade(connection: &Connection) -> rusqlite::Result<()> {
    if pragma(connection, "user_version")? == FORMAT {
        return Ok(());
    }
    let transaction = connection.unchecked_transaction()?;
    connection.execute_batch(ADDED_IN_FORMAT_2)?;
    let setup = "SELECT json_extract(json, '$.remarks.model') FROM facts WHERE name = 'setup' AND json_valid(json)";
    let flags =
        connection.query_row(setup, [], |row| row.get::<_, Option<String>>(0)).optional()?;
    if let Some(spec) = flags.flatten().as_deref().and_then(spec_of) {
        let update =
            "UPDATE facts SET json = json_set(json, '$.spec', json(?1)) WHERE name = 'setup'";
        connection.execute(update, [spec.to_string()])?;
    }
    rename_contrast(connection)?;
    // Its default AEG was another, which it keeps in `prepared/`.
    connection.execute_batch(
        "UPDATE facts SET json = json_set(json, '$.settings.aeg', 'the default')
         WHERE name = 'setup' AND json_valid(json) AND json ->> '$.settings.aeg' = 'trained here, for the default steps'",
    )?;
    add_checksums(connection)?;
    connection.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()
}

/// Format 1 calls a gain about zero `contrast`, which is now `exposure`.
fn rename_contrast(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(
        "UPDATE facts SET json = json_set(json, '$.settings.transforms', replace(json ->> '$.settings.transforms', 'contrast=', 'exposure='))
         WHERE name = 'setup' AND json_valid(json) AND json ->> '$.settings.transforms' IS NOT NULL",
    )?;
    let renamed = |old: &Recipe| {
        let new = Recipe::new(old.genome().into(), old.to_string().replace("contrast", "exposure"));
        old.cause()
            .map(|cause| cause.replace("contrast", "exposure"))
            .into_iter()
            .fold(new, Recipe::with_cause)
    };
    let findings: Vec<(i64, Vec<u8>)> = connection
        .prepare(
            "SELECT number, details FROM findings WHERE generator IN ('transforms', 'deephunter')",
        )?
        .query_map([], |row| row.try_into())?
        .collect::<rusqlite::Result<_>>()?;
    for (number, details) in findings {
        // Damage is named when the findings are read.
        let Ok(mut details) = State::from(details).read::<Details>() else { continue };
        details.0 = renamed(&details.0);
        details.3.iter_mut().for_each(|first| first.recipe = renamed(&first.recipe));
        let Ok(state) = State::of(&details) else { continue };
        let update = "UPDATE findings SET details = ?1, cause = replace(cause, 'contrast', 'exposure') WHERE number = ?2";
        connection.execute(update, params![state.bytes(), number])?;
    }
    Ok(())
}

/// Format 1 has the model as a command line of `--name=value` words, with one for each value of a list.
fn spec_of(flags: &str) -> Option<Value> {
    if flags == "demo" {
        return Some(json!({"job": "demo"}));
    }
    let mut spec = Map::new();
    for word in shlex::split(flags)? {
        let flag = word.strip_prefix("--")?;
        let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
        let earlier = spec.get(name).and_then(Value::as_str).map(|earlier| format!("{earlier},"));
        spec.insert(name.replace('-', "_"), json!(earlier.unwrap_or_default() + value));
    }
    Some(spec.into())
}

/// If the database is in an older format, a migrated copy in memory, so that reading changes nothing.
pub(super) fn migrated_copy(old: &Connection) -> rusqlite::Result<Option<Connection>> {
    if pragma(old, "user_version")? == FORMAT {
        return Ok(None);
    }
    let mut copy = Connection::open_in_memory()?;
    Backup::new(old, &mut copy)?.run_to_completion(i32::MAX, Duration::from_millis(10), None)?;
    upgrade(&copy).map(|()| Some(copy))
}

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}

pub(super) fn explain(path: &Path, cause: rusqlite::Error) -> Error {
    let advice = match cause.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            "the disk may be full or over its quota. The last checkpoint is intact, so make room and run the same command"
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "is open in another program; close that"
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "is damaged, or is not the database of a CAGFuzz run"
        }
        _ => "SQLite fails on it",
    };
    Error::file(path, Error::context(advice, cause))
}
