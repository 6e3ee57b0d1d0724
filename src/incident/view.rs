//! What the API, `status` and the dashboard show of a tool.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ProbeStatus, Severity};
use crate::drift::Change;
use crate::shape::{Path, Type};
use crate::time::Timestamp;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShapeView {
    pub fingerprint: String,
    pub calls: u64,
    pub share: f64,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// How it differs from the commonest shape, as `-` and `+` lines.
    pub diff: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PathView {
    pub path: Path,
    /// The responses that had it.
    pub calls: u64,
    /// Of the responses that had its parent, the share in which no holder lacked it.
    pub rate: f64,
    /// The share of `calls` with each type.
    pub types: BTreeMap<Type, f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Slice {
    pub from: Timestamp,
    pub to: Timestamp,
    pub calls: u64,
    pub errors: u64,
    /// Responses that show the changes of the latest incident.
    pub changed: u64,
    pub latency_p50_ms: Option<f64>,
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

/// Who did what, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub at: Timestamp,
    pub by: String,
    pub what: String,
}
