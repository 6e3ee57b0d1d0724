//! The routes by which people acknowledge and silence alerts, and see how delivery stands.

use std::time::Duration;

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::decisions::decider;
use super::{Api, ApiError, Daemon, Json, Operation, Reply};
use crate::alert::{Ack, Mutes, Silence, SinkStatus};
use crate::clock;
use crate::store::{mutes, outbox};
use crate::time::{DAY, SECOND};

const LONGEST_SILENCE_DAYS: u32 = 30;
const LONGEST_TEXT: usize = 500;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Alerting {
    pub sinks: Vec<SinkStatus>,
    /// Those that hold now.
    #[serde(flatten)]
    pub mutes: Mutes,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAck {
    /// An open incident's id, or its tool.
    pub incident: String,
    /// Needed only if the tool has open incidents in several environments.
    pub env: Option<String>,
    /// Who is on it.
    pub by: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSilence {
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
pub struct Silenced {
    #[serde(flatten)]
    pub silence: Silence,
    /// How many of the known tools it covers.
    pub tools: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lift {
    /// A silence's id, or its tool or pattern as it was written.
    pub silence: String,
    /// Only silences that were set for this environment.
    pub env: Option<String>,
    pub by: Option<String>,
}

pub fn routes(api: Api) -> Api {
    let show = Operation::get("/v1/alerts", "Each sink's state, and the acks and silences");
    let ack = Operation::post("/v1/acks", "Stop an open incident's reminders");
    let silence = Operation::post("/v1/silences", "Hold back some tools' alerts for a while");
    let lift = Operation::post("/v1/silences/lift", "End silences early");
    api.route(
        show.reply::<Alerting>(),
        async |State(daemon): State<Daemon>| -> Reply<_> { Ok(Json(daemon.alerting().await?)) },
    )
    .route(
        ack.body::<NewAck>().reply::<Ack>(),
        async |State(daemon): State<Daemon>, Json(request)| daemon.ack(request).await.map(Json),
    )
    .route(
        silence.body::<NewSilence>().reply::<Silenced>(),
        async |State(daemon): State<Daemon>, Json(request)| daemon.silence(request).await.map(Json),
    )
    .route(
        lift.body::<Lift>().reply::<Vec<Silence>>(),
        async |State(daemon): State<Daemon>, Json(request)| daemon.lift(request).await.map(Json),
    )
}

impl Daemon {
    pub async fn alerting(&self) -> anyhow::Result<Alerting> {
        let config = self.config();
        let read = self.store.read(move |db| {
            let sinks = config.alerts.iter().map(|route| outbox::status(db, route));
            Ok(Alerting {
                sinks: sinks.collect::<Result<_, _>>()?,
                mutes: mutes::active(db, clock::now())?,
            })
        });
        read.await
    }

    pub async fn ack(&self, request: NewAck) -> Result<Ack, ApiError> {
        let (wanted, by) = (&request.incident, decider(request.by)?);
        let mut open = self.view(|engine, now| engine.incidents(now)).await?;
        open.retain(|event| event.id == *wanted || event.tool == *wanted);
        open.retain(|event| request.env.as_ref().is_none_or(|env| *env == event.env));
        let ack = match open.as_slice() {
            [incident] => Ack::of(incident, &by, clock::now()),
            [] => {
                let problem =
                    format!("{wanted:?} has no open incident: `shapewatch incidents` lists them");
                return Err(ApiError::not_found(problem));
            }
            several => {
                let envs = Vec::from_iter(several.iter().map(|event| &*event.env)).join(", ");
                let problem = format!(
                    "{wanted:?} has several open incidents: name one of its environments, {envs}"
                );
                return Err(ApiError::conflict(problem));
            }
        };
        let saved = self
            .store
            .write(|db| mutes::save_ack(db, &ack).map(|()| ack));
        let ack = saved.await?;
        tracing::info!(incident = ack.incident, by, "acknowledged");
        Ok(ack)
    }

    pub async fn silence(&self, request: NewSilence) -> Result<Silenced, ApiError> {
        request.check().map_err(ApiError::bad_request)?;
        let now = clock::now();
        let silence = Silence {
            id: format!("{:012x}", fastrand::u64(..1 << 48)),
            tool: request.tool,
            env: request.env,
            by: decider(request.by)?,
            at: now,
            until: now + request.duration,
            reason: request.reason.filter(|reason| !reason.is_empty()),
            lifted_by: None,
        };
        let keys = self
            .view(|engine, _| Vec::from_iter(engine.keys().cloned()))
            .await?;
        let saved = self
            .store
            .write(|db| mutes::save_silence(db, &silence).map(|()| silence));
        let silence = saved.await?;
        tracing::info!(tool = silence.tool, by = silence.by, until = %silence.until, "silenced");
        let covered = keys
            .iter()
            .filter(|key| silence.covers(&key.tool, &key.env));
        Ok(Silenced {
            tools: covered.count(),
            silence,
        })
    }

    pub async fn lift(&self, request: Lift) -> Result<Vec<Silence>, ApiError> {
        let Lift {
            silence: wanted,
            env,
            by,
        } = request;
        let (by, now) = (decider(by)?, clock::now());
        let lifted = self.store.write(move |db| {
            let mut silences = mutes::silences(db, now)?;
            silences.retain(|silence| silence.id == wanted || silence.tool == wanted);
            silences.retain(|silence| env.is_none() || env == silence.env);
            if silences.is_empty() {
                let problem =
                    format!("{wanted:?} names no silence: `shapewatch silence` lists them");
                return Err(ApiError::not_found(problem).into());
            }
            for silence in &mut silences {
                (silence.until, silence.lifted_by) = (now, Some(by.clone()));
                mutes::save_silence(db, silence)?;
                tracing::info!(tool = silence.tool, by, "silence lifted");
            }
            Ok(silences)
        });
        Ok(lifted.await?)
    }
}

impl NewSilence {
    fn check(&self) -> Result<(), String> {
        let texts = [Some(&self.tool), self.env.as_ref(), self.reason.as_ref()];
        let is_unfit = |text: &String| text.len() > LONGEST_TEXT || text.contains(char::is_control);
        if self.tool.is_empty() {
            Err("name a tool, or `*` for all".into())
        } else if texts.into_iter().flatten().any(is_unfit) {
            Err(format!(
                "the tool, environment and reason must each be one line of at most {LONGEST_TEXT} bytes"
            ))
        } else if !(SECOND..=LONGEST_SILENCE_DAYS * DAY).contains(&self.duration) {
            Err(format!(
                "a silence lasts from a second to {LONGEST_SILENCE_DAYS} days"
            ))
        } else {
            Ok(())
        }
    }
}
