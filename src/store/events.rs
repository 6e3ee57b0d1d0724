//! Every incident's events, kept after it ends so that an alert's link still leads somewhere.

use anyhow::Result;

use super::Db;
use crate::incident::{Event, EventKind};
use crate::params;
use crate::shape::time::{DAY, Timestamp};

pub(super) const TABLES: &str = "
    CREATE TABLE events (
        incident TEXT NOT NULL, sequence BIGINT NOT NULL, at BIGINT NOT NULL,
        resolved BIGINT NOT NULL, event TEXT NOT NULL,
        PRIMARY KEY (incident, sequence));
    CREATE INDEX events_by_age ON events (resolved, at)";

const KEPT_DAYS: u32 = 30;

/// Of an incident that keeps changing, the first event and this many of the latest are kept.
const KEPT_EVENTS: u32 = 200;

pub fn append(db: &mut dyn Db, event: &Event) -> Result<()> {
    let resolved = event.event == EventKind::Resolved;
    let json = serde_json::to_string(event)?;
    db.execute(
        "INSERT INTO events VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        params![&event.id, event.sequence, event.at, resolved, json],
    )?;
    db.execute(
        "DELETE FROM events WHERE incident = $1 AND sequence BETWEEN 2 AND $2",
        params![&event.id, event.sequence.saturating_sub(KEPT_EVENTS)],
    )?;
    Ok(())
}

/// One incident's events, oldest first.
pub fn of_incident(db: &mut dyn Db, id: &str) -> Result<Vec<Event>> {
    let sql = "SELECT event FROM events WHERE incident = $1 ORDER BY sequence";
    let rows = db.query(sql, params![id])?;
    rows.iter().map(|row| row.json(0)).collect()
}

/// The latest event of each incident that is not resolved.
pub(crate) fn open(db: &mut dyn Db) -> Result<Vec<Event>> {
    let sql = "SELECT event FROM events WHERE resolved = 0 AND (incident, sequence) IN
        (SELECT incident, max(sequence) FROM events GROUP BY incident)";
    db.query(sql, &[])?.iter().map(|row| row.json(0)).collect()
}

/// The latest resolutions, newest first.
pub fn resolved(db: &mut dyn Db, limit: u32) -> Result<Vec<Event>> {
    let sql = "SELECT event FROM events WHERE resolved = 1 ORDER BY at DESC LIMIT $1";
    let rows = db.query(sql, params![limit])?;
    rows.iter().map(|row| row.json(0)).collect()
}

/// The latest resolutions that `keeps` takes, newest first. Each has `text` in its tool's name.
pub(crate) fn search_resolved(
    db: &mut dyn Db,
    text: &str,
    most: usize,
    keeps: impl Fn(&Event) -> bool,
) -> Result<Vec<Event>> {
    const AT_ONCE: u32 = 200;
    // Letters and digits read the same in JSON and to LIKE, so the store can rule out most rows.
    let words = text.split(|it: char| !it.is_ascii_alphanumeric());
    let word = words.max_by_key(|word| word.len()).unwrap_or_default();
    let like = format!("%{}%", word.to_ascii_lowercase());
    let sql = "SELECT event FROM events WHERE resolved = 1 AND lower(event) LIKE $1
        ORDER BY at DESC, incident LIMIT $2 OFFSET $3";
    let (mut found, mut read) = (Vec::new(), 0);
    loop {
        let rows = db.query(sql, params![&like, AT_ONCE, read])?;
        for row in &rows {
            found.extend(Some(row.json(0)?).filter(&keeps));
        }
        if found.len() >= most || rows.len() < AT_ONCE as usize {
            found.truncate(most);
            return Ok(found);
        }
        read += AT_ONCE;
    }
}

pub fn expire(db: &mut dyn Db, now: Timestamp) -> Result<u64> {
    let sql = "DELETE FROM events
        WHERE incident IN (SELECT incident FROM events WHERE resolved = 1 AND at < $1)";
    db.execute(sql, params![now - KEPT_DAYS * DAY])
}
