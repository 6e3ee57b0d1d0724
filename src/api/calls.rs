//! The routes that take calls in.

use std::sync::Arc;

use axum::extract::{Path, State};
use http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Api, ApiError, Json, Operation, Query, Upload};
use crate::daemon::Daemon;
use crate::drift::{Observation, Reply};
use crate::ingest::calls::{Reader, Report};
use crate::shape::time::Timestamp;

/// What is known about a call besides its response.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct About {
    /// When the call was made. Defaults to now.
    at: Option<Timestamp>,
    /// Its HTTP status. Outside 200 to 299 it failed.
    status: Option<u16>,
    latency_ms: Option<f64>,
    /// Defaults to the daemon's environment.
    env: Option<String>,
    agent: Option<String>,
    trace_id: Option<String>,
    /// A fault was injected, so nothing may be learned from it.
    #[serde(default)]
    injected: bool,
    /// A hash of the call's arguments.
    request: Option<String>,
    /// A hash of the arguments' names.
    request_kind: Option<String>,
}

pub(crate) fn routes(api: Api) -> Api {
    let observations = "Count one observation, an array of them, or one on each line";
    let observations = Operation::post("/v1/calls", observations).raw_body("application/json");
    let raw = Operation::post(
        "/v1/tools/{tool}/calls",
        "Count the body as one raw response",
    );
    api.route(observations.reply::<Report>(), count_observations)
        .route(
            raw.query::<About>().raw_body("*/*").reply::<Report>(),
            count_response,
        )
}

type Answer = Result<(StatusCode, Json<Report>), ApiError>;

async fn count_observations(State(daemon): State<Daemon>, upload: Upload) -> Answer {
    let report = daemon.count(&upload.parcel, |counter, now| {
        let mut reader = Reader::new(Arc::new(daemon.clone()));
        reader.read(&upload.body, true, counter, now, |_| {});
        (reader.take_statements(), reader.report)
    });
    let (statements, report) = report.await?;
    for statement in statements {
        daemon.hear(statement).await?;
    }
    Ok(answer(&daemon, report))
}

async fn count_response(
    State(daemon): State<Daemon>,
    Path(tool): Path<String>,
    Query(about): Query<About>,
    upload: Upload,
) -> Answer {
    let call = Observation {
        error: None,
        tool: &tool,
        reply: Reply::Bytes(&upload.body),
        env: about.env.as_deref(),
        at: about.at,
        status: about.status,
        latency_ms: about.latency_ms,
        agent: about.agent.as_deref(),
        trace_id: about.trace_id.as_deref(),
        injected: about.injected,
        request: about.request.as_deref(),
        request_kind: about.request_kind.as_deref(),
        route: None,
    };
    let counted = daemon.count(&upload.parcel, |counter, now| counter.count(&call, now));
    let mut report = Report::default();
    report.note(1, counted.await?);
    Ok(answer(&daemon, report))
}

fn answer(daemon: &Daemon, mut report: Report) -> (StatusCode, Json<Report>) {
    daemon.metrics.rejected.inc_by(report.all_rejected());
    if report.accepted == 0 && report.rejected.is_empty() {
        report.note(1, Err("the body holds no observation"));
    }
    let status = match report.accepted {
        0 => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    };
    (status, Json(report))
}
