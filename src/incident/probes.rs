//! What a tool's probes last found, and which of the changes that they report were allowed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Accepted, ProbeOutcome, ProbeStatus, Upgrade, Verdict};
use crate::drift::Change;
use crate::shape::time::{DAY, Timestamp};

/// One lost connection is the network's fault.
const UNREACHABLE_RUNS: u32 = 2;
const MAX_ALLOWED: usize = 500;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Probes {
    latest: BTreeMap<String, Latest>,
    /// Changes to an MCP server's declarations that a person accepted or a day adopted.
    pub allowed: Vec<Accepted>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Latest {
    status: ProbeStatus,
    /// Its last answer broke an assertion. Getting no answer does not clear that.
    is_broken: bool,
    unreachable_runs: u32,
    /// Each with the time that it was first reported.
    declared: Vec<(Change, Timestamp)>,
}

fn is_same(a: &Change, b: &Change) -> bool {
    (&a.path, &a.now) == (&b.path, &b.now)
}

impl Probes {
    pub(crate) fn record(
        &mut self,
        Verdict {
            status, declared, ..
        }: Verdict,
    ) {
        let last = self.latest.get(&status.name);
        let (is_broken, unreachable_runs) = match status.outcome {
            ProbeOutcome::Unreachable => last.map_or((false, 1), |last| {
                (last.is_broken, last.unreachable_runs.saturating_add(1))
            }),
            outcome => (outcome == ProbeOutcome::Failed, 0),
        };
        let dated = |change: Change| {
            let known = last.and_then(|last| {
                last.declared
                    .iter()
                    .find(|(known, _)| is_same(known, &change))
            });
            (change, known.map_or(status.at, |&(_, since)| since))
        };
        let declared = declared.into_iter().map(dated).collect();
        let now = status.at;
        self.latest.insert(
            status.name.clone(),
            Latest {
                status,
                is_broken,
                unreachable_runs,
                declared,
            },
        );
        self.adopt(now);
    }

    /// Allows the harmless changes that have lasted a day. Returns whether any was open.
    pub(crate) fn adopt(&mut self, now: Timestamp) -> bool {
        let is_adopted =
            |(change, since): &&(Change, Timestamp)| !change.breaking && now.since(*since) >= DAY;
        let adopted: Vec<_> = self
            .open_declarations()
            .filter(is_adopted)
            .map(|(change, _)| change.clone())
            .collect();
        let has_any = !adopted.is_empty();
        for latest in self.latest.values_mut() {
            (latest.declared).retain(|dated| !(Upgrade::is(&dated.0) && is_adopted(&dated)));
        }
        self.allow(
            adopted.into_iter().filter(|it| !Upgrade::is(it)),
            "shapewatch",
            now,
        );
        has_any
    }

    /// Whether any was forgotten.
    pub(crate) fn retain(&mut self, is_kept: impl Fn(&str) -> bool) -> bool {
        let is_gone = |name: &String, it: &mut Latest| !it.status.is_overheard() && !is_kept(name);
        self.latest.extract_if(.., is_gone).count() > 0
    }

    pub(crate) fn allow(
        &mut self,
        changes: impl IntoIterator<Item = Change>,
        by: &str,
        at: Timestamp,
    ) {
        let accepted = |change| Accepted {
            change,
            at,
            by: by.into(),
            retired: false,
            old_last_seen: None,
        };
        self.allowed.extend(changes.into_iter().map(accepted));
        self.allowed
            .drain(..self.allowed.len().saturating_sub(MAX_ALLOWED));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.latest.values().all(|it| it.status.is_overheard())
    }

    pub(crate) fn statuses(&self) -> Vec<ProbeStatus> {
        self.latest
            .values()
            .map(|latest| latest.status.clone())
            .filter(|status| !status.is_overheard())
            .collect()
    }

    /// The MCP servers that were heard to declare something of this tool.
    pub(crate) fn servers(&self) -> impl Iterator<Item = &str> {
        self.latest.values().filter_map(|it| it.status.server())
    }

    pub(crate) fn has_broken_assertion(&self) -> bool {
        self.latest.values().any(|latest| latest.is_broken)
    }

    /// The names of the probes that hold an incident open.
    pub(crate) fn failing(&self) -> impl Iterator<Item = &String> {
        let failing = self
            .latest
            .values()
            .filter(|latest| latest.is_broken || latest.unreachable_runs >= UNREACHABLE_RUNS);
        failing.map(|latest| &latest.status.name)
    }

    /// `traffic` with the declared changes: after its breaking ones, in the order that they came.
    pub(crate) fn join(&self, traffic: impl Iterator<Item = Change>) -> Vec<Change> {
        let (breaking, harmless): (Vec<_>, Vec<_>) = traffic.partition(|change| change.breaking);
        let (upgrades, declared) = self.changes().into_iter().partition(Upgrade::is);
        let mut changes = [breaking, declared, harmless].concat();
        if !changes.is_empty() {
            changes.extend::<Vec<_>>(upgrades);
        }
        changes
    }

    /// Two probes of one server report the same changes, which are listed once.
    pub(crate) fn changes(&self) -> Vec<Change> {
        let mut changes: Vec<Change> = Vec::new();
        for (change, _) in self.open_declarations() {
            if !changes.iter().any(|known| is_same(known, change)) {
                changes.push(change.clone());
            }
        }
        changes
    }

    fn open_declarations(&self) -> impl Iterator<Item = &(Change, Timestamp)> {
        let declared = self.latest.values().flat_map(|latest| &latest.declared);
        declared.filter(|(change, _)| {
            !self
                .allowed
                .iter()
                .any(|allowed| is_same(&allowed.change, change))
        })
    }
}
