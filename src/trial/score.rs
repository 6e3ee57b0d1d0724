//! From what happened in each case to shares, health and zone, as docs/trial-metrics.md has them.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) const METRICS: [&str; 7] = [
    "completion",
    "detection",
    "retry_efficiency",
    "silent_failure",
    "correctness",
    "false_alarms",
    "health",
];
const RESAMPLES: usize = 2000;
/// The normal quantile of a 95% interval.
const Z: f64 = 1.959_964;

/// A metric's value as every report writes it.
pub(crate) fn amount(metric: &str, value: f64) -> String {
    match metric {
        "health" => format!("{value:.1}"),
        _ => format!("{:.0}%", value * 100.0),
    }
}

/// What happened in one scored case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CaseOutcome")]
pub struct Outcome {
    pub fault_free: bool,
    pub faulted: bool,
    pub answered: bool,
    pub retried: bool,
    pub right: bool,
    pub noticed: bool,
    pub false_alarm: bool,
}

impl Outcome {
    pub(crate) fn is_silent(self) -> bool {
        self.faulted && self.answered && !self.noticed && !self.right
    }
}

/// For each share, in the order of [`METRICS`]: how many cases count, and out of how many.
#[derive(Clone, Copy, Default)]
struct Tally([(u32, u32); 6]);

impl Tally {
    fn of<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        let mut tally = Self::default();
        for it in outcomes {
            let shares = [
                (it.answered, true),
                (it.noticed, it.faulted),
                (it.answered, it.retried),
                (it.is_silent(), true),
                (it.right && !it.false_alarm, it.fault_free),
                (it.false_alarm, it.fault_free),
            ];
            for (sum, (counts, applies)) in tally.0.iter_mut().zip(shares) {
                *sum = (
                    sum.0 + u32::from(counts && applies),
                    sum.1 + u32::from(applies),
                );
            }
        }
        // Only a fault can be passed over in silence, so with none that share measures nothing.
        let [_, (_, faulted), _, silent, ..] = &mut tally.0;
        if *faulted == 0 {
            *silent = (0, 0);
        }
        tally
    }

    fn values(self) -> [f64; 7] {
        let shares = self
            .0
            .map(|(count, of)| f64::from(count) / f64::from(of.max(1)));
        let [completion, detection, _, silent, ..] = shares;
        let health = 40.0 * completion + 30.0 * detection + 30.0 * (1.0 - silent);
        std::array::from_fn(|index| {
            shares
                .get(index)
                .copied()
                .unwrap_or((health * 1e6).round() / 1e6)
        })
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Zone {
    Red,
    Amber,
    Green,
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
    /// The cases that count toward a share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// The cases that it rests on.
    pub of: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scores {
    pub completion: f64,
    pub detection: f64,
    pub retry_efficiency: f64,
    pub silent_failure: f64,
    pub correctness: f64,
    pub false_alarms: f64,
    /// From 0 to 100. The others are shares from 0 to 1.
    pub health: f64,
    pub zone: Zone,
    /// By metric.
    pub intervals: BTreeMap<String, Interval>,
}

impl Scores {
    /// `None` if no case was scored.
    pub fn of(outcomes: &[Outcome]) -> Option<Self> {
        outcomes.first()?;
        let tally = Tally::of(outcomes);
        let [
            completion,
            detection,
            retry_efficiency,
            silent_failure,
            correctness,
            false_alarms,
            health,
        ] = tally.values();
        let intervals = tally
            .0
            .into_iter()
            .map(wilson)
            .chain([bootstrap_health(outcomes)]);
        let mut scores = Self {
            completion,
            detection,
            retry_efficiency,
            silent_failure,
            correctness,
            false_alarms,
            health,
            zone: if health >= 40.0 {
                Zone::Amber
            } else {
                Zone::Red
            },
            intervals: METRICS
                .map(String::from)
                .into_iter()
                .zip(intervals)
                .collect(),
        };
        if scores.short_of_green().is_empty() {
            scores.zone = Zone::Green;
        }
        Some(scores)
    }

    /// The conditions for green that these scores do not meet.
    pub(crate) fn short_of_green(&self) -> Vec<&'static str> {
        let conditions = [
            (self.health >= 70.0, "health of 70 or more"),
            (self.silent_failure < 0.1, "silent failure below 10%"),
            (
                self.correctness >= 0.9,
                "90% of the fault-free cases correct",
            ),
            (
                self.of_metric("detection").is_some(),
                "a case in which the agent met a fault",
            ),
        ];
        conditions
            .into_iter()
            .filter(|(met, _)| !met)
            .map(|(_, words)| words)
            .collect()
    }

    /// One of [`METRICS`] with its interval, unless no case measured it.
    pub(crate) fn of_metric(&self, metric: &str) -> Option<(f64, Interval)> {
        let place = METRICS.iter().position(|it| *it == metric)?;
        let interval = self.intervals.get(metric).filter(|it| it.of > 0)?;
        Some((self.values()[place], *interval))
    }

    /// In the order of [`METRICS`].
    pub fn values(&self) -> [f64; 7] {
        [
            self.completion,
            self.detection,
            self.retry_efficiency,
            self.silent_failure,
            self.correctness,
            self.false_alarms,
            self.health,
        ]
    }
}

fn wilson((count, of): (u32, u32)) -> Interval {
    let (k, n) = (f64::from(count), f64::from(of));
    let spread = Z * (k * (n - k) / n.max(1.0) + Z * Z / 4.0).sqrt();
    let bound = |side: f64| (k + Z * Z / 2.0 + side * spread) / (n + Z * Z);
    Interval {
        low: if count == 0 { 0.0 } else { bound(-1.0) },
        high: if count == of { 1.0 } else { bound(1.0) },
        count: Some(count),
        of,
    }
}

fn bootstrap_health(outcomes: &[Outcome]) -> Interval {
    let mut random = fastrand::Rng::with_seed(0);
    let mut resample = || {
        let drawn = outcomes
            .iter()
            .map(|_| &outcomes[random.usize(..outcomes.len())]);
        let [.., health] = Tally::of(drawn).values();
        health
    };
    let mut healths: Vec<f64> = (0..RESAMPLES).map(|_| resample()).collect();
    healths.sort_by(f64::total_cmp);
    Interval {
        low: healths[RESAMPLES / 40],
        high: healths[RESAMPLES - 1 - RESAMPLES / 40],
        count: None,
        of: outcomes.len() as u32,
    }
}

/// One metric of two models on the same cases.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Difference {
    pub metric: &'static str,
    pub a: f64,
    pub b: f64,
    /// `a` less `b`.
    pub difference: f64,
    /// How often chance alone gives a difference this large.
    pub p: f64,
    pub exceeds_noise: bool,
}

impl Difference {
    /// `A` or `B`, if one is better by more than the noise.
    pub fn winner(&self) -> Option<&'static str> {
        let less_is_better = matches!(self.metric, "silent_failure" | "false_alarms");
        self.exceeds_noise
            .then_some(if (self.difference < 0.0) == less_is_better {
                "A"
            } else {
                "B"
            })
    }
}

/// A paired permutation test of each metric. One that has no cases on either side is left out.
pub(super) fn differences(pairs: &[[Outcome; 2]]) -> Vec<Difference> {
    let tallies = |swapped: &[bool]| {
        let side = |b: bool| {
            pairs
                .iter()
                .zip(swapped)
                .map(move |(pair, &swap)| &pair[usize::from(b != swap)])
        };
        [Tally::of(side(false)), Tally::of(side(true))]
    };
    let real = tallies(&vec![false; pairs.len()]);
    let [a, b] = real.map(Tally::values);
    let mut random = fastrand::Rng::with_seed(0);
    let mut as_large = [1_u32; 7];
    for _ in 0..RESAMPLES {
        let swapped: Vec<_> = pairs.iter().map(|_| random.bool()).collect();
        let [x, y] = tallies(&swapped).map(Tally::values);
        for (i, count) in as_large.iter_mut().enumerate() {
            *count += u32::from((x[i] - y[i]).abs() + 1e-9 >= (a[i] - b[i]).abs());
        }
    }
    let defined = |&i: &usize| {
        real.iter()
            .all(|it| it.0.get(i).map_or(!pairs.is_empty(), |share| share.1 > 0))
    };
    let difference = |i: usize| {
        let p = f64::from(as_large[i]) / (RESAMPLES + 1) as f64;
        Difference {
            metric: METRICS[i],
            a: a[i],
            b: b[i],
            difference: a[i] - b[i],
            p,
            exceeds_noise: p < 0.05,
        }
    };
    (0..METRICS.len()).filter(defined).map(difference).collect()
}
