//! In which hours a tool is called, so that a weekend is no silence.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::drift::thresholds::BUSY;
use crate::shape::time::{HOUR, Timestamp};

const WEEKS_KEPT: i64 = 4;
const HOURS_A_WEEK: i64 = 7 * 24;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rhythm {
    /// The days with calls, in order.
    days: Vec<Day>,
    /// The hour of the first call ever. Hours and days are counted from 1970.
    first_hour: i64,
}

#[derive(Serialize, Deserialize)]
struct Day {
    number: i64,
    /// A bit for each hour with a call.
    hours: u32,
    longest_gap: Duration,
}

/// Whether so many calls over the time that a tool is `known` for make it steadily busy.
pub(crate) fn is_busy(calls: u64, known: Duration) -> bool {
    let (gap, least_known) = BUSY;
    known >= least_known && known.as_secs() <= calls * gap.as_secs()
}

fn hour_of(time: Timestamp) -> i64 {
    time.secs().div_euclid(3600)
}

impl Rhythm {
    /// Notes a call, and the gap since the `previous` one if that gap was normal.
    #[inline]
    pub(crate) fn note(&mut self, previous: Option<Timestamp>, at: Timestamp) {
        let (hour, number) = (hour_of(at), hour_of(at).div_euclid(24));
        if self.days.last().is_none_or(|day| day.number != number) {
            self.first_hour = if self.days.is_empty() {
                hour
            } else {
                hour.min(self.first_hour)
            };
            self.days
                .retain(|day| (number - 7 * WEEKS_KEPT..=number).contains(&day.number));
            if self.days.last().is_none_or(|day| day.number != number) {
                self.days.push(Day {
                    number,
                    hours: 0,
                    longest_gap: Duration::ZERO,
                });
            }
        }
        let today = self.days.len() - 1;
        self.days[today].hours |= 1 << hour.rem_euclid(24);
        let longest = self.days[today].longest_gap;
        if let Some(previous) = previous.filter(|&previous| at.since(previous) > longest) {
            self.days[today].longest_gap = longest.max(self.unexpected_silence(previous, at));
        }
    }

    /// The longest [`Self::unexpected_silence`] of the past week.
    pub(crate) fn longest_gap(&self) -> Duration {
        let week = self.days.iter().rev().take(8);
        week.map(|day| day.longest_gap).max().unwrap_or_default()
    }

    /// How much of a time without calls lay in hours that usually have some.
    pub(crate) fn unexpected_silence(&self, from: Timestamp, to: Timestamp) -> Duration {
        let hours = (hour_of(from)..=hour_of(to)).take(HOURS_A_WEEK as usize);
        let overlap = |hour: i64| {
            let start = Timestamp::from_secs(hour * 3600);
            to.min(start + HOUR).since(from.max(start))
        };
        hours
            .filter(|&hour| self.is_usually_called(hour))
            .map(overlap)
            .sum()
    }

    /// The hours in which work starts and stops do not count, since it does so at any minute.
    fn is_usually_called(&self, hour: i64) -> bool {
        let is_edge = || {
            [hour - 1, hour + 1]
                .into_iter()
                .any(|next| self.usually_has_calls(next) == Some(false))
        };
        self.usually_has_calls(hour)
            .unwrap_or_else(|| self.had_calls(hour))
            && !is_edge()
    }

    /// Goes by the same hour of earlier weeks, or in the first week by that of earlier days.
    fn usually_has_calls(&self, hour: i64) -> Option<bool> {
        let mostly = |step: i64, times: i64| {
            let earlier = (1..=times).map(|back| hour - back * step);
            let known = earlier.filter(|&hour| hour >= self.first_hour);
            let votes = known.map(|hour| if self.had_calls(hour) { 1 } else { -1 });
            votes.reduce(|sum, vote| sum + vote).map(|sum| sum > 0)
        };
        mostly(HOURS_A_WEEK, WEEKS_KEPT).or_else(|| mostly(24, 6))
    }

    fn had_calls(&self, hour: i64) -> bool {
        let day = self
            .days
            .binary_search_by_key(&hour.div_euclid(24), |day| day.number);
        day.is_ok_and(|day| self.days[day].hours >> hour.rem_euclid(24) & 1 == 1)
    }
}
