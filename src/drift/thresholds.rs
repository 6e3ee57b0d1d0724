//! Every number that a verdict depends on, each with its reason.

use std::time::Duration;

use crate::shape::time::{DAY, HOUR, MINUTE, WEEK};

// The baseline.

/// With fewer responses than this, a rate says nothing and a tool is still learning.
pub(crate) const LEAST_BASELINE: u64 = 20;
/// Counts older than a week go only while this many newer responses remain.
pub(crate) const FULL_BASELINE: u64 = 300;
/// A baseline file weighs as much as this many responses that kept it.
pub(crate) const CONTRACT_WEIGHT: u64 = 2000;

// Is it more than chance?

/// The chance of a false alarm that all of a tool's paths, traits and looks share. A spell is
/// tested at each of its responses, which costs up to ten times this: one alarm in 1,000 weeks.
pub(crate) const BUDGET: f64 = 1e-4;
/// The budget has at least this many shares, since a regular tool may yet show rare variants.
pub(crate) const LEAST_SHARES: f64 = 40.0;
/// Each time that the baseline showed a symptom, a spell began that took about this many looks.
pub(crate) const LOOKS_PER_SHOWING: f64 = 20.0;
/// A rise matters once the odds are this many times the baseline's: from 1% to 9%, from 10% to
/// 53%, or from 60% to 94%. Callers already cope with anything near the old rate.
pub(crate) const ODDS_RATIO: f64 = 10.0;
/// Failures matter once they have risen by the first share and tripled, or risen by the second.
pub(crate) const FAILURE_RISE: (f64, f64) = (0.1, 0.5);
/// A spell is followed while its rate stays this far above the baseline's, or twice as high. So a
/// slow rise is held against the rate from before it began, however long it takes.
pub(crate) const SUSPICIOUS_RISE: f64 = 0.05;
/// Up to this rate a symptom is rare: every response is checked for it, not only the samples.
pub(crate) const RARE: f64 = 0.05;
/// Up to this rate a symptom counts as never seen, so that a few strays do not hide it.
pub(crate) const STRAY: f64 = 0.01;
/// A label that more of the texts lack than this is content, and no part of their layout.
pub(crate) const PASSING_LABEL: f64 = 0.08;
/// Above this rate a symptom is how the tool normally answers, and it is not followed.
pub(crate) const NORMAL: f64 = 0.9;
/// A short spell's share is taken as if this many usual responses came with it.
pub(crate) const SHARE_PRIOR: f64 = 15.0;

// When is it over?

/// A change is over after at least this many responses that look as before.
pub(crate) const LEAST_UNCHANGED: u64 = 20;
/// Those must be this many times likelier if it has ended than if it goes on.
pub(crate) const ENDED_ODDS: f64 = 1000.0;
/// An info change that lasts this long becomes part of the baseline.
pub(crate) const ADOPT_AFTER: Duration = DAY;

// Has the tool done this before?

/// A year covers the seasons.
pub(crate) const HABIT_MEMORY: Duration = WEEK.saturating_mul(53);
/// Spells that paged make a habit once they have ended by themselves on this many days.
pub(crate) const DAYS_TO_HABIT: u8 = 3;
/// A habit excuses a spell of up to this many times its share and its length.
pub(crate) const HABIT_MARGIN: f64 = 2.0;

// Was it the provider?

/// A change of values is the provider's once this many different requests show it.
pub(crate) const SEVERAL_REQUESTS: u32 = 5;
/// A symptom that one request shows this often, in runs that make a response worth less than this,
/// is a state of the world that comes and goes, as rain is.
pub(crate) const STATE: (f64, f64) = (0.5, 0.5);
/// New kinds of request or record have taken the old ones' place after this many in a row.
pub(crate) const DISPLACING: u64 = 30;
/// Repeats of one response count in full once callers would send so many less often than this.
pub(crate) const UNLIKELY_REPEATS: f64 = 1e-3;
/// They must also be twice the longest run so far, up to this many, since bursts have long tails.
pub(crate) const LONGEST_BURST: u32 = 100;
/// One request is judged by itself only for a symptom that requests gained fewer times than this.
pub(crate) const MOST_FLIPS: u8 = 3;
/// A named entry of a map counts as a field after this long.
pub(crate) const ENTRY_IS_A_FIELD: Duration = DAY.saturating_mul(30);
/// An object is a map of records once it has this many entries of one kind.
pub(crate) const LEAST_ENTRIES: usize = 3;
/// An object has no fixed form if it has had this many keys, and none in this share of responses.
pub(crate) const FREE_FORM: (usize, f64) = (4, 0.8);

// Conventions of values.

/// Only a known change of convention pages against a baseline of fewer values than this.
pub(crate) const LEAST_FOR_VALUES: u64 = 40;
/// A path has a convention if this share of its values follow it.
pub(crate) const CONSISTENT: f64 = 0.99;
/// Another format, spelling or scale can still be news with this share in the baseline: callers
/// that shrug off the odd exception do not cope with all values being so.
pub(crate) const EXCEPTIONS: f64 = 0.1;
/// The most words that make a vocabulary.
pub(crate) const VOCABULARY: usize = 16;
/// A narrow range of numbers spans at most this many half powers of ten.
pub(crate) const NARROW_RANGE: i32 = 2;
/// The factors between common units: minutes, cents, milliseconds and kibibytes, hours, and more.
pub(crate) const UNIT_FACTORS: [f64; 6] = [60.0, 100.0, 1e3, 3600.0, 1e6, 1e9];
/// A time follows the clock if it is at most this old, nearly always.
pub(crate) const FRESH: Duration = DAY;
/// Requests are frozen once they have kept their answers for this long.
pub(crate) const FROZEN_FOR: Duration = HOUR;
/// It takes this many records with one value to say that they collapsed.
pub(crate) const MANY_RECORDS: u16 = 20;

// Silence.

pub(crate) const LEAST_SILENCE: Duration = MINUTE.saturating_mul(30);
/// Silence is news when it is this many times the longest gap of the past week.
pub(crate) const TIMES_LONGEST_GAP: u32 = 6;
/// A tool is steadily busy with a call this often on average, known over a night and a day.
pub(crate) const BUSY: (Duration, Duration) = (MINUTE.saturating_mul(5), HOUR.saturating_mul(23));

// Clocks.

/// A call that arrives this much later than newer ones adds to the baseline, and is not judged.
pub(crate) const LATE: Duration = HOUR;
/// A sender's clock is pointed out when it is this far behind.
pub(crate) const SLOW_CLOCK: Duration = MINUTE.saturating_mul(5);
/// A week is kept, and a week of history takes a while to send.
pub(crate) const TOO_OLD: Duration = DAY.saturating_mul(8);
