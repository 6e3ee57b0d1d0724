//! A change as a person would say it, with the counts behind it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shape::Path;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// Something else came instead: an error object, an HTML page, invalid JSON.
    Replaced,
    Moved,
    Renamed,
    Removed,
    Retyped,
    Nulled,
    Emptied,
    /// Strings are written another way: a date's spelling or zone, say.
    Reformatted,
    /// A known word came in another case or with other separators.
    Respelled,
    /// Numbers are orders of magnitude larger or smaller.
    Rescaled,
    /// A field that used to vary has one value.
    Stuck,
    /// A list stops at a length that it used to exceed.
    Capped,
    /// A list that always had one length has another.
    Resized,
    /// A list's records come in another order.
    Reordered,
    /// A time has stopped following the clock, or a request's answer has stopped changing.
    Stale,
    /// A text answer or a long string is laid out or worded in another way.
    Rewritten,
    /// Far more calls fail.
    Failing,
    /// A steadily busy tool sends nothing.
    Silent,
    /// An MCP tool's declaration changed.
    Redeclared,
    /// An always-null field has a value.
    Filled,
    /// A small vocabulary has a new word.
    NewWord,
    Added,
}

/// So many responses of so many that had the chance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ratio {
    pub count: u64,
    pub of: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub before: Ratio,
    pub since: Ratio,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub kind: ChangeKind,
    /// The old path, wherever there is one.
    pub path: Path,
    /// Where a moved or renamed field is now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Path>,
    /// The old type, format or scale. Never a value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was: Option<String>,
    /// The new type, format or scale. Never a value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub now: Option<String>,
    /// Whether callers that relied on the old responses may now be wrong.
    pub breaking: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
}

impl ChangeKind {
    /// Whether it only ever adds to what callers get.
    pub fn is_addition(self) -> bool {
        matches!(self, Self::Added | Self::Filled | Self::NewWord)
    }
}

impl Change {
    pub fn new(kind: ChangeKind, path: Path) -> Self {
        let breaking = !kind.is_addition();
        Self {
            kind,
            path,
            to: None,
            was: None,
            now: None,
            breaking,
            evidence: None,
        }
    }

    /// Whether both say the same thing, whatever their figures.
    pub fn is_same(&self, other: &Self) -> bool {
        let words = |change: &Self| {
            change
                .now
                .clone()
                .filter(|_| matches!(change.kind, ChangeKind::Redeclared | ChangeKind::Rewritten))
        };
        (self.kind, &self.path, &self.to, self.breaking)
            == (other.kind, &other.path, &other.to, other.breaking)
            && words(self) == words(other)
    }

    /// Equal for changes that say the same thing, whatever their figures.
    pub fn id(&self) -> String {
        let has_figures = matches!(self.kind, ChangeKind::Failing | ChangeKind::Silent);
        let words = (!has_figures).then_some((&self.was, &self.now));
        let all = serde_json::json!([self.kind, self.path, self.to, self.breaking, words]);
        format!(
            "change-{}",
            &blake3::hash(all.to_string().as_bytes()).to_hex()[..12]
        )
    }

    pub fn from_to(self, was: impl Into<String>, now: impl Into<String>) -> Self {
        Self {
            was: Some(was.into()),
            now: Some(now.into()),
            ..self
        }
    }
}

impl Ratio {
    pub fn rate(self) -> f64 {
        self.count as f64 / self.of.max(1) as f64
    }

    /// The responses that had the chance and did not show it.
    pub(crate) fn others(self) -> u64 {
        self.of - self.count
    }
}

impl std::ops::Add for Ratio {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            of: self.of + other.of,
        }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { before, since } = self;
        write!(
            f,
            "{} of {} before, {} of {} since",
            before.count, before.of, since.count, since.of
        )
    }
}

/// The one wording of a change, for terminals, alerts and pages alike.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = if self.path.steps().is_empty() {
            "the response".into()
        } else {
            self.path.to_string()
        };
        let to = self.to.as_ref().unwrap_or(&self.path);
        let was = self.was.as_deref().unwrap_or("something else");
        let now = self.now.as_deref().unwrap_or("something else");
        match self.kind {
            ChangeKind::Replaced => write!(f, "{path} was replaced by {now}"),
            ChangeKind::Moved => write!(f, "{path} moved to {to}"),
            ChangeKind::Renamed => write!(f, "{path} was renamed to {to}"),
            ChangeKind::Removed => write!(f, "{path} is missing"),
            ChangeKind::Retyped
            | ChangeKind::Reformatted
            | ChangeKind::Rescaled
            | ChangeKind::Resized
            | ChangeKind::Reordered => write!(f, "{path} changed from {was} to {now}"),
            ChangeKind::Stale => write!(f, "{path} was {was} and is now {now}"),
            ChangeKind::Nulled => write!(f, "{path} is null"),
            ChangeKind::Emptied => write!(f, "{path} is empty"),
            ChangeKind::Respelled => write!(f, "{path} spells a known word another way"),
            ChangeKind::Stuck => write!(f, "{path} used to vary and is stuck on one value"),
            ChangeKind::Capped => write!(f, "{path} now stops at {now}"),
            ChangeKind::Failing if self.was.is_none() => {
                f.write_str("every call so far has failed")
            }
            ChangeKind::Failing => write!(f, "failed calls rose from {was} to {now}"),
            ChangeKind::Silent => write!(f, "no call for {now}; the longest gap before was {was}"),
            ChangeKind::Rewritten if self.path.steps().is_empty() => f.write_str(now),
            ChangeKind::Rewritten => write!(f, "in {path}, {now}"),
            ChangeKind::Redeclared => f.write_str(now),
            ChangeKind::Filled => write!(f, "{path} was always null and is now {now}"),
            ChangeKind::NewWord => write!(f, "{path} has a new word"),
            ChangeKind::Added => write!(f, "{path} is new"),
        }
    }
}
