//! What a probe found, as incidents consume it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::drift::{Change, ToolKey};
use crate::shape::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProbeOutcome {
    Passed,
    /// The tool answered and broke an assertion. This counts at once.
    Failed,
    /// No answer came. This counts only when it repeats, and confirms no drift.
    Unreachable,
}

/// One run of one probe, over all its samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub key: ToolKey,
    pub status: ProbeStatus,
    /// How an MCP server's `tools/list` differs from the accepted one. Every run repeats the
    /// difference for as long as it lasts.
    pub declared: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProbeStatus {
    pub name: String,
    pub at: Timestamp,
    pub outcome: ProbeOutcome,
    /// Each names a path, what was expected and the type found. Never a value or a secret.
    pub failures: Vec<String>,
}

impl fmt::Display for ProbeOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
