//! How each probe has fared, and what each MCP probe knows of its server's `tools/list`.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Db, Row};
use crate::drift::ToolKey;
use crate::incident::{ProbeOutcome, ProbeStatus, Verdict};
use crate::params;
use crate::shape::time::{Timestamp, WEEK};

pub(super) const TABLES: &str = "
    CREATE TABLE probe_history (
        tool TEXT NOT NULL, env TEXT NOT NULL, probe TEXT NOT NULL, number BIGINT NOT NULL,
        since BIGINT NOT NULL, until BIGINT NOT NULL, runs BIGINT NOT NULL, status TEXT NOT NULL,
        PRIMARY KEY (tool, env, probe, number));
    CREATE TABLE declarations (
        tool TEXT NOT NULL, env TEXT NOT NULL, probe TEXT NOT NULL, known TEXT NOT NULL,
        PRIMARY KEY (tool, env, probe))";

const OF_PROBE: &str = "tool = $1 AND env = $2 AND probe = $3";
/// Bounds the history of a probe that flaps.
const MOST_STRETCHES: i64 = 200;

/// An unbroken series of one probe's runs with one outcome.
#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    pub probe: String,
    pub outcome: ProbeOutcome,
    pub from: Timestamp,
    pub to: Timestamp,
    pub runs: u64,
    /// Those of its last run.
    pub failures: Vec<String>,
}

/// The stretches of a tool's probes, oldest first.
pub fn history(db: &mut dyn Db, key: &ToolKey) -> Result<Vec<Stretch>> {
    let sql = "SELECT since, runs, status FROM probe_history
        WHERE tool = $1 AND env = $2 ORDER BY since, number";
    let stretch = |row: &Row| {
        let last: ProbeStatus = row.json(2)?;
        Ok(Stretch {
            probe: last.name,
            outcome: last.outcome,
            from: row.get(0)?,
            to: last.at,
            runs: row.get(1)?,
            failures: last.failures,
        })
    };
    db.query(sql, params![&*key.tool, &*key.env])?
        .iter()
        .map(stretch)
        .collect()
}

/// The last run of every probe, with its tool.
pub(crate) fn latest(db: &mut dyn Db) -> Result<Vec<(ToolKey, ProbeStatus)>> {
    let sql = "SELECT tool, env, status FROM probe_history WHERE (tool, env, probe, number) IN
        (SELECT tool, env, probe, MAX(number) FROM probe_history GROUP BY tool, env, probe)";
    let run = |row: &Row| {
        let key = ToolKey::new(&row.get::<String>(0)?, &row.get::<String>(1)?);
        Ok((key, row.json(2)?))
    };
    db.query(sql, &[])?.iter().map(run).collect()
}

pub(crate) fn append(db: &mut dyn Db, Verdict { key, status, .. }: &Verdict) -> Result<()> {
    let (tool, env, probe) = (&*key.tool, &*key.env, &status.name);
    let sql = format!(
        "SELECT number, status FROM probe_history WHERE {OF_PROBE} ORDER BY number DESC LIMIT 1"
    );
    let number = match db.query(&sql, params![tool, env, probe])?.first() {
        Some(last) if last.json::<ProbeStatus>(1)?.outcome == status.outcome => last.get(0)?,
        Some(last) => last.get::<i64>(0)? + 1,
        None => 0,
    };
    let sql = "INSERT INTO probe_history VALUES ($1, $2, $3, $4, $5, $5, 1, $6)
        ON CONFLICT (tool, env, probe, number)
        DO UPDATE SET until = $5, runs = probe_history.runs + 1, status = $6";
    db.execute(
        sql,
        params![
            tool,
            env,
            probe,
            number,
            status.at,
            serde_json::to_string(status)?
        ],
    )?;
    if number >= MOST_STRETCHES {
        let sql = format!("DELETE FROM probe_history WHERE {OF_PROBE} AND number <= $4");
        db.execute(&sql, params![tool, env, probe, number - MOST_STRETCHES])?;
    }
    Ok(())
}

pub(crate) fn expire(db: &mut dyn Db, now: Timestamp) -> Result<u64> {
    db.execute(
        "DELETE FROM probe_history WHERE until < $1",
        params![now - WEEK],
    )
}

/// What a probe last saved about its server's listing, or the default before its first run.
pub(crate) fn declarations<T: DeserializeOwned + Default>(
    db: &mut dyn Db,
    key: &ToolKey,
    probe: &str,
) -> Result<T> {
    let sql = format!("SELECT known FROM declarations WHERE {OF_PROBE}");
    let rows = db.query(&sql, params![&*key.tool, &*key.env, probe])?;
    rows.first()
        .map_or_else(|| Ok(T::default()), |row| row.json(0))
}

pub(crate) fn save_declarations(
    db: &mut dyn Db,
    key: &ToolKey,
    probe: &str,
    known: &impl Serialize,
) -> Result<()> {
    let sql = "INSERT INTO declarations VALUES ($1, $2, $3, $4)
        ON CONFLICT (tool, env, probe) DO UPDATE SET known = $4";
    let known = serde_json::to_string(known)?;
    db.execute(sql, params![&*key.tool, &*key.env, probe, known])
        .map(drop)
}
