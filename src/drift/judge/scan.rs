//! Looks for symptoms whose rate, since some point, the baseline cannot explain.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::context::{self, Cause};
use super::odds::{self, LEAST_CHANCES, USUAL};
use super::{Gauge, Period, Sign, Split, Symptom, describe, values};
use crate::drift::tally::Position;
use crate::drift::{Change, Evidence, Ratio, ToolSettings};
use crate::shape::{NodeId, Path, ROOT, Type};

/// The calls that the first, rough look at a quiet tool takes in.
const RECENT_CALLS: u64 = 30;
/// What is forbidden is judged as if a baseline this large had never shown it.
const CERTAINTY: Ratio = Ratio {
    count: 0,
    of: 1_000_000,
};
/// How much likelier by chance a change may be when a known request now gets another answer.
const SAME_REQUEST_BENEFIT: f64 = 100.0;

/// A symptom that is more than chance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub symptom: Symptom,
    pub start: Position,
    /// The symptom in words, before it is joined with others of the same cause.
    pub change: Change,
    /// The first span after the last one that showed it.
    pub quiet_from: Option<Position>,
}

/// What people and past incidents have settled about a symptom.
#[derive(Clone, Copy, Default)]
pub struct Stance {
    pub muted: bool,
    /// The sign that is a change whatever the baseline says.
    pub forbidden: Option<Sign>,
    pub unless: Option<NodeId>,
    /// No change starts before this.
    pub floor: Position,
}

pub struct Scan<'a> {
    pub period: &'a Period<'a>,
    pub settings: &'a ToolSettings,
    /// By node and by the sign's family.
    pub stances: &'a HashMap<(NodeId, Sign), Stance>,
    /// Where the open warning began.
    pub pin: Option<Position>,
    pub probed: &'a [Path],
    pub strict: bool,
}

#[derive(Clone, Copy)]
struct Candidate {
    start: Position,
    evidence: Evidence,
    strength: f64,
}

impl Scan<'_> {
    pub fn run(&self) -> Vec<Finding> {
        let history = self.period.history;
        let recent = self
            .period
            .window(RECENT_CALLS, self.period.spans.len() / 2);
        if recent
            .iter()
            .all(|span| span.last <= self.period.window_start)
        {
            return Vec::new();
        }
        let recent = history.sum(recent.iter().copied());
        let mut older = self.period.total();
        older
            .iter_mut()
            .zip(&recent)
            .for_each(|(older, recent)| *older -= recent);

        let mut findings: Vec<Finding> = Vec::new();
        let mut splits = Vec::new();
        let mut signs = Vec::new();
        for node in (0..history.tree.count() as NodeId)
            .filter(|&node| history.holders(&recent, node) > 0 || node == ROOT)
        {
            Sign::candidates(
                history,
                if self.strict { &[] } else { &older },
                &recent,
                node,
                &mut signs,
            );
            let node_start = findings.len();
            for &sign in &signs {
                let stance = self
                    .stances
                    .get(&(node, sign.family()))
                    .copied()
                    .unwrap_or_default();
                let gauge = Gauge {
                    unless: stance.unless,
                    ..Gauge::new(history, node, sign)
                };
                let is_found = || {
                    findings[node_start..]
                        .iter()
                        .any(|found| found.symptom.sign.family() == sign.family())
                };
                if !stance.muted
                    && stance.forbidden.is_none()
                    && self.is_worth_testing(gauge, &older, &recent)
                    && !is_found()
                {
                    findings.extend(self.test(gauge, stance, &mut splits));
                }
            }
        }
        for (&(node, _), &stance) in self.stances.iter().filter(|(_, stance)| !stance.muted) {
            let gauge = stance.forbidden.map(|sign| Gauge::new(history, node, sign));
            findings.extend(
                gauge
                    .filter(|gauge| gauge.shows(&recent))
                    .and_then(|gauge| self.test(gauge, stance, &mut splits)),
            );
        }
        findings
    }

    /// A quick test that nearly everything fails while nothing is wrong.
    fn is_worth_testing(&self, gauge: Gauge, older: &[u64], recent: &[u64]) -> bool {
        let recent = gauge.measure(recent);
        if recent.count == 0 || self.strict {
            return recent.count > 0;
        }
        let older = gauge.for_baseline().measure(older);
        let unaffected = (older.of - older.count) + (recent.of - recent.count);
        let has_risen = older.count == 0
            || older.rate() <= USUAL && recent.rate() >= (2.0 * older.rate()).min(0.9);
        has_risen
            && unaffected >= LEAST_CHANCES
            && older.count + recent.count >= self.settings.min_changed.into()
    }

    fn test(&self, gauge: Gauge, stance: Stance, splits: &mut Vec<Split>) -> Option<Finding> {
        let in_window = self
            .period
            .spans
            .iter()
            .rev()
            .filter(|span| span.last > self.period.window_start);
        if !in_window.into_iter().any(|&span| gauge.shows(span)) {
            return None;
        }
        let certain = self.strict || stance.forbidden.is_some();
        let Candidate {
            start, evidence, ..
        } = if self.strict {
            self.first_breach(gauge)?
        } else {
            self.change_point(gauge, stance)?
        };
        let known = splits
            .iter()
            .position(|split| split.start == start)
            .unwrap_or_else(|| {
                splits.push(self.period.split(start));
                splits.len() - 1
            });
        let split = &splits[known];
        let mut change = Change {
            evidence: Some(evidence),
            ..describe::change(gauge, split, evidence)
        };
        if certain {
            change.breaking |= stance.forbidden.is_some();
        } else {
            if !values::is_convention_broken(gauge, self.period, split, evidence) {
                return None;
            }
            let is_probed = self.probed.iter().any(|path| path.is_within(&change.path));
            match context::cause(gauge, self.period, split, evidence, self.settings) {
                Cause::Chance => return None,
                Cause::Callers if evidence.before.count > 0 => return None,
                Cause::Callers => change.breaking &= is_probed,
                Cause::Provider => {}
            }
        }
        Some(Finding {
            symptom: gauge.symptom(),
            start,
            change,
            quiet_from: None,
        })
    }

    /// Tries the start of each span that shows the symptom as the moment that it changed.
    fn change_point(&self, gauge: Gauge, stance: Stance) -> Option<Candidate> {
        let spans = &self.period.spans;
        let series: Vec<_> = spans.iter().map(|&span| gauge.measure(span)).collect();
        let mut since = series
            .iter()
            .fold(Ratio::default(), |sum, &ratio| sum + ratio);
        let baseline = gauge.for_baseline();
        let mut before = baseline.measure(&self.period.history.prior);
        let mut pinned = None;
        let mut best: Option<Candidate> = None;
        let mut earliest = None;
        for (&span, &ratio) in spans.iter().zip(&series) {
            if pinned.is_none() && self.pin.is_some_and(|pin| span.start >= pin) {
                pinned = Some(before);
            }
            if ratio.count > 0 && span.start >= stance.floor {
                // What was normal before an open incident stays normal, however long that lasts.
                let normal = pinned
                    .filter(|pinned| pinned.of >= LEAST_CHANCES && pinned.rate() > before.rate())
                    .unwrap_or(before);
                let judged = Evidence {
                    before: if stance.forbidden.is_some() {
                        CERTAINTY
                    } else {
                        normal
                    },
                    since,
                };
                let has_requests = !self.period.history.requests.is_empty();
                let benefit = if has_requests {
                    SAME_REQUEST_BENEFIT
                } else {
                    1.0
                };
                if let Some(strength) = odds::strength(gauge.sign, judged, self.settings, benefit) {
                    let candidate = Candidate {
                        start: span.start,
                        evidence: Evidence {
                            before: normal,
                            since,
                        },
                        strength,
                    };
                    earliest = earliest.or(Some(candidate).filter(|_| judged.before.count == 0));
                    best = best
                        .filter(|best| best.strength >= strength)
                        .or(Some(candidate));
                }
            }
            since = since - ratio;
            before = before
                + if baseline.sign == gauge.sign {
                    ratio
                } else {
                    baseline.measure(span)
                };
        }
        // The very first occurrence is the start, unless it was a stray long before the rest.
        let best = best?;
        Some(
            earliest
                .filter(|earliest| {
                    4.0 * earliest.evidence.since.rate() >= best.evidence.since.rate()
                })
                .unwrap_or(best),
        )
    }

    /// The first span that shows something which the contract rules out.
    fn first_breach(&self, gauge: Gauge) -> Option<Candidate> {
        let history = self.period.history;
        let allows_text = matches!(gauge.sign, Sign::Text(_))
            && Gauge {
                sign: Sign::Type(Type::Text),
                ..gauge
            }
            .shows(&history.prior);
        let before = gauge.measure(&history.prior);
        let only_null = matches!(gauge.sign, Sign::Type(_)) && before.of == 0;
        if !gauge.sign.is_structural()
            || before.count > 0
            || before.of == 0
            || allows_text
            || only_null
        {
            return None;
        }
        let start = self
            .period
            .spans
            .iter()
            .find(|&&span| gauge.shows(span))?
            .start;
        let since = self
            .period
            .spans
            .iter()
            .fold(Ratio::default(), |sum, &span| sum + gauge.measure(span));
        Some(Candidate {
            start,
            evidence: Evidence {
                before: Ratio::default(),
                since,
            },
            strength: 0.0,
        })
    }
}
