//! The checksum that ends each row of a run's database.

use cagfuzz_core::Fingerprint;
use rusqlite::types::{ToSql, ToSqlOutput, ValueRef};
use rusqlite::{Connection, Row, params, params_from_iter};

const TABLES: [&str; 5] = ["facts", "seeds", "findings", "parents", "states"];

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

pub(super) fn altered_table(connection: &Connection) -> rusqlite::Result<Option<&'static str>> {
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

/// Gives every table its column of checksums.
pub(super) fn add_checksums(connection: &Connection) -> rusqlite::Result<()> {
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
    Ok(())
}
