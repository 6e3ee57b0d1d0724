//! The tables, and bringing an older store up to date.

use anyhow::{Result, anyhow, ensure};

use super::{Backend, Db, events, heard, journal, probes, tools};
use crate::params;
use crate::wire::clock;

/// Raised only by a change that older versions could misread. They then refuse the store.
pub(crate) const FORMAT: i64 = 2;

/// Each runs once, in this order, and only adds, so that daemons of one format can share a store.
///
/// Columns are `BIGINT`, `TEXT`, `BLOB` or `ROW_ID`, a primary key that counts up.
const MIGRATIONS: &[(&str, &str)] = &[
    ("meta", META),
    ("journal", journal::TABLES),
    ("tools", tools::TABLES),
    ("events", events::TABLES),
    ("outbox", OUTBOX),
    ("mutes", MUTES),
    ("probes", probes::TABLES),
    ("chaos", EXPERIMENTS),
    ("heard", heard::TABLES),
    ("damaged_journal", journal::DAMAGED),
];

const META: &str = "CREATE TABLE meta (secret BLOB NOT NULL, generation BIGINT NOT NULL)";

// The statements over the next three are with the types that they store, in `alert` and `chaos`.
const OUTBOX: &str = "
    CREATE TABLE outbox (
        sink TEXT NOT NULL, incident TEXT NOT NULL, sequence BIGINT NOT NULL,
        reminder BIGINT NOT NULL, resolves BIGINT NOT NULL, raised BIGINT NOT NULL,
        state TEXT NOT NULL, at BIGINT NOT NULL, note TEXT, entry TEXT NOT NULL,
        PRIMARY KEY (incident, sink, sequence, reminder));
    CREATE INDEX outbox_by_state ON outbox (sink, state, at)";

const MUTES: &str = "
    CREATE TABLE acks (
        incident TEXT NOT NULL, at BIGINT NOT NULL, ended BIGINT, ack TEXT NOT NULL,
        PRIMARY KEY (incident, at));
    CREATE TABLE silences (id TEXT PRIMARY KEY, until BIGINT NOT NULL, silence TEXT NOT NULL)";

const EXPERIMENTS: &str = "
    CREATE TABLE experiments (
        id TEXT PRIMARY KEY, started BIGINT NOT NULL, settled BIGINT NOT NULL,
        experiment TEXT NOT NULL, progress TEXT NOT NULL);
    CREATE TABLE experiment_parts (
        experiment TEXT NOT NULL, daemon TEXT NOT NULL, part TEXT NOT NULL,
        PRIMARY KEY (experiment, daemon));
    CREATE TABLE drill_calls (id ROW_ID, experiment TEXT NOT NULL, delta BLOB NOT NULL);
    CREATE TABLE chaos_reports (id ROW_ID, report TEXT NOT NULL)";

const APPLIED: &str =
    "CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY, at BIGINT NOT NULL)";

pub(crate) fn migrate(db: &mut dyn Db, backend: &dyn Backend) -> Result<()> {
    backend.prepare(db)?;
    db.execute(APPLIED, &[])?;
    for &(name, statements) in MIGRATIONS {
        let record = "INSERT INTO migrations VALUES ($1, $2) ON CONFLICT DO NOTHING";
        if db.execute(record, params![name, clock::now()])? == 1 {
            for statement in statements.split(';').filter(|s| !s.trim().is_empty()) {
                db.execute(&backend.dialect(statement), &[])?;
            }
        }
    }
    if db.query("SELECT generation FROM meta", &[])?.is_empty() {
        db.execute("INSERT INTO meta VALUES ($1, 0)", params![new_secret()?])?;
    }
    Ok(())
}

pub(crate) fn check_format(found: i64) -> Result<()> {
    ensure!(
        found <= FORMAT,
        "it was written by a newer version of shapewatch (format {found}; this one reads {FORMAT}) \
         and is left as it is\n  fix: upgrade shapewatch"
    );
    Ok(())
}

fn new_secret() -> Result<Vec<u8>> {
    let mut secret = vec![0; 32];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("no random bytes: {error}"))?;
    Ok(secret)
}
