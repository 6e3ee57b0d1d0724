//! A rough, cheap guess at whether something is coming more often than it used to.
//!
//! It decides nothing. It only marks where detail is worth keeping: an exact time, a witness,
//! more sampling, and a prompt look by the judge.

/// A fact is new the first so many times.
pub const NEW_UNTIL: u32 = 32;
/// A little more lenient than the judge is.
const DECISIVE_ODDS: f32 = 3e-4;
/// Callers repeat themselves, so a streak must be very unlikely to surprise.
const STREAK_ODDS: f32 = 1e-7;

/// How unusual a response is, by the rarest facts in it.
#[derive(Clone, Copy, Default)]
pub struct Surprise {
    /// The response's number among its tool's calls, from 1.
    call: u64,
    pub unusual: bool,
    /// It may be the start of a change.
    pub starts: bool,
    /// It may complete the evidence for one.
    pub decisive: bool,
    /// The values of the next response may tell more.
    pub is_curious: bool,
}

/// When a fact has come, by the numbers of the calls.
#[derive(Clone, Copy, Default)]
pub struct Arrivals {
    pub times: u32,
    /// How many of them came one close after the other, up to the last.
    streak: u32,
    first: u64,
    streak_start: u64,
    pub last: u64,
}

impl Surprise {
    pub fn of_call(call: u64) -> Self {
        Self {
            call,
            ..Self::default()
        }
    }

    /// Takes in a fact that surprises while it is new.
    #[inline]
    pub fn see(&mut self, fact: &mut Arrivals) {
        if fact.times < NEW_UNTIL {
            self.see_new(fact);
        } else {
            fact.times = fact.times.saturating_add(1);
        }
    }

    fn see_new(&mut self, fact: &mut Arrivals) {
        self.see_again(fact);
        // By chance, all its arrivals would fall this late this often.
        let chance =
            ((self.call - fact.first + 1) as f32 / self.call as f32).powi(fact.times as i32);
        self.starts |= fact.times <= 2;
        self.unusual |= fact.times <= 2 || chance < 0.05 || self.call <= NEW_UNTIL.into();
        self.decisive |= chance < DECISIVE_ODDS && is_milestone(fact.times);
    }

    /// Takes in a fact that surprises only in a streak.
    #[inline]
    pub fn see_again(&mut self, fact: &mut Arrivals) {
        let gap = self.call - fact.last;
        if fact.times == 0 {
            fact.first = self.call;
        }
        if fact.times == 0 || 2 * gap * u64::from(fact.times) > self.call {
            let is_back = gap > 32
                && fact.streak >= 5
                && gap * u64::from(fact.streak) > 16 * (fact.last - fact.streak_start);
            (self.starts, self.unusual) = (self.starts || is_back, self.unusual || is_back);
            (fact.streak, fact.streak_start) = (0, self.call);
        }
        (fact.times, fact.streak, fact.last) = (
            fact.times.saturating_add(1),
            fact.streak.saturating_add(1),
            self.call,
        );
        if (3..=8 * NEW_UNTIL).contains(&fact.streak) {
            let expected =
                fact.times as f32 * (self.call - fact.streak_start + 1) as f32 / self.call as f32;
            if (expected / fact.streak as f32).powi(fact.streak as i32) < STREAK_ODDS {
                self.unusual |= fact.streak <= NEW_UNTIL;
                self.decisive |= is_milestone(fact.streak);
            }
        }
    }

    /// Takes in a value that has oddly stayed the same `length` times.
    #[inline]
    pub fn see_run(&mut self, length: u32) {
        self.is_curious |= length > 0;
        self.unusual |= length >= 8;
        self.starts |= length == 8;
        self.decisive |= length >= 16 && is_milestone(length);
    }
}

/// The counts at which the judge may first have enough.
fn is_milestone(times: u32) -> bool {
    matches!(times, 5..=12)
        || times > 12 && times.is_multiple_of(if times <= NEW_UNTIL { 4 } else { 16 })
}
