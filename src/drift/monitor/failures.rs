//! A tool that has only ever failed. It has no baseline to differ from, and is broken all the same.

use serde::{Deserialize, Serialize};

use super::Monitor;
use crate::drift::{Change, ChangeKind, Evidence, Ratio};
use crate::shape::Path;
use crate::shape::time::Timestamp;

/// How many times `min_changed` the failures must be. Whoever sets a tool up fails a few times.
const PATIENCE: u64 = 4;

/// A tool's calls until one succeeds.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FirstCalls {
    since: Option<Timestamp>,
    failed: u64,
    /// A call has succeeded, or a person has accepted that none does.
    pub is_over: bool,
}

impl Monitor {
    /// Says whether this call makes it an incident, or ends that.
    #[inline]
    pub(super) fn note_first_calls(&mut self, has_failed: bool) -> bool {
        if self.known.first_calls.is_over {
            return false;
        }
        let before = self.only_failures().is_some();
        let first = &mut self.known.first_calls;
        first.since.get_or_insert(self.known.clock);
        first.failed += u64::from(has_failed);
        first.is_over = !has_failed || self.known.responses > 0;
        before != self.only_failures().is_some()
    }

    /// Since when and how often it has failed, if it has done nothing else.
    pub(super) fn only_failures(&self) -> Option<(Timestamp, u64)> {
        let first = &self.known.first_calls;
        let least = PATIENCE * u64::from(self.settings.min_changed.max(1));
        let is_broken = !first.is_over && first.failed >= least && self.findings.open.is_empty();
        Some((first.since.filter(|_| is_broken)?, first.failed))
    }

    pub(super) fn failing_from_the_start(&self) -> Option<Change> {
        let (_, count) = self.only_failures()?;
        Some(Change {
            evidence: Some(Evidence {
                before: Ratio::default(),
                since: Ratio { count, of: count },
            }),
            ..Change::new(ChangeKind::Failing, Path::root())
        })
    }

    /// The calls that failed before any succeeded.
    pub(super) fn first_failures(&self) -> u64 {
        self.known.first_calls.failed
    }
}
