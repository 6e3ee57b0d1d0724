//! The routes that start, follow, stop and compare trials.

use std::fmt::Display;

use axum::extract::{Path, State};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::{Api, ApiError, Json, Operation, Query, Reply};
use crate::daemon::Daemon;
use crate::trial::{Comparison, Kept, Mode, Persistence, Plan, Report, Summary, Trial};
use crate::wire::llm::{self, Model, Provider};

const MAX_LISTED: u32 = 200;
const LONGEST_TEXT: usize = 200;

/// There is no way to name a command here: the daemon runs none for a caller.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "StartTrials")]
pub(crate) struct Start {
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
pub(crate) struct Choice {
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
    /// How many of the latest to leave out.
    offset: Option<u32>,
}

/// Why trials cannot start.
pub(crate) struct Mistake {
    /// The field at fault, as the dashboard's form names it.
    pub field: String,
    pub problem: String,
}

impl Mistake {
    pub(crate) fn new(field: impl Into<String>, problem: impl Display) -> Self {
        Self {
            field: field.into(),
            problem: format!("{problem:#}"),
        }
    }
}

impl Choice {
    fn build(&self, role: &str) -> Result<Model, Mistake> {
        let mistake =
            |field: &str, problem: &dyn Display| Mistake::new(format!("{role}_{field}"), problem);
        let (provider, name) = (self.provider, self.model.trim());
        if !(1..=LONGEST_TEXT).contains(&name.len()) {
            let whose = if role == "judge" { "the judge's" } else { "a" };
            return Err(mistake(
                "model",
                &format!("name {whose} model, in at most {LONGEST_TEXT} bytes"),
            ));
        }
        let base_url = self
            .base_url
            .as_deref()
            .map(str::trim)
            .filter(|url| !url.is_empty());
        provider.base(base_url).map_err(|it| mistake("url", &it))?;
        let keys = llm::split_keys(self.key.as_ref().map_or("", |key| key.expose_secret()));
        let model = if base_url.is_some() || !keys.is_empty() {
            let base_url = base_url
                .map(str::to_owned)
                .or_else(|| provider.url_from_env());
            Model::new(provider, name, base_url.as_deref(), self.api, keys)
        } else if provider.has_key() {
            Model::from_env(provider, name, None, self.api)
        } else {
            let variable = provider.key_variable();
            return Err(mistake(
                "key",
                &format!("give a key, or start the daemon with {variable}"),
            ));
        };
        model.map_err(|it| mistake("key", &it))
    }
}

impl Start {
    /// One trial for each model.
    pub(crate) fn plan(self, daemon: &Daemon) -> Result<Vec<Trial>, Mistake> {
        if !matches!(self.models.len(), 1 | 2) {
            return Err(Mistake::new(
                "first_model",
                "`models` takes one model or two",
            ));
        }
        let label = self.label.filter(|label| !label.is_empty());
        if label.as_ref().is_some_and(|it| it.len() > LONGEST_TEXT) {
            return Err(Mistake::new(
                "label",
                format!("`label` takes at most {LONGEST_TEXT} bytes"),
            ));
        }
        let usual = Plan::default();
        let plan = Plan {
            seed: self.seed.unwrap_or(usual.seed),
            modes: if self.modes.is_empty() {
                usual.modes
            } else {
                self.modes
            },
            only: self.tasks,
            faults: self.faults,
            repeat: self.repeat.unwrap_or(usual.repeat),
        };
        let cases = tokio::task::block_in_place(|| daemon.trials.suite()?.cases(&plan));
        let cases = cases.map_err(|it| Mistake::new("tasks", it))?;
        let trial = |(choice, role): (&Choice, &str)| {
            let trial = Trial::new(choice.build(role)?, cases.clone());
            Ok(Trial {
                label: label.clone(),
                judge: self
                    .judge
                    .as_ref()
                    .map(|it| it.build("judge"))
                    .transpose()?,
                ..trial
            })
        };
        self.models
            .iter()
            .zip(["first", "second"])
            .map(trial)
            .collect()
    }
}

pub(crate) fn routes(api: Api) -> Api {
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
    let runs = daemon
        .trials
        .history
        .list(limit, listing.offset.unwrap_or(0));
    Ok(Json(runs.await?))
}

async fn start(State(daemon): State<Daemon>, Json(start): Json<Start>) -> Reply<Started> {
    let trials = start
        .plan(&daemon)
        .map_err(|it| ApiError::bad_request(it.problem))?;
    let ids = daemon.start_trials(trials).await?;
    Ok(Json(Started { ids }))
}

async fn show(State(daemon): State<Daemon>, Path(id): Path<String>) -> Reply<Kept<Report>> {
    Ok(Json(daemon.trials.get(number(&id)?).await?))
}

async fn stop(State(daemon): State<Daemon>, Path(id): Path<String>) -> Reply<serde_json::Value> {
    daemon.trials.stop(number(&id)?)?;
    Ok(Json(serde_json::json!({})))
}

async fn compare(
    State(daemon): State<Daemon>,
    Path((a, b)): Path<(String, String)>,
) -> Reply<Comparison> {
    Ok(Json(daemon.trials.compare(number(&a)?, number(&b)?).await?))
}
