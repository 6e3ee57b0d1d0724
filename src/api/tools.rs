//! The routes that show tools and their incidents.

use axum::extract::{Path, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Api, ApiError, Json, Operation, Query, Reply};
use crate::daemon::Daemon;
use crate::drift::Explanation;
use crate::incident::{Event, ToolDetail, ToolSummary};
use crate::shape;
use crate::store::events;

/// The most resolved incidents that are listed.
const RESOLVED: u32 = 100;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct InEnv {
    /// Only this environment. One tool is looked for in the daemon's own, else in its only one.
    pub env: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Within {
    /// The tool's environment.
    pub env: Option<String>,
    /// Only this path and what lies below it.
    pub path: Option<shape::Path>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct IncidentFilter {
    /// Only this environment.
    pub env: Option<String>,
    /// The latest resolved incidents instead of the open ones.
    #[serde(default)]
    pub resolved: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Incident {
    /// Its figures now, or its resolution.
    #[serde(flatten)]
    pub latest: Event,
    /// Oldest first.
    pub events: Vec<Event>,
}

pub(crate) fn routes(api: Api) -> Api {
    let all = Operation::get("/v1/tools", "Every tool, with a summary");
    let one = Operation::get("/v1/tools/{tool}", "One tool, with its shapes and paths");
    let why = Operation::get("/v1/tools/{tool}/explain", "Why a tool alerted or did not");
    let open = Operation::get("/v1/incidents", "The open incidents, the worst first");
    let history = Operation::get("/v1/incidents/{id}", "One incident, with its events");
    api.route(all.query::<InEnv>().reply::<Vec<ToolSummary>>(), tools)
        .route(one.query::<InEnv>().reply::<ToolDetail>(), tool)
        .route(why.query::<Within>().reply::<Vec<Explanation>>(), explain)
        .route(
            open.query::<IncidentFilter>().reply::<Vec<Event>>(),
            incidents,
        )
        .route(history.reply::<Incident>(), incident)
}

impl Incident {
    pub(crate) async fn find(daemon: &Daemon, id: &str) -> Result<Self, ApiError> {
        let (latest, events) = daemon.find_incident(id).await?;
        Ok(Self { latest, events })
    }
}

async fn tools(
    State(daemon): State<Daemon>,
    Query(InEnv { env }): Query<InEnv>,
) -> Reply<Vec<ToolSummary>> {
    let mut tools = daemon.view(|engine, now| engine.summaries(now)).await?;
    tools.retain(|tool| env.as_ref().is_none_or(|env| *env == tool.env));
    Ok(Json(tools))
}

async fn tool(
    State(daemon): State<Daemon>,
    Path(tool): Path<String>,
    Query(InEnv { env }): Query<InEnv>,
) -> Reply<ToolDetail> {
    let key = daemon.find_tool(&tool, env.as_deref()).await?;
    let detail = daemon
        .view_of(key.clone(), move |engine, now| engine.detail(&key, now))
        .await?;
    detail
        .map(Json)
        .ok_or_else(|| ApiError::not_found("the tool has expired"))
}

async fn explain(
    State(daemon): State<Daemon>,
    Path(tool): Path<String>,
    Query(Within { env, path }): Query<Within>,
) -> Reply<Vec<Explanation>> {
    let key = daemon.find_tool(&tool, env.as_deref()).await?;
    let rows = daemon.view_of(key.clone(), move |engine, _| {
        engine.explain(&key, &path.unwrap_or_default())
    });
    Ok(Json(rows.await?.unwrap_or_default()))
}

async fn incidents(
    State(daemon): State<Daemon>,
    Query(filter): Query<IncidentFilter>,
) -> Reply<Vec<Event>> {
    let mut incidents = if filter.resolved {
        daemon
            .store
            .read(|db| events::resolved(db, RESOLVED))
            .await?
    } else {
        let mut open = daemon.view(|engine, now| engine.incidents(now)).await?;
        open.sort_by_key(|event| std::cmp::Reverse((event.severity, event.first_seen)));
        open
    };
    incidents.retain(|event| filter.env.as_ref().is_none_or(|env| *env == event.env));
    Ok(Json(incidents))
}

async fn incident(State(daemon): State<Daemon>, Path(id): Path<String>) -> Reply<Incident> {
    Incident::find(&daemon, &id).await.map(Json)
}
