//! Decides which responses have their values looked at. Shapes are never sampled.

use super::surprise::Surprise;
use crate::time::{MINUTE, Timestamp};

/// The responses sampled in a row while a tool is new, and the most that surprises can claim.
const BURST: u32 = 512;
/// The responses sampled in a row after an unusual one.
const AFTER_SURPRISE: u32 = 48;
/// Otherwise one is sampled in so many, at random, so that no rhythm of the callers hides.
const ONE_IN: std::ops::RangeInclusive<u32> = 10..=22;
/// After this many such samples a tool is busy, and a third as many are enough.
const SAMPLES_UNTIL_BUSY: u32 = 1024;
/// A quiet tool has every response sampled.
const AT_LEAST_EVERY: std::time::Duration = MINUTE.saturating_mul(5);

pub struct Pace {
    random: fastrand::Rng,
    countdown: u32,
    routine_samples: u32,
    due_at: Timestamp,
    eager: u32,
    /// What eagerness may still spend. A tool that is always surprising runs out.
    allowance: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            random: fastrand::Rng::with_seed(0),
            countdown: 0,
            routine_samples: 0,
            due_at: Timestamp::default(),
            eager: BURST / 4,
            allowance: BURST,
        }
    }
}

impl Pace {
    #[inline]
    pub fn wants_sample(&self, at: Timestamp) -> bool {
        self.countdown == 0 || at >= self.due_at || self.is_eager()
    }

    /// Whether the next response could be sampled, and so be compared with this one.
    #[inline]
    pub fn may_sample_next(&self, at: Timestamp) -> bool {
        self.countdown <= 1 || at + AT_LEAST_EVERY / 2 >= self.due_at
    }

    #[inline]
    pub fn is_eager(&self) -> bool {
        self.eager > 0 && self.allowance > 0
    }

    #[inline]
    pub fn note(&mut self, at: Timestamp, sampled: bool, surprise: Surprise) {
        if sampled {
            let was_routine = self.countdown == 0 || at >= self.due_at;
            self.allowance = if was_routine {
                (self.allowance + 1).min(BURST)
            } else {
                self.allowance.saturating_sub(1)
            };
            self.eager = self.eager.saturating_sub(1);
            self.due_at = at + AT_LEAST_EVERY;
            if was_routine {
                self.routine_samples = self.routine_samples.saturating_add(1);
                let spacing = if self.routine_samples > SAMPLES_UNTIL_BUSY {
                    3
                } else {
                    1
                };
                self.countdown = spacing * self.random.u32(ONE_IN);
            }
        }
        self.countdown = self.countdown.saturating_sub(1);
        let wanted = if surprise.unusual {
            AFTER_SURPRISE
        } else {
            surprise.is_curious.into()
        };
        self.eager = self.eager.max(wanted);
    }
}
