//! One tool's drift: its history, the changes that are open, and what was settled about them.

mod baseline;
mod ending;
mod figures;
mod rules;
mod silence;
mod stances;
mod views;

use std::ops::Range;

use rules::Rule;
use serde::{Deserialize, Serialize};

use super::history::{History, Keep};
use super::judge::{Finding, Gauge, LEAST_CHANCES, Period, Scan, Sign, Symptom, Told, explain};
use super::tally::{DamagedError, Position, Tallies, decode, encode};
use super::{Change, Settings, ToolKey, ToolSettings};
use crate::shape::Path;
use crate::shape::time::Timestamp;

pub use rules::RuleError;
pub use silence::is_busy;
pub use views::{PathView, ShapeView, Slice};

/// More spans than this are rolled up without waiting for a look.
const MAX_SPANS: usize = 512;
const MAX_FINDINGS: usize = 500;
const MAX_AGENTS: usize = 10;
const MAX_TRACES: usize = 5;

/// What cannot be worked out again from the tallies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    findings: Vec<Finding>,
    told: Vec<Told>,
    /// The open warning. The spans before it are its pinned baseline.
    open: Option<Episode>,
    /// Warnings that ended by themselves. Their spans are no baseline.
    episodes: Vec<Episode>,
    /// For each symptom that ended, the point before which it cannot start again.
    floors: Vec<(Symptom, Position)>,
    /// Symptoms that came and went so often that they are normal.
    learned: Vec<Symptom>,
    rules: Vec<Rule>,
    agents: Vec<String>,
    trace_ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Episode {
    time: Range<Position>,
    symptoms: Vec<Symptom>,
    probe_failed: bool,
}

/// Why the last open change went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ended {
    Adopted,
    Stopped,
    Learned,
}

#[derive(Default)]
pub struct Monitor {
    history: History,
    pub memory: Memory,
    settings: ToolSettings,
    probed: Vec<Path>,
    strict: bool,
}

impl Monitor {
    pub fn configure(&mut self, key: &ToolKey, settings: &Settings) {
        self.settings = settings.for_tool(&key.tool);

        self.probed = settings.probed.get(key).cloned().unwrap_or_default();
        self.strict = settings.strict;
        self.history.set_contract(settings.contract(key).cloned());
    }

    pub fn encode_history(&self) -> Vec<u8> {
        encode(&self.history.to_tallies())
    }

    pub fn restore(history: Option<&[u8]>, memory: Memory) -> Result<Self, DamagedError> {
        let history = history
            .map(decode)
            .transpose()?
            .as_ref()
            .map(History::from_tallies)
            .unwrap_or_default();
        Ok(Self {
            history,
            memory,
            ..Self::default()
        })
    }

    pub fn merge(&mut self, tallies: &Tallies, now: Timestamp) {
        self.history.merge(tallies);
        if self.history.spans.len() > MAX_SPANS + tallies.spans.len() {
            self.age(now);
        }
    }

    /// The open changes, the gravest first.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.memory.told.iter().map(|told| &told.change)
    }

    pub fn has_changes(&self) -> bool {
        !self.memory.told.is_empty()
    }

    pub fn last_call(&self) -> Option<Timestamp> {
        self.history.last_call()
    }

    pub fn is_learning(&self) -> bool {
        self.history.contract().is_none()
            && self.history.responses(&self.history.total) < LEAST_CHANCES
    }

    /// A warning that a probe failed with is never learned.
    pub fn note_failed_probe(&mut self) {
        self.memory
            .open
            .iter_mut()
            .for_each(|open| open.probe_failed = true);
    }

    /// Ends the changes that are over and opens those that are new.
    pub fn look(&mut self, now: Timestamp, probe_failed: bool) -> Option<Ended> {
        if probe_failed {
            self.note_failed_probe();
        }
        let findings_before = self.memory.findings.len();
        let ended = if self.strict {
            None
        } else {
            self.end_findings(now)
        };
        let some_ended = self.memory.findings.len() < findings_before;
        // A required path that never came is missing too.
        for path in &self.settings.required {
            self.history.tree.intern_path(path);
        }
        let found = self.scan(now);
        if self.open_findings(found) || some_ended {
            self.retell(now);
        }
        if self.has_changes() {
            self.note_callers();
        }
        self.age(now);
        ended
    }

    fn period(&self, now: Timestamp) -> Period<'_> {
        Period::new(
            &self.history,
            &self.episode_times(),
            now,
            self.settings.window,
        )
    }

    fn episode_times(&self) -> Vec<Range<Position>> {
        self.memory
            .episodes
            .iter()
            .map(|episode| episode.time.clone())
            .collect()
    }

    fn pin(&self) -> Option<Position> {
        self.memory.open.as_ref().map(|open| open.time.start)
    }

    fn scan(&self, now: Timestamp) -> Vec<Finding> {
        let (period, stances) = (self.period(now), self.stances());
        Scan {
            period: &period,
            settings: &self.settings,
            stances: &stances,
            pin: self.pin(),
            probed: &self.probed,
            strict: self.strict,
        }
        .run()
    }

    /// Whether any finding is new, or graver than it was.
    fn open_findings(&mut self, found: Vec<Finding>) -> bool {
        let memory = &mut self.memory;
        let mut news = false;
        for finding in found {
            let is_it = |open: &&mut Finding| open.symptom.is_like(&finding.symptom);
            let is_full = memory.findings.len() >= MAX_FINDINGS
                && (!finding.change.breaking || memory.findings.len() >= 2 * MAX_FINDINGS);
            match memory.findings.iter_mut().find(is_it) {
                Some(open) if finding.change.breaking && !open.change.breaking => {
                    *open = finding.clone()
                }
                None if !is_full => memory.findings.push(finding.clone()),
                _ => continue,
            }
            news = true;
            if finding.change.breaking && finding.symptom.sign != Sign::Silent {
                let open = memory.open.get_or_insert(Episode {
                    time: finding.start..finding.start,
                    symptoms: Vec::new(),
                    probe_failed: false,
                });
                open.time.start = open.time.start.min(finding.start);
                if !open.symptoms.contains(&finding.symptom) {
                    open.symptoms.push(finding.symptom);
                }
            }
        }
        news
    }

    fn retell(&mut self, now: Timestamp) {
        let mut told: Vec<Told> = Vec::new();
        let mut unexplained = Vec::new();
        for finding in &self.memory.findings {
            let Some(change) = self.return_of_retired(finding) else {
                unexplained.push(finding);
                continue;
            };
            let symptom = finding.symptom.clone();
            match told.iter_mut().find(|told| told.change.is_same(&change)) {
                Some(same) => same.symptoms.push(symptom),
                None => told.push(Told {
                    change,
                    symptoms: vec![symptom],
                }),
            }
        }
        told.extend(explain(&self.period(now), &unexplained));
        told.sort_by(Told::gravest_first);
        self.memory.told = told;
        if self.memory.told.is_empty() {
            (self.memory.agents, self.memory.trace_ids) = Default::default();
        }
    }

    /// The findings that an alert's figures are about: the gravest sort that is open.
    fn main_findings(&self) -> impl Iterator<Item = &Finding> {
        let rank = |finding: &Finding| {
            (
                finding.change.breaking,
                !finding.symptom.sign.is_about_traffic(),
            )
        };
        let gravest = self.memory.findings.iter().map(rank).max();
        self.memory
            .findings
            .iter()
            .filter(move |finding| Some(rank(finding)) == gravest)
    }

    fn main_gauges(&self) -> Vec<Gauge<'_>> {
        self.main_findings()
            .filter_map(|finding| Gauge::of(&self.history, &finding.symptom))
            .collect()
    }

    fn note_callers(&mut self) {
        let start = self.main_findings().map(|finding| finding.start.at).min();
        let gauges = self.main_gauges();
        let (mut agents, mut trace_ids) =
            (self.memory.agents.clone(), self.memory.trace_ids.clone());
        for witness in self
            .history
            .witnesses
            .iter()
            .filter(|witness| Some(witness.at) >= start)
        {
            for (name, names, limit) in [
                (&witness.agent, &mut agents, MAX_AGENTS),
                (&witness.trace_id, &mut trace_ids, MAX_TRACES),
            ] {
                let name = name
                    .as_deref()
                    .filter(|&name| names.len() < limit && names.iter().all(|known| known != name));
                names.extend(
                    name.filter(|_| gauges.iter().any(|gauge| gauge.shows(&witness.features)))
                        .map(String::from),
                );
            }
        }
        (self.memory.agents, self.memory.trace_ids) = (agents, trace_ids);
    }

    fn age(&mut self, now: Timestamp) {
        let memory = &self.memory;
        let mut episodes = self.episode_times();
        let mut edges: Vec<_> = episodes
            .iter()
            .flat_map(|time| [time.start, time.end])
            .chain(self.pin())
            .collect();
        edges.extend(
            memory
                .findings
                .iter()
                .flat_map(|finding| [Some(finding.start), finding.quiet_from])
                .flatten(),
        );
        edges.extend(
            memory
                .floors
                .iter()
                .map(|&(_, floor)| floor)
                .chain(memory.rules.iter().filter_map(|rule| rule.retired)),
        );
        edges.sort_unstable();
        edges.dedup();
        episodes.retain(|time| !time.is_empty());
        self.history.age(
            now,
            &Keep {
                window: self.settings.window,
                pin: self.pin(),
                edges: &edges,
                episodes: &episodes,
            },
        );
    }

    /// A place after every span so far, and before any that will come at `now` or later.
    fn position_after_all(&self, now: Timestamp) -> Position {
        let last = self
            .history
            .spans
            .iter()
            .map(|span| span.start)
            .rfind(|start| start.at <= now)
            .unwrap_or_default();
        Position {
            serial: last.serial + 1,
            ..last
        }
    }
}
