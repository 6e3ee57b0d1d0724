//! Everything that is known of one tool, and how it is stored.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Decision;
use super::groups::Onset;
use super::lifecycle::Incident;
use super::memory::Presence;
use super::probes::Probes;
use crate::drift::{
    Change, DamagedError, DataPlaces, Findings, Monitor, ReleasedMemory, Settings, ToolKey,
};
use crate::shape::route;
use crate::shape::time::{DAY, Timestamp, WEEK};

pub(crate) struct Tool {
    pub key: ToolKey,
    pub monitor: Monitor,
    pub record: Record,
    /// How long the engine had listened when this tool's last call came.
    pub heard: Duration,
    pub unsaved: Unsaved,
    pub presence: Presence,
    /// Spares the store a record that has not changed.
    saved_record: blake3::Hash,
}

#[derive(Default)]
pub(crate) struct Unsaved {
    pub history: bool,
    pub record: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub incident: Option<Incident>,
    /// How many incidents it has had, which keeps their ids apart.
    pub incidents: u64,
    pub onset: Option<Onset>,
    pub probes: Probes,
    pub decisions: Vec<Decision>,
    /// Set if it is named after its route, so that traffic may rename it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<DataPlaces>,
}

/// JSON with defaults, so that a later release can add to it with no migration.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    findings: Findings,
    /// What release 0.1 kept in the place of `findings`.
    #[serde(skip_serializing)]
    drift: Option<ReleasedMemory>,
    record: Record,
}

impl Tool {
    pub(crate) fn new(key: ToolKey, settings: &Settings, heard: Duration) -> Self {
        Self::of(key, Monitor::default(), Record::default(), settings, heard)
    }

    pub(crate) fn restore(
        key: ToolKey,
        history: Option<&[u8]>,
        record: Option<&[u8]>,
        settings: &Settings,
        heard: Duration,
    ) -> Result<Self, DamagedError> {
        let Stored {
            findings,
            drift,
            record,
        } = record
            .map(serde_json::from_slice)
            .transpose()?
            .unwrap_or_default();
        let (monitor, was_migrated) = Monitor::restore(history, findings, drift)?;
        let mut tool = Self::of(key, monitor, record, settings, heard);
        if was_migrated {
            // The two parts only make sense in one format, so both are saved together.
            tool.mark_unsaved();
            tool.record.route = route::could_have_named(&tool.key.tool).then_some(0);
        }
        Ok(tool)
    }

    pub(crate) fn mark_unsaved(&mut self) {
        (self.unsaved.history, self.unsaved.record) = (true, true);
        self.saved_record = blake3::hash(&[]);
    }

    fn of(
        key: ToolKey,
        mut monitor: Monitor,
        record: Record,
        settings: &Settings,
        heard: Duration,
    ) -> Self {
        let has_erased = monitor.configure(&key, settings);
        monitor.set_probe_failing(record.probes.has_broken_assertion());
        let saved_record = blake3::hash(&encode(&monitor.findings, &record));
        let mut tool = Self {
            key,
            monitor,
            record,
            heard,
            unsaved: Unsaved::default(),
            presence: Presence::default(),
            saved_record,
        };
        if has_erased {
            tool.mark_unsaved();
        }
        tool
    }

    pub(crate) fn encode_record(&self) -> Vec<u8> {
        encode(&self.monitor.findings, &self.record)
    }

    /// The record, if it differs from the one taken last.
    pub(crate) fn take_record(&mut self) -> Option<Vec<u8>> {
        let record = std::mem::take(&mut self.unsaved.record).then(|| self.encode_record())?;
        let hash = blake3::hash(&record);
        (std::mem::replace(&mut self.saved_record, hash) != hash).then_some(record)
    }

    /// What traffic and probes show, the gravest changes first.
    pub(crate) fn changes(&self) -> Vec<Change> {
        self.record.probes.join(self.monitor.changes().into_iter())
    }

    /// Whether the tool is so long gone that its name can go. The engine must itself have
    /// listened for a day, so a wrong clock drops nothing.
    pub(crate) fn is_abandoned(&self, listened: Duration, now: Timestamp) -> bool {
        let Record {
            incident,
            probes,
            decisions,
            ..
        } = &self.record;
        let patience = if self.monitor.is_learning() {
            2 * WEEK
        } else {
            13 * WEEK
        };
        let is_gone = |last| now.since(last) >= patience && listened - self.heard >= DAY;
        incident.is_none()
            && probes.is_empty()
            && decisions.is_empty()
            && self.monitor.last_call().is_none_or(is_gone)
    }
}

fn encode(findings: &Findings, record: &Record) -> Vec<u8> {
    let stored = Stored {
        findings: findings.clone(),
        drift: None,
        record: record.clone(),
    };
    serde_json::to_vec(&stored).expect("a record is plain data")
}
