//! Notices a steadily busy tool that has stopped being called: a broken hook looks like health.

use std::time::Duration;

use super::Monitor;
use crate::drift::judge::{Finding, Sign, Symptom};
use crate::drift::tally::Position;
use crate::drift::{Change, ChangeKind};
use crate::shape::Path;
use crate::shape::time::{HOUR, MINUTE, Timestamp};

/// Silence is news when it is this many times the longest gap in the baseline.
const TIMES_LONGEST_GAP: u32 = 6;
const LEAST_SILENCE: Duration = MINUTE.saturating_mul(30);
/// A tool is steadily busy with a call this often on average, known over a night and a day.
const BUSY_GAP: Duration = MINUTE.saturating_mul(5);
const LEAST_BASELINE: Duration = HOUR.saturating_mul(23);

/// Whether so many calls over the time that a tool is `known` for make it steadily busy.
pub fn is_busy(calls: u64, known: Duration) -> bool {
    known >= LEAST_BASELINE && known.as_secs() <= calls * BUSY_GAP.as_secs()
}

impl Monitor {
    /// Whether silence has just become a change. `listened` is how long calls could have come.
    pub fn listen(&mut self, listened: Duration, now: Timestamp) -> bool {
        if listened < LEAST_SILENCE || !self.settings.alert_on_silence || self.strict {
            return false;
        }
        let spans = &self.history.spans;
        let (Some(first), Some(last)) = (spans.first(), self.last_call()) else {
            return false;
        };
        let calls: u64 = spans.iter().map(|span| u64::from(span.calls)).sum();
        let known = last.since(first.start.at);
        let between = spans
            .windows(2)
            .map(|pair| pair[0].gap_to(pair[1].start.at));
        let longest_gap = Duration::from_secs(
            between
                .chain(spans.iter().map(|span| span.longest_gap))
                .max()
                .unwrap_or(0)
                .into(),
        );
        let silence = now.since(last).min(listened);

        let start = self.position_after_all(now);
        let symptom = Symptom {
            path: Path::root(),
            sign: Sign::Silent,
        };
        let is_accepted = self
            .memory
            .floors
            .iter()
            .any(|(settled, floor)| *settled == symptom && floor.at >= start.at);
        if !is_busy(calls, known)
            || is_accepted
            || silence < LEAST_SILENCE.max(longest_gap * TIMES_LONGEST_GAP)
        {
            return false;
        }
        let in_words = |time: Duration| {
            humantime::format_duration(Duration::from_secs(time.as_secs().max(1))).to_string()
        };
        let change = Change::new(ChangeKind::Silent, Path::root()).from_to(
            in_words(longest_gap),
            in_words(MINUTE * (silence.as_secs() / 60) as u32),
        );
        let start = Position { at: last, ..start };
        let is_new = self.open_findings(vec![Finding {
            symptom,
            start,
            change,
            quiet_from: None,
        }]);
        if is_new {
            self.retell(now);
        }
        is_new
    }
}
