//! A daemon's experiments with what each daemon saw of them, and the reports sent to it.

use anyhow::Result;

use super::Published;
use super::drill::Progress;
use super::experiment::{Experiment, Part};
use crate::drift::Delta;
use crate::params;
use crate::store::Db;

/// So many experiments are kept, and as many reports.
const KEPT: u32 = 100;

pub(crate) fn add(db: &mut dyn Db, experiment: &Experiment) -> Result<()> {
    let (json, progress) = (
        serde_json::to_string(experiment)?,
        serde_json::to_string(&Progress::default())?,
    );
    let sql = "INSERT INTO experiments VALUES ($1, $2, 0, $3, $4)";
    db.execute(
        sql,
        params![&experiment.id, experiment.started, json, progress],
    )?;
    let oldest = "DELETE FROM experiments WHERE settled = 1
        AND id NOT IN (SELECT id FROM experiments ORDER BY started DESC LIMIT $1)";
    db.execute(oldest, params![KEPT])?;
    db.execute(
        "DELETE FROM experiment_parts WHERE experiment NOT IN (SELECT id FROM experiments)",
        &[],
    )?;
    db.execute("DELETE FROM drill_calls WHERE experiment NOT IN (SELECT id FROM experiments WHERE settled = 0)", &[])?;
    Ok(())
}

pub(crate) fn update(db: &mut dyn Db, experiment: &Experiment) -> Result<()> {
    let sql = "UPDATE experiments SET experiment = $2 WHERE id = $1";
    db.execute(
        sql,
        params![&experiment.id, serde_json::to_string(experiment)?],
    )
    .map(drop)
}

/// A settled experiment has ended, and so have the incidents of its drill.
pub(crate) fn save_progress(
    db: &mut dyn Db,
    id: &str,
    progress: &Progress,
    is_settled: bool,
) -> Result<()> {
    let sql = "UPDATE experiments SET progress = $2, settled = $3 WHERE id = $1";
    db.execute(
        sql,
        params![id, serde_json::to_string(progress)?, is_settled],
    )
    .map(drop)
}

fn select(
    db: &mut dyn Db,
    filter: &str,
    values: &[crate::store::Value],
) -> Result<Vec<(Experiment, Progress)>> {
    let sql =
        format!("SELECT experiment, progress FROM experiments {filter} ORDER BY started DESC");
    db.query(&sql, values)?
        .iter()
        .map(|row| Ok((row.json(0)?, row.json(1)?)))
        .collect()
}

/// Newest first.
pub(crate) fn all(db: &mut dyn Db) -> Result<Vec<(Experiment, Progress)>> {
    select(db, "", &[])
}

pub(crate) fn unsettled(db: &mut dyn Db) -> Result<Vec<(Experiment, Progress)>> {
    select(db, "WHERE settled = 0", &[])
}

pub(crate) fn find(db: &mut dyn Db, id: &str) -> Result<Option<(Experiment, Progress)>> {
    Ok(select(db, "WHERE id = $1", params![id])?.pop())
}

pub(crate) fn save_part(db: &mut dyn Db, id: &str, daemon: &str, part: &Part) -> Result<()> {
    let sql = "INSERT INTO experiment_parts VALUES ($1, $2, $3) ON CONFLICT (experiment, daemon) DO UPDATE SET part = $3";
    db.execute(sql, params![id, daemon, serde_json::to_string(part)?])
        .map(drop)
}

pub(crate) fn parts(db: &mut dyn Db, id: &str) -> Result<Vec<Part>> {
    let rows = db.query(
        "SELECT part FROM experiment_parts WHERE experiment = $1",
        params![id],
    )?;
    rows.iter().map(|row| row.json(0)).collect()
}

/// Hands a drill's calls to the daemon that judges them.
pub(crate) fn add_calls(db: &mut dyn Db, id: &str, calls: &Delta) -> Result<()> {
    let sql = "INSERT INTO drill_calls (experiment, delta) VALUES ($1, $2)";
    db.execute(sql, params![id, calls.encode()]).map(drop)
}

pub(crate) fn take_calls(db: &mut dyn Db, id: &str) -> Result<Delta> {
    let mut calls = Delta::default();
    for row in db.query(
        "DELETE FROM drill_calls WHERE experiment = $1 RETURNING delta",
        params![id],
    )? {
        calls.merge(Delta::decode(&row.get::<Vec<u8>>(0)?)?);
    }
    Ok(calls)
}

pub(crate) fn add_report(db: &mut dyn Db, report: &Published) -> Result<()> {
    db.execute(
        "INSERT INTO chaos_reports (report) VALUES ($1)",
        params![serde_json::to_string(report)?],
    )?;
    let oldest = "DELETE FROM chaos_reports WHERE id NOT IN (SELECT id FROM chaos_reports ORDER BY id DESC LIMIT $1)";
    db.execute(oldest, params![KEPT]).map(drop)
}

/// Newest first.
pub(crate) fn reports(db: &mut dyn Db) -> Result<Vec<Published>> {
    let rows = db.query("SELECT report FROM chaos_reports ORDER BY id DESC", &[])?;
    rows.iter()
        .map(|row| row.json(0).map(Published::restated))
        .collect()
}
