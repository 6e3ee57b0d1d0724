//! Tells a retry from the next poll. Both send the same request again, but a poll does so after a
//! success too, and after much the same pause.

use std::time::{Duration, Instant};

/// Pauses that differ by less than this factor are the same pace.
const SAME_PACE: f64 = 1.5;
/// Added to every pause, so that the noise in very short ones makes no factor.
const NOISE: Duration = Duration::from_millis(10);
/// A call is a poll once it has been repeated so often after a success, with nothing gone wrong since.
const UNPROVOKED_REPEATS: u64 = 2;
/// Or so often in all, which is more than starting a task over explains.
const REPEATS: u64 = 6;

/// The pauses between the attempts at one call.
#[derive(Default)]
pub(super) struct Pace {
    /// When its latest attempt ended, and whether that went well.
    ended: Option<(Instant, bool)>,
    after_success: Pauses,
    after_setback: Pauses,
    unprovoked: u64,
}

#[derive(Default)]
struct Pauses {
    count: u64,
    /// Of their logarithms, so that one long pause weighs little.
    sum: f64,
}

impl Pace {
    pub(super) fn begin(&mut self, is_unprovoked: bool, now: Instant) {
        let Some((ended, went_well)) = self.ended.take() else {
            return;
        };
        let pauses = if went_well {
            &mut self.after_success
        } else {
            &mut self.after_setback
        };
        pauses.count += 1;
        pauses.sum += (now - ended + NOISE).as_secs_f64().ln();
        self.unprovoked += u64::from(is_unprovoked);
    }

    pub(super) fn end(&mut self, went_well: bool, now: Instant) {
        self.ended = Some((now, went_well));
    }

    /// Whether the call is repeated regularly, and a setback changes nothing about when.
    pub(super) fn is_polling(&self) -> bool {
        let mean = |pauses: &Pauses| pauses.sum / pauses.count as f64;
        (self.unprovoked >= UNPROVOKED_REPEATS || self.after_success.count >= REPEATS)
            && self.after_setback.count > 0
            && (mean(&self.after_success) - mean(&self.after_setback)).abs() < SAME_PACE.ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unchanged_pace_is_polling() {
        let cases = [
            ("a steady poll", 5, 1000, 1000, true),
            ("a poll with jitter", 5, 1000, 800, true),
            ("a loop with no pause", 5, 1, 3, true),
            ("a poll that retries at once", 5, 1000, 2, false),
            ("a poll that backs off", 5, 100, 1000, false),
            ("a call that is made twice", 2, 1000, 1000, false),
        ];
        for (name, rounds, after_success, after_setback, is_polling) in cases {
            let (mut pace, mut now) = (Pace::default(), Instant::now());
            for _ in 0..rounds {
                for (went_well, pause) in [(false, after_setback), (true, after_success)] {
                    pace.begin(!went_well, now);
                    pace.end(went_well, now);
                    now += Duration::from_millis(pause);
                }
            }
            assert_eq!(pace.is_polling(), is_polling, "{name}");
        }
    }
}
