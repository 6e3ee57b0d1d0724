//! One tool's latest calls, kept one by one until they are summed.
//!
//! Summing late lets calls that are already old go straight into the long spans that they would
//! end up in, which is most of them in a recording or a backfill.

use std::ops::Range;
use std::time::Duration;

use super::outcomes::Outcomes;
use super::pending::Pending;
use crate::drift::tally::{FeatureId, Position, Span};
use crate::shape::time::Timestamp;

pub const MAX_CALLS: usize = 4096;
const MAX_FEATURES: usize = 64 * MAX_CALLS;
/// In one period of one take. A tool whose every response is new would open a span for each.
const MAX_UNUSUAL_STARTS: u32 = 128;

pub struct Call {
    pub at: Timestamp,
    pub latency_ms: Option<f32>,
    pub outcome: Option<u8>,
    pub starts_unusual: bool,
}

#[derive(Default)]
pub struct Log {
    /// Each with the place of its own features, those beyond its outcome's.
    calls: Vec<(Call, Range<u32>)>,
    features: Vec<FeatureId>,
    now: Timestamp,
    period: Range<Timestamp>,
    unusual_starts: u32,
}

impl Log {
    /// Whether it is now full.
    #[inline]
    pub fn push(&mut self, call: Call, features: &[FeatureId], now: Timestamp) -> bool {
        let start = self.features.len() as u32;
        if !features.is_empty() {
            self.features.extend_from_slice(features);
        }
        self.calls.push((call, start..self.features.len() as u32));
        self.now = now;
        self.calls.len() >= MAX_CALLS || self.features.len() >= MAX_FEATURES
    }

    /// Empties the log into spans.
    pub fn sum(&mut self, outcomes: &mut Outcomes, pending: &mut Pending, window: Duration) {
        self.calls.sort_by_key(|(call, _)| call.at);
        let mut open: Option<Span> = None;
        for (call, features) in self.calls.drain(..) {
            let Call {
                at,
                latency_ms,
                outcome,
                starts_unusual,
            } = call;
            let is_new_period = !self.period.contains(&at);
            if is_new_period || starts_unusual && self.unusual_starts < MAX_UNUSUAL_STARTS {
                open.take()
                    .into_iter()
                    .for_each(|span| close(span, outcomes, pending));
                self.unusual_starts = if is_new_period {
                    0
                } else {
                    self.unusual_starts + 1
                };
                self.period = Span::period_around(at, self.now, window);
            }
            let start = Position { at, serial: 0 };
            let span = open.get_or_insert_with(|| Span {
                start,
                last: at,
                starts_unusual,
                ..Span::default()
            });
            span.longest_gap = span.longest_gap.max(span.gap_to(at));
            (span.last, span.calls) = (at, span.calls + 1);
            latency_ms
                .into_iter()
                .for_each(|latency| span.latencies.record(latency));
            outcome
                .into_iter()
                .for_each(|outcome| outcomes.count(outcome));
            for &id in &self.features[features.start as usize..features.end as usize] {
                pending.add(id, 1);
            }
        }
        open.into_iter()
            .for_each(|span| close(span, outcomes, pending));
        self.features.clear();
    }

    /// Starts a new take, and gives back what one large batch made it grow by.
    pub fn reset(&mut self) {
        self.period = Range::default();
        self.calls.shrink_to(64);
        self.features.shrink_to(256);
    }
}

fn close(span: Span, outcomes: &mut Outcomes, pending: &mut Pending) {
    outcomes.move_counts_to(pending);
    pending.close_span(span);
}
