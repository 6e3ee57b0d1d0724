//! A week of calls, failures, changed responses and latencies: by the minute within the window,
//! and coarser the older they are. It gives alerts and pages their figures, and decides nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::drift::latency::Latencies;
use crate::shape::time::{DAY, HOUR, MINUTE, Timestamp, WEEK};

/// A share of fewer calls than this is mostly noise, so a quiet tool's window stretches back.
const FEW_CALLS: u64 = 10;
/// The most statuses and exception classes that one period tells apart.
const MOST_CAUSES: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Timeline {
    /// In order.
    periods: Vec<Period>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Period {
    /// The times of its first and its last call.
    pub from: Timestamp,
    pub to: Timestamp,
    pub calls: u64,
    pub responses: u64,
    pub errors: u64,
    pub changed: u64,
    pub latencies: Latencies,
    /// Those of `errors` whose status or exception class is known.
    pub causes: Vec<(String, u64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Slice {
    pub from: Timestamp,
    pub to: Timestamp,
    pub calls: u64,
    pub errors: u64,
    /// Responses that show the changes of the latest incident.
    pub changed: u64,
    pub latency_p50_ms: Option<f64>,
    #[serde(skip)]
    latencies: Latencies,
}

impl Slice {
    /// The median of all their calls, which no average of their medians gives.
    pub(crate) fn median_latency<'a>(slices: impl Iterator<Item = &'a Self>) -> Option<f64> {
        Latencies::sum(slices.map(|slice| &slice.latencies)).quantile(0.5)
    }
}

impl Period {
    pub(crate) fn count_error(&mut self, cause: Option<&str>) {
        self.errors += 1;
        cause.into_iter().for_each(|it| self.count_cause(it, 1));
    }

    fn count_cause(&mut self, cause: &str, calls: u64) {
        match self.causes.iter().position(|(known, _)| known == cause) {
            Some(place) => self.causes[place].1 += calls,
            None if self.causes.len() < MOST_CAUSES => self.causes.push((cause.into(), calls)),
            None => {}
        }
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        (self.from, self.to) = (self.from.min(other.from), self.to.max(other.to));
        self.calls += other.calls;
        self.responses += other.responses;
        self.errors += other.errors;
        self.changed += other.changed;
        self.latencies.add(&other.latencies);
        for (cause, calls) in &other.causes {
            self.count_cause(cause, *calls);
        }
    }

    /// About what share of its calls came after `time`, taking them to be evenly spread.
    pub(crate) fn share_after(&self, time: Timestamp) -> f64 {
        if !(self.from..self.to).contains(&time) {
            return f64::from(u8::from(time < self.from));
        }
        let part = self
            .to
            .since(time)
            .div_duration_f64(self.to.since(self.from));
        (part * (self.calls - 1) as f64).ceil() / self.calls as f64
    }
}

impl Timeline {
    /// The period to count a call in. `now` is the latest time that any call had.
    #[inline]
    pub(crate) fn period_for(
        &mut self,
        at: Timestamp,
        now: Timestamp,
        window: Duration,
    ) -> &mut Period {
        let holds =
            |period: &Period| at.floor(MINUTE) <= period.to && period.from.floor(MINUTE) <= at;
        let mut place = self.periods.len().wrapping_sub(1);
        if !self.periods.last().is_some_and(holds) {
            self.roll_up(now, window);
            place = self
                .periods
                .partition_point(|period| period.to < at.floor(MINUTE));
            if !self.periods.get(place).is_some_and(holds) {
                self.periods.insert(
                    place,
                    Period {
                        from: at,
                        to: at,
                        ..Period::default()
                    },
                );
            }
        }
        let period = &mut self.periods[place];
        (period.from, period.to) = (period.from.min(at), period.to.max(at));
        period
    }

    pub(crate) fn insert(&mut self, period: Period) {
        let place = self.periods.partition_point(|other| other.to <= period.to);
        self.periods.insert(place, period);
    }

    fn roll_up(&mut self, now: Timestamp, window: Duration) {
        let lengths = [
            (DAY + HOUR, 12 * HOUR),
            (2 * HOUR, HOUR),
            (window + MINUTE, 10 * MINUTE),
        ];
        self.periods.retain(|period| period.to + WEEK >= now);
        self.periods.dedup_by(|later, earlier| {
            let length = lengths.iter().find(|&&(age, _)| later.to + age < now);
            let joins = length.is_some_and(|&(_, it)| earlier.from.floor(it) == later.to.floor(it))
                // Where a change began, the periods stay apart.
                && (earlier.changed > 0 || later.changed == 0);
            if joins {
                earlier.absorb(later);
                earlier.latencies.shrink();
            }
            joins
        });
    }

    pub(crate) fn all(&self) -> &[Period] {
        &self.periods
    }

    /// The periods with calls after `time`.
    pub(crate) fn after(&self, time: Timestamp) -> &[Period] {
        &self.periods[self.periods.partition_point(|period| period.to <= time)..]
    }

    /// The failed calls from the period of `start` on, by cause.
    pub(crate) fn errors_since(&self, start: Timestamp) -> BTreeMap<String, u64> {
        let mut errors = BTreeMap::new();
        for period in self.after(start - Duration::from_millis(1)) {
            let named: u64 = period.causes.iter().map(|(_, calls)| calls).sum();
            let other = ("other".to_owned(), period.errors - named);
            for (cause, calls) in period.causes.iter().cloned().chain([other]) {
                *errors.entry(cause).or_default() += calls;
            }
        }
        errors.retain(|_, calls| *calls > 0);
        errors
    }

    /// Where the window that ends `now` starts. It stretches back over a few calls, but not to
    /// before `limit`.
    pub(crate) fn window_start(
        &self,
        now: Timestamp,
        window: Duration,
        limit: Timestamp,
    ) -> Timestamp {
        let (mut start, mut calls) = (now - window, 0);
        for period in self.periods.iter().rev() {
            if period.to <= start && (calls >= FEW_CALLS || period.to < limit) {
                break;
            }
            if period.to <= start {
                start = period.from - Duration::from_millis(1);
            }
            calls += period.calls;
        }
        start
    }

    /// Starts the count of changed responses afresh, with `changed` of them spread over the
    /// responses since `start`.
    pub(crate) fn restart_changed(&mut self, start: Timestamp, changed: u64) {
        let since = start - Duration::from_millis(1);
        let weight = |period: &Period| period.responses as f64 * period.share_after(since);
        let (mut left, mut weights) = (changed, self.periods.iter().map(weight).sum::<f64>());
        for period in &mut self.periods {
            let share = weight(period) / weights.max(weight(period)).max(f64::MIN_POSITIVE);
            period.changed = ((left as f64 * share).ceil() as u64).min(period.responses);
            (left, weights) = (
                left.saturating_sub(period.changed),
                weights - weight(period),
            );
        }
    }

    /// The past week. A period in which a change `began` is cut in two there.
    pub(crate) fn slices(&self, now: Timestamp, began: Option<Timestamp>) -> Vec<Slice> {
        let mut slices = Vec::new();
        for period in self.after(now - WEEK) {
            let mut slice = Slice {
                from: period.from,
                to: period.to,
                calls: period.calls,
                errors: period.errors,
                changed: period.changed,
                latency_p50_ms: period.latencies.quantile(0.5),
                latencies: period.latencies.clone(),
            };
            if let Some(began) = began.filter(|&began| period.from < began && began <= period.to) {
                let to = began - Duration::from_millis(1);
                let calls = (period.calls as f64 * (1.0 - period.share_after(to))).round() as u64;
                let calls = calls.min(period.calls.saturating_sub(period.changed + period.errors));
                slices.extend((calls > 0).then_some(Slice {
                    to,
                    calls,
                    changed: 0,
                    errors: 0,
                    latencies: slice.latencies.clone(),
                    ..slice
                }));
                (slice.from, slice.calls) = (began, slice.calls - calls);
            }
            slices.push(slice);
        }
        slices
    }
}
