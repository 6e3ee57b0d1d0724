//! Rolls old spans into longer ones and lets the oldest go, so that a history levels off.

use std::ops::Range;
use std::time::Duration;

use super::History;
use crate::drift::tally::{Position, Span};
use crate::shape::time::{DAY, HOUR, Timestamp, WEEK};

/// Week-old spans go only once newer ones make a baseline of this many responses over a day.
/// So a quiet tool, a week of downtime and a clock that jumps all leave something to judge by.
const LEAST_BASELINE: u64 = 200;
const UNUSUAL_STARTS: usize = 16;
const OLD_WITNESSES: usize = 40;

/// What aging must leave as it is.
pub struct Keep<'a> {
    /// How far back the minutes stay apart.
    pub window: Duration,
    /// Nothing before this expires: it is what an open warning was judged against.
    pub pin: Option<Position>,
    /// Places where a span must go on starting.
    pub edges: &'a [Position],
    /// Times that are no baseline, and so cannot replace an older one.
    pub episodes: &'a [Range<Position>],
}

impl History {
    pub fn age(&mut self, now: Timestamp, keep: &Keep) {
        self.roll_up(now, keep);
        let emptied_a_feature = self.expire(now, keep);
        let mut spare = self.witnesses.len().saturating_sub(OLD_WITNESSES);
        self.witnesses.retain(|witness| {
            let goes = spare > 0 && witness.at + 2 * HOUR < now;
            spare -= usize::from(goes);
            !goes
        });
        if self.learn_maps() || emptied_a_feature || self.has_grown() {
            self.rebuild();
        }
    }

    fn roll_up(&mut self, now: Timestamp, keep: &Keep) {
        let unusual = self
            .spans
            .iter_mut()
            .rev()
            .filter(|span| span.starts_unusual);
        for (newer, span) in unusual.enumerate() {
            span.starts_unusual = newer < UNUSUAL_STARTS && span.last + DAY > now;
        }
        self.spans.dedup_by(|later: &mut Span, earlier| {
            let period = Span::period(later.last, now, keep.window);
            let is_edge = || {
                keep.edges
                    .iter()
                    .any(|&edge| earlier.start < edge && edge <= later.start)
            };
            let joins = !later.starts_unusual && earlier.can_absorb(later, period) && !is_edge();
            if joins {
                earlier.absorb(later);
                earlier.counts.shrink();
            }
            joins
        });
    }

    /// Whether some feature is now counted nowhere.
    fn expire(&mut self, now: Timestamp, keep: &Keep) -> bool {
        let horizon = now - WEEK;
        let is_pinned = |span: &Span| keep.pin.is_some_and(|pin| span.start < pin);
        let oldest = self.spans.iter().find(|span| !is_pinned(span));
        if oldest.is_none_or(|oldest| oldest.last >= horizon) {
            return false;
        }
        let newest = self.last_call().unwrap_or(now).min(now);
        let mut responses = 0;
        let oldest_needed = self.spans.iter().rev().find(|span| {
            if !keep
                .episodes
                .iter()
                .any(|episode| episode.contains(&span.start))
            {
                responses += self.responses(*span);
            }
            responses >= LEAST_BASELINE && span.last + DAY <= newest
        });
        // A tool that only ever fails, or is seldom called, must level off too.
        let needed_from = oldest_needed.map_or(newest - 13 * WEEK, |span| span.start.at);
        let unused = |total: &[u64]| total.iter().filter(|&&count| count == 0).count();
        let unused_before = unused(&self.total);
        for span in self.spans.extract_if(.., |span| {
            span.last < horizon.min(needed_from) && !is_pinned(span)
        }) {
            span.counts.subtract_from(&mut self.total);
        }
        unused(&self.total) > unused_before
    }
}
