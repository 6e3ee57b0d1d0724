//! The routes of chaos: hooks' questions, experiments, drills and published reports.

use axum::extract::{Path, State};
use axum::response::IntoResponse;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Api, ApiError, Json, Operation, Reply, Upload};
use crate::chaos::experiment::Order;
use crate::chaos::hook::{self, Answer, Question};
use crate::chaos::rehearse::{Rehearsal, to_rehearse};
use crate::chaos::{ExperimentView, Published, stored};
use crate::daemon::{Daemon, decider};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Stop {
    /// Who stops it.
    pub by: Option<String>,
}

pub(crate) fn routes(api: Api) -> Api {
    let ask = Operation::post(
        hook::PATH,
        "Ask what becomes of a call, as a hook that has opted in does",
    );
    let list = Operation::get(
        "/v1/chaos/experiments",
        "The latest experiments, newest first",
    );
    let start = Operation::post("/v1/chaos/experiments", "Start an experiment or a drill");
    let one = Operation::get(
        "/v1/chaos/experiments/{id}",
        "One experiment, with its results so far",
    );
    let stop = Operation::post("/v1/chaos/experiments/{id}/stop", "End an experiment now");
    let reports = Operation::get("/v1/chaos/reports", "The latest reports of runs and sweeps");
    let publish = Operation::post("/v1/chaos/reports", "Keep the report of a run or a sweep");
    let scenario = Operation::get(
        "/v1/incidents/{id}/scenario",
        "The incident as a scenarios.yaml",
    );
    api.route(ask.body::<Question>().reply::<Answer>(), answer_hook)
        .route(
            list.reply::<Vec<ExperimentView>>(),
            async |State(daemon): State<Daemon>| -> Reply<_> {
                Ok(Json(daemon.experiments().await?))
            },
        )
        .route(
            start.body::<Order>().reply::<ExperimentView>(),
            start_experiment,
        )
        .route(one.reply::<ExperimentView>(), experiment)
        .route(
            stop.body::<Stop>().reply::<ExperimentView>(),
            stop_experiment,
        )
        .route(
            reports.reply::<Vec<Published>>(),
            async |State(daemon): State<Daemon>| -> Reply<_> {
                Ok(Json(daemon.chaos_reports().await?))
            },
        )
        .route(
            publish.body::<Published>().reply::<Published>(),
            publish_report,
        )
        .route(scenario, download_scenario)
}

async fn answer_hook(State(daemon): State<Daemon>, upload: Upload) -> Reply<Answer> {
    let question = serde_json::from_slice(&upload.body).map_err(ApiError::bad_request)?;
    Ok(Json(daemon.answer_hook(&question).await))
}

async fn start_experiment(
    State(daemon): State<Daemon>,
    Json(order): Json<Order>,
) -> Reply<ExperimentView> {
    if order.schedule.is_some() {
        return Err(ApiError::bad_request(
            "a `schedule` belongs in shapewatch.yaml, under `chaos.experiments`",
        ));
    }
    let by = Some(decider(order.by.clone())?);
    Ok(Json(daemon.start_experiment(Order { by, ..order }).await?))
}

async fn experiment(State(daemon): State<Daemon>, Path(id): Path<String>) -> Reply<ExperimentView> {
    Ok(Json(daemon.experiment(&id).await?))
}

async fn stop_experiment(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
    body: bytes::Bytes,
) -> Reply<ExperimentView> {
    // Stopping must be easy, so the body may be left out.
    let stop = if body.is_empty() {
        Ok(Stop::default())
    } else {
        serde_json::from_slice(&body)
    };
    let by = stop.map_err(ApiError::bad_request)?.by.unwrap_or_default();
    Ok(Json(daemon.stop_experiment(&id, &by).await?))
}

async fn publish_report(
    State(daemon): State<Daemon>,
    Json(report): Json<Published>,
) -> Reply<Published> {
    let report = report.restated();
    let kept = daemon
        .store
        .write(move |db| stored::add_report(db, &report).map(|()| report));
    Ok(Json(kept.await?))
}

async fn download_scenario(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
) -> Result<impl IntoResponse, ApiError> {
    let (latest, events) = daemon.find_incident(&id).await?;
    let yaml = Rehearsal::of(&to_rehearse(&latest, &events)).and_then(|it| it.yaml());
    let file = format!("attachment; filename=\"incident-{}.yaml\"", latest.id);
    let headers = [
        (CONTENT_TYPE, "application/yaml".into()),
        (CONTENT_DISPOSITION, file),
    ];
    Ok((headers, yaml.map_err(ApiError::conflict)?))
}
