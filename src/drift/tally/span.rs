//! The calls of one stretch of time, summed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Counts, Latencies};
use crate::time::Timestamp;

/// Where a span starts. Calls can share a timestamp, so their order of arrival breaks ties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub at: Timestamp,
    /// 0 until a history takes the span in.
    pub serial: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub start: Position,
    pub last: Timestamp,
    pub calls: u32,
    /// The longest pause between two of its calls, in seconds.
    pub longest_gap: u32,
    /// Its first response was unusual, so a change may have begun exactly here.
    pub starts_unusual: bool,
    pub counts: Counts,
    pub latencies: Latencies,
}

impl Span {
    /// Whether both spans lie in one minute, hour or other period, and their sum can be counted.
    pub fn can_absorb(&self, later: &Self, period: Duration) -> bool {
        let end = self.start.at.floor(period) + period;
        later.last < end
            && later.start.at >= self.start.at
            && self.calls.saturating_add(later.calls) < u32::MAX / 4
    }

    pub fn absorb(&mut self, later: &Self) {
        self.longest_gap = self
            .longest_gap
            .max(later.longest_gap)
            .max(self.gap_to(later.start.at));
        self.last = self.last.max(later.last);
        self.calls += later.calls;
        self.counts.add(&later.counts);
        self.latencies.add(&later.latencies);
    }

    /// The seconds from its last call to `time`.
    pub fn gap_to(&self, time: Timestamp) -> u32 {
        u32::try_from((time.millis().saturating_sub(self.last.millis()) / 1000).max(0))
            .unwrap_or(u32::MAX)
    }
}
