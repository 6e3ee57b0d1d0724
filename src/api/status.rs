//! How the daemon itself is doing: `/health` for machines and `/v1/status` for people.

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Api, ApiError, Json, Operation, Reply};
use crate::alert::{SinkStatus, clock_time};
use crate::daemon::Daemon;
use crate::incident::ToolSummary;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Status {
    pub version: String,
    /// Empty until monitoring has started.
    pub store: String,
    /// Whether this daemon is the one that judges, probes and alerts.
    pub leader: bool,
    /// What keeps the daemon from doing its job, each a sentence.
    pub problems: Vec<String>,
    /// Things to know that are no problem, each a sentence.
    pub notes: Vec<String>,
    /// Since this daemon started: calls that hooks, or its own proxies, could not hand over.
    pub dropped_calls: u64,
    /// Since this daemon started: observations that were not valid.
    pub rejected_calls: u64,
    pub sinks: Vec<SinkStatus>,
    pub tools: Vec<ToolSummary>,
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
}

pub(crate) fn routes(api: Api) -> Api {
    let alive = Operation::get("/health", "200 while calls are stored and judged, else 503");
    let overall = Operation::get("/v1/status", "The daemon's own state, and every tool's");
    api.route(alive.reply::<Health>(), health)
        .route(overall.reply::<Status>(), status)
}

/// It needs no token, so it gives no details.
async fn health(State(daemon): State<Daemon>) -> Reply<Health> {
    if !daemon.problems.is_healthy() {
        return Err(ApiError::unavailable(
            "the store is failing: `shapewatch status` says why",
        ));
    }
    Ok(Json(Health { status: "ok" }))
}

async fn status(State(daemon): State<Daemon>) -> Json<Status> {
    Json(Status::of(&daemon).await)
}

impl Status {
    /// It answers even while the store is away, to say so.
    pub(crate) async fn of(daemon: &Daemon) -> Self {
        let metrics = &daemon.metrics;
        let mut status = Self {
            version: env!("CARGO_PKG_VERSION").into(),
            store: daemon.store.to_string(),
            leader: *daemon.leading().borrow(),
            problems: daemon.problems.all(),
            notes: daemon.problems.advice(),
            dropped_calls: metrics.dropped_by_hooks.get() + metrics.dropped_here.get(),
            rejected_calls: metrics.rejected.get(),
            sinks: Vec::new(),
            tools: Vec::new(),
        };
        if let Err(error) = status.read(daemon).await {
            status
                .problems
                .push(format!("cannot read the store: {error:#}"));
        }
        if daemon.roster.is_full() {
            status
                .problems
                .push(crate::drift::Refusal::NoMemory.to_string());
        }
        status.remark(daemon.config().file.max_tools);
        status
    }

    async fn read(&mut self, daemon: &Daemon) -> anyhow::Result<()> {
        self.tools = daemon.view(|engine, now| engine.summaries(now)).await?;
        let mutes;
        (self.sinks, mutes) = daemon.alerting().await?;
        self.notes.extend(mutes.silences.iter().map(|it| {
            let until = clock_time(it.until);
            format!("{} silenced alerts for {} until {until}", it.by, it.tool)
        }));
        Ok(())
    }

    /// Puts the figures that need attention into words.
    fn remark(&mut self, max_tools: usize) {
        for SinkStatus {
            name,
            pending,
            error,
            ..
        } in &self.sinks
        {
            let problem = |error| format!("cannot deliver to {name} ({pending} waiting): {error}");
            self.problems.extend(error.as_ref().map(problem));
        }
        if self.tools.len() >= max_tools {
            self.problems.push(format!(
                "the limit of {max_tools} tools is reached, so new ones are refused"
            ));
        }
        for (number, what) in [
            (self.dropped_calls, "dropped"),
            (self.rejected_calls, "rejected"),
        ] {
            self.notes.extend(
                (number > 0).then(|| format!("calls {what} since this daemon started: {number}")),
            );
        }
    }
}
