//! Everything that is known of one tool, and how it is stored.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Decision;
use super::lifecycle::Incident;
use super::probes::Probes;
use crate::drift::{Change, DamagedError, Memory, Monitor, Settings, ToolKey};
use crate::shape::time::{DAY, Timestamp, WEEK};

pub struct Watch {
    pub key: ToolKey,
    pub monitor: Monitor,
    pub record: Record,
    /// How long the engine had listened when this tool's last call came.
    pub heard: Duration,
    /// It has calls that were not judged yet.
    pub is_waiting: bool,
    pub unsaved: Unsaved,
    /// Spares the store a record that has not changed.
    saved_record: blake3::Hash,
}

#[derive(Default)]
pub struct Unsaved {
    pub history: bool,
    pub record: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub incident: Option<Incident>,
    /// How many incidents it has had, which keeps their ids apart.
    pub incidents: u64,
    pub probes: Probes,
    pub decisions: Vec<Decision>,
}

/// JSON with defaults, so that a later release can add to it with no migration.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    drift: Memory,
    record: Record,
}

impl Watch {
    pub fn new(key: ToolKey, settings: &Settings, heard: Duration) -> Self {
        Self::of(key, Monitor::default(), Record::default(), settings, heard)
    }

    pub fn restore(
        key: ToolKey,
        history: Option<&[u8]>,
        record: Option<&[u8]>,
        settings: &Settings,
        heard: Duration,
    ) -> Result<Self, DamagedError> {
        let Stored { drift, record } = record
            .map(serde_json::from_slice)
            .transpose()?
            .unwrap_or_default();
        Ok(Self::of(
            key,
            Monitor::restore(history, drift)?,
            record,
            settings,
            heard,
        ))
    }

    fn of(
        key: ToolKey,
        mut monitor: Monitor,
        record: Record,
        settings: &Settings,
        heard: Duration,
    ) -> Self {
        monitor.configure(&key, settings);
        settings.roster.admit(&key, usize::MAX);
        let saved_record = blake3::hash(&encode(&monitor.memory, &record));
        Self {
            key,
            monitor,
            record,
            heard,
            is_waiting: false,
            unsaved: Unsaved::default(),
            saved_record,
        }
    }

    pub fn encode_record(&self) -> Vec<u8> {
        encode(&self.monitor.memory, &self.record)
    }

    /// The record, if it differs from the one taken last.
    pub fn take_record(&mut self) -> Option<Vec<u8>> {
        let record = std::mem::take(&mut self.unsaved.record).then(|| self.encode_record())?;
        let hash = blake3::hash(&record);
        (std::mem::replace(&mut self.saved_record, hash) != hash).then_some(record)
    }

    /// What traffic and probes show, the gravest changes first.
    pub fn changes(&self) -> Vec<Change> {
        self.record.probes.join(self.monitor.changes().cloned())
    }

    /// Whether the tool is so long gone that its name can go. The engine must itself have
    /// listened for a day, so a wrong clock drops nothing.
    pub fn is_abandoned(&self, listened: Duration, now: Timestamp) -> bool {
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

fn encode(drift: &Memory, record: &Record) -> Vec<u8> {
    let stored = Stored {
        drift: drift.clone(),
        record: record.clone(),
    };
    serde_json::to_vec(&stored).expect("a record is plain data")
}
