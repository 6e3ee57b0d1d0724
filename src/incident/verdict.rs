//! What a probe found, as incidents consume it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::drift::{Change, ChangeKind, ToolKey};
use crate::shape::time::Timestamp;
use crate::shape::{Path, Step};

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

/// What stands before the name of a source that is no probe.
const OVERHEARD: &str = "overheard: ";

impl Verdict {
    /// Declarations that passed by in traffic. They count as a probe's do, until the same `source`
    /// says otherwise.
    pub(crate) fn overheard(
        key: ToolKey,
        source: &str,
        declared: Vec<Change>,
        at: Timestamp,
    ) -> Self {
        let status = ProbeStatus {
            name: format!("{OVERHEARD}{source}"),
            at,
            outcome: ProbeOutcome::Passed,
            failures: Vec::new(),
        };
        Self {
            key,
            status,
            declared,
        }
    }
}

impl ProbeStatus {
    /// The MCP server whose declarations these are. Their source is `SERVER for AGENT`.
    pub(super) fn server(&self) -> Option<&str> {
        Some(self.name.strip_prefix(OVERHEARD)?.split_once(" for ")?.0)
    }

    pub(super) fn is_overheard(&self) -> bool {
        self.name.starts_with(OVERHEARD)
    }
}

/// A new version of an MCP server. It opens no incident, and is told beside other changes.
pub(crate) struct Upgrade;

impl Upgrade {
    fn path() -> Path {
        ["server", "version"]
            .map(|word| Step::Key(word.into()))
            .into_iter()
            .collect()
    }

    pub(crate) fn change(from: &str, to: &str) -> Change {
        Change {
            now: Some(format!("since the server went from {from} to {to}")),
            breaking: false,
            ..Change::new(ChangeKind::Redeclared, Self::path())
        }
    }

    pub(crate) fn is(change: &Change) -> bool {
        change.kind == ChangeKind::Redeclared && change.path == Self::path()
    }
}

impl fmt::Display for ProbeOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
