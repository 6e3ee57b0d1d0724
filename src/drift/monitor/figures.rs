//! The numbers and the diff that an alert quotes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Monitor;
use super::follow::{MAX_AGENTS, MAX_TRACES};
use super::open::Open;
use crate::drift::Ratio;
use crate::drift::history::{Period, Variant};
use crate::drift::judge::{Response, Spell, Subject};
use crate::drift::latency::Latencies;
use crate::drift::symptom::{Nature, Symptom};
use crate::shape::time::Timestamp;
use crate::shape::{Shape, TypeSet};

const MAX_DIFF_LINES: usize = 200;

#[derive(Debug, Default)]
pub(crate) struct Figures {
    pub first_seen: Option<Timestamp>,
    pub baseline_share: f64,
    pub window_share: f64,
    pub changed_calls: u64,
    pub share_since: f64,
    pub error_rate: f64,
    pub latency_delta: Option<f64>,
    pub diff: Vec<String>,
    pub agents: Vec<String>,
    pub trace_ids: Vec<String>,
}

/// What the tool was like before the gravest open changes, noted when they opened.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Summary {
    /// How grave they are. `None` while nothing is open.
    rank: Option<Rank>,
    /// When they began. It outlasts them, as their part of the timeline does.
    pub began: Option<Timestamp>,
    usual: Shape,
    usual_share: f64,
    latency_ms: Option<f64>,
    pub changed_calls: u64,
    is_breaking: bool,
    /// The calls that could have shown them: all since they began, and until the last that did.
    chances: u64,
    chances_while_shown: u64,
    /// That of the changes which were the gravest just before these.
    replaced: Option<Reach>,
}

/// How many calls some changes hit, and of how many while they lasted. The graver is the greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Reach {
    is_breaking: bool,
    pub changed_calls: u64,
    of: u64,
}

impl Reach {
    pub(crate) fn share(self) -> f64 {
        self.changed_calls as f64 / self.of.max(self.changed_calls).max(1) as f64
    }
}

impl Summary {
    fn reach(&self) -> Reach {
        Reach {
            is_breaking: self.is_breaking,
            changed_calls: self.changed_calls,
            of: self.chances_while_shown,
        }
    }
}

/// Whether a change is breaking, and whether it is about responses rather than about calls.
type Rank = (bool, bool);

fn rank(open: &Open) -> Rank {
    (
        open.change.breaking,
        open.main.symptom.nature() != Nature::Traffic,
    )
}

impl Monitor {
    /// The open changes that an alert's figures are about.
    fn gravest(&self) -> impl Iterator<Item = (&Open, Subject)> {
        let all = self
            .findings
            .open
            .iter()
            .zip(self.open.mains.iter().copied());
        all.filter(|(open, _)| Some(rank(open)) == self.findings.summary.rank)
    }

    fn gravest_spells(&self) -> impl Iterator<Item = &Spell> {
        self.gravest()
            .filter_map(|(_, main)| self.known.spells.get(&main).map(Box::as_ref))
    }

    /// Whether the call shows one of the gravest changes. A response that is not sampled is taken
    /// to have the values of the last that was.
    #[inline]
    pub(super) fn note_changed(&mut self, response: &Response) -> bool {
        if self.findings.summary.rank.is_none() {
            return false;
        }
        let is_shown = |needs_sample: bool| {
            self.gravest().any(|(_, main)| {
                main.symptom.needs_sample() == needs_sample
                    && [0, response.request].contains(&main.request)
                    && response.shows(&self.known.history.tree, main.node, main.symptom)
                        == Some(true)
                    && !self.overrides.excuses(main, response)
            })
        };
        let was_changed = self.known.previous.was_changed;
        let by_values = if response.is_sampled {
            is_shown(true)
        } else {
            was_changed
        };
        let by_shape = is_shown(false);
        let is_changed = by_shape || by_values && response.is_answered();
        self.known.previous.was_changed = by_values;
        let summary = &mut self.findings.summary;
        let is_of_calls = summary
            .rank
            .is_some_and(|(_, is_of_responses)| !is_of_responses);
        summary.chances += u64::from(is_of_calls || response.is_answered());
        if is_changed {
            summary.changed_calls += 1;
            summary.chances_while_shown = summary.chances;
        }
        is_changed
    }

    /// Starts the figures afresh if the gravest changes are now of another rank.
    pub(super) fn summarize(&mut self) {
        let gravest = self.findings.open.iter().map(rank).max();
        let before = std::mem::replace(&mut self.findings.summary.rank, gravest);
        if before == gravest || gravest.is_none() {
            return;
        }
        let began = self
            .gravest()
            .map(|(open, _)| open.began)
            .min()
            .unwrap_or_default();
        let is_of_responses = gravest.is_some_and(|(_, is_so)| is_so);
        // A spell that looked only at samples stands for all the responses since it began.
        let changed = |(_, main): (_, Subject)| {
            let spell = self.known.spells.get(&main)?;
            let since = spell.since(spell.start());
            let responses = self.known.responses - spell.start().responses_before;
            let scale = if is_of_responses && main.request == 0 {
                responses as f64 / since.looked_at as f64
            } else {
                1.0
            };
            let changed = (since.shown.count as f64 * scale.max(1.0)).round() as u64;
            Some((
                changed,
                if is_of_responses {
                    responses
                } else {
                    since.shown.of
                },
            ))
        };
        let (changed_calls, chances) = self.gravest().filter_map(changed).max().unwrap_or_default();
        let replaced = before.map(|_| self.findings.summary.reach());
        let (usual, usual_share) = self.usual_shape();
        let before = self
            .known
            .timeline
            .all()
            .iter()
            .filter(|period| period.from < began);
        self.findings.summary = Summary {
            rank: gravest,
            began: Some(began),
            usual,
            usual_share,
            latency_ms: Latencies::sum(before.map(|period| &period.latencies)).quantile(0.5),
            changed_calls,
            is_breaking: gravest.is_some_and(|(is_so, _)| is_so),
            chances,
            chances_while_shown: chances,
            replaced,
        };
        let is_of_values = self.gravest().any(|(_, main)| main.symptom.needs_sample());
        self.known.previous.was_changed = is_of_values;
        self.known
            .timeline
            .restart_changed(began, if is_of_responses { changed_calls } else { 0 });
    }

    fn has_changed_shape(&self, variant: &Variant) -> bool {
        let tree = &self.known.history.tree;
        let mut response = Response {
            shape: &variant.paths,
            ..Response::default()
        };
        self.gravest().any(|(_, main)| {
            if matches!(main.symptom, Symptom::Shape(_)) {
                response.fingerprint = variant
                    .shape(tree)
                    .fingerprint()
                    .as_bytes()
                    .first_chunk()
                    .copied();
            }
            response.shows(tree, main.node, main.symptom) == Some(true)
                && !self.overrides.excuses(main, &response)
        })
    }

    /// The commonest unchanged shape, and its share of the responses before the change. Where
    /// only a baseline file is known, all that it requires.
    fn usual_shape(&self) -> (Shape, f64) {
        let history = &self.known.history;
        if let Some(usual) = self
            .shapes_among(|variant| !self.has_changed_shape(variant))
            .first()
        {
            let structural = self
                .gravest()
                .filter(|(_, it)| it.symptom < Symptom::Failing);
            let changed = structural
                .filter_map(|(_, it)| Some(self.known.spells.get(&it)?.evidence().since.count));
            let of = history
                .responses()
                .saturating_sub(changed.max().unwrap_or(0))
                .max(usual.calls);
            return (
                usual.variant.shape(&history.tree),
                Ratio {
                    count: usual.calls,
                    of,
                }
                .rate(),
            );
        }
        let is_required = |node| {
            self.expected
                .field(node)
                .is_some_and(|field| !field.may_be_missing)
        };
        let required = self
            .expected
            .fields()
            .filter(|&(node, _)| history.tree.lineage(node).all(is_required));
        let types = Vec::from_iter(
            required.filter_map(|(node, it)| Some((node, TypeSet::from(*it.types.first()?)))),
        );
        let share = f64::from(u8::from(!types.is_empty()));
        (Shape::from_nodes(&history.tree, types), share)
    }

    /// The shares of the calls after `start` that changed and that failed.
    pub(super) fn shares_after(&self, start: Timestamp) -> (f64, f64) {
        let periods = self.known.timeline.after(start);
        let sum = |count: fn(&Period) -> u64| -> f64 {
            periods
                .iter()
                .map(|it| count(it) as f64 * it.share_after(start))
                .sum()
        };
        let failed = sum(|it| it.errors) / sum(|it| it.calls).max(1.0);
        let changed = match self.findings.summary.rank {
            Some((_, true)) => sum(|it| it.changed) / sum(|it| it.responses).max(1.0),
            _ if self.only_failures().is_some()
                || self
                    .gravest()
                    .any(|(_, main)| main.symptom == Symptom::Failing) =>
            {
                failed
            }
            _ => 0.0,
        };
        (changed, failed)
    }

    /// The reach of the gravest changes that are open, or have only just given way or ended.
    pub(crate) fn reach(&self) -> Reach {
        let (summary, failed) = (&self.findings.summary, self.first_failures());
        match summary.began {
            Some(_) => summary.reach().max(summary.replaced.unwrap_or_default()),
            None => Reach {
                is_breaking: true,
                changed_calls: failed,
                of: failed,
            },
        }
    }

    pub(crate) fn errors_since(&self, start: Timestamp) -> BTreeMap<String, u64> {
        self.known.timeline.errors_since(start)
    }

    pub(crate) fn figures(&self, now: Timestamp) -> Figures {
        let (summary, tree) = (&self.findings.summary, &self.known.history.tree);
        let began = self.gravest().map(|(open, _)| open.began).min();
        let open = began.map(|at| (at, summary.changed_calls, summary.chances));
        let open = open.or(self.only_failures().map(|(at, calls)| (at, calls, calls)));
        let first_seen = open.map(|(at, ..)| at);
        let (_, changed_calls, of) = open.unwrap_or_default();
        let start =
            self.known
                .timeline
                .window_start(now, self.settings.window, first_seen.unwrap_or(now));
        let (window_share, error_rate) = self.shares_after(start);
        let median = |periods: &[Period]| {
            Latencies::sum(periods.iter().map(|it| &it.latencies)).quantile(0.5)
        };
        let (baseline_share, latency_before) = match first_seen {
            Some(_) => (summary.usual_share, summary.latency_ms),
            None => (self.usual_shape().1, median(self.known.timeline.all())),
        };
        let changed =
            self.shapes_among(|it| Some(it.last_seen) >= first_seen && self.has_changed_shape(it));
        let mut diff = changed
            .first()
            .map(|it| summary.usual.diff(&it.variant.shape(tree)))
            .unwrap_or_default();
        diff.truncate(MAX_DIFF_LINES);
        let callers = |names: fn(&Spell) -> &Vec<String>, most| {
            let all: indexmap::IndexSet<_> = self.gravest_spells().flat_map(names).collect();
            all.into_iter().take(most).cloned().collect()
        };
        Figures {
            first_seen,
            baseline_share,
            window_share,
            changed_calls,
            share_since: Reach {
                changed_calls,
                of,
                ..Reach::default()
            }
            .share(),
            error_rate,
            latency_delta: latency_before
                .zip(median(self.known.timeline.after(start)))
                .map(|(was, is)| is / was - 1.0),
            diff,
            agents: callers(|spell| &spell.agents, MAX_AGENTS),
            trace_ids: callers(|spell| &spell.trace_ids, MAX_TRACES),
        }
    }
}
