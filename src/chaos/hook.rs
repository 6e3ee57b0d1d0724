//! The route by which a hook that has opted in asks what becomes of a call.
//!
//! A hook asks before the call, and again with its result if it got a ticket. Nothing waits between
//! the two, so any daemon of a fleet can answer either.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::response::IntoResponse;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::injector::{Attempt, Injector};
use super::request::Request;
use super::tape::{Source, Tape};
use super::wire::{self, Wire};
use crate::drift::{Observation, Reply};
use crate::fault::Effect;
use crate::ingest::mcp::Reading;
use crate::proxy::{Injected, Response};
use crate::wire::{clock, net};

pub(crate) const PATH: &str = "/v1/chaos/calls";
const JSON: &str = "application/json";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ChaosQuestion")]
pub(crate) struct Question {
    pub tool: String,
    /// Defaults to the daemon's environment.
    pub env: Option<String>,
    /// A hash of the call's arguments.
    pub request: Option<String>,
    /// The JSON-RPC request of an MCP call, whose responses are then whole replies.
    pub mcp: Option<String>,
    /// From the first answer. With it comes `body`, `text` or `error`.
    pub ticket: Option<String>,
    #[serde(
        default,
        deserialize_with = "even_null",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(with = "Option<Value>")]
    pub body: Option<Box<RawValue>>,
    pub text: Option<String>,
    pub error: Option<String>,
    /// The result has a type that the hook can rebuild only from a real result.
    #[serde(default)]
    pub typed: bool,
    /// No question, but word that the hook's `require` refused the tool's response.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
}

fn even_null<'de, D: Deserializer<'de>>(body: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(body).map(Some)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ChaosAnswer")]
pub(crate) struct Answer {
    #[serde(flatten)]
    pub action: Action,
    /// Sleep this long first.
    pub delay_ms: u64,
    /// A fault touched the call, so nothing may be learned from it.
    pub injected: bool,
    /// Make the call, and ask again with this and the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(crate) enum Action {
    /// Make the call, or keep its result.
    #[default]
    Proceed,
    /// `json` says that `text` stands for a value, and not for a string.
    Return {
        text: String,
        json: bool,
    },
    Raise {
        error: Failure,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ChaosFailure")]
pub(crate) struct Failure {
    /// `status`, `timeout` or `connection`.
    kind: Cow<'static, str>,
    status: Option<u16>,
    retry_after: Option<u64>,
    message: String,
}

impl Question {
    pub(crate) fn to_request(&self) -> Request {
        match &self.mcp {
            Some(message) => Request::mcp(&self.tool, "/mcp", message.as_bytes(), ""),
            None => Request::in_process(&self.tool, self.request.as_deref().unwrap_or_default()),
        }
    }

    /// Who gave out its ticket, and the place of the scenario that fired.
    pub(crate) fn read_ticket(&self) -> Option<(&str, Option<usize>)> {
        let (issuer, scenario) = self.ticket.as_ref()?.split_once(':')?;
        Some((issuer, scenario.parse().ok()))
    }

    fn result(&self) -> Option<&str> {
        self.body
            .as_deref()
            .map(RawValue::get)
            .or(self.text.as_deref())
    }

    fn response(&self) -> Response {
        let kind = if self.body.is_some() {
            JSON
        } else {
            "text/plain"
        };
        match self.result() {
            Some(result) => ([(CONTENT_TYPE, kind)], result.to_owned()).into_response(),
            None => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }

    /// Shows `look` the call as the agent got it, if this answer ends it. `reading` is the
    /// tool's, if it is an MCP tool that has one.
    pub(crate) fn observe(
        &self,
        answer: &Answer,
        reading: Option<Reading>,
        look: impl FnOnce(&Observation),
    ) {
        let text = match &answer.action {
            Action::Proceed if self.ticket.is_none() => return,
            Action::Proceed => self.result(),
            Action::Return { text, .. } => Some(&**text),
            Action::Raise { .. } => None,
        };
        let output = match &self.mcp {
            Some(_) => text
                .and_then(|it| wire::rpc_output(it.as_bytes(), reading))
                .map(Cow::from),
            None => text.map(Cow::from),
        };
        look(&Observation {
            tool: &self.tool,
            env: self.env.as_deref(),
            reply: output
                .as_ref()
                .map_or(Reply::Failed, |it| Reply::Bytes(it.as_bytes())),
            injected: answer.injected,
            request: self.request.as_deref(),
            ..Observation::default()
        });
    }
}

/// `issuer` goes into the tickets, to say which injector they are for.
pub(crate) async fn answer(
    injector: &Arc<Injector>,
    issuer: &str,
    tape: Option<&Tape>,
    question: &Question,
) -> Answer {
    if question.refused {
        injector.refusals.fetch_add(1, Relaxed);
        return Answer::default();
    }
    let (request, ticket) = (question.to_request(), question.read_ticket());
    let mut attempt = match ticket {
        Some((_, scenario)) => injector.resume(request.clone(), scenario),
        None => injector.begin(request.clone()),
    };
    // A function's result has no stream to break.
    if matches!(attempt.effect(), Some(Effect::Stream { .. })) {
        attempt.spare();
    }
    let delay_ms = attempt.wait().as_millis() as u64;
    let is_known = attempt.effect().is_some_and(Effect::refuses)
        || tape.is_some_and(|it| it.stands_in(&request));
    if ticket.is_none() && !is_known {
        let scenario = attempt.hit.as_ref().map(|hit| hit.scenario.to_string());
        let ticket = Some(format!("{issuer}:{}", scenario.unwrap_or_default()));
        attempt.defer();
        return Answer {
            delay_ms,
            injected: delay_ms > 0,
            ticket,
            ..Answer::default()
        };
    }
    let played = tape.and_then(|it| it.play(&request));
    let is_replaced = played.is_some() || attempt.effect().is_some_and(|it| *it != Effect::Delay);
    let is_played = played.is_some();
    let real = match (played, tape) {
        (Some(played), _) => played,
        (None, Some(tape)) => {
            let source = Source::Hook {
                is_typed: question.typed,
            };
            tape.record(&request, source, question.response()).await
        }
        (None, None) => question.response(),
    };
    let (action, injected) = act(attempt, real).await;
    let action = if is_replaced && (injected || is_played) {
        action
    } else {
        Action::Proceed
    };
    Answer {
        action,
        delay_ms,
        injected,
        ticket: None,
    }
}

/// What the agent gets, and whether a fault struck.
async fn act(attempt: Attempt, real: Response) -> (Action, bool) {
    let is_mcp = matches!(attempt.request.wire, Wire::Mcp(_));
    let times_out = attempt.effect() == Some(&Effect::Timeout);
    let raise = |kind: &'static str, status, retry_after, what: &str| {
        let message = format!("shapewatch injected {what}");
        Action::Raise {
            error: Failure {
                kind: kind.into(),
                status,
                retry_after,
                message,
            },
        }
    };
    let whole = async {
        let (head, body) = attempt.answer(async { real }).await.ok()?.into_parts();
        Some((head, axum::body::to_bytes(body, usize::MAX).await.ok()?))
    };
    let Some((head, body)) = whole.await else {
        return (raise("connection", None, None, "a connection reset"), true);
    };
    let action = if head.status.is_success() || is_mcp {
        Action::Return {
            text: String::from_utf8_lossy(&body).into(),
            json: head.headers.get(CONTENT_TYPE).is_some_and(|it| it == JSON)
                && serde_json::from_slice::<IgnoredAny>(&body).is_ok(),
        }
    } else if times_out {
        raise("timeout", None, None, "a timeout")
    } else {
        let (status, wait) = (
            head.status.as_u16(),
            net::retry_after(&head.headers, clock::now()),
        );
        raise(
            "status",
            Some(status),
            wait.map(|it| it.as_secs()),
            &format!("HTTP {status}"),
        )
    };
    (action, head.extensions.get::<Injected>().is_some())
}
