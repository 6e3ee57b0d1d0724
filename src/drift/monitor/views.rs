//! A tool's traffic, shapes and paths, for people to look at.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Monitor;
use super::figures::Changed;
use crate::drift::Ratio;
use crate::drift::judge::{Gauge, Sign};
use crate::drift::tally::{Latencies, Mark, Span};
use crate::shape::time::{HOUR, Timestamp, WEEK};
use crate::shape::{MAX_DEPTH, MAX_PATHS, NodeId, Path, ROOT, Type};

const MAX_SHAPES_SHOWN: usize = 50;

#[derive(Debug, Default)]
pub struct Traffic {
    pub calls: u64,
    pub window_calls: u64,
    pub changed_share: f64,
    pub error_rate: f64,
    pub latency_p50_ms: Option<f64>,
    pub latency_p95_ms: Option<f64>,
    pub hourly_calls: Vec<u64>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShapeView {
    pub fingerprint: String,
    pub calls: u64,
    pub share: f64,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// How it differs from the commonest shape, as `-` and `+` lines.
    pub diff: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PathView {
    pub path: Path,
    /// The responses that had it.
    pub calls: u64,
    /// Of the responses that had its parent, the share in which no holder lacked it.
    pub rate: f64,
    /// The share of `calls` with each type.
    pub types: BTreeMap<Type, f64>,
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
}

impl Monitor {
    fn past_week(&self, now: Timestamp) -> impl Iterator<Item = &Span> {
        self.history
            .spans
            .iter()
            .filter(move |span| span.last >= now - WEEK)
    }

    pub fn traffic(&self, now: Timestamp) -> Traffic {
        let history = &self.history;
        let window: Vec<_> = history
            .spans
            .iter()
            .filter(|span| span.last > now - self.settings.window)
            .collect();
        let calls =
            |spans: &mut dyn Iterator<Item = &Span>| spans.map(|span| u64::from(span.calls)).sum();
        let latencies = Latencies::sum(window.iter().map(|span| &span.latencies));
        let mut hourly_calls = vec![0; 24];
        for span in &history.spans {
            let hours_ago =
                now.floor(HOUR).since(span.start.at.floor(HOUR)).as_secs() / HOUR.as_secs();
            if let Some(hour) = hourly_calls.iter_mut().rev().nth(hours_ago as usize) {
                *hour += u64::from(span.calls);
            }
        }
        let start = self.main_findings().map(|finding| finding.start).min();
        let changed_share = start.map(|start| {
            Changed::new(history, self.main_gauges()).share(
                start,
                &window,
                now - self.settings.window,
            )
        });
        Traffic {
            calls: calls(&mut self.past_week(now)),
            window_calls: calls(&mut window.iter().copied()),
            changed_share: changed_share.unwrap_or_default(),
            error_rate: self.error_rate(&window),
            latency_p50_ms: latencies.quantile(0.5),
            latency_p95_ms: latencies.quantile(0.95),
            hourly_calls,
            notes: self.notes(),
        }
    }

    fn notes(&self) -> Vec<String> {
        let history = &self.history;
        let mut notes = Vec::new();
        if let calls @ 1.. = history.count(&history.total, ROOT, Mark::Unseen) {
            notes.push(format!(
                "Calls came without a response ({calls} this week), so their shape is unknown. If they are spans, have the \
                 instrumentation record tool results (`gen_ai.tool.call.result` or `output.value`): set \
                 OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and \
                 OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, or for OpenInference unset \
                 OPENINFERENCE_HIDE_OUTPUTS."
            ));
        }
        if let calls @ 1.. = history.count(&history.total, ROOT, Mark::Truncated) {
            notes.push(format!(
                "Responses were truncated and not judged ({calls} this week): they had more than {MAX_PATHS} paths, or were nested \
                 hundreds of levels deep. List an object with many keys under `maps`."
            ));
        }
        let is_deep = |node| history.tree.lineage(node).nth(MAX_DEPTH).is_some();
        if history.tree.count() > MAX_DEPTH && history.tree.descendants().any(is_deep) {
            notes.push(format!(
                "Its paths are truncated at a depth of {MAX_DEPTH}: nothing below is judged."
            ));
        }
        if history.overflowed {
            notes.push("Its paths are truncated: new ones are not judged. List objects with many keys under `maps`.".into());
        }
        for rule in self.rules().iter().filter(|rule| self.can_be_retired(rule)) {
            let since = self.old_last_seen(rule).unwrap_or(rule.at);
            notes.push(format!("The old variant has stopped appearing since {since} ({}). `retire` makes its return an alert.", rule.change));
        }
        notes
    }

    /// The commonest first.
    pub fn shapes(&self, now: Timestamp) -> Vec<ShapeView> {
        let history = &self.history;
        let week = history.sum(self.past_week(now));
        let mut variants: Vec<_> = history
            .variants
            .iter()
            .map(|variant| (history.variant_count(&week, variant), variant))
            .collect();
        variants.sort_by_key(|&(calls, _)| std::cmp::Reverse(calls));
        let commonest = variants
            .first()
            .map(|(_, variant)| self.shape(&variant.features))
            .unwrap_or_default();
        let views = variants
            .into_iter()
            .take(MAX_SHAPES_SHOWN)
            .filter_map(|(calls, variant)| {
                let with_it = || {
                    self.past_week(now)
                        .filter(|&span| history.variant_count(span, variant) > 0)
                };
                Some(ShapeView {
                    fingerprint: variant.hex(),
                    calls,
                    share: calls as f64 / history.responses(&week) as f64,
                    first_seen: with_it().next()?.start.at,
                    last_seen: with_it().last()?.last,
                    diff: commonest.diff(&self.shape(&variant.features)),
                })
            });
        views.collect()
    }

    /// Each parent before its children.
    pub fn paths(&self, now: Timestamp) -> Vec<PathView> {
        let history = &self.history;
        let week = history.sum(self.past_week(now));
        let view = |node: NodeId| {
            let calls @ 1.. = history.count(&week, node, Mark::Present) else {
                return None;
            };
            Some(PathView {
                path: history.tree.path(node),
                calls: calls.min(history.responses(&week)),
                rate: 1.0
                    - Gauge::new(history, node, Sign::Missing)
                        .measure(&week)
                        .rate(),
                types: history
                    .types(&week, node)
                    .map(|(kind, count)| (kind, count as f64 / calls as f64))
                    .collect(),
            })
        };
        let mut views: Vec<_> = (0..history.tree.count() as NodeId)
            .filter_map(view)
            .collect();
        views.sort_by(|a, b| a.path.cmp(&b.path));
        views
    }

    pub fn timeline(&self, now: Timestamp) -> Vec<Slice> {
        let history = &self.history;
        let mut gauges = self.main_gauges();
        if gauges.is_empty() {
            gauges.extend(
                self.last_ended()
                    .iter()
                    .filter_map(|symptom| Gauge::of(history, symptom)),
            );
        }
        // Failed calls have a count of their own.
        gauges.retain(|gauge| gauge.sign != Sign::Failing);
        let changed = Changed::new(history, gauges);
        let spans = Vec::from_iter(self.past_week(now));
        let slice = |(&span, changed): (&&Span, Ratio)| Slice {
            from: span.start.at,
            to: span.last,
            calls: span.calls.into(),
            errors: history.count(span, ROOT, Mark::Failed),
            changed: changed.count,
            latency_p50_ms: span.latencies.quantile(0.5),
        };
        spans.iter().zip(changed.count(&spans)).map(slice).collect()
    }
}
