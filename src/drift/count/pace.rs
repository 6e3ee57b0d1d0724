//! Decides which responses have their values looked at. Shapes are never sampled.

use std::time::Duration;

use super::surprise::Surprise;
use crate::shape::time::{MINUTE, SECOND, Timestamp};

/// The responses sampled in a row while a tool is new, and after an unusual one.
const AT_FIRST: u32 = 128;
const AFTER_SURPRISE: u32 = 48;
const AFTER_HINT: u32 = 24;
/// The routine samples after which they thin out, and thin out again.
const DENSE_SAMPLES: u32 = 512;
const BUSY_SAMPLES: u32 = 1536;
/// The most that surprises can claim. Each routine sample earns one back.
const ALLOWANCE: u32 = 512;
/// Below this rate every call is sampled: as it happens, and when calls come by the thousand from
/// a recording or a backfill.
const LIVE_EVERY: Duration = SECOND;
const PAST_EVERY: Duration = MINUTE.saturating_mul(5);

pub struct Pace {
    is_recording: bool,
    random: fastrand::Rng,
    countdown: u32,
    routine_samples: u32,
    /// When a sample is due whatever the countdown says, and halfway there.
    due_at: Timestamp,
    nearly_due_at: Timestamp,
    eager: u32,
    allowance: u32,
}

impl Pace {
    pub fn new(is_recording: bool) -> Self {
        Self {
            is_recording,
            random: fastrand::Rng::with_seed(0),
            countdown: 0,
            routine_samples: 0,
            due_at: Timestamp::default(),
            nearly_due_at: Timestamp::default(),
            eager: AT_FIRST,
            allowance: ALLOWANCE,
        }
    }

    #[inline]
    pub fn wants_sample(&self, at: Timestamp) -> bool {
        self.countdown == 0 || at >= self.due_at || self.is_eager()
    }

    /// Whether the next response could be sampled, and so be compared with this one.
    #[inline]
    pub fn may_sample_next(&self, at: Timestamp) -> bool {
        self.countdown <= 1 || at >= self.nearly_due_at
    }

    #[inline]
    pub fn is_eager(&self) -> bool {
        self.eager > 0 && self.allowance > 0
    }

    #[inline]
    pub fn note(&mut self, at: Timestamp, now: Timestamp, sampled: bool, surprise: Surprise) {
        if sampled {
            self.note_sample(at, now);
        }
        self.countdown = self.countdown.saturating_sub(1);
        let wanted = if surprise.unusual {
            AFTER_SURPRISE
        } else {
            surprise.is_curious.into()
        };
        self.eager = self.eager.max(wanted);
    }

    /// After a hint that values may have changed. A tool that is still sampled densely needs none,
    /// and has yet to show all its looks.
    pub fn look_closer(&mut self) {
        if self.routine_samples >= DENSE_SAMPLES {
            self.eager = self.eager.max(AFTER_HINT);
        }
    }

    fn note_sample(&mut self, at: Timestamp, now: Timestamp) {
        if self.countdown == 0 || at >= self.due_at {
            self.allowance = ALLOWANCE.min(self.allowance + 1);
            self.routine_samples = self.routine_samples.saturating_add(1);
            // The busier the tool, the fewer. At random, so that no rhythm of the callers hides.
            self.countdown = self.random.u32(match self.routine_samples {
                ..DENSE_SAMPLES => 2..=6,
                DENSE_SAMPLES..BUSY_SAMPLES => 10..=22,
                _ => 30..=66,
            });
        } else {
            self.allowance = self.allowance.saturating_sub(1);
        }
        self.eager = self.eager.saturating_sub(1);
        let every = if self.is_recording || at + PAST_EVERY < now {
            PAST_EVERY
        } else {
            LIVE_EVERY
        };
        (self.due_at, self.nearly_due_at) = (at + every, at + every / 2);
    }
}
