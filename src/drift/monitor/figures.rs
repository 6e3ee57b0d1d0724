//! The numbers and the diff that an alert quotes.

use super::Monitor;
use crate::drift::Ratio;
use crate::drift::history::History;
use crate::drift::judge::{Gauge, Sign, Split};
use crate::drift::tally::{FeatureId, FeatureSet, Latencies, Mark, Position, Span, Variant};
use crate::shape::time::Timestamp;
use crate::shape::{ROOT, Shape};

/// A quiet tool's window stretches back until it holds this many calls.
const WINDOW_CALLS: u64 = 10;
const MAX_DIFF_LINES: usize = 200;

#[derive(Debug, Default)]
pub struct Figures {
    pub first_seen: Option<Timestamp>,
    pub baseline_share: f64,
    pub window_share: f64,
    pub changed_calls: u64,
    pub error_rate: f64,
    pub latency_delta: Option<f64>,
    pub diff: Vec<String>,
    pub agents: Vec<String>,
    pub trace_ids: Vec<String>,
}

/// Counts the responses that show any of some symptoms.
pub(super) struct Changed<'a> {
    history: &'a History,
    gauges: Vec<Gauge<'a>>,
    variants: Vec<&'a Variant>,
}

impl<'a> Changed<'a> {
    pub(super) fn new(history: &'a History, gauges: Vec<Gauge<'a>>) -> Self {
        let shows = |variant: &&Variant| {
            gauges
                .iter()
                .any(|gauge| gauge.sign.is_structural() && gauge.shows(&variant.features))
        };
        Self {
            history,
            variants: history.variants.iter().filter(shows).collect(),
            gauges,
        }
    }

    /// Each span's changed responses.
    ///
    /// Sums cannot say which symptoms came together. Whole shapes can, where they were kept; the
    /// commonest symptom is a lower bound where they were not.
    pub(super) fn count(&self, spans: &[&Span]) -> Vec<Ratio> {
        let history = self.history;
        let is_about_calls = self.gauges.iter().any(|gauge| gauge.sign == Sign::Failing);
        let most = |span: &Span, sampled: bool| {
            let gauges = self
                .gauges
                .iter()
                .filter(|gauge| gauge.sign.is_sampled() == sampled);
            gauges
                .map(|gauge| gauge.measure(span).count)
                .max()
                .unwrap_or(0)
        };
        let sampled = |span: &&Span| {
            Some(Ratio {
                count: most(span, true),
                of: history.count(*span, ROOT, Mark::Sampled),
            })
            .filter(|samples| samples.of > 0)
        };
        // A span with no sample is taken to be like the last that had one.
        let mut samples = spans.iter().find_map(sampled).unwrap_or_default();
        let count = |span: &&Span| {
            samples = sampled(span).unwrap_or(samples);
            let all = if is_about_calls {
                span.calls.into()
            } else {
                history.responses(*span)
            };
            let by_values = (samples.rate() * all as f64).round() as u64;
            let by_shape = self
                .variants
                .iter()
                .map(|variant| history.variant_count(*span, variant))
                .sum();
            Ratio {
                count: most(span, false).max(by_values).max(by_shape).min(all),
                of: all,
            }
        };
        spans.iter().map(count).collect()
    }

    /// The changed share of the window's `spans`. What looked the same before `start`, as a side
    /// that was not retired yet, was no change.
    pub(super) fn share(&self, start: Position, spans: &[&Span], window_start: Timestamp) -> f64 {
        let (mut changed, mut all) = (0.0, 0.0);
        for (index, (span, Ratio { count, of })) in spans.iter().zip(self.count(spans)).enumerate()
        {
            let weight = if index == 0 {
                span.share_after(window_start)
            } else {
                1.0
            };

            changed += if span.start >= start {
                count as f64 * weight
            } else {
                0.0
            };
            all += of as f64 * weight;
        }
        if all > 0.0 { changed / all } else { 0.0 }
    }
}

impl Monitor {
    pub fn figures(&self, now: Timestamp) -> Figures {
        let history = &self.history;
        let period = self.period(now);
        let start = self.main_findings().map(|finding| finding.start).min();
        let split = period.split(start.unwrap_or_else(|| self.position_after_all(now)));
        let window = period.window(WINDOW_CALLS, split.index);
        let changed = Changed::new(history, self.main_gauges());
        let (old, old_count) = self.usual_shape(&split.before, &changed);
        let median = |spans: &[&Span]| {
            Latencies::sum(spans.iter().map(|span| &span.latencies)).quantile(0.5)
        };
        let medians = median(&period.spans[..split.index]).zip(median(window));
        let mut diff = self
            .changed_shape(&changed, &split)
            .map(|new| self.shape(&old).diff(&self.shape(new)))
            .unwrap_or_default();
        diff.truncate(MAX_DIFF_LINES);
        Figures {
            first_seen: start.map(|start| start.at),
            baseline_share: old_count.rate(),
            window_share: changed.share(split.start, window, period.window_start),
            changed_calls: changed
                .count(&period.spans[split.index..])
                .iter()
                .map(|changed| changed.count)
                .sum(),
            error_rate: self.error_rate(window),
            latency_delta: medians.map(|(before, now)| now / before - 1.0),
            diff,
            agents: self.memory.agents.clone(),
            trace_ids: self.memory.trace_ids.clone(),
        }
    }

    pub(super) fn error_rate(&self, spans: &[&Span]) -> f64 {
        let failing = Gauge::new(&self.history, ROOT, Sign::Failing);
        spans
            .iter()
            .fold(Ratio::default(), |sum, &span| sum + failing.measure(span))
            .rate()
    }

    /// The commonest unchanged shape and its share. Where only a contract is known, all that it requires.
    fn usual_shape(&self, counts: &[u64], changed: &Changed) -> (FeatureSet, Ratio) {
        let history = &self.history;
        let responses = history.responses(counts);
        let seen = responses - history.responses(&history.prior);
        let is_unchanged = |variant: &&Variant| {
            changed
                .variants
                .iter()
                .all(|other| other.fingerprint != variant.fingerprint)
        };
        let counted = history
            .variants
            .iter()
            .filter(is_unchanged)
            .map(|variant| (history.variant_count(counts, variant), variant));
        if let Some((count @ 1.., variant)) = counted.rev().max_by_key(|&(count, _)| count) {
            return (variant.features.clone(), Ratio { count, of: seen });
        }
        let usual = history.tree.descendants().chain([ROOT]).filter_map(|node| {
            let is_usual = history
                .tree
                .lineage(node)
                .all(|node| history.count(counts, node, Mark::Present) * 2 > responses);
            let (kind, _) = history
                .types(counts, node)
                .min_by_key(|&(_, count)| std::cmp::Reverse(count))
                .filter(|_| is_usual)?;
            history.features.find(node, Mark::Type(kind))
        });
        (
            usual.collect(),
            Ratio {
                count: (responses > 0 && seen == 0).into(),
                of: 1,
            },
        )
    }

    /// The commonest changed shape, or failing that the latest changed response's.
    fn changed_shape<'a>(&'a self, changed: &Changed<'a>, split: &Split) -> Option<&'a FeatureSet> {
        let counted = changed.variants.iter().map(|variant| {
            (
                self.history.variant_count(&split.since, variant),
                &variant.features,
            )
        });
        let shows = |features: &&FeatureSet| {
            changed
                .gauges
                .iter()
                .any(|gauge| gauge.sign.is_structural() && gauge.shows(*features))
        };
        let commonest = counted
            .filter(|&(count, _)| count > 0)
            .rev()
            .max_by_key(|&(count, _)| count)
            .map(|(_, features)| features);
        commonest.or_else(|| {
            self.history
                .witnesses
                .iter()
                .rev()
                .map(|witness| &witness.features)
                .find(shows)
        })
    }

    pub(super) fn shape(&self, features: &FeatureSet) -> Shape {
        let typed = |id: FeatureId| match self.history.features.list()[id as usize] {
            (node, Mark::Type(kind)) => Some((node, kind.into())),
            _ => None,
        };
        Shape::from_nodes(&self.history.tree, features.iter().filter_map(typed))
    }
}
