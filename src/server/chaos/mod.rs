//! Chaos in the daemon: its routes, and the experiments behind them.

mod conductor;
mod drills;
mod live;

use anyhow::Result;
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use conductor::start;
pub use live::{Faults, Live};

use super::decisions::decider;
use super::{Api, ApiError, Daemon, Json, Operation, Reply, Upload};
use crate::chaos::drill::Progress;
use crate::chaos::experiment::{Experiment, Order};
use crate::chaos::hook::{self, Answer, Question};
use crate::chaos::rehearse::{self, Rehearsal};
use crate::chaos::{Ending, ExperimentView, Overall, Published, tally};
use crate::clock;
use crate::incident::{Event, EventKind};
use crate::store::{Db, chaos, outbox};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    /// Who stops it.
    pub by: Option<String>,
}

pub fn routes(api: Api) -> Api {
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
            async |State(daemon): State<Daemon>| daemon.experiments().await.map(Json),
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
            async |State(daemon): State<Daemon>| daemon.chaos_reports().await.map(Json),
        )
        .route(
            publish.body::<Published>().reply::<Published>(),
            publish_report,
        )
        .route(scenario, download_scenario)
}

async fn answer_hook(State(daemon): State<Daemon>, upload: Upload) -> Reply<Answer> {
    let question = serde_json::from_slice(&upload.body).map_err(ApiError::bad_request)?;
    Ok(Json(live::answer_hook(&daemon, &question).await))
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
    daemon
        .start_experiment(Order { by, ..order })
        .await
        .map(Json)
}

async fn experiment(State(daemon): State<Daemon>, Path(id): Path<String>) -> Reply<ExperimentView> {
    daemon.experiment(&id).await.map(Json)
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
    daemon.stop_experiment(&id, &by).await.map(Json)
}

async fn publish_report(
    State(daemon): State<Daemon>,
    Json(report): Json<Published>,
) -> Reply<Published> {
    let kept = daemon
        .store
        .write(move |db| chaos::add_report(db, &report).map(|()| report));
    Ok(Json(kept.await?))
}

async fn download_scenario(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
) -> Result<impl IntoResponse, ApiError> {
    let incident = daemon.find_incident(&id).await?;
    let yaml =
        Rehearsal::of(to_rehearse(&incident.latest, &incident.events)).and_then(|it| it.yaml());
    let file = format!(
        "attachment; filename=\"incident-{}.yaml\"",
        incident.latest.id
    );
    let headers = [
        (CONTENT_TYPE, "application/yaml".into()),
        (CONTENT_DISPOSITION, file),
    ];
    Ok((headers, yaml.map_err(ApiError::conflict)?))
}

/// An open incident as it is now, and one that has ended as it was at its worst.
pub fn to_rehearse<'a>(latest: &'a Event, events: &'a [Event]) -> &'a Event {
    match latest.event != EventKind::Resolved && latest.window_share > 0.0 {
        true => latest,
        false => rehearse::at_its_worst(events).unwrap_or(latest),
    }
}

impl Daemon {
    pub async fn start_experiment(&self, order: Order) -> Result<ExperimentView, ApiError> {
        let experiment = self.config().file.chaos.prepare(order, clock::now());
        let experiment = experiment.map_err(ApiError::bad_request)?;
        let open = self.view(|engine, now| engine.incidents(now)).await?;
        let is_drilled = |it: &&Event| {
            it.env == experiment.env && experiment.scenarios.iter().any(|s| s.names(&it.tool))
        };
        if let Some(real) = open.iter().find(is_drilled).filter(|_| experiment.is_drill) {
            return Err(ApiError::conflict(format!(
                "{} has a real incident open in {}, and a drill could not be told from it\n  \
                 fix: drill in another environment, or once incident {} has ended",
                real.tool, real.env, real.id
            )));
        }
        let Experiment {
            id,
            name,
            env,
            by,
            ends,
            ..
        } = experiment.clone();
        let adding = self.store.write(move |db| {
            let mut others = chaos::unsettled(db)?.into_iter().map(|(it, _)| it);
            if let Some(Experiment { id, env, .. }) = others.find(|it| it.env == experiment.env && it.ends > experiment.started) {
                let problem = format!("experiment {id} is running in {env}\n  fix: end it with `shapewatch chaos stop {id}`");
                return Err(ApiError::conflict(problem).into());
            }
            chaos::add(db, &experiment)
        });
        adding.await?;
        tracing::warn!("{by} started chaos experiment {id} ({name}) in {env}, until {ends}");
        self.experiment(&id).await
    }

    /// Stopping one that has ended changes nothing.
    pub async fn stop_experiment(&self, id: &str, by: &str) -> Result<ExperimentView, ApiError> {
        let (wanted, by) = (id.to_owned(), decider(Some(by.into()))?);
        // Before the store is asked, since it may be away.
        self.chaos.halt(id);
        let stopping = self.store.write(move |db| match chaos::find(db, &wanted)? {
            Some((running, _)) if running.ends > clock::now() => {
                tracing::info!("{by} stopped chaos experiment {wanted}");
                chaos::update(
                    db,
                    &Experiment {
                        ends: clock::now(),
                        stopped_by: Some(by),
                        ..running
                    },
                )
            }
            _ => Ok(()),
        });
        stopping.await?;
        self.experiment(id).await
    }

    pub async fn experiment(&self, id: &str) -> Result<ExperimentView, ApiError> {
        let wanted = id.to_owned();
        let found = self
            .look_at(move |db| Ok(Vec::from_iter(chaos::find(db, &wanted)?)))
            .await?
            .pop();
        found.ok_or_else(|| ApiError::not_found(format!("there is no experiment {id:?}")))
    }

    /// Newest first.
    pub async fn experiments(&self) -> Result<Vec<ExperimentView>, ApiError> {
        Ok(self.look_at(chaos::all).await?)
    }

    /// Newest first.
    pub async fn chaos_reports(&self) -> Result<Vec<Published>, ApiError> {
        Ok(self.store.read(chaos::reports).await?)
    }

    async fn look_at(
        &self,
        select: impl FnOnce(&mut dyn Db) -> Result<Vec<(Experiment, Progress)>> + Send + 'static,
    ) -> Result<Vec<ExperimentView>> {
        live::sync(self).await?;
        let has_sinks = self.config().alerts.iter().any(|route| route.drills);
        let views = move |db: &mut dyn Db| {
            select(db)?
                .into_iter()
                .map(|(it, progress)| view(db, it, &progress, has_sinks))
                .collect()
        };
        self.store.read(views).await
    }
}

fn view(
    db: &mut dyn Db,
    experiment: Experiment,
    progress: &Progress,
    has_sinks: bool,
) -> Result<ExperimentView> {
    let parts = chaos::parts(db, &experiment.id)?;
    let tally = tally::sum(parts.iter().map(|it| &it.tally));
    let injected = parts.iter().filter_map(|it| it.first_injection).min();
    let alerts = progress
        .incidents
        .keys()
        .map(|id| outbox::of_incident(db, id));
    let alerts = alerts.collect::<Result<Vec<_>>>()?.concat();
    Ok(ExperimentView {
        running: experiment.ends > clock::now(),
        scorecard: Overall::of(&tally, &experiment.scenarios, &Ending::Survived),
        drill: experiment
            .is_drill
            .then(|| progress.report(&experiment, injected, &alerts, has_sinks)),
        experiment,
    })
}
