//! Each alert's way to each sink, from the transaction that raised it to its delivery.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Entry, Route, SinkStatus, mutes};
use crate::incident::Event;
use crate::params;
use crate::shape::time::{DAY, HOUR, Timestamp};
use crate::store::{Db, Row, events};

/// An incident's entries are kept this long after it ends, delivered or not.
const KEPT_DAYS: u32 = 30;
/// Flap damping and digests look back less far than this.
const RECENT_HOURS: u32 = 2;

const INSERT: &str = "INSERT INTO outbox VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
    ON CONFLICT (incident, sink, sequence, reminder)";

/// Queues an event for each sink that wants it or has heard of its incident.
/// Call it in the transaction that stores the incident.
pub(crate) fn enqueue(db: &mut dyn Db, routes: &[Route], event: &Event) -> Result<()> {
    mutes::review_acks(db, event)?;
    let told = "SELECT DISTINCT sink FROM outbox WHERE incident = $1";
    let told = db.query(told, params![&event.id])?;
    let mut sinks: BTreeSet<String> = told.iter().map(|row| row.get(0)).collect::<Result<_>>()?;
    let wanting = routes.iter().filter(|route| route.wants(event));
    sinks.extend(wanting.flat_map(Route::lanes).map(|lane| lane.name));
    sinks
        .iter()
        .try_for_each(|sink| add(db, sink, event.clone()))
}

/// Queues how the open incidents stand for a sink that is new, or whose filters were widened.
pub(crate) fn introduce(db: &mut dyn Db, route: &Route) -> Result<()> {
    let open = events::open(db)?.into_iter();
    let mut wanted = open.filter(|event| route.wants(event));
    wanted.try_for_each(|event| add(db, &route.name, event))
}

fn add(db: &mut dyn Db, sink: &str, event: Event) -> Result<()> {
    insert(
        db,
        &format!("{INSERT} DO NOTHING"),
        &Entry::new(sink, event),
    )
}

/// Stores an entry's new state. A delivery stays one, whatever a former leader says later.
pub(crate) fn save(db: &mut dyn Db, entry: &Entry) -> Result<()> {
    let update = "DO UPDATE SET state = $7, at = $8, note = $9, entry = $10
        WHERE outbox.state = 'pending'";
    insert(db, &format!("{INSERT} {update}"), entry)
}

fn insert(db: &mut dyn Db, sql: &str, entry: &Entry) -> Result<()> {
    let values = params![
        &entry.sink,
        &entry.event.id,
        entry.event.sequence,
        entry.reminder,
        entry.resolves(),
        entry.event.at,
        entry.state.to_string(),
        entry.at,
        entry.note.clone(),
        serde_json::to_string(entry)?,
    ];
    db.execute(sql, values).map(drop)
}

pub(crate) fn count_pending(db: &mut dyn Db, sink: &str) -> Result<u64> {
    let sql = "SELECT count(*) FROM outbox WHERE sink = $1 AND state = 'pending'";
    db.one(sql, params![sink])?.get(0)
}

/// All that a sink's queue decides by: every incident that is not long over for that sink.
pub(crate) fn of_sink(db: &mut dyn Db, sink: &str, now: Timestamp) -> Result<Vec<Entry>> {
    let sql = "SELECT entry FROM outbox WHERE sink = $1 AND (state = 'pending' OR incident NOT IN (
        SELECT incident FROM outbox
        WHERE sink = $1 AND resolves = 1 AND state <> 'pending' AND at < $2))";
    entries(db.query(sql, params![sink, now - RECENT_HOURS * HOUR])?)
}

/// One incident's entries for all sinks, oldest first.
pub(crate) fn of_incident(db: &mut dyn Db, id: &str) -> Result<Vec<Entry>> {
    let sql = "SELECT entry FROM outbox WHERE incident = $1 ORDER BY sequence, reminder, sink";
    entries(db.query(sql, params![id])?)
}

fn entries(rows: Vec<Row>) -> Result<Vec<Entry>> {
    rows.iter().map(|row| row.json(0)).collect()
}

pub(crate) fn status(db: &mut dyn Db, route: &Route, now: Timestamp) -> Result<SinkStatus> {
    let mut status = SinkStatus {
        name: route.name.clone(),
        kind: route.sink.kind().into(),
        ..SinkStatus::default()
    };
    let waiting = "SELECT count(*), min(raised) FROM outbox WHERE sink = $1 AND state = 'pending'";
    // A delivery from before the clock was set back must not hide the failures since.
    let delivered = "SELECT max(at) FROM outbox
        WHERE sink = $1 AND state IN ('sent', 'digested') AND at <= $2";
    // A silenced alert is not retried, so its error says nothing of the sink once another alert
    // has got through.
    let failures = "SELECT entry FROM outbox WHERE sink = $1 AND note IS NOT NULL
        AND (state = 'pending' OR (state = 'failed' AND at > $2)) ORDER BY at DESC";
    let mutes = mutes::active(db, now)?;
    for Route { name, .. } in &route.lanes() {
        let waiting = db.one(waiting, params![name])?;
        let since: Option<Timestamp> = waiting.get(1)?;
        let delivered: Option<Timestamp> = db.one(delivered, params![name, now])?.get(0)?;
        let failures = entries(db.query(failures, params![name, delivered.unwrap_or_default()])?)?;
        let is_current = |entry: &Entry| {
            let Event { tool, env, .. } = &entry.event;
            Some(entry.at) > delivered || mutes.silence(tool, env, now).is_none()
        };
        let failure = failures.into_iter().find(is_current).and_then(|it| it.note);
        status.pending += waiting.get::<u64>(0)?;
        status.pending_since = status.pending_since.into_iter().chain(since).min();
        status.last_delivered = status.last_delivered.max(delivered);
        status.error = status.error.or(failure);
    }
    Ok(status)
}

pub(crate) fn expire(db: &mut dyn Db, now: Timestamp) -> Result<u64> {
    let before = now - KEPT_DAYS * DAY;
    let sql = "DELETE FROM outbox
        WHERE incident IN (SELECT incident FROM outbox WHERE resolves = 1 AND raised < $1)";
    Ok(db.execute(sql, params![before])? + mutes::expire(db, before)?)
}
