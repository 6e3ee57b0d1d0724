//! Probe results in `/metrics`, and each change of outcome in the log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use prometheus::{GaugeVec, IntCounterVec, Registry};

use super::metrics::{options, register};
use crate::incident::ProbeOutcome;
use crate::probe::{Probe, ProbeRun};

pub(crate) struct ProbeMetrics {
    runs: IntCounterVec,
    success: GaugeVec,
    latency: GaugeVec,
    /// The latest outcome under each set of labels.
    outcomes: BTreeMap<[String; 3], ProbeOutcome>,
}

fn labels(probe: &Probe) -> [String; 3] {
    [&*probe.name, &probe.key.tool, &probe.key.env].map(String::from)
}

impl ProbeMetrics {
    pub(crate) fn new(registry: &Registry) -> Result<Self> {
        let gauge = |name, help| {
            register(
                registry,
                GaugeVec::new(options(name, help), &["probe", "tool", "env"])?,
            )
        };
        let runs = options("probe_runs_total", "Runs of each probe, by outcome.");
        Ok(Self {
            runs: register(
                registry,
                IntCounterVec::new(runs, &["probe", "tool", "env", "outcome"])?,
            )?,
            success: gauge("probe_success", "1 if the probe's latest run passed.")?,
            latency: gauge(
                "probe_latency_seconds",
                "The slowest answer of its latest run.",
            )?,
            outcomes: BTreeMap::new(),
        })
    }

    /// Shows an outcome without counting a run. Returns the one shown before.
    pub(crate) fn resume(&mut self, probe: &Probe, outcome: ProbeOutcome) -> Option<ProbeOutcome> {
        let passed = outcome == ProbeOutcome::Passed;
        self.success
            .with_label_values(&labels(probe))
            .set(passed.into());
        self.outcomes.insert(labels(probe), outcome)
    }

    pub(crate) fn note(&mut self, probe: &Probe, run: &ProbeRun) {
        let (labels, outcome) = (labels(probe), run.status.outcome);
        let counted = [&labels[..], &[outcome.to_string()]].concat();
        self.runs.with_label_values(&counted).inc();
        if let Some(millis) = run.latency_ms {
            self.latency.with_label_values(&labels).set(millis / 1e3);
        }
        if self.resume(probe, outcome).unwrap_or(ProbeOutcome::Passed) != outcome {
            let why = run
                .status
                .failures
                .first()
                .map_or("as expected", String::as_str);
            tracing::info!("probe {:?}: {outcome}: {why}", probe.name);
        }
    }

    pub(crate) fn forget_except(&mut self, probes: &[Arc<Probe>]) {
        let kept: BTreeSet<_> = probes.iter().map(|probe| labels(probe)).collect();
        for (gone, _) in self
            .outcomes
            .extract_if(.., |labels, _| !kept.contains(labels))
        {
            let _ = self.success.remove_label_values(&gone);
            let _ = self.latency.remove_label_values(&gone);
        }
    }
}
