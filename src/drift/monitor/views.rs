//! A tool's traffic, shapes and paths, for people to look at.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Monitor;
use super::silence::in_words;
use crate::drift::history::{Period, Slice, Variant, measure};
use crate::drift::latency::Latencies;
use crate::drift::symptom::Symptom;
use crate::drift::thresholds::SLOW_CLOCK;
use crate::drift::traits::{Structure, Trait};
use crate::shape::time::{HOUR, Timestamp, WEEK};
use crate::shape::{MAX_DEPTH, MAX_PATHS, NodeId, Path, ROOT, Type};

const MAX_SHAPES_SHOWN: usize = 50;

#[derive(Debug, Default)]
pub(crate) struct Traffic {
    pub calls: u64,
    pub window_calls: u64,
    pub changed_share: f64,
    pub error_rate: f64,
    pub latency_p50_ms: Option<f64>,
    pub latency_p95_ms: Option<f64>,
    pub hourly_calls: Vec<u64>,
    pub notes: Vec<String>,
    pub last_window: Tally,
    pub week: Tally,
}

/// The calls of a stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub calls: u64,
    pub errors: u64,
    pub latency_p50_ms: Option<f64>,
    pub latency_p95_ms: Option<f64>,
}

impl Tally {
    fn of(periods: &[Period]) -> Self {
        let latencies = Latencies::sum(periods.iter().map(|period| &period.latencies));
        Self {
            calls: periods.iter().map(|period| period.calls).sum(),
            errors: periods.iter().map(|period| period.errors).sum(),
            latency_p50_ms: latencies.quantile(0.5),
            latency_p95_ms: latencies.quantile(0.95),
        }
    }

    pub fn error_rate(&self) -> f64 {
        self.errors as f64 / self.calls.max(1) as f64
    }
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
    /// Whether its return is an alert.
    #[serde(default)]
    pub retired: bool,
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

/// The variants with one fingerprint, which differ only in what some records lacked.
pub(super) struct Counted<'a> {
    pub variant: &'a Variant,
    pub calls: u64,
    first_seen: Timestamp,
    last_seen: Timestamp,
}

impl Monitor {
    pub(crate) fn traffic(&self, now: Timestamp) -> Traffic {
        let timeline = &self.known.timeline;
        let window = Tally::of(timeline.after(now - self.settings.window));
        let week = Tally::of(timeline.after(now - WEEK));
        let mut hourly_calls = vec![0; 24];
        for period in timeline.all() {
            let hours_ago =
                now.floor(HOUR).since(period.from.floor(HOUR)).as_secs() / HOUR.as_secs();
            if let Some(hour) = hourly_calls.iter_mut().rev().nth(hours_ago as usize) {
                *hour += period.calls;
            }
        }
        let (changed_share, error_rate) = self.shares_after(now - self.settings.window);
        Traffic {
            calls: week.calls,
            window_calls: window.calls,
            changed_share,
            error_rate,
            latency_p50_ms: window.latency_p50_ms,
            latency_p95_ms: window.latency_p95_ms,
            last_window: Tally::of(timeline.after(self.known.clock - self.settings.window)),
            week,
            hourly_calls,
            notes: (self.notes_while_away.clone()).unwrap_or_else(|| self.notes()),
        }
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let history = &self.known.history;
        let calls_with = |flag| {
            history.count(
                ROOT,
                |it| matches!(it, Trait::Structure(it) if it.has(flag)),
            )
        };
        let mut notes = Vec::new();
        if let calls @ 1.. = calls_with(Structure::UNSEEN) {
            notes.push(format!(
                "Calls came without a response ({calls} this week), so their shape is unknown. If they are spans, have the \
                 instrumentation record tool results (`gen_ai.tool.call.result` or `output.value`): set \
                 OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and \
                 OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, or for OpenInference unset \
                 OPENINFERENCE_HIDE_OUTPUTS."
            ));
        }
        if let calls @ 1.. = calls_with(Structure::TRUNCATED) {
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
        let lag = Duration::from_secs(u64::from(self.known.lag) / 60 * 60);
        if lag >= SLOW_CLOCK {
            let lag = in_words(lag);
            notes.push(format!(
                "Its last call arrived {lag} after its own time. If that was no backfill, the sender's clock is slow: recent \
                 figures leave its calls out, and beside newer calls one that is over an hour late is not judged. Set the \
                 clock, leave out `at`, or send the header Shapewatch-Sent-At."
            ));
        }
        for rule in self.rules().iter().filter(|rule| self.can_be_retired(rule)) {
            let since = rule.old_last_seen.unwrap_or(rule.at);
            notes.push(format!("The old variant has stopped appearing since {since} ({}). `retire` makes its return an alert.", rule.change));
        }
        notes
    }

    /// The shapes of the variants that `is_wanted` picks, the commonest first.
    pub(super) fn shapes_among(&self, is_wanted: impl Fn(&Variant) -> bool) -> Vec<Counted<'_>> {
        let mut shapes: Vec<Counted> = Vec::new();
        let variants = self.known.history.variants().iter();
        for variant in variants.filter(|it| it.is_response() && it.calls > 0 && is_wanted(it)) {
            let Variant {
                calls,
                first_seen,
                last_seen,
                ..
            } = *variant;
            let is_same = |other: &Variant| {
                other
                    .paths
                    .iter()
                    .map(|it| it.types)
                    .eq(variant.paths.iter().map(|it| it.types))
            };
            match shapes.iter_mut().find(|it| is_same(it.variant)) {
                Some(same) => {
                    same.calls += calls;
                    same.first_seen = same.first_seen.min(first_seen);
                    same.last_seen = same.last_seen.max(last_seen);
                }
                None => shapes.push(Counted {
                    variant,
                    calls,
                    first_seen,
                    last_seen,
                }),
            }
        }
        shapes.sort_by_key(|shape| (std::cmp::Reverse(shape.calls), shape.first_seen));
        shapes
    }

    /// The commonest first.
    pub(crate) fn shapes(&self) -> Vec<ShapeView> {
        let history = &self.known.history;
        let shapes = self.shapes_among(|_| true);
        let commonest = shapes
            .first()
            .map(|it| it.variant.shape(&history.tree))
            .unwrap_or_default();
        let view = |counted: Counted| {
            let shape = counted.variant.shape(&history.tree);
            ShapeView {
                fingerprint: shape.fingerprint().to_string(),
                calls: counted.calls,
                share: counted.calls as f64 / history.responses() as f64,
                first_seen: counted.first_seen,
                last_seen: counted.last_seen,
                diff: commonest.diff(&shape),
                retired: self.is_retired(counted.variant, shape.fingerprint()),
            }
        };
        shapes
            .into_iter()
            .take(MAX_SHAPES_SHOWN)
            .map(view)
            .collect()
    }

    /// Each parent before its children.
    pub(crate) fn paths(&self) -> Vec<PathView> {
        let history = &self.known.history;
        let view = |node: NodeId| {
            let seen = |symptom| measure(history.all_seen(node), symptom);
            let calls @ 1.. = seen(Symptom::Appeared).count else {
                return None;
            };
            let types =
                Type::ALL.map(|kind| (kind, seen(Symptom::Type(kind)).count as f64 / calls as f64));
            Some(PathView {
                path: history.tree.path(node),
                calls,
                rate: if node == ROOT {
                    1.0
                } else {
                    1.0 - seen(Symptom::Missing).rate()
                },
                types: types
                    .into_iter()
                    .filter(|&(_, share)| share > 0.0)
                    .collect(),
            })
        };
        let mut views = Vec::from_iter(history.nodes().filter_map(view));
        views.sort_by(|a, b| a.path.cmp(&b.path));
        views
    }

    pub(crate) fn timeline(&self, now: Timestamp) -> Vec<Slice> {
        self.known.timeline.slices(now, self.findings.summary.began)
    }
}
