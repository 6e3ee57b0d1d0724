//! What traffic has shown of MCP servers: how each tool's results are read, and what each server
//! declared.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Db;
use crate::drift::ToolKey;
use crate::ingest::mcp::Reading;
use crate::params;
use crate::shape::time::{DAY, Timestamp, WEEK};

pub(super) const TABLES: &str = "
    CREATE TABLE readings (
        tool TEXT NOT NULL, env TEXT NOT NULL, at BIGINT NOT NULL, reading TEXT NOT NULL,
        PRIMARY KEY (tool, env));
    CREATE TABLE servers (
        name TEXT NOT NULL, env TEXT NOT NULL, agent TEXT NOT NULL, at BIGINT NOT NULL,
        known TEXT NOT NULL, PRIMARY KEY (name, env, agent))";

/// A server that no client has greeted for this long is forgotten.
const SERVERS_KEPT_WEEKS: u32 = 52;

pub(crate) fn reading(db: &mut dyn Db, key: &ToolKey) -> Result<Option<Reading>> {
    let sql = "SELECT reading FROM readings WHERE tool = $1 AND env = $2";
    let rows = db.query(sql, params![&*key.tool, &*key.env])?;
    rows.first().map(|row| row.json(0)).transpose()
}

/// Returns the reading that holds, which is another daemon's if that one was first. Past `most`
/// tools nothing is kept.
pub(crate) fn settle_reading(
    db: &mut dyn Db,
    key: &ToolKey,
    chosen: Reading,
    most: usize,
    now: Timestamp,
) -> Result<Reading> {
    if count(db, "readings")? < most {
        let sql = "INSERT INTO readings VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let name = serde_json::to_string(&chosen)?;
        db.execute(sql, params![&*key.tool, &*key.env, now, name])?;
    }
    Ok(reading(db, key)?.unwrap_or(chosen))
}

/// What one agent last saw of a server.
pub(crate) fn server<T: DeserializeOwned>(
    db: &mut dyn Db,
    key: &ToolKey,
    agent: &str,
) -> Result<Option<T>> {
    let sql = "SELECT known FROM servers WHERE name = $1 AND env = $2 AND agent = $3";
    let rows = db.query(sql, params![&*key.tool, &*key.env, agent])?;
    rows.first().map(|row| row.json(0)).transpose()
}

pub(crate) fn save_server(
    db: &mut dyn Db,
    key: &ToolKey,
    agent: &str,
    known: &impl Serialize,
    now: Timestamp,
) -> Result<()> {
    let sql = "INSERT INTO servers VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (name, env, agent) DO UPDATE SET at = $4, known = $5";
    let known = serde_json::to_string(known)?;
    db.execute(sql, params![&*key.tool, &*key.env, agent, now, known])?;
    Ok(())
}

pub(crate) fn count_servers(db: &mut dyn Db) -> Result<usize> {
    count(db, "servers")
}

fn count(db: &mut dyn Db, table: &str) -> Result<usize> {
    let rows: u64 = db
        .one(&format!("SELECT count(*) FROM {table}"), &[])?
        .get(0)?;
    Ok(rows as usize)
}

/// A reading goes with its tool. A new tool has a day to reach its first checkpoint.
pub(crate) fn expire(db: &mut dyn Db, now: Timestamp) -> Result<u64> {
    let readings = "DELETE FROM readings WHERE at < $1 AND NOT EXISTS
        (SELECT 1 FROM tools WHERE tools.tool = readings.tool AND tools.env = readings.env)";
    let servers = "DELETE FROM servers WHERE at < $1";
    Ok(db.execute(readings, params![now - DAY])?
        + db.execute(servers, params![now - SERVERS_KEPT_WEEKS * WEEK])?)
}
