//! A spell is a stretch of calls in which one symptom shows more often than in the baseline.
//!
//! It keeps the baseline's rate from before it began, so nothing that is under suspicion becomes
//! normal before it is judged.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::reason::{Level, Reason};
use super::response::Response;
use crate::drift::symptom::{Nature, Symptom};
use crate::drift::thresholds::{
    ENDED_ODDS, FAILURE_RISE, LEAST_UNCHANGED, ODDS_RATIO, RARE, SHARE_PRIOR, SUSPICIOUS_RISE,
};
use crate::drift::{Evidence, Ratio, ToolSettings};
use crate::shape::NodeId;
use crate::shape::time::Timestamp;

const MOST_STARTS: usize = 8;

pub(crate) type Spells = BTreeMap<Subject, Box<Spell>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub node: NodeId,
    pub symptom: Symptom,
    /// The one request whose answers are meant, or 0 for all.
    pub request: u32,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// The responses that showed the symptom, of those that had the chance.
    pub shown: Ratio,
    /// Those that showed it, without callers' repeats.
    pub independent: u64,
    /// The responses that were looked at, with the chance or without.
    pub looked_at: u64,
}

/// A response at which the change may have begun.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Start {
    pub at: Timestamp,
    pub serial: u64,
    pub responses_before: u64,
    /// The spell's totals before it.
    pub earlier: Totals,
}

/// How far a spell went.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub count: u64,
    pub seconds: u32,
    pub share: f32,
}

/// The lengths of unbroken runs of a symptom: their sum, and that of their squares.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Runs {
    sum: f32,
    squares: f32,
}

impl Runs {
    fn one(length: u32) -> Self {
        Self {
            sum: length as f32,
            squares: (length as f32).powi(2),
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        (self.sum, self.squares) = (self.sum + other.sum, self.squares + other.squares);
    }

    /// What one response is worth as evidence. A response that shows the symptom typically lies in
    /// a run of some length, and what that exceeds the length that `rate` alone gives is repetition.
    pub(crate) fn weight(self, rate: f64) -> Option<f64> {
        // Two single responses are assumed, so that one long run does not decide.
        let typical = f64::from(self.squares + 2.0) / f64::from(self.sum + 2.0);
        (self.sum > 0.0).then(|| ((1.0 + rate) / (1.0 - rate) / typical).min(1.0))
    }
}

/// Which requests showed the symptom.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Requesters {
    /// How many different ones, and how many of those were also made before the spell.
    pub different: u32,
    pub known: u32,
    /// One of them used to be answered without the symptom.
    pub has_flipped: bool,
    /// The tool's count of repeated requests when the spell began, plus those that showed it.
    pub repeats_accounted: u64,
    /// The kind that all of them had, else 0.
    pub kind: u16,
}

/// The evidence that the spell is over.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Recovery {
    /// The logarithm of the odds that it has ended, and what a response adds or takes away.
    score: f32,
    gain: f32,
    loss: f32,
    responses: u64,
    /// When the symptom last showed at its full rate.
    since: Timestamp,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spell {
    /// The baseline before the first of its starts.
    pub before: Ratio,
    pub totals: Totals,
    /// Never empty. From each the rate is higher than from the one before. Any other start would
    /// give weaker evidence than one of these.
    pub starts: Vec<Start>,
    /// Its runs that have ended, and the independent responses in the current one.
    pub runs: Runs,
    run: u32,
    pub is_showing: bool,
    pub last_unchanged: Timestamp,
    /// The longest stretch in which the rise was large enough to matter.
    pub peak: Extent,
    pub requesters: Requesters,
    /// The variant of the last response before it.
    pub previous_variant: u32,
    recovery: Recovery,
    pub level: Level,
    pub reason: Reason,
    /// It is judged again once so many responses have shown it.
    pub judged_at: u64,
    pub has_paged: bool,
    pub probe_failed: bool,
    pub agents: Vec<String>,
    pub trace_ids: Vec<String>,
}

impl Subject {
    pub(crate) fn new(node: NodeId, symptom: Symptom) -> Self {
        Self {
            node,
            symptom,
            request: 0,
        }
    }
}

impl Start {
    fn of(response: &Response, earlier: Totals) -> Self {
        Self {
            at: response.at,
            serial: response.serial,
            responses_before: response.responses_before,
            earlier,
        }
    }
}

impl Totals {
    pub(crate) fn minus(self, earlier: Self) -> Self {
        Self {
            shown: Ratio {
                count: self.shown.count - earlier.shown.count,
                of: self.shown.of - earlier.shown.of,
            },
            independent: self.independent - earlier.independent,
            looked_at: self.looked_at - earlier.looked_at,
        }
    }
}

impl Spell {
    /// A spell that `response` is about to start.
    pub(crate) fn new(before: Ratio, response: &Response, repeats: u64) -> Self {
        Self {
            before,
            starts: vec![Start::of(response, Totals::default())],
            last_unchanged: response.at,
            previous_variant: response.previous_variant,
            requesters: Requesters {
                repeats_accounted: repeats,
                kind: response.request_kind,
                ..Requesters::default()
            },
            ..Self::default()
        }
    }

    /// The spell of a change that is known only by its evidence, as one that is opened again.
    pub(crate) fn resumed(
        evidence: Evidence,
        start: Start,
        now: Timestamp,
        settings: &ToolSettings,
    ) -> Self {
        let mut spell = Self {
            before: evidence.before,
            totals: Totals {
                shown: evidence.since,
                independent: evidence.since.count,
                looked_at: evidence.since.of,
            },
            starts: vec![start],
            is_showing: true,
            last_unchanged: start.at,
            ..Self::default()
        };
        spell.restart_recovery(now, settings);
        spell
    }

    pub(crate) fn start(&self) -> Start {
        self.starts[0]
    }

    pub(crate) fn since(&self, start: Start) -> Totals {
        self.totals.minus(start.earlier)
    }

    pub(crate) fn evidence(&self) -> Evidence {
        Evidence {
            before: self.before,
            since: self.since(self.start()).shown,
        }
    }

    /// Whether sampled responses are enough to follow it, since it is common and within bounds.
    #[inline]
    pub(crate) fn needs_only_samples(&self) -> bool {
        let run = || self.since(self.starts[self.starts.len() - 1]).shown;
        self.level == Level::Quiet
            && self.before.rate() > RARE
            && !(self.is_showing && run().count >= 3)
    }

    /// Takes in a response that shows the symptom, and counts as `weight` independent ones.
    pub(crate) fn note_shown(
        &mut self,
        symptom: Symptom,
        response: &Response,
        weight: u64,
        settings: &ToolSettings,
    ) {
        if self.level == Level::Quiet && !self.is_showing && self.totals.shown.count > 0 {
            self.add_start(Start::of(response, self.totals));
        }
        (self.is_showing, self.run) = (true, self.run.saturating_add(weight as u32));
        self.totals.shown = self.totals.shown + Ratio { count: 1, of: 1 };
        self.totals.independent += weight;
        self.totals.looked_at += 1;
        self.recovery.score -= self.recovery.loss;
        self.recovery.responses += 1;
        if self.recovery.score <= 0.0 {
            self.restart_recovery(response.at, settings);
        }
        let matters = |&&start: &&Start| self.matters(symptom, self.since(start).shown, settings);
        let extent = self
            .starts
            .iter()
            .find(matters)
            .map(|&start| self.extent(start));
        self.peak = extent
            .filter(|it| it.count > self.peak.count)
            .unwrap_or(self.peak);
    }

    fn add_start(&mut self, new: Start) {
        while let [.., earlier, last] = self.starts[..] {
            let rate = |from: Start, to: Start| to.earlier.minus(from.earlier).shown.rate();
            if rate(earlier, last) < rate(last, new) && self.starts.len() < MOST_STARTS {
                break;
            }
            self.starts.pop();
        }
        self.starts.push(new);
    }

    pub(crate) fn extent(&self, start: Start) -> Extent {
        let shown = self.since(start).shown;
        Extent {
            count: shown.count,
            seconds: self.recovery.since.since(start.at).as_secs() as u32,
            share: (shown.count as f64 / (shown.of as f64 + SHARE_PRIOR)) as f32,
        }
    }

    /// Whether the rise from the baseline to `since` is large enough for callers to care.
    pub(crate) fn matters(&self, symptom: Symptom, since: Ratio, settings: &ToolSettings) -> bool {
        since.rate() >= least_rate(symptom, self.before.rate(), settings)
    }

    /// Drops the starts before `start`, whose responses then belong to the baseline.
    pub(crate) fn begin_at(&mut self, start: usize) {
        self.before = self.before + self.starts[start].earlier.minus(self.start().earlier).shown;
        self.starts.drain(..start);
    }

    /// Takes in a response that does not show the symptom, and says whether the spell is over.
    #[inline]
    pub(crate) fn note_unchanged(
        &mut self,
        symptom: Symptom,
        had_chance: bool,
        at: Timestamp,
        settings: &ToolSettings,
    ) -> bool {
        self.totals.looked_at += 1;
        self.recovery.responses += 1;
        self.recovery.score =
            (self.recovery.score + self.recovery.gain).min(2.0 * self.score_to_end());
        if had_chance {
            (self.is_showing, self.last_unchanged) = (false, at);
            self.totals.shown.of += 1;
            self.runs.add(Runs::one(std::mem::take(&mut self.run)));
        }
        if self.level == Level::Quiet && had_chance {
            let was = self.before.rate();
            let rise = (was + 3.0 / self.before.of as f64).min(SUSPICIOUS_RISE);
            let suspicious = (was + rise).max(settings.min_share / 2.0);
            let is_suspicious = |&start: &Start| self.since(start).shown.rate() > suspicious;
            match self.starts.iter().position(is_suspicious) {
                Some(first) if symptom.nature() != Nature::Sameness => self.begin_at(first),
                _ => return true,
            }
        }
        // A slow rise is too slight for any stretch of responses to show that it has ended.
        let has_had_effect =
            self.level > Level::Quiet || self.peak.count >= self.evidence().since.count;
        // A pause must outlast a short change, or else the window.
        let pause = || {
            self.recovery
                .since
                .since(self.start().at)
                .min(settings.window)
        };
        has_had_effect
            && self.recovery.responses >= LEAST_UNCHANGED
            && self.recovery.score >= self.score_to_end()
            && at.since(self.recovery.since) >= pause()
    }

    /// A long spell has many lulls, so each must say more.
    #[inline]
    fn score_to_end(&self) -> f32 {
        ENDED_ODDS.ln() as f32
            + std::f32::consts::LN_2 * (self.totals.shown.count | 1).ilog2() as f32
    }

    fn restart_recovery(&mut self, now: Timestamp, settings: &ToolSettings) {
        let since = self.since(self.start());
        let chances = since.shown.of as f64 / since.looked_at.max(1) as f64;
        let was = (self.before.rate().max(settings.min_share / 4.0) * chances).clamp(1e-9, 0.99);
        let is =
            (since.shown.count as f64 + SHARE_PRIOR * was) / (since.looked_at as f64 + SHARE_PRIOR);
        let is = is.max(was + was.min(1.0 - was) / 2.0);
        self.recovery = Recovery {
            score: 0.0,
            gain: ((1.0 - was) / (1.0 - is)).ln() as f32,
            loss: (is / was).ln() as f32,
            responses: 0,
            since: now,
        };
    }
}

/// The rate that a symptom must reach to matter, if it `was` so common in the baseline.
pub(crate) fn least_rate(symptom: Symptom, was: f64, settings: &ToolSettings) -> f64 {
    match symptom.nature() {
        Nature::Sameness => 1.0,
        Nature::Traffic => (3.0 * was)
            .min(was + FAILURE_RISE.1)
            .max(was + FAILURE_RISE.0),
        _ => (ODDS_RATIO * was / (1.0 - was + ODDS_RATIO * was)).max(settings.min_share),
    }
}

impl Extent {
    pub(crate) fn length(self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }
}
