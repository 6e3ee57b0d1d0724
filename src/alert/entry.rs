//! One event on its way to one sink: a row of the outbox.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Alert;
use crate::incident::{Event, EventKind};
use crate::shape::time::{SECOND, Timestamp};

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Sent,
    /// Sent as part of a digest.
    Digested,
    /// Overtaken by a later event while it was held back.
    Skipped,
    /// The service refused it for good.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub sink: String,
    pub event: Event,
    /// 0 for the event itself, then 1, 2, ... for its reminders.
    pub reminder: u32,
    pub state: State,
    /// When it was queued, last tried or skipped.
    pub at: Timestamp,
    pub attempts: u32,
    /// Why the last attempt failed, or why it was skipped.
    pub note: Option<String>,
}

/// How delivery to one sink stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SinkStatus {
    pub name: String,
    /// `webhook`, `email` and so on.
    pub kind: String,
    /// Alerts that wait for a retry, for a digest, or for a silence or flapping to end.
    pub pending: u64,
    pub pending_since: Option<Timestamp>,
    pub last_delivered: Option<Timestamp>,
    /// Why alerts are not getting through.
    pub error: Option<String>,
}

impl Entry {
    pub fn new(sink: &str, event: Event) -> Self {
        Self {
            sink: sink.into(),
            at: event.at,
            event,
            reminder: 0,
            state: State::Pending,
            attempts: 0,
            note: None,
        }
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.state == State::Pending
    }

    pub(crate) fn is_delivered(&self) -> bool {
        matches!(self.state, State::Sent | State::Digested)
    }

    /// The sink may have it: an attempt that timed out can still have arrived.
    pub(crate) fn was_tried(&self) -> bool {
        self.attempts > 0
    }

    pub(crate) fn resolves(&self) -> bool {
        self.event.event == EventKind::Resolved
    }

    pub(super) fn carries(&self, alert: &Alert) -> bool {
        self.event.id == alert.event.id
            && (self.event.sequence, self.reminder) == (alert.event.sequence, alert.reminder)
    }

    pub(super) fn is_due(&self, now: Timestamp) -> bool {
        !self.was_tried() || elapsed(self.at, now) >= backoff(self.attempts)
    }
}

/// How long a wait that began at `start` has lasted. It counts in both directions, so that a clock
/// that is set back cannot make a wait last more than twice its length.
pub(super) fn elapsed(start: Timestamp, now: Timestamp) -> Duration {
    now.since(start).max(start.since(now))
}

/// The wait after so many failures in a row: 1 s, 2 s, 4 s and so on.
pub(super) fn backoff(failures: u32) -> Duration {
    (SECOND * 2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_BACKOFF)
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
