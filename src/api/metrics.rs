//! `/metrics`: the daemon's counters, and gauges that are read at each scrape.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header;
use prometheus::{GaugeVec, Registry, TextEncoder};

use super::{Api, ApiError, Operation};
use crate::daemon::{Daemon, Duty, MAX_LABELLED_TOOLS, Problems, options, register};
use crate::incident::{Severity, ToolSummary};

pub(crate) fn routes(api: Api) -> Api {
    api.route(
        Operation::get("/metrics", "Metrics in Prometheus's text format"),
        scrape,
    )
}

async fn scrape(State(daemon): State<Daemon>) -> Result<Response, ApiError> {
    let gauges = Gauges(Registry::new());
    let leads = *daemon.leading().borrow();
    gauges.of_daemon(&daemon.problems, leads, daemon.queue_depth())?;
    // One daemon speaks for the fleet, so that an incident is one series and followers stay small.
    if leads && let Ok(tools) = daemon.view(|engine, now| engine.summaries(now)).await {
        gauges.of_tools(tools)?;
    }
    daemon.metrics.keep_only(&daemon.roster);
    exposition(&[&daemon.registry, &gauges.0])
}

pub(super) async fn scrape_without_daemon(
    State(problems): State<Arc<Problems>>,
) -> Result<Response, ApiError> {
    let gauges = Gauges(Registry::new());
    gauges.of_daemon(&problems, false, 0)?;
    exposition(&[&gauges.0])
}

fn exposition(registries: &[&Registry]) -> Result<Response, ApiError> {
    let families = Vec::from_iter(registries.iter().flat_map(|it| it.gather()));
    let text = TextEncoder::new().encode_to_string(&families);
    let text = text.map_err(ApiError::unavailable)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}

struct Gauges(Registry);

impl Gauges {
    fn add(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        register(&self.0, GaugeVec::new(options(name, help), labels)?)
    }

    fn of_daemon(&self, problems: &Problems, leads: bool, queue_depth: usize) -> Result<()> {
        let set = |name, help, value: f64| {
            self.add(name, help, &[])
                .map(|gauge| gauge.with_label_values::<&str>(&[]).set(value))
        };
        let is_loaded = problems.of(Duty::Reloading).is_none();
        set(
            "healthy",
            "1 while calls are stored and judged.",
            problems.is_healthy().into(),
        )?;
        set(
            "config_valid",
            "0 while a file has a mistake.",
            is_loaded.into(),
        )?;
        set(
            "leader",
            "1 on the daemon that judges, probes and alerts.",
            leads.into(),
        )?;
        set(
            "ingest_queue_depth",
            "Requests that wait for the next commit.",
            queue_depth as f64,
        )
    }

    fn of_tools(&self, mut tools: Vec<ToolSummary>) -> Result<()> {
        let open = self.add("open_incidents", "Open incidents.", &["severity"])?;
        for severity in [Severity::Info, Severity::Warning, Severity::Critical] {
            let count = tools
                .iter()
                .filter(|tool| tool.severity == Some(severity))
                .count();
            open.with_label_values(&[severity.to_string()])
                .set(count as f64);
        }
        tools.sort_by_key(|tool| std::cmp::Reverse((tool.severity, tool.calls)));
        let truncated = self.add(
            "truncated_tools",
            "Tools that have no gauges of their own.",
            &[],
        )?;
        let left_out = tools.len().saturating_sub(MAX_LABELLED_TOOLS);
        truncated
            .with_label_values::<&str>(&[])
            .set(left_out as f64);
        let each = |name, help, read: fn(&ToolSummary) -> Option<f64>| -> Result<()> {
            let gauge = self.add(name, help, &["tool", "env"])?;
            for tool in tools.iter().take(MAX_LABELLED_TOOLS) {
                if let Some(value) = read(tool) {
                    gauge.with_label_values(&[&tool.tool, &tool.env]).set(value);
                }
            }
            Ok(())
        };
        each(
            "changed_ratio",
            "The share of the window's responses that changed.",
            |tool| Some(tool.changed_share),
        )?;
        each(
            "error_ratio",
            "The share of the window's calls that failed.",
            |tool| Some(tool.error_rate),
        )?;
        each(
            "latency_p50_seconds",
            "The window's median latency.",
            |tool| Some(tool.latency_p50_ms? / 1000.0),
        )?;
        each(
            "latency_p95_seconds",
            "The window's 95th percentile of latency.",
            |tool| Some(tool.latency_p95_ms? / 1000.0),
        )
    }
}
