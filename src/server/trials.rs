//! The routes that start, follow, stop and compare trials.

use std::collections::HashMap;
use std::path::{Path as FilePath, PathBuf};

use anyhow::{Result, ensure};
use axum::extract::{Path, State};
use parking_lot::Mutex;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Api, ApiError, Daemon, Json, Operation, Query, Reply};
use crate::llm::{self, Model, Provider};
use crate::trial::{
    Comparison, History, Kept, Mode, Persistence, Plan, Report, Suite, Summary, Trial,
};

const MAX_RUNNING: usize = 8;
const MAX_LISTED: u32 = 200;
const LONGEST_TEXT: usize = 200;

static ROOM: Semaphore = Semaphore::const_new(MAX_RUNNING);

pub struct Trials {
    /// Holds the runs in progress too.
    pub history: History,
    suite: PathBuf,
    running: Mutex<HashMap<i64, CancellationToken>>,
}

/// There is no way to name a command here: the daemon runs none for a caller.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "StartTrials")]
pub struct Start {
    /// One model, or two that meet identical faults.
    pub models: Vec<Choice>,
    /// Without one, plain rules decide what was noticed.
    pub judge: Option<Choice>,
    /// Defaults to the five standard modes.
    pub modes: Vec<Mode>,
    /// Ids with `*` as a wildcard. Defaults to all.
    pub tasks: Vec<String>,
    pub faults: Persistence,
    pub seed: Option<u64>,
    pub repeat: Option<usize>,
    pub label: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "TrialModel")]
pub struct Choice {
    pub provider: Provider,
    pub model: String,
    /// A server to use instead of the provider's own. The daemon's keys are never sent there.
    pub base_url: Option<String>,
    /// The wire format, if not the provider's usual one.
    pub api: Option<llm::Api>,
    /// Used for this run and never kept. Defaults to the daemon's variable for the provider.
    #[schemars(with = "Option<String>")]
    pub key: Option<SecretString>,
}

#[derive(Serialize, JsonSchema)]
struct Started {
    /// In the order of `models`.
    ids: Vec<i64>,
}

#[derive(Deserialize, JsonSchema)]
struct Listing {
    /// Defaults to 20, and is at most 200.
    limit: Option<u32>,
}

impl Choice {
    fn build(&self) -> Result<Model> {
        let (provider, name) = (self.provider, self.model.trim());
        ensure!(
            (1..=LONGEST_TEXT).contains(&name.len()),
            "name a model, in at most {LONGEST_TEXT} bytes"
        );
        let base_url = self
            .base_url
            .as_deref()
            .map(str::trim)
            .filter(|url| !url.is_empty());
        let keys = llm::split_keys(self.key.as_ref().map_or("", |key| key.expose_secret()));
        if base_url.is_none() && keys.is_empty() {
            ensure!(
                provider.has_key(),
                "give a key, or start the daemon with {}",
                provider.key_variable()
            );
            return Model::from_env(provider, name, None, self.api);
        }
        let base_url = base_url
            .map(str::to_owned)
            .or_else(|| provider.url_from_env());
        Model::new(provider, name, base_url.as_deref(), self.api, keys)
    }
}

impl Trials {
    pub(super) fn new(folder: &FilePath, data: &FilePath) -> Self {
        Self {
            history: History::in_folder(data),
            suite: folder.join(Suite::FOLDER),
            running: Mutex::default(),
        }
    }

    /// The built-in tasks and those in `trials/`, as they are now.
    pub fn suite(&self) -> Result<Suite> {
        Ok(Suite::load(&self.suite)?)
    }

    pub async fn get(&self, id: i64) -> Result<Kept<Report>, ApiError> {
        let found = self.history.get(id).await?;
        found.ok_or_else(|| ApiError::not_found(format!("there is no trial {id}")))
    }

    pub async fn compare(&self, a: i64, b: i64) -> Result<Comparison, ApiError> {
        let (a, b) = (self.get(a).await?, self.get(b).await?);
        tokio::task::block_in_place(|| Comparison::of(&a.run, &b.run)).map_err(ApiError::conflict)
    }

    /// The run keeps the cases that have ended.
    pub fn stop(&self, id: i64) -> Result<(), ApiError> {
        let stop = self.running.lock().get(&id).map(CancellationToken::cancel);
        stop.ok_or_else(|| ApiError::conflict(format!("this daemon is not running trial {id}")))
    }

    fn plan(&self, start: Start) -> Result<Vec<Trial>> {
        ensure!(
            matches!(start.models.len(), 1 | 2),
            "`models` takes one model or two"
        );
        let label = start.label.filter(|label| !label.is_empty());
        ensure!(
            label.as_ref().is_none_or(|it| it.len() <= LONGEST_TEXT),
            "`label` takes at most {LONGEST_TEXT} bytes"
        );
        let usual = Plan::default();
        let cases = self.suite()?.cases(&Plan {
            seed: start.seed.unwrap_or(usual.seed),
            modes: if start.modes.is_empty() {
                usual.modes
            } else {
                start.modes
            },
            only: start.tasks,
            faults: start.faults,
            repeat: start.repeat.unwrap_or(usual.repeat),
        })?;
        let trial = |choice: &Choice| {
            Ok(Trial {
                label: label.clone(),
                judge: start.judge.as_ref().map(Choice::build).transpose()?,
                ..Trial::new(choice.build()?, cases.clone())
            })
        };
        start.models.iter().map(trial).collect()
    }
}

impl Daemon {
    /// Returns the id of each model's run, which goes on in the background.
    pub async fn start_trials(&self, start: Start) -> Result<Vec<i64>, ApiError> {
        let trials = tokio::task::block_in_place(|| self.trials.plan(start))
            .map_err(ApiError::bad_request)?;
        let full = |_| {
            ApiError::conflict(format!(
                "at most {MAX_RUNNING} trials run at once: wait, or stop one"
            ))
        };
        let mut room = ROOM.try_acquire_many(trials.len() as u32).map_err(full)?;
        let mut ids = Vec::new();
        for trial in trials {
            let id = self.trials.history.begin(&trial).await?;
            let (daemon, stop, place) = (self.clone(), self.shutdown.child_token(), room.split(1));
            self.trials.running.lock().insert(id, stop.clone());
            // Not supervised: no reply of a model's may take monitoring down.
            let running = tokio::spawn(async move {
                daemon.trials.history.run(id, &trial, &stop, |_| {}).await;
                daemon.trials.running.lock().remove(&id);
                drop(place);
            });
            self.spawn(async { drop(running.await) });
            ids.push(id);
        }
        Ok(ids)
    }
}

pub fn routes(api: Api) -> Api {
    let all = Operation::get(
        "/v1/trials",
        "The latest trials with their scores, newest first",
    );
    let begin = Operation::post(
        "/v1/trials",
        "Start a trial of one model, or of two under identical faults",
    );
    let one = Operation::get(
        "/v1/trials/{id}",
        "A trial with the transcript of each case that has ended",
    );
    let end = Operation::post(
        "/v1/trials/{id}/stop",
        "Stop a trial, and keep what has ended",
    );
    let both = Operation::get("/v1/trials/{id}/compare/{other}", "How two trials differ");
    api.route(all.query::<Listing>().reply::<Vec<Kept<Summary>>>(), list)
        .route(begin.body::<Start>().reply::<Started>(), start)
        .route(one.reply::<Kept<Report>>(), show)
        .route(end, stop)
        .route(both.reply::<Comparison>(), compare)
}

fn number(id: &str) -> Result<i64, ApiError> {
    id.parse()
        .map_err(|_| ApiError::not_found("a trial's id is a number"))
}

async fn list(
    State(daemon): State<Daemon>,
    Query(listing): Query<Listing>,
) -> Reply<Vec<Kept<Summary>>> {
    let limit = listing.limit.unwrap_or(20).min(MAX_LISTED);
    Ok(Json(daemon.trials.history.list(limit).await?))
}

async fn start(State(daemon): State<Daemon>, Json(start): Json<Start>) -> Reply<Started> {
    daemon
        .start_trials(start)
        .await
        .map(|ids| Json(Started { ids }))
}

async fn show(State(daemon): State<Daemon>, Path(id): Path<String>) -> Reply<Kept<Report>> {
    daemon.trials.get(number(&id)?).await.map(Json)
}

async fn stop(State(daemon): State<Daemon>, Path(id): Path<String>) -> Reply<serde_json::Value> {
    daemon
        .trials
        .stop(number(&id)?)
        .map(|()| Json(serde_json::json!({})))
}

async fn compare(
    State(daemon): State<Daemon>,
    Path((a, b)): Path<(String, String)>,
) -> Reply<Comparison> {
    daemon
        .trials
        .compare(number(&a)?, number(&b)?)
        .await
        .map(Json)
}
