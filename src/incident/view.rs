//! What the API, `status` and the dashboard show of a tool.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tool::Tool;
use super::{Engine, Event, ProbeStatus, Severity};
use crate::drift::{Change, Explanation, PathView, ShapeView, Slice, Tally, ToolKey};
use crate::shape::Path;
use crate::shape::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolState {
    /// Too little history to judge by.
    Learning,
    Healthy,
    /// It has an open incident.
    Changed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolSummary {
    pub tool: String,
    pub env: String,
    /// Calls in the last seven days.
    pub calls: u64,
    pub state: ToolState,
    /// The open incident's id and severity.
    pub incident: Option<String>,
    pub severity: Option<Severity>,
    pub last_seen: Option<Timestamp>,
    pub window_calls: u64,
    /// The share of the window's responses that show the open incident's changes.
    pub changed_share: f64,
    /// The share of the window's calls that failed.
    pub error_rate: f64,
    pub latency_p50_ms: Option<f64>,
    pub latency_p95_ms: Option<f64>,
    /// The window that ended with the last call, however long ago that was.
    #[serde(default)]
    pub last_window: Tally,
    #[serde(default)]
    pub week: Tally,
    /// Calls in each of the last 24 hours, oldest first.
    pub hourly_calls: Vec<u64>,
    pub probes: Vec<ProbeStatus>,
    /// Things to know that are no incident, each a sentence.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolDetail {
    #[serde(flatten)]
    pub summary: ToolSummary,
    /// The commonest first.
    pub shapes: Vec<ShapeView>,
    /// Each parent before its children.
    pub paths: Vec<PathView>,
    /// Oldest first. Recent slices are short and old ones long; quiet times have none.
    pub timeline: Vec<Slice>,
    pub accepted: Vec<Accepted>,
    pub decisions: Vec<Decision>,
}

/// A change that a person allowed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    pub change: Change,
    pub at: Timestamp,
    pub by: String,
    /// Whether its old side is now forbidden.
    pub retired: bool,
    /// When a response last had the old side.
    pub old_last_seen: Option<Timestamp>,
}

impl Accepted {
    /// Names this acceptance of this change, and no later one.
    pub fn id(&self) -> String {
        acceptance_id(&self.change, self.at)
    }
}

pub(super) fn acceptance_id(change: &Change, at: Timestamp) -> String {
    format!("{}-{}", change.id(), at.millis())
}

/// Who did what, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub at: Timestamp,
    pub by: String,
    pub what: String,
}

impl Engine {
    /// Every tool, by name.
    pub fn summaries(&self, now: Timestamp) -> Vec<ToolSummary> {
        self.tools.values().map(|tool| tool.summary(now)).collect()
    }

    pub fn detail(&self, key: &ToolKey, now: Timestamp) -> Option<ToolDetail> {
        self.tools.get(key).map(|tool| ToolDetail {
            summary: tool.summary(now),
            shapes: tool.monitor.shapes(),
            paths: tool.monitor.paths(),
            timeline: tool.monitor.timeline(now),
            accepted: tool.accepted(),
            decisions: tool.record.decisions.clone(),
        })
    }

    /// The verdict on each symptom at or below `within`, with its reason.
    pub fn explain(&self, key: &ToolKey, within: &Path) -> Option<Vec<Explanation>> {
        Some(self.tools.get(key)?.monitor.explain(within))
    }

    /// The changes that were allowed for a tool.
    pub fn accepted(&self, key: &ToolKey) -> Vec<Accepted> {
        self.tools.get(key).map(Tool::accepted).unwrap_or_default()
    }

    /// The open incidents with the figures of this moment, the gravest and then the newest first.
    pub fn incidents(&self, now: Timestamp) -> Vec<Event> {
        let mut open: Vec<_> = self
            .tools
            .values()
            .filter_map(|tool| tool.incident(now))
            .collect();
        open.sort_by_key(|event| std::cmp::Reverse((event.severity, event.first_seen)));
        open
    }

    pub fn incident(&self, key: &ToolKey, now: Timestamp) -> Option<Event> {
        self.tools.get(key)?.incident(now)
    }
}

impl Tool {
    fn summary(&self, now: Timestamp) -> ToolSummary {
        let traffic = self.monitor.traffic(now);
        let open = self
            .record
            .incident
            .as_ref()
            .map(|incident| &incident.latest);
        let last_seen = self.monitor.last_call();
        let mut notes = traffic.notes;
        if last_seen.is_none() && !self.record.probes.is_empty() {
            notes.push(
                "It has a probe and no traffic, so the probe can confirm no drift. Check that the \
                 probe's `tool` and `env` are those that calls are sent with."
                    .into(),
            );
        }
        ToolSummary {
            tool: self.key.tool.to_string(),
            env: self.key.env.to_string(),
            calls: traffic.calls,
            state: match open {
                Some(_) => ToolState::Changed,
                None if self.monitor.is_learning() => ToolState::Learning,
                None => ToolState::Healthy,
            },
            incident: open.map(|event| event.id.clone()),
            severity: open.map(|event| event.severity),
            last_seen,
            window_calls: traffic.window_calls,
            changed_share: traffic.changed_share,
            error_rate: traffic.error_rate,
            latency_p50_ms: traffic.latency_p50_ms,
            latency_p95_ms: traffic.latency_p95_ms,
            last_window: traffic.last_window,
            week: traffic.week,
            hourly_calls: traffic.hourly_calls,
            probes: self.record.probes.statuses(),
            notes,
        }
    }

    pub(super) fn accepted(&self) -> Vec<Accepted> {
        let rules = self.monitor.rules().iter().map(|rule| Accepted {
            change: rule.change.clone(),
            at: rule.at,
            by: rule.by.clone(),
            retired: rule.is_retired,
            old_last_seen: rule.old_last_seen,
        });
        rules
            .chain(self.record.probes.allowed.iter().cloned())
            .collect()
    }
}
