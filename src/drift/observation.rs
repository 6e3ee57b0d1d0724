//! One tool call, as every way in hands it over.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::shape::time::Timestamp;

/// One tool in one environment: the unit that has a baseline and an incident.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ToolKey {
    pub tool: Arc<str>,
    pub env: Arc<str>,
}

impl ToolKey {
    pub fn new(tool: &str, env: &str) -> Self {
        Self {
            tool: tool.into(),
            env: env.into(),
        }
    }
}

impl fmt::Display for ToolKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.tool, self.env)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Reply<'a> {
    /// The raw response. It is read as JSON if it is JSON, and is `text` otherwise.
    Bytes(&'a [u8]),
    /// The call failed. Its message is not kept, since messages quote values.
    Failed,
    /// The call succeeded, but its response was not captured.
    #[default]
    Unseen,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Observation<'a> {
    pub tool: &'a str,
    pub reply: Reply<'a>,
    /// Defaults to the daemon's environment.
    pub env: Option<&'a str>,
    /// Defaults to now.
    pub at: Option<Timestamp>,
    pub status: Option<u16>,
    /// What a failed call said of itself. It is kept only if it is the name of an exception's class.
    pub error: Option<&'a str>,
    pub latency_ms: Option<f64>,
    pub agent: Option<&'a str>,
    pub trace_id: Option<&'a str>,
    /// A fault was injected into this call, so nothing may be learned from it.
    pub injected: bool,
    /// Equal for calls with equal arguments. Only a keyed hash of it is kept.
    pub request: Option<&'a str>,
    /// Equal for calls with the same argument names. Only a keyed hash of it is kept.
    pub request_kind: Option<&'a str>,
    /// The URL's path, if `tool` was made from it. The words of such a name must prove themselves.
    pub route: Option<&'a str>,
}

/// How the names of exceptions end. Any other word could be a value.
const CLASS_ENDINGS: [&str; 9] = [
    "Error",
    "Exception",
    "Timeout",
    "Failure",
    "Fault",
    "Refused",
    "Denied",
    "Exceeded",
    "NotFound",
];
const LONGEST_CLASS: usize = 64;

impl Observation<'_> {
    /// A failed call's status, else its exception's class.
    pub(crate) fn cause_of_failure(&self) -> Option<String> {
        let status = self.status.filter(|status| !(200..300).contains(status));
        let is_class = |name: &&str| {
            name.len() <= LONGEST_CLASS
                && name
                    .bytes()
                    .all(|it| it.is_ascii_alphabetic() || b"._".contains(&it))
                && CLASS_ENDINGS.iter().any(|ending| name.ends_with(ending))
        };
        let class = || self.error.filter(is_class).map(String::from);
        status.map(|status| status.to_string()).or_else(class)
    }

    /// A failed call counts toward the error rate only.
    #[inline]
    pub fn has_failed(&self) -> bool {
        matches!(self.reply, Reply::Failed)
            || self
                .status
                .is_some_and(|status| !(200..300).contains(&status))
    }
}
