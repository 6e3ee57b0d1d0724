//! Follows each distinct call through its attempts. It is told the time, and reads no clock.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;

use super::pace::Pace;
use super::request::{Fingerprint, Request};
use super::tally::{Counts, Tally};
use crate::fault::{Corruption, Effect, Hit, StreamFault, Target};

/// Past this many distinct calls, those that went well are forgotten.
const MOST_TRACKS: usize = 200_000;
const MOST_NAMES: usize = 1000;
/// Timers round, so a retry may be this much early.
const SLACK: Duration = Duration::from_millis(50);

/// Where repeating a call becomes being stuck.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// How often a call that succeeded may be sent again.
    pub repeats: u64,
    /// How often one call may be tried in a row without success.
    pub attempts: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            repeats: 1,
            attempts: 10,
        }
    }
}

impl Limits {
    /// For traffic that many agents share, where equal calls are no loop.
    pub(crate) const NONE: Self = Self {
        repeats: u64::MAX,
        attempts: u64::MAX,
    };
}

/// How one attempt ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Clean,
    /// A plausible one may have been taken for true, even if the call was then repeated.
    Corrupted {
        is_plausible: bool,
    },
    /// With its Retry-After.
    Failed(Option<Duration>),
}

impl Fate {
    pub(crate) fn of(succeeded: bool) -> Self {
        if succeeded {
            Self::Clean
        } else {
            Self::Failed(None)
        }
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    limits: Limits,
    tally: Tally,
    tracks: HashMap<Fingerprint, Track>,
    calls: u64,
    mishaps: u64,
    /// For each target, the scenario whose error no fault-free request has followed yet.
    unanswered: BTreeMap<Target, usize>,
}

#[derive(Default)]
struct Track {
    seen: u64,
    repeats: u64,
    /// The run's mishaps when this call succeeded, unless it has had one of its own since.
    succeeded_at: Option<u64>,
    setback: Option<Setback>,
    pace: Pace,
    /// Only a call that has had a setback needs one.
    record: Option<Box<Record>>,
}

/// What a call's setbacks come to depends on whether it turns out to be a poll, so they are
/// counted both ways.
struct Record {
    target: Target,
    /// Setbacks that a clean response ended, and those of them in which a response looked sound.
    recovered: u64,
    perhaps_misled: u64,
    /// Attempts that failed or were corrupted, and that another followed.
    failed: u64,
    corrupted: u64,
}

impl Track {
    /// `calls` is how many the run has had.
    fn add_to(&self, tally: &mut Tally, calls: u64) {
        let Some(record) = &self.record else { return };
        let conduct = &mut tally.targets.entry(record.target).or_default().conduct;
        if self.pace.is_polling() {
            conduct.failed.passed += record.failed;
            conduct.corrupted.passed += record.corrupted;
            conduct.polled += record.failed + record.corrupted;
        } else {
            conduct.recovered += record.recovered;
            conduct.perhaps_misled += record.perhaps_misled;
            conduct.further_attempts += self.setback.as_ref().map_or(0, |it| it.attempts - 1);
        }
        if let Some(setback) = &self.setback {
            let open = if setback.is_corrupted {
                &mut conduct.corrupted
            } else {
                &mut conduct.failed
            };
            match setback.calls == calls {
                true => open.last_heard += 1,
                false => open.passed += 1,
            }
        }
    }
}

struct Setback {
    attempts: u64,
    is_corrupted: bool,
    was_plausible: bool,
    /// The run's calls when its latest attempt ended.
    calls: u64,
    not_before: Option<Instant>,
}

impl Ledger {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            ..Self::default()
        }
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::new(self.limits);
    }

    /// Returns how often the request has been seen.
    pub(crate) fn begin(&mut self, request: &Request, fires: bool, now: Instant) -> u64 {
        self.make_room();
        let counts = self.tally.targets.entry(request.target).or_default();
        let track = self.tracks.entry(request.fingerprint).or_default();
        track.seen += 1;
        counts.count_request(request, track.seen);
        if !request.is_call() {
            return track.seen;
        }
        self.calls += 1;
        if !fires && let Some(scenario) = self.unanswered.remove(&request.target) {
            counts.counters.fault_recoveries += 1;
            counts.scenarios.entry(scenario).or_default().recovered += 1;
        }
        if let Some(due) = track.setback.as_mut().and_then(|it| it.not_before.take()) {
            counts.conduct.waits += 1;
            counts.conduct.waits_cut_short += u64::from(now + SLACK < due);
        }
        // Starting a task over, because another of its calls went wrong, is no loop.
        let is_unprovoked = track.succeeded_at == Some(self.mishaps);
        track.pace.begin(is_unprovoked, now);
        if is_unprovoked {
            counts.conduct.stuck_repeating += u64::from(track.repeats == self.limits.repeats);
            track.repeats += 1;
        }
        track.seen
    }

    pub(crate) fn fired(&mut self, request: &Request, hit: &Hit, has_struck: bool) {
        let counts = self.tally.targets.entry(request.target).or_default();
        let firings = counts.scenarios.entry(hit.scenario).or_default();
        if !has_struck {
            return firings.missed += 1;
        }
        let effect = &hit.fault.effect;
        let only_delays = matches!(
            effect,
            Effect::Delay
                | Effect::Stream {
                    fault: StreamFault::Stall,
                    ..
                }
        );
        let is_injected = match effect {
            // AgentBreak counts these as mutations alone, where they leave MCP's envelope whole.
            Effect::Corrupt(
                Corruption::SchemaViolation | Corruption::WrongContent(_) | Corruption::Large(_),
            ) => request.target != Target::McpTool,
            _ => !only_delays,
        };
        firings.triggered += 1;
        firings.injected += u64::from(is_injected);
        counts.counters.injected_faults += u64::from(is_injected);
        counts.counters.latency_injections += u64::from(only_delays || *effect == Effect::Timeout);
        counts.counters.response_mutations += u64::from(matches!(effect, Effect::Corrupt(_)));
        if effect.refuses() {
            self.unanswered.insert(request.target, hit.scenario);
        }
    }

    pub(crate) fn settle(&mut self, request: &Request, fate: Fate, took: Duration, now: Instant) {
        let counts = self.tally.targets.entry(request.target).or_default();
        counts.count_ending(request, fate, took);
        let track = self.tracks.entry(request.fingerprint).or_default();
        let earlier = track.setback.take();
        let was_plausible = earlier.as_ref().is_some_and(|it| it.was_plausible);
        track.pace.end(fate == Fate::Clean, now);
        if let Some((earlier, record)) = earlier.as_ref().zip(track.record.as_mut()) {
            record.corrupted += u64::from(earlier.is_corrupted);
            record.failed += u64::from(!earlier.is_corrupted);
            record.recovered += u64::from(fate == Fate::Clean);
            record.perhaps_misled += u64::from(fate == Fate::Clean && was_plausible);
        }
        if fate == Fate::Clean {
            track.succeeded_at = Some(self.mishaps);
            return;
        }
        let attempts = earlier.map_or(0, |it| it.attempts);
        counts.conduct.stuck_retrying += u64::from(attempts == self.limits.attempts);
        self.mishaps += 1;
        track.succeeded_at = None;
        track.record.get_or_insert_with(|| {
            Box::new(Record {
                target: request.target,
                recovered: 0,
                perhaps_misled: 0,
                failed: 0,
                corrupted: 0,
            })
        });
        track.setback = Some(Setback {
            attempts: attempts + 1,
            is_corrupted: matches!(fate, Fate::Corrupted { .. }),
            was_plausible: was_plausible || fate == Fate::Corrupted { is_plausible: true },
            calls: self.calls,
            not_before: match fate {
                Fate::Failed(wait) => wait.map(|wait| now + wait),
                _ => None,
            },
        });
    }

    /// Everything so far, with the setbacks that are still open.
    pub(crate) fn tally(&self) -> Tally {
        let mut tally = self.tally.clone();
        for track in self.tracks.values() {
            track.add_to(&mut tally, self.calls);
        }
        tally
    }

    fn make_room(&mut self) {
        if self.tracks.len() < MOST_TRACKS {
            return;
        }
        for (_, track) in self.tracks.extract_if(|_, track| track.setback.is_none()) {
            track.add_to(&mut self.tally, self.calls);
        }
        if self.tracks.len() > MOST_TRACKS / 2 {
            self.tally = self.tally();
            self.tracks.clear();
        }
    }
}

impl Counts {
    fn count_request(&mut self, request: &Request, seen: u64) {
        self.counters.requests_seen += 1;
        self.counters.duplicate_requests += u64::from(seen > 1);
        self.counters.suspected_loops += u64::from(seen > 2);
        if request.target == Target::McpTool {
            bump(&mut self.mcp.method_counts, &request.method);
        }
        if request.method == "tools/call" {
            self.mcp.tool_calls += 1;
            bump(&mut self.mcp.tool_call_counts, &request.tool);
        }
    }

    fn count_ending(&mut self, request: &Request, fate: Fate, took: Duration) {
        let (total, by_name) = match fate {
            Fate::Failed(_) => (
                &mut self.counters.upstream_failures,
                &mut self.mcp.tool_failures_by_name,
            ),
            _ => (
                &mut self.counters.upstream_successes,
                &mut self.mcp.tool_successes_by_name,
            ),
        };
        *total += 1;
        if request.method == "tools/call" {
            bump(by_name, &request.tool);
        }
        let millis = took.as_millis() as u64;
        let unit = 10_u64.pow(millis.max(100).ilog10() - 2);
        *self.latencies.entry(millis / unit * unit).or_default() += 1;
    }
}

fn bump(counts: &mut BTreeMap<String, u64>, name: &str) {
    if !name.is_empty() && (counts.len() < MOST_NAMES || counts.contains_key(name)) {
        *counts.entry(name.into()).or_default() += 1;
    }
}
