//! Drills: whether, and how fast, monitoring follows an injected change.
//!
//! The real engine never sees an injected call. A drill feeds a copy of it, which starts from the
//! real baselines and is thrown away at the end.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::experiment::Experiment;
use crate::alert::Entry;
use crate::drift::ChangeKind;
use crate::incident::{Event, EventKind, ProbeOutcome, ProbeStatus};
use crate::shape::time::Timestamp;

/// What a drill has led to so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    detected: Option<Timestamp>,
    /// The probes of the drilled tools, each with its first failure, or else its latest run.
    pub probes: BTreeMap<String, Option<ProbeStatus>>,
    /// The latest figures of each incident, by its id.
    pub incidents: BTreeMap<String, Event>,
    /// Tools whose real incident a drill could not be told from.
    pub occupied: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DrillReport {
    /// Every step that was expected has followed.
    pub passed: bool,
    pub steps: Vec<DrillStep>,
    pub incidents: Vec<Event>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DrillStep {
    pub what: String,
    /// False if nothing is set up that could follow.
    pub expected: bool,
    pub followed: bool,
    /// Since the drill started.
    pub after_secs: Option<f64>,
    pub note: String,
}

impl Progress {
    /// Takes in an event of the drill's engine, and returns it as it is to be announced.
    pub(crate) fn adopt(&mut self, drill: &str, event: Event) -> Event {
        let id = blake3::hash(format!("{drill} {}", event.id).as_bytes()).to_hex();
        let event = Event {
            id: id[..event.id.len().min(id.len())].into(),
            drill: true,
            ..event
        };
        if event
            .changes
            .iter()
            .any(|it| it.kind != ChangeKind::Redeclared)
        {
            self.detected.get_or_insert(event.at);
        }
        self.incidents.insert(event.id.clone(), event.clone());
        event
    }

    pub(crate) fn note_probe(&mut self, status: &ProbeStatus) {
        let known = self.probes.entry(status.name.clone()).or_default();
        if known
            .as_ref()
            .is_none_or(|it| it.outcome != ProbeOutcome::Failed)
        {
            *known = Some(status.clone());
        }
    }

    /// The events that end its open incidents.
    pub(crate) fn resolutions(&self, now: Timestamp) -> Vec<Event> {
        let open = self
            .incidents
            .values()
            .filter(|it| it.event != EventKind::Resolved);
        let resolve = |event: &Event| Event {
            event: EventKind::Resolved,
            sequence: event.sequence + 1,
            at: now,
            resolution: Some("the drill ended".into()),
            ..event.clone()
        };
        open.map(resolve).collect()
    }

    /// `alerts` are the outbox's entries for its incidents. `has_sinks` says whether any takes drills.
    pub(crate) fn report(
        &self,
        drill: &Experiment,
        injected: Option<Timestamp>,
        alerts: &[Entry],
        has_sinks: bool,
    ) -> DrillReport {
        let step = |what: &str, expected, at: Option<Timestamp>, otherwise: &str| DrillStep {
            what: what.into(),
            expected,
            followed: at.is_some(),
            after_secs: at.map(|it| it.since(drill.started).as_millis() as f64 / 1000.0),
            note: if at.is_some() {
                String::new()
            } else {
                otherwise.into()
            },
        };
        let undetected = match self.occupied.first() {
            Some(tool) => format!("{tool} has a real incident open, so it was left out"),
            None => "detection needs a baseline, and five changed responses".into(),
        };
        let mut steps = vec![
            step(
                "injection",
                true,
                injected,
                "no call through a proxy or an opted-in hook was changed",
            ),
            step("incident", true, self.detected, &undetected),
        ];

        let runs = || self.probes.values().flatten();
        let failed = runs()
            .filter(|it| it.outcome == ProbeOutcome::Failed)
            .map(|it| it.at)
            .min();
        let unfailed = match runs().next() {
            _ if self.probes.is_empty() => "the tool has no probe".into(),
            None => "no probe has run".into(),
            Some(run) if run.outcome == ProbeOutcome::Passed => {
                format!("{} passed in spite of the change", run.name)
            }
            Some(run) => format!("{} got no answer", run.name),
        };
        steps.push(step("probe", !self.probes.is_empty(), failed, &unfailed));

        let alerts = || alerts.iter().filter(|it| !it.resolves());
        for sink in alerts().map(|it| &it.sink).collect::<BTreeSet<_>>() {
            let entries = || alerts().filter(|it| it.sink == *sink);
            let delivered = entries()
                .filter(|it| it.is_delivered())
                .map(|it| it.at)
                .min();
            let note = entries()
                .find_map(|it| it.note.as_deref())
                .unwrap_or("not delivered yet");
            steps.push(step(&format!("alert to {sink}"), true, delivered, note));
        }
        if alerts().next().is_none() {
            let note = if has_sinks {
                "nothing came up that a sink's rules take"
            } else {
                "no sink has `drills: true`"
            };
            steps.push(step("alert", has_sinks, None, note));
        }
        DrillReport {
            passed: steps.iter().all(|it| it.followed || !it.expected),
            steps,
            incidents: self.incidents.values().cloned().collect(),
        }
    }
}
