//! The two ways in which a person asks for quiet: an acknowledgement and a silence. The store keeps
//! both after they end, as a record of who did what.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::drift::Change;
use crate::incident::{Event, EventKind};
use crate::params;
use crate::shape::time::Timestamp;
use crate::store::Db;

/// Someone is on an incident, so its reminders stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ack {
    pub incident: String,
    pub tool: String,
    pub env: String,
    pub by: String,
    pub at: Timestamp,
    /// The changes that the person knew of.
    pub changes: Vec<Change>,
    /// When a new change or an escalation cleared it.
    pub cleared: Option<Timestamp>,
}

/// Holds back the alerts of some tools for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Silence {
    pub id: String,
    /// A tool's name, or a pattern with `*`.
    pub tool: String,
    /// `tool` named a known tool, so a `*` in it is no pattern.
    #[serde(default)]
    pub exact: bool,
    /// Without one it holds in every environment.
    pub env: Option<String>,
    pub by: String,
    pub at: Timestamp,
    pub until: Timestamp,
    pub reason: Option<String>,
    /// Who ended it early, at `until`.
    pub lifted_by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mutes {
    pub acks: Vec<Ack>,
    pub silences: Vec<Silence>,
}

impl Ack {
    pub fn of(incident: &Event, by: &str, at: Timestamp) -> Self {
        Self {
            incident: incident.id.clone(),
            tool: incident.tool.clone(),
            env: incident.env.clone(),
            by: by.into(),
            at,
            changes: incident.changes.clone(),
            cleared: None,
        }
    }

    /// Whether this event of the incident brings something that the person did not see.
    pub fn is_cleared_by(&self, event: &Event) -> bool {
        match event.event {
            EventKind::Escalated => true,
            EventKind::Opened | EventKind::Updated => has_new_change(event, &self.changes),
            EventKind::Resolved => false,
        }
    }
}

/// Compares what changed, and not the counts behind it, which move all the time.
pub(super) fn has_new_change(event: &Event, known: &[Change]) -> bool {
    let same = |a: &Change, b: &Change| (a.kind, &a.path, &a.to) == (b.kind, &b.path, &b.to);
    let is_known = |change| known.iter().any(|old| same(old, change));
    !event.changes.iter().all(is_known)
}

impl Silence {
    /// `lookup_* (staging)`
    pub fn scope(&self) -> String {
        let env = self.env.as_deref().unwrap_or("every environment");
        format!("{} ({env})", self.tool)
    }

    pub(crate) fn covers(&self, tool: &str, env: &str) -> bool {
        self.env.as_deref().is_none_or(|only| only == env)
            && (self.tool == tool || !self.exact && WildMatch::new(&self.tool).matches(tool))
    }
}

impl Mutes {
    /// The acknowledgement that still holds for an incident.
    pub(crate) fn ack(&self, incident: &str) -> Option<&Ack> {
        let mut holding = self.acks.iter().filter(|ack| ack.cleared.is_none());
        holding.rfind(|ack| ack.incident == incident)
    }

    /// The longest silence that covers a tool now.
    pub fn silence(&self, tool: &str, env: &str, now: Timestamp) -> Option<&Silence> {
        let silences = self.silences.iter();
        silences
            .filter(|silence| now < silence.until && silence.covers(tool, env))
            .max_by_key(|silence| silence.until)
    }
}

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
