//! What was counted in a run. Every figure is a sum, so that the daemons of a fleet can add theirs.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fault::Target;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub targets: BTreeMap<Target, Counts>,
    /// The calls that each scenario matched, by its place in the plan.
    pub matched: BTreeMap<usize, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub counters: Counters,
    pub mcp: McpCounters,
    pub conduct: Conduct,
    pub scenarios: BTreeMap<usize, Firings>,
    /// Calls by their milliseconds, to three digits.
    pub latencies: BTreeMap<u64, u64>,
}

/// AgentBreak's counters, with its meanings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counters {
    pub requests_seen: u64,
    pub injected_faults: u64,
    pub latency_injections: u64,
    pub response_mutations: u64,
    pub upstream_successes: u64,
    pub upstream_failures: u64,
    pub duplicate_requests: u64,
    pub suspected_loops: u64,
    pub fault_recoveries: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct McpCounters {
    pub tool_calls: u64,
    pub method_counts: BTreeMap<String, u64>,
    pub tool_call_counts: BTreeMap<String, u64>,
    pub tool_successes_by_name: BTreeMap<String, u64>,
    pub tool_failures_by_name: BTreeMap<String, u64>,
}

/// What the agent did about its setbacks. See docs/chaos-score.md.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Conduct {
    pub recovered: u64,
    /// Those of them in which the retry followed a response that looked sound.
    pub perhaps_misled: u64,
    /// Setbacks that no retry ended.
    pub failed: Unresolved,
    pub corrupted: Unresolved,
    /// The attempts in those after the first.
    pub further_attempts: u64,
    /// Those of them that were followed by the next poll, and not by a retry.
    pub polled: u64,
    /// Retries that followed a Retry-After, and those of them that came too soon.
    pub waits: u64,
    pub waits_cut_short: u64,
    pub stuck_repeating: u64,
    pub stuck_retrying: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unresolved {
    /// The agent made another call afterwards.
    pub passed: u64,
    pub last_heard: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Firings {
    pub triggered: u64,
    /// It fired on a response in which it found nothing to change.
    pub missed: u64,
    pub injected: u64,
    pub recovered: u64,
}

impl Unresolved {
    pub(crate) fn total(self) -> u64 {
        self.passed + self.last_heard
    }
}

/// Adds tallies, or parts of them, figure by figure.
pub(crate) fn sum<'a, T>(parts: impl IntoIterator<Item = &'a T>) -> T
where
    T: Default + Serialize + DeserializeOwned + 'a,
{
    let mut total = Value::Null;
    parts
        .into_iter()
        .for_each(|part| add(&mut total, json!(part)));
    serde_json::from_value(total).unwrap_or_default()
}

fn add(total: &mut Value, more: Value) {
    match (total, more) {
        (Value::Object(total), Value::Object(more)) => {
            for (name, figure) in more {
                add(total.entry(name).or_insert(Value::Null), figure);
            }
        }
        (total, more) => {
            let both = total.as_u64().zip(more.as_u64());
            *total = both.map_or(more, |(a, b)| (a + b).into());
        }
    }
}
