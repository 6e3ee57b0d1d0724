//! How grave a tool's evidence is, and which of its turns are worth an event.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::tool::Tool;
use super::{Event, EventKind, Severity};
use crate::drift::{Change, ChangeKind, Closed, Reach, Turn};
use crate::shape::time::Timestamp;

/// The most changes that an incident remembers after they have ended.
const MOST_ENDED: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Incident {
    /// What was last told, with the changes that are open now.
    pub latest: Event,
    peak: Severity,
    /// The probes that have failed during it. One that flaps is news only once.
    failed_probes: BTreeSet<String>,
    /// The changes that it had, and that are no longer open.
    #[serde(default)]
    ended: Vec<Change>,
    /// That of its gravest changes, as last counted.
    #[serde(default)]
    reach: Reach,
}

impl Incident {
    /// Keeps what was told, before it gives way to the changes that are `open` now.
    fn remember(&mut self, open: &[Change], reach: Reach) {
        let told = &self.latest.changes;
        if told.iter().any(|it| it.kind != ChangeKind::Redeclared) {
            self.reach = self.reach.max(reach);
        }
        let is_among = |all: &[Change], change: &Change| all.iter().any(|it| it.is_same(change));
        for change in told.iter().filter(|it| !is_among(open, it)) {
            if !is_among(&self.ended, change) && (open.is_empty() || self.ended.len() < MOST_ENDED)
            {
                // Its evidence is that of the last event, and not of its end.
                self.ended.push(Change {
                    evidence: None,
                    ..change.clone()
                });
            }
        }
    }
}

fn rounded(share: f64) -> f64 {
    (share * 1000.0).round() / 1000.0 + 0.0
}

/// What may have ended an incident.
#[derive(Clone, Copy)]
pub(crate) enum Cause<'a> {
    Traffic(Option<Closed>),
    Probe,
    ProbeRemoved,
    Settings,
    Accepted { by: &'a str },
}

impl Cause<'_> {
    fn in_words(self, last: &Event) -> String {
        let was = |kind| {
            last.changes
                .first()
                .is_some_and(|change| change.kind == kind)
        };
        match self {
            Self::Traffic(Some(Closed::Adopted)) => {
                "it has lasted a day, and is now part of the baseline".into()
            }
            Self::Traffic(Some(Closed::Folded)) => {
                "the keys that changed turned out to be data".into()
            }
            Self::Traffic(Some(Closed::Learned)) => {
                "this came and went on three separate days, so it is now learned as normal".into()
            }
            Self::Traffic(_) if was(ChangeKind::Silent) => "calls are coming again".into(),
            Self::Traffic(_) if was(ChangeKind::Failing) => {
                "calls succeed as often as before".into()
            }
            Self::Traffic(_) => "fresh responses are unchanged".into(),
            Self::Settings => "the settings now allow it".into(),
            Self::Probe if was(ChangeKind::Redeclared) && last.probes.is_empty() => {
                "what was declared is taken back, or is harmless and has lasted a day".into()
            }
            Self::Probe => "its probes pass".into(),
            Self::ProbeRemoved => "the probe that failed was removed".into(),
            Self::Accepted { by } => format!("{by} accepted the change"),
        }
    }
}

impl Tool {
    pub(crate) fn settle_turn(&mut self, turn: Turn, secret: &[u8; 32]) -> Option<Event> {
        self.settle(Cause::Traffic(turn.closed), secret, turn.at)
    }

    /// Settings can end a change, by leaving its path out or making it optional.
    pub(crate) fn settle_settings(&mut self, secret: &[u8; 32], now: Timestamp) -> Option<Event> {
        let told = &self.record.incident.as_ref()?.latest.changes;
        (told.len() != self.changes().len()).then(|| self.settle(Cause::Settings, secret, now))?
    }

    /// Brings the incident in line with the evidence.
    pub(crate) fn settle(
        &mut self,
        cause: Cause,
        secret: &[u8; 32],
        now: Timestamp,
    ) -> Option<Event> {
        self.unsaved.record = true;
        self.monitor
            .set_probe_failing(self.record.probes.has_broken_assertion());
        // A probe's run or a call's own time may be earlier than an event that is already out.
        let now = (self.record.incident.as_ref()).map_or(now, |it| it.latest.at.max(now));
        let changes = self.changes();
        if let Some(incident) = &mut self.record.incident {
            incident.remember(&changes, self.monitor.reach());
        }
        let Some((severity, title)) = self.assess(&changes) else {
            return self.resolve(cause, now).map(Event::bounded);
        };
        let mut incident = self
            .record
            .incident
            .take()
            .unwrap_or_else(|| self.new_incident(secret, now));
        let last = &mut incident.latest;
        let is_told = |change: &Change| last.changes.iter().any(|told| told.is_same(change));
        let has_new_change = changes.iter().any(|change| !is_told(change));
        let failed_before = incident.failed_probes.len();
        incident
            .failed_probes
            .extend(self.record.probes.failing().cloned());
        let kind = match () {
            () if last.sequence == 0 => Some(EventKind::Opened),
            () if severity > last.severity => Some(EventKind::Escalated),
            () if severity < last.severity
                || has_new_change
                || incident.failed_probes.len() > failed_before =>
            {
                Some(EventKind::Updated)
            }
            () => None,
        };
        (last.severity, last.title, last.changes) = (severity, title.into(), changes);
        if incident.peak == Severity::Info && severity > Severity::Info {
            // What pages is dated by its own start, and not by a harmless change before it.
            last.first_seen = now;
        }
        incident.peak = incident.peak.max(severity);
        let event = kind.map(|event| {
            *last = Event {
                event,
                sequence: last.sequence + 1,
                ..self.with_figures(last, now)
            };
            last.clone().bounded()
        });
        self.record.incident = Some(incident);
        event
    }

    /// Ends the incident with an event that sums all of it up.
    fn resolve(&mut self, cause: Cause, now: Timestamp) -> Option<Event> {
        let Incident {
            latest,
            peak,
            mut ended,
            reach,
            ..
        } = self.record.incident.take()?;
        ended.sort_by_key(|change| !change.breaking);
        Some(Event {
            event: EventKind::Resolved,
            sequence: latest.sequence + 1,
            at: now,
            severity: peak,
            probes: self.record.probes.statuses(),
            resolution: Some(cause.in_words(&latest)),
            changes: ended,
            changed_calls: reach.changed_calls,
            share_since: rounded(reach.share()),
            errors: self.monitor.errors_since(latest.first_seen),
            ..latest
        })
    }

    /// The open incident, with the figures of this moment.
    pub(crate) fn incident(&self, now: Timestamp) -> Option<Event> {
        self.record.incident.as_ref().map(|incident| {
            Event {
                changes: self.changes(),
                ..self.with_figures(&incident.latest, now)
            }
            .bounded()
        })
    }

    fn assess(&self, changes: &[Change]) -> Option<(Severity, &'static str)> {
        let probes = &self.record.probes;
        let has = |kind| {
            changes
                .iter()
                .any(|change| change.breaking && change.kind == kind)
        };
        let about_traffic = [ChangeKind::Failing, ChangeKind::Silent];
        let mut drift = changes
            .iter()
            .filter(|change| change.breaking && !about_traffic.contains(&change.kind))
            .peekable();
        let has_drift = drift.peek().is_some();
        // In a partial rollout a probe passes by luck, which takes nothing back.
        let was_confirmed = self
            .record
            .incident
            .as_ref()
            .is_some_and(|incident| incident.latest.severity == Severity::Critical);
        Some(match () {
            () if has_drift && (was_confirmed || probes.has_broken_assertion()) => {
                (Severity::Critical, "known contract assertion failed")
            }
            () if has_drift && self.monitor.is_retired_back() => {
                (Severity::Warning, "a retired shape is back")
            }
            () if drift.any(|change| change.kind != ChangeKind::Redeclared) => {
                (Severity::Warning, "new response variant")
            }
            () if probes.failing().next().is_some() => (Severity::Warning, "probe failed"),
            () if has_drift => (Severity::Warning, "tool declaration changed"),
            () if changes
                .iter()
                .any(|it| it.kind == ChangeKind::Failing && it.was.is_none()) =>
            {
                (Severity::Warning, "no call has succeeded")
            }
            () if has(ChangeKind::Failing) => (Severity::Warning, "error rate jumped"),
            () if has(ChangeKind::Silent) => (Severity::Warning, "tool went silent"),
            () if changes.is_empty() => return None,
            () if changes
                .iter()
                .all(|change| change.kind == ChangeKind::Redeclared) =>
            {
                (Severity::Info, "tool declaration changed")
            }
            () if changes.iter().all(|change| change.kind.is_addition()) => {
                (Severity::Info, "new fields")
            }
            () => (Severity::Info, "responses look different"),
        })
    }

    fn new_incident(&mut self, secret: &[u8; 32], now: Timestamp) -> Incident {
        self.record.incidents += 1;
        let name = format!("{}\n{now}\n{}", self.key, self.record.incidents);
        let id = blake3::keyed_hash(secret, name.as_bytes()).to_hex()[..12].to_owned();
        let (tool, env) = (self.key.tool.to_string(), self.key.env.to_string());
        let latest = Event {
            id,
            tool,
            env,
            first_seen: now,
            ..Event::default()
        };
        Incident {
            latest,
            peak: Severity::Info,
            failed_probes: BTreeSet::new(),
            ended: Vec::new(),
            reach: Reach::default(),
        }
    }

    fn with_figures(&self, event: &Event, now: Timestamp) -> Event {
        let figures = self.monitor.figures(now);
        let is_failing = event
            .changes
            .iter()
            .any(|change| change.kind == ChangeKind::Failing);
        let first_seen = figures.first_seen.unwrap_or(now).min(event.first_seen);
        let settings = self.monitor.settings();
        Event {
            at: now,
            first_seen,
            share_since: rounded(figures.share_since),
            errors: self.monitor.errors_since(first_seen),
            owner: settings.owner.clone(),
            runbook: settings.runbook.clone(),
            baseline_share: rounded(figures.baseline_share),
            window_share: rounded(figures.window_share),
            changed_calls: figures.changed_calls,
            status: if is_failing { "error" } else { "success" }.into(),
            error_rate: rounded(figures.error_rate),
            latency_delta: figures.latency_delta.map(rounded),
            diff: figures.diff,
            probes: self.record.probes.statuses(),
            agents: figures.agents,
            trace_ids: figures.trace_ids,
            ..event.clone()
        }
    }
}
