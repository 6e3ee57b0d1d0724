//! What is told about an incident: `replay` prints it, webhooks carry it, the API lists it.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ProbeStatus;
use crate::drift::Change;
use crate::shape::time::Timestamp;

/// A group is named after its first incident, with this in front.
pub(super) const GROUP_PREFIX: &str = "group-";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    #[default]
    Opened,
    /// A new change or a newly failing probe joined, or the severity fell.
    Updated,
    Escalated,
    Resolved,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    #[default]
    Warning,
    Critical,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub event: EventKind,
    /// The incident's id, in hexadecimal digits.
    pub id: String,
    /// Counts the incident's events from 1, so `id` and `sequence` name one event.
    pub sequence: u32,
    /// Equal for incidents with one cause. Empty in the events of release 0.1.
    #[serde(default)]
    pub group: String,
    pub tool: String,
    pub env: String,
    pub at: Timestamp,
    /// A resolution carries the highest severity that the incident had.
    pub severity: Severity,
    pub title: String,
    pub first_seen: Timestamp,
    /// The share of the baseline that had the commonest old shape.
    pub baseline_share: f64,
    /// The share of the window's responses that changed.
    pub window_share: f64,
    /// The changed responses since `first_seen`.
    pub changed_calls: u64,
    /// The share of calls that changed since it began. In a resolution, while it lasted.
    #[serde(default)]
    pub share_since: f64,
    /// The failed calls since it began, by status or exception class, else under `other`.
    #[serde(default)]
    pub errors: BTreeMap<String, u64>,
    /// `success` while calls succeed about as often as before, else `error`.
    pub status: String,
    /// The share of the window's calls that failed.
    pub error_rate: f64,
    /// The relative change of the median latency, where both periods have one.
    pub latency_delta: Option<f64>,
    /// Those that are open. A resolution lists all that the incident had.
    pub changes: Vec<Change>,
    /// How many lesser changes are left out, to keep the event small.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_changes: usize,
    /// The commonest old shape against the commonest changed one: `-` and `+` lines.
    pub diff: Vec<String>,
    pub probes: Vec<ProbeStatus>,
    pub agents: Vec<String>,
    pub trace_ids: Vec<String>,
    /// From the tool's settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runbook: Option<String>,
    /// Why it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolution: Option<String>,
    /// The change was injected on purpose, to test the alert path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drill: bool,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The most bytes of JSON that an event spends on its changes, and on its diff.
const LONGEST_LIST: usize = 32 << 10;

/// Keeps the first items, and returns how many went.
fn shorten<T: Serialize>(list: &mut Vec<T>) -> usize {
    let mut size = 0;
    let fits = |item: &&T| {
        size += serde_json::to_vec(item).map_or(0, |json| json.len() + 1);
        size <= LONGEST_LIST
    };
    let kept = list.iter().take_while(fits).count().max(1);
    list.drain(kept.min(list.len())..).count()
}

impl Event {
    /// The name of its group. An incident from release 0.1 is alone in one.
    pub fn group_name(&self) -> String {
        match self.group.as_str() {
            "" => format!("{GROUP_PREFIX}{}", self.id),
            group => group.into(),
        }
    }

    /// What sets its group's name apart from the others.
    pub(crate) fn group_key(&self) -> &str {
        self.group.strip_prefix(GROUP_PREFIX).unwrap_or(&self.id)
    }

    /// `share_since`, or the nearest that release 0.1 recorded.
    pub fn share(&self) -> f64 {
        match self.share_since {
            0.0 => self.window_share,
            share => share,
        }
    }

    /// The status or exception class with the most failed calls.
    pub fn commonest_error(&self) -> Option<&str> {
        let commonest = self.errors.iter().max_by_key(|(_, calls)| **calls);
        commonest.map(|(cause, _)| cause.as_str())
    }

    /// The event as it is told, at a size that every sink takes.
    pub(super) fn bounded(mut self) -> Self {
        self.more_changes += shorten(&mut self.changes);
        if let lines @ 1.. = shorten(&mut self.diff) {
            self.diff.push(format!("… and {lines} more lines"));
        }
        self
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
