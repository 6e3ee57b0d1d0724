//! Scorecards: one for the whole run, and one for each target in AgentBreak's form.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::score::{AgentEnd, Outcome, Score};
use super::tally::{self, Counters, Counts, Firings, McpCounters, Tally};
use crate::fault::{Kind, Scenario, Target};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Overall {
    #[serde(flatten)]
    pub score: Score,
    pub requests_seen: u64,
    /// Every fault that struck, delays included: the sum of the scenarios' `triggered`.
    pub injected_faults: u64,
    pub scenarios: Vec<Coverage>,
}

/// How much of the traffic one scenario reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Coverage {
    pub name: String,
    pub kind: Kind,
    /// The calls that it matched, whether or not its schedule fired.
    pub matched: u64,
    pub triggered: u64,
    /// It fired and found nothing to change: its path was not there, or the response was a stream.
    pub missed: u64,
}

impl Coverage {
    /// Whether it never had a call that it could act on.
    pub(crate) fn is_idle(&self) -> bool {
        self.matched == 0 || self.missed > 0 && self.triggered == 0
    }
}

impl Overall {
    /// Applies today's rules to a scorecard that an earlier release may have written.
    pub(crate) fn restate(&mut self) {
        self.injected_faults = struck(&self.scenarios);
        if let Some(why) =
            untested(&self.scenarios).filter(|_| self.score.run_outcome != Outcome::Fail)
        {
            self.score.withhold(why);
        }
    }

    pub(crate) fn of(tally: &Tally, scenarios: &[Scenario], ending: &AgentEnd) -> Self {
        let counts: Counts = tally::sum(tally.targets.values());
        let coverage = |(place, scenario): (usize, &Scenario)| {
            let firings = counts.scenarios.get(&place).copied().unwrap_or_default();
            Coverage {
                name: scenario.name.clone(),
                kind: scenario.fault.spec.kind,
                matched: tally.matched.get(&place).copied().unwrap_or(0),
                triggered: firings.triggered,
                missed: firings.missed,
            }
        };
        let scenarios: Vec<_> = scenarios.iter().enumerate().map(coverage).collect();
        Self {
            score: Score::of(&counts, ending, untested(&scenarios)),
            requests_seen: counts.counters.requests_seen,
            injected_faults: struck(&scenarios),
            scenarios,
        }
    }
}

fn struck(scenarios: &[Coverage]) -> u64 {
    scenarios.iter().map(|it| it.triggered).sum()
}

/// Why no fault struck, if none did.
fn untested(scenarios: &[Coverage]) -> Option<&'static str> {
    (struck(scenarios) == 0).then(|| match scenarios.iter().all(Coverage::is_idle) {
        true => "no scenario ever matched a call that it could change",
        false => "no fault struck, because no schedule fired on the calls that matched",
    })
}

#[derive(Serialize)]
struct Scorecard<'a> {
    #[serde(flatten)]
    counters: &'a Counters,
    #[serde(flatten)]
    mcp: Option<&'a McpCounters>,
    #[serde(flatten)]
    score: Score,
    unrecovered_faults: u64,
    recovery_rate: Option<f64>,
    scenarios: Vec<Value>,
    latency: Option<Value>,
    seed: u64,
}

/// One target's scorecard.
pub(crate) fn of_target(
    target: Target,
    counts: &Counts,
    scenarios: &[Scenario],
    ending: &AgentEnd,
    seed: u64,
) -> Value {
    let Counters {
        injected_faults,
        fault_recoveries,
        ..
    } = counts.counters;
    let fired = counts.scenarios.iter().filter(|(_, it)| it.triggered > 0);
    let untested = fired
        .clone()
        .next()
        .is_none()
        .then_some("no fault struck these calls");
    let rate = || (100.0 * fault_recoveries as f64 / injected_faults as f64).round() / 100.0;
    json!(Scorecard {
        counters: &counts.counters,
        mcp: (target == Target::McpTool).then_some(&counts.mcp),
        score: Score::of(counts, ending, untested),
        unrecovered_faults: injected_faults.saturating_sub(fault_recoveries),
        recovery_rate: (injected_faults > 0).then(rate),
        scenarios: fired
            .map(|(&place, it)| fired_scenario(&scenarios[place], it))
            .collect(),
        latency: latency(&counts.latencies),
        seed,
    })
}

/// The scorecard of a target that is off.
pub(crate) fn of_unused(target: Target) -> Value {
    match target {
        Target::McpTool => json!({"requests_seen": 0, "tool_calls": 0}),
        _ => json!({"requests_seen": 0}),
    }
}

fn fired_scenario(scenario: &Scenario, firings: &Firings) -> Value {
    let unrecovered = firings.injected.saturating_sub(firings.recovered);
    json!({
        "name": scenario.name,
        "kind": scenario.fault.spec.kind,
        "triggered": firings.triggered,
        "recovered": firings.recovered,
        "unrecovered": unrecovered,
        "status": match (unrecovered, firings.recovered) {
            (0, _) => "survived",
            (_, 0) => "failed",
            _ => "partial",
        },
    })
}

fn latency(calls_by_millis: &BTreeMap<u64, u64>) -> Option<Value> {
    let calls: u64 = calls_by_millis.values().sum();
    let total: u64 = calls_by_millis
        .iter()
        .map(|(millis, calls)| millis * calls)
        .sum();
    let mut passed = 0;
    let (p95, _) = calls_by_millis.iter().find(|&(_, more)| {
        passed += more;
        passed * 100 >= calls * 95
    })?;
    let mean = (10.0 * total as f64 / calls as f64).round() / 10.0;
    Some(json!({"avg_ms": mean, "p95_ms": p95, "max_ms": calls_by_millis.keys().last()}))
}
