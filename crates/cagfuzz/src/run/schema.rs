//! The tables of a run's database, their versions, and the checksum that ends each row.

use std::path::Path;
use std::time::Duration;

use cagfuzz_core::{Error, Fingerprint, Result, write_bytes};
use rusqlite::types::{ToSql, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params, params_from_iter};

/// `CAGF`, in the header of every database of ours.
const APPLICATION_ID: i32 = 0x4341_4746;
/// Format 1 has no checksums.
const FORMAT: i32 = 2;
/// How long a reader waits for a checkpoint, or a checkpoint for a reader.
const PATIENCE: Duration = Duration::from_secs(120);

const TABLES: [&str; 5] = ["facts", "seeds", "findings", "parents", "states"];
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
    for table in TABLES {
        let sums: Vec<(i64, String)> = connection
            .prepare(&format!("SELECT *, rowid FROM {table}"))?
            .query_map([], |row| Ok((row.get(last_column(row))?, checksum_of(row)?)))?
            .collect::<rusqlite::Result<_>>()?;
        connection.execute_batch(&format!("ALTER TABLE {table} ADD COLUMN checksum TEXT"))?;
        for (id, sum) in sums {
            let update = format!("UPDATE {table} SET checksum = ?1 WHERE rowid = ?2");
            connection.execute(&update, params![sum, id])?;
        }
    }
    connection.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()
}

/// Adds a row, in place of any with its key.
pub(super) fn insert(
    connection: &Connection,
    table: &str,
    row: &[&dyn ToSql],
) -> rusqlite::Result<()> {
    let values = row.iter().map(|value| value.to_sql()).collect::<rusqlite::Result<Vec<_>>>()?;
    let sum = checksum(values.iter().map(|value| match value {
        ToSqlOutput::Borrowed(value) => *value,
        ToSqlOutput::Owned(value) => value.into(),
        _ => ValueRef::Null,
    }));
    let statement = format!("INSERT OR REPLACE INTO {table} VALUES ({}?)", "?, ".repeat(row.len()));
    let all = values.into_iter().chain([sum.into()]);
    connection.prepare_cached(&statement)?.execute(params_from_iter(all)).map(drop)
}

fn altered_table(connection: &Connection) -> rusqlite::Result<Option<&'static str>> {
    for table in TABLES {
        let is_whole = |row: &Row<'_>| {
            Ok(row.get_ref(last_column(row))? == ValueRef::from(checksum_of(row)?.as_str()))
        };
        for whole in
            connection.prepare(&format!("SELECT * FROM {table}"))?.query_map([], is_whole)?
        {
            if !whole? {
                return Ok(Some(table));
            }
        }
    }
    Ok(None)
}

fn last_column(row: &Row<'_>) -> usize {
    row.as_ref().column_count() - 1
}

/// Of all columns but the last.
fn checksum_of(row: &Row<'_>) -> rusqlite::Result<String> {
    let values = (0..last_column(row)).map(|column| row.get_ref(column));
    Ok(checksum(values.collect::<rusqlite::Result<Vec<_>>>()?))
}

fn checksum<'v>(values: impl IntoIterator<Item = ValueRef<'v>>) -> String {
    let sum = values.into_iter().fold(Fingerprint::of([]), |sum, value| match value {
        ValueRef::Integer(number) => sum.and(number.to_le_bytes()),
        // SQLite gives back -0 as 0, and a NaN as NULL.
        ValueRef::Real(number) if !number.is_nan() => sum.and((number + 0.0).to_le_bytes()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => sum.and(bytes),
        ValueRef::Real(_) | ValueRef::Null => sum.and([]),
    });
    format!("{sum:.16}")
}

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}

pub(super) fn explain(path: &Path, cause: rusqlite::Error) -> Error {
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
