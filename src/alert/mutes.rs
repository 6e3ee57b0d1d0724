//! Acknowledgements and silences, kept after they end as a record of who did what.

use anyhow::Result;

use super::{Ack, Mutes, Silence};
use crate::incident::{Event, EventKind};
use crate::params;
use crate::shape::time::Timestamp;
use crate::store::Db;

/// Those that hold now.
pub(crate) fn active(db: &mut dyn Db, now: Timestamp) -> Result<Mutes> {
    let acks = db.query("SELECT ack FROM acks WHERE ended IS NULL ORDER BY at", &[])?;
    Ok(Mutes {
        acks: acks.iter().map(|row| row.json(0)).collect::<Result<_>>()?,
        silences: silences(db, now)?,
    })
}

/// The silences that lasted or will last beyond `time`, by their end.
pub(crate) fn silences(db: &mut dyn Db, time: Timestamp) -> Result<Vec<Silence>> {
    let sql = "SELECT silence FROM silences WHERE until > $1 ORDER BY until, id";
    let rows = db.query(sql, params![time])?;
    rows.iter().map(|row| row.json(0)).collect()
}

/// Every acknowledgement that an incident had, oldest first.
pub(crate) fn acks(db: &mut dyn Db, incident: &str) -> Result<Vec<Ack>> {
    let sql = "SELECT ack FROM acks WHERE incident = $1 ORDER BY at";
    let rows = db.query(sql, params![incident])?;
    rows.iter().map(|row| row.json(0)).collect()
}

pub(crate) fn save_ack(db: &mut dyn Db, ack: &Ack) -> Result<()> {
    let sql = "INSERT INTO acks VALUES ($1, $2, $3, $4)
        ON CONFLICT (incident, at) DO UPDATE SET ended = $3, ack = $4";
    let json = serde_json::to_string(ack)?;
    db.execute(sql, params![&ack.incident, ack.at, ack.cleared, json])?;
    Ok(())
}

pub(crate) fn save_silence(db: &mut dyn Db, silence: &Silence) -> Result<()> {
    let sql = "INSERT INTO silences VALUES ($1, $2, $3)
        ON CONFLICT (id) DO UPDATE SET until = $2, silence = $3";
    let json = serde_json::to_string(silence)?;
    db.execute(sql, params![&silence.id, silence.until, json])?;
    Ok(())
}

/// Ends the acknowledgements that this event clears or outlives.
pub(super) fn review_acks(db: &mut dyn Db, event: &Event) -> Result<()> {
    if event.event == EventKind::Resolved {
        let sql = "UPDATE acks SET ended = $2 WHERE incident = $1 AND ended IS NULL";
        return db.execute(sql, params![&event.id, event.at]).map(drop);
    }
    for mut ack in acks(db, &event.id)? {
        if ack.cleared.is_none() && ack.is_cleared_by(event) {
            ack.cleared = Some(event.at);
            save_ack(db, &ack)?;
        }
    }
    Ok(())
}

pub(super) fn expire(db: &mut dyn Db, before: Timestamp) -> Result<u64> {
    Ok(
        db.execute("DELETE FROM acks WHERE ended < $1", params![before])?
            + db.execute("DELETE FROM silences WHERE until < $1", params![before])?,
    )
}
