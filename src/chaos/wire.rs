//! How each protocol says that a call failed, so that clients raise what they really would.

use axum::Json;
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::RETRY_AFTER;
use serde_json::{Value, json};

use crate::ingest::mcp::{CallResult, Reading};
use crate::proxy::Response;
use crate::wire::llm::{self, Api};
use crate::wire::mcp::Message;
use crate::wire::sse::Event;

#[derive(Clone, Debug)]
pub(crate) enum Wire {
    Llm(llm::Request),
    /// With the request's id.
    Mcp(Value),
    Plain,
}

/// JSON-RPC codes, as AgentBreak uses them.
pub(crate) const REFUSED: i64 = -32000;
pub(crate) const TIMED_OUT: i64 = -32001;
pub(crate) const UNREACHABLE: i64 = -32002;

impl Wire {
    fn error_body(&self, status: u16, rpc_code: i64, message: &str) -> Value {
        match self {
            Self::Llm(llm) => llm.api.error_body(status, message),
            Self::Mcp(id) => Message::refusal(id, rpc_code, message),
            Self::Plain => json!({"error": {"code": status, "message": message}}),
        }
    }

    pub(crate) fn error(&self, status: u16, rpc_code: i64, message: &str) -> Response {
        with_status(status, self.error_body(status, rpc_code, message))
    }

    pub(crate) fn injected_error(&self, status: u16, retry_after: Option<u32>) -> Response {
        let mut body = self.error_body(status, REFUSED, &injected(status));
        if let (
            Self::Llm(llm::Request {
                api: Api::Gemini, ..
            }),
            Some(secs),
        ) = (self, retry_after)
        {
            let kind = "type.googleapis.com/google.rpc.RetryInfo";
            body["error"]["details"] = json!([{"@type": kind, "retryDelay": format!("{secs}s")}]);
        }
        let mut response = with_status(status, body);
        response
            .headers_mut()
            .extend(retry_after.map(|secs| (RETRY_AFTER, secs.into())));
        response
    }

    /// The event by which a stream fails after its 200.
    pub(crate) fn stream_error(&self, status: u16) -> Event {
        let message = injected(status);
        let body = || self.error_body(status, REFUSED, &message);
        match self {
            Self::Llm(llm) => llm.api.stream_error(status, &message),
            Self::Mcp(_) => Event::named("message", body()),
            Self::Plain => Event::named("error", body()),
        }
    }

    /// Whether the call succeeded, if this event is the one that settles it.
    pub(crate) fn settled_by(&self, event: &Event) -> Option<bool> {
        let is_error = matches!(event.name.as_deref(), Some("error" | "response.failed"));
        match self {
            Self::Mcp(_) => rpc_succeeded(event.data.as_bytes()),
            _ if is_error || event.data.starts_with(r#"{"error":"#) => Some(false),
            Self::Llm(llm) => llm.api.ends_stream(event).then_some(true),
            Self::Plain => None,
        }
    }
}

/// `None` unless the message is a reply.
pub(crate) fn rpc_succeeded(message: &[u8]) -> Option<bool> {
    let message = Message::parse(message)?;
    let result = message
        .result
        .map(|it| !CallResult::parse(it.get().as_bytes()).is_some_and(|it| it.is_error()));
    result.or(message.error.map(|_| false))
}

/// What the tool answered, in the reply to a `tools/call`.
pub(crate) fn rpc_output(reply: &[u8], reading: Option<Reading>) -> Option<String> {
    let result = CallResult::parse(Message::parse(reply)?.result?.get().as_bytes())?;
    let usual = result.output()?;
    Some(reading.map_or(usual, |it| result.body(it)).into())
}

fn injected(status: u16) -> String {
    format!("shapewatch injected HTTP {status}")
}

fn with_status(status: u16, body: Value) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(body)).into_response()
}
