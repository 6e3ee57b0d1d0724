//! What a provider says about itself in passing: an MCP server's declarations, and the headers
//! that announce the end of an API.

use chrono::DateTime;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::drift::{Change, ChangeKind};
use crate::shape::Step;

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// The tool, or for declarations the server's name after the prefix.
    pub tool: String,
    pub env: Option<String>,
    pub agent: Option<String>,
    pub said: Said,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Said {
    Declared(Declared),
    Ending(Vec<Change>),
}

/// An observation's `mcp_server`. What is left out was not seen, and stays as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Declared {
    /// What stands before the names of its tools in observations.
    pub prefix: String,
    pub version: Option<String>,
    /// Empty if the server gives none.
    pub instructions: Option<String>,
    /// Every page of `tools/list`.
    pub tools: Option<Vec<Map<String, Value>>>,
}

/// What the values of the `Sunset` and `Deprecation` headers announce. Only a date is taken from them.
pub(crate) fn ending(sunset: Option<&str>, deprecation: Option<&str>) -> Vec<Change> {
    let notice = |header: &str, words: &str, joint: &str, value: Option<&str>| {
        let value = value
            .map(str::trim)
            .filter(|it| !["", "false"].contains(it))?;
        let when = day(value).map_or(String::new(), |day| format!(" {joint} {day}"));
        let path = ["headers", header].map(|word| Step::Key(word.into()));
        Some(Change {
            now: Some(format!("the {header} header says that {words}{when}")),
            breaking: false,
            ..Change::new(ChangeKind::Redeclared, path.into_iter().collect())
        })
    };
    let sunset = notice("Sunset", "it will stop answering", "on", sunset);
    let deprecation = notice("Deprecation", "it is deprecated", "from", deprecation);
    sunset.into_iter().chain(deprecation).collect()
}

pub(crate) fn ending_in(headers: &http::HeaderMap) -> Vec<Change> {
    let header = |name| headers.get(name)?.to_str().ok();
    ending(header("sunset"), header("deprecation"))
}

/// RFC 9745 writes `@` and seconds since 1970. Its drafts and RFC 8594 write an HTTP date.
fn day(value: &str) -> Option<String> {
    let time = match value.strip_prefix('@') {
        Some(seconds) => DateTime::from_timestamp(seconds.parse().ok()?, 0)?,
        None => super::moment::from_text(value, true).ok()?.to_datetime(),
    };
    Some(time.format("%Y-%m-%d").to_string())
}
