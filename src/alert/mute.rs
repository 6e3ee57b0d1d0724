//! The two ways in which a person asks for quiet: an acknowledgement and a silence.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::drift::Change;
use crate::incident::{Event, EventKind};
use crate::shape::time::Timestamp;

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
            && WildMatch::new(&self.tool).matches(tool)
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
