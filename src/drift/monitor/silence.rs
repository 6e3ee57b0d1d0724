//! Notices a steadily busy tool that has stopped being called: a broken hook looks like health.

use std::time::Duration;

use super::open::Open;
use super::{Closed, Monitor, Turn};
use crate::drift::history::is_busy;
use crate::drift::symptom::Symptom;
use crate::drift::thresholds::{LEAST_SILENCE, TIMES_LONGEST_GAP};
use crate::drift::{Change, ChangeKind};
use crate::shape::time::{MINUTE, Timestamp};
use crate::shape::{Path, ROOT};

pub(super) fn in_words(time: Duration) -> String {
    humantime::format_duration(Duration::from_secs(time.as_secs().max(1))).to_string()
}

impl Monitor {
    /// How long a silence must last to be a change. `None` if none would be.
    pub(super) fn silence_limit(&self) -> Option<Duration> {
        let periods = self.known.timeline.all();
        let known = self.known.clock.since(periods.first()?.from);
        let is_busy = is_busy(periods.iter().map(|period| period.calls).sum(), known);
        let limit = LEAST_SILENCE.max(self.known.rhythm.longest_gap() * TIMES_LONGEST_GAP);
        (is_busy && self.settings.alert_on_silence && !self.is_strict).then_some(limit)
    }

    /// How long it has been silent, if that is news. `listened` is how long calls could have come.
    pub(crate) fn odd_silence(&self, listened: Duration, now: Timestamp) -> Option<Duration> {
        if self.findings.is_silence_accepted || self.is_silent() {
            return None;
        }
        let (limit, silence) = (
            self.silence_limit()?,
            now.since(self.known.clock).min(listened),
        );
        (self.known.rhythm.unexpected_silence(now - silence, now) >= limit).then_some(silence)
    }

    /// Opens a change if the silence has become one.
    pub(crate) fn listen(&mut self, listened: Duration, now: Timestamp) -> Option<Turn> {
        let silence = self.odd_silence(listened, now)?;
        let (rhythm, began) = (&self.known.rhythm, self.known.clock);
        let change = Change::new(ChangeKind::Silent, Path::root()).from_to(
            in_words(rhythm.longest_gap()),
            in_words(MINUTE * (silence.as_secs() / 60) as u32),
        );
        let main = self.named(ROOT, Symptom::Silent);
        self.findings.open.push(Open {
            change,
            main,
            request: 0,
            includes: Vec::new(),
            began,
            opened: now,
        });
        self.index_open();
        self.summarize();
        Some(Turn {
            at: now,
            closed: None,
        })
    }

    #[inline]
    fn is_silent(&self) -> bool {
        self.open
            .mains
            .iter()
            .any(|main| main.symptom == Symptom::Silent)
    }

    #[inline]
    pub(super) fn end_silence(&mut self) -> Option<Closed> {
        self.findings.is_silence_accepted = false;
        self.is_silent().then(|| {
            self.take_open(|main, _| main.symptom == Symptom::Silent);
            self.index_open();
            Closed::Stopped
        })
    }
}
