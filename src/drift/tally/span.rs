//! The calls of one stretch of time, summed.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Counts, Latencies};
use crate::shape::time::{DAY, HOUR, MINUTE, Timestamp};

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
    /// How long a span that ends at `last` may be: the older, the longer.
    pub fn period(last: Timestamp, now: Timestamp, window: Duration) -> Duration {
        let periods = [
            (DAY + HOUR, 12 * HOUR),
            (2 * HOUR, HOUR),
            (window + MINUTE, 10 * MINUTE),
        ];
        let old_enough = periods.into_iter().find(|&(age, _)| last + age < now);
        old_enough.map_or(MINUTE, |(_, period)| period)
    }

    /// The longest period that holds `at` and is wholly old enough to be one span.
    pub fn period_around(at: Timestamp, now: Timestamp, window: Duration) -> Range<Timestamp> {
        let around = |period| at.floor(period)..at.floor(period) + period;
        let is_old_enough =
            |&period: &Duration| Self::period(around(period).end, now, window) >= period;
        around(
            [12 * HOUR, HOUR, 10 * MINUTE]
                .into_iter()
                .find(is_old_enough)
                .unwrap_or(MINUTE),
        )
    }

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

    /// About what share of its calls came after `time`, if that cuts it in two. Otherwise 1.
    pub fn share_after(&self, time: Timestamp) -> f64 {
        if !(self.start.at..self.last).contains(&time) {
            return 1.0;
        }
        let (calls, part) = (
            f64::from(self.calls),
            self.last
                .since(time)
                .div_duration_f64(self.last.since(self.start.at)),
        );
        (part * (calls - 1.0)).ceil() / calls
    }

    /// The seconds from its last call to `time`.
    pub fn gap_to(&self, time: Timestamp) -> u32 {
        u32::try_from((time.millis().saturating_sub(self.last.millis()) / 1000).max(0))
            .unwrap_or(u32::MAX)
    }
}
