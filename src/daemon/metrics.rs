//! Counters that run as things happen.

use std::collections::HashSet;

use anyhow::Result;
use http::StatusCode;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, Opts, Registry};

use crate::drift::{Delta, Roster, ToolKey};

/// Tools past this many share one set of labels.
pub(crate) const MAX_LABELLED_TOOLS: usize = 2000;
const TRUNCATED: [&str; 2] = ["(truncated)", ""];

pub(crate) struct Metrics {
    calls: IntCounterVec,
    errors: IntCounterVec,
    labelled: Mutex<HashSet<ToolKey>>,
    refused: IntCounterVec,
    pub rejected: IntCounter,
    pub dropped_by_hooks: IntCounter,
    pub dropped_here: IntCounter,
}

pub(crate) fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: M,
) -> Result<M> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

pub(crate) fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("shapewatch")
}

impl Metrics {
    pub(crate) fn new(registry: &Registry) -> Result<Self> {
        let counter = |name, help, labels: &[&str]| {
            register(registry, IntCounterVec::new(options(name, help), labels)?)
        };
        let dropped = counter(
            "dropped_calls_total",
            "Calls that were never counted.",
            &["by"],
        )?;
        let rejected = counter(
            "rejected_calls_total",
            "Observations that were not valid.",
            &[],
        )?;
        Ok(Self {
            calls: counter(
                "calls_total",
                "Calls that this daemon stored.",
                &["tool", "env"],
            )?,
            errors: counter(
                "call_errors_total",
                "Of those, the calls that failed.",
                &["tool", "env"],
            )?,
            labelled: Mutex::default(),
            refused: counter(
                "refused_requests_total",
                "HTTP requests answered with an error.",
                &["code"],
            )?,
            rejected: rejected.with_label_values::<&str>(&[]),
            dropped_by_hooks: dropped.with_label_values(&["hook"]),
            dropped_here: dropped.with_label_values(&["daemon"]),
        })
    }

    pub(crate) fn note_committed(&self, delta: &Delta, dropped_by_hooks: u64) {
        self.dropped_by_hooks.inc_by(dropped_by_hooks);
        let mut labelled = self.labelled.lock();
        for (key, calls, errors) in delta.totals() {
            let has_labels = labelled.contains(key)
                || (labelled.len() < MAX_LABELLED_TOOLS && labelled.insert(key.clone()));
            let labels = if has_labels {
                [&*key.tool, &*key.env]
            } else {
                TRUNCATED
            };
            self.calls.with_label_values(&labels).inc_by(calls);
            self.errors.with_label_values(&labels).inc_by(errors);
        }
    }

    /// Drops the series of tools that were renamed or erased.
    pub(crate) fn keep_only(&self, roster: &Roster) {
        for key in self.labelled.lock().extract_if(|key| !roster.has(key)) {
            for counter in [&self.calls, &self.errors] {
                let _ = counter.remove_label_values(&[&*key.tool, &*key.env]);
            }
        }
    }

    pub(crate) fn note_lost(&self, calls: u64) {
        self.dropped_here.inc_by(calls);
    }

    pub(crate) fn note_answer(&self, status: StatusCode) {
        if status.as_u16() >= 400 {
            self.refused.with_label_values(&[status.as_str()]).inc();
        }
    }
}
