//! Tallies that are committed but not yet folded into their tools, and the batches' idempotency keys.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::Result;

use super::Db;
use crate::params;
use crate::shape::time::{HOUR, Timestamp};

pub(super) const TABLES: &str = "
    CREATE TABLE journal (id ROW_ID, delta BLOB NOT NULL);
    CREATE TABLE batches (hash BLOB PRIMARY KEY, at BIGINT NOT NULL);
    CREATE INDEX batches_by_age ON batches (at);
    CREATE TABLE ballast (data BLOB NOT NULL)";

pub(super) const DAMAGED: &str = "CREATE TABLE damaged_journal (delta BLOB NOT NULL)";

/// One statement reads about this many bytes at most, which bounds the memory for a long journal.
const RUN_BYTES: i64 = 1 << 20;

/// The hash of an idempotency key.
pub type BatchKey = [u8; 16];

/// Notes a batch, and says whether this is its first time.
pub fn claim(db: &mut dyn Db, key: BatchKey, now: Timestamp) -> Result<bool> {
    let sql = "INSERT INTO batches VALUES ($1, $2) ON CONFLICT DO NOTHING";
    Ok(db.execute(sql, params![key.to_vec(), now])? == 1)
}

pub fn expire_batches(db: &mut dyn Db, now: Timestamp) -> Result<u64> {
    db.execute("DELETE FROM batches WHERE at < $1", params![now - HOUR])
}

/// Writes as much as a large commit, to learn whether a store that failed has room again.
pub(crate) fn add_ballast(db: &mut dyn Db) -> Result<u64> {
    let ballast = vec![0_u8; 128 << 10];
    db.execute("INSERT INTO ballast VALUES ($1)", params![ballast])
}

pub(crate) fn drop_ballast(db: &mut dyn Db) -> Result<u64> {
    db.execute("DELETE FROM ballast", &[])
}

pub fn append(db: &mut dyn Db, delta: Vec<u8>) -> Result<u64> {
    db.execute("INSERT INTO journal (delta) VALUES ($1)", params![delta])
}

/// Hands over each delta whose id is not in `seen`, and adds it. Returns false at the first that
/// `each` declines.
///
/// Daemons commit out of order, so "everything after the last id" would miss rows.
pub fn read_new(
    db: &mut dyn Db,
    seen: &mut BTreeSet<i64>,
    mut each: impl FnMut(&mut dyn Db, i64, &[u8]) -> Result<bool>,
) -> Result<bool> {
    let sizes = db.query(
        "SELECT id, CAST(length(delta) AS BIGINT) FROM journal ORDER BY id",
        &[],
    )?;
    let sizes = sizes.iter().map(|row| Ok((row.get(0)?, row.get(1)?)));
    let mut sizes: Vec<(i64, i64)> = sizes.collect::<Result<_>>()?;
    sizes.retain(|(id, _)| !seen.contains(id));
    for run in runs(sizes) {
        let sql = "SELECT id, delta FROM journal WHERE id BETWEEN $1 AND $2 ORDER BY id";
        for row in db.query(sql, params![*run.start(), *run.end()])? {
            if !each(db, row.get(0)?, &row.get::<Vec<u8>>(1)?)? {
                return Ok(false);
            }
            seen.insert(row.get(0)?);
        }
    }
    Ok(true)
}

/// Copies rows that could not be read to where a person can look at them.
pub(crate) fn set_aside(db: &mut dyn Db, ids: &[i64]) -> Result<()> {
    let sql = "INSERT INTO damaged_journal SELECT delta FROM journal WHERE id = $1";
    ids.iter()
        .try_for_each(|&id| db.execute(sql, params![id]).map(drop))
}

pub(crate) fn has_damaged(db: &mut dyn Db) -> Result<bool> {
    Ok(!db
        .query("SELECT CAST(1 AS BIGINT) FROM damaged_journal LIMIT 1", &[])?
        .is_empty())
}

pub fn delete(db: &mut dyn Db, ids: &BTreeSet<i64>) -> Result<()> {
    for run in runs(ids.iter().map(|&id| (id, 0))) {
        let sql = "DELETE FROM journal WHERE id BETWEEN $1 AND $2";
        db.execute(sql, params![*run.start(), *run.end()])?;
    }
    Ok(())
}

/// Ascending ids, each with its row's size, as ranges without gaps.
fn runs(rows: impl IntoIterator<Item = (i64, i64)>) -> Vec<RangeInclusive<i64>> {
    let mut runs: Vec<RangeInclusive<i64>> = Vec::new();
    let mut bytes = 0;
    for (id, size) in rows {
        bytes += size;
        match runs.last_mut() {
            Some(run) if id == run.end() + 1 && bytes <= RUN_BYTES => *run = *run.start()..=id,
            _ => {
                runs.push(id..=id);
                bytes = size;
            }
        }
    }
    runs
}
