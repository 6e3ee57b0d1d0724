//! Decides which responses have their values looked at. Shapes are never sampled.
//!
//! It goes by the calls' own times, so a recording is sampled as the live calls were.

use std::time::Duration;

use crate::shape::time::{MINUTE, Timestamp};
use crate::shape::{NodeId, PathTree, Scalar, Visitor};

/// A tool earns a sample this often, and can save up so many. So a quiet tool has every response
/// sampled, and so has the start of a burst.
const EARNED_EVERY: Duration = MINUTE.saturating_mul(5);
const MOST_SAVED: u32 = 384;
/// Beyond that, one response in so many. At random, so that no rhythm of the callers hides.
const ROUTINE_GAP: std::ops::RangeInclusive<u32> = 24..=72;
/// The responses sampled in a row after a hint that values have changed.
const AFTER_HINT: u32 = 32;
/// The most samples that hints can claim. Each routine sample earns one back.
const MOST_FOR_HINTS: u32 = 512;
/// A path whose values have had more lengths than this has no usual one.
const FEW_LENGTHS: u32 = 8;

pub(crate) struct Sampling {
    pub takes_all: bool,
    /// The time up to which earned samples are spent.
    spent_until: Timestamp,
    random: fastrand::Rng,
    until_routine: u32,
    after_hint: u32,
    left_for_hints: u32,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            takes_all: false,
            spent_until: Timestamp::from_millis(i64::MIN),
            random: fastrand::Rng::with_seed(0),
            until_routine: 0,
            after_hint: 0,
            left_for_hints: MOST_FOR_HINTS,
        }
    }
}

impl Sampling {
    #[inline]
    pub(crate) fn wants(&self, at: Timestamp) -> bool {
        self.until_routine == 0 || self.after_hint > 0 || at >= self.spent_until || self.takes_all
    }

    /// Takes in a response, which was sampled if [`Self::wants`] said so.
    #[inline]
    pub(crate) fn note(&mut self, at: Timestamp, gave_hint: bool) {
        if at >= self.spent_until {
            self.spent_until = self.spent_until.max(at - EARNED_EVERY * MOST_SAVED) + EARNED_EVERY;
        }
        if self.until_routine == 0 {
            self.until_routine = self.random.u32(ROUTINE_GAP);
            self.left_for_hints = MOST_FOR_HINTS.min(self.left_for_hints + 1);
        }
        self.until_routine -= 1;
        self.after_hint = self.after_hint.saturating_sub(1);
        if gave_hint {
            let more = (AFTER_HINT - self.after_hint).min(self.left_for_hints);
            self.after_hint += more;
            self.left_for_hints -= more;
        }
    }
}

/// The little that is noted of every value: its length, and whether it starts with a capital.
/// A new unit, format or spelling nearly always shows there.
#[derive(Default)]
pub(crate) struct Lengths {
    /// For each path, a bit for each length and case that it has had.
    seen: Vec<u64>,
    /// Set when a path whose values have had few lengths shows a new one.
    pub has_news: bool,
}

impl Lengths {
    #[cold]
    fn add(&mut self, node: usize, bit: u64) {
        if self.seen.len() <= node {
            self.seen.resize(node + 1, 0);
        }
        self.has_news |= (1..=FEW_LENGTHS).contains(&self.seen[node].count_ones());
        self.seen[node] |= bit;
    }
}

impl Visitor for Lengths {
    #[inline(always)]
    fn scalar(&mut self, _: &PathTree, node: NodeId, value: Scalar) {
        if let Scalar::String(written) | Scalar::Number(written) = value {
            let has_capital = written.first().is_some_and(u8::is_ascii_uppercase);
            let bit = 1 << ((2 * written.len() + usize::from(has_capital)) % 64);
            if (self.seen.get(node as usize)).is_none_or(|seen| seen & bit == 0) {
                self.add(node as usize, bit);
            }
        }
    }
}
