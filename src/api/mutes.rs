//! The routes by which people acknowledge and silence alerts, and see how delivery stands.

use std::time::Duration;

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Api, Json, Operation, Reply};
use crate::alert::{Ack, Mutes, Silence, SinkStatus};
use crate::daemon::Daemon;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Alerting {
    pub sinks: Vec<SinkStatus>,
    /// Those that hold now.
    #[serde(flatten)]
    pub mutes: Mutes,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewAck {
    /// An open incident's id, its group, its tool, or a pattern with `*`.
    pub incident: String,
    /// Needed only if the tool has open incidents in several environments.
    pub env: Option<String>,
    /// Who is on it.
    pub by: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSilence {
    /// A tool's name, or a pattern with `*`.
    pub tool: String,
    /// The default is every environment.
    pub env: Option<String>,
    /// How long it lasts, as in `2h`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub duration: Duration,
    pub reason: Option<String>,
    pub by: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Acked {
    #[serde(flatten)]
    pub first: Ack,
    /// The further incidents that a pattern or a group stood for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Ack>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Silenced {
    #[serde(flatten)]
    pub silence: Silence,
    /// How many of the known tools it covers.
    pub tools: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Lift {
    /// A silence's id, or its tool or pattern as it was written.
    pub silence: String,
    /// Only silences that were set for this environment.
    pub env: Option<String>,
    pub by: Option<String>,
}

pub(crate) fn routes(api: Api) -> Api {
    let show = Operation::get("/v1/alerts", "Each sink's state, and the acks and silences");
    let ack = Operation::post("/v1/acks", "Stop an open incident's reminders");
    let silence = Operation::post("/v1/silences", "Hold back some tools' alerts for a while");
    let lift = Operation::post("/v1/silences/lift", "End silences early");
    api.route(show.reply::<Alerting>(), alerting)
        .route(ack.body::<NewAck>().reply::<Acked>(), acknowledge)
        .route(
            silence.body::<NewSilence>().reply::<Silenced>(),
            add_silence,
        )
        .route(lift.body::<Lift>().reply::<Vec<Silence>>(), lift_silences)
}

async fn alerting(State(daemon): State<Daemon>) -> Reply<Alerting> {
    let (sinks, mutes) = daemon.alerting().await?;
    Ok(Json(Alerting { sinks, mutes }))
}

async fn acknowledge(State(daemon): State<Daemon>, Json(ack): Json<NewAck>) -> Reply<Acked> {
    let open = daemon.find_open(&ack.incident, ack.env.as_deref()).await?;
    let mut others = daemon.ack(open, ack.by).await?;
    let first = others.remove(0);
    Ok(Json(Acked { first, others }))
}

async fn add_silence(State(daemon): State<Daemon>, Json(new): Json<NewSilence>) -> Reply<Silenced> {
    let added = daemon.silence(new.tool, new.env, new.duration, new.reason, new.by);
    let (silence, tools) = added.await?;
    Ok(Json(Silenced { silence, tools }))
}

async fn lift_silences(
    State(daemon): State<Daemon>,
    Json(lift): Json<Lift>,
) -> Reply<Vec<Silence>> {
    Ok(Json(daemon.lift(lift.silence, lift.env, lift.by).await?))
}
