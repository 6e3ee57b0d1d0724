//! Finds, in a 2xx response, the part that is the tool's answer.

use std::borrow::Cow;

use http::HeaderMap;
use serde_json::Value;

use super::{Kind, body, graphql};
use crate::wire::llm::Api;
use crate::wire::mcp::{Output, ToolMessage};
use crate::wire::sse;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Document,
    Events,
    Lines,
    Binary,
}

impl Format {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        if body::is_event_stream(headers) {
            Self::Events
        } else if body::is_json_lines(headers) {
            Self::Lines
        } else if body::is_binary(headers) {
            Self::Binary
        } else {
            Self::Document
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BodyEnd {
    Complete,
    /// The upstream broke off.
    Broken,
    /// The client hung up.
    Abandoned,
    /// The client hung up after the upstream had fallen silent.
    Stalled,
}

pub(super) enum Reading<'a> {
    Body(Cow<'a, [u8]>),
    Failed,
    /// It says nothing about the tool, for better or worse.
    Nothing,
}

impl<'a> Reading<'a> {
    pub(crate) fn of(kind: &Kind, format: Format, body: &'a [u8], ending: BodyEnd) -> Self {
        match (kind, format, ending) {
            (Kind::Mcp(_), Format::Events, _) => mcp_stream(body).unwrap_or(match ending {
                // A server may end the stream early and deliver the result on another.
                BodyEnd::Complete => Self::Nothing,
                _ => Self::Failed,
            }),
            (_, _, BodyEnd::Broken) => Self::Failed,
            (Kind::Llm(request), Format::Events, _) => llm_stream(request.api, body, ending),
            // A subscription is quiet most of the time, and ends when its client leaves.
            (_, Format::Document | Format::Binary, BodyEnd::Stalled) => Self::Failed,
            (_, _, BodyEnd::Abandoned | BodyEnd::Stalled) => Self::Nothing,
            (_, Format::Binary, _) => Self::Body(b"binary".into()),
            (_, Format::Events, _) => list(sse::parse(body).iter().map(|it| it.data.as_bytes())),
            (_, Format::Lines, _) => list(body.split(|&byte| byte == b'\n')),
            (Kind::Mcp(_), ..) => mcp_document(body),
            (Kind::Llm(_), ..) => match serde_json::from_slice(body) {
                Ok(reply) => llm(reply),
                Err(_) => Self::Body(body.into()),
            },
            (Kind::GraphQl, ..) if graphql::failed(body) => Self::Failed,
            _ => Self::Body(body.into()),
        }
    }

    fn into_owned(self) -> Reading<'static> {
        match self {
            Self::Body(bytes) => Reading::Body(bytes.into_owned().into()),
            Self::Failed => Reading::Failed,
            Self::Nothing => Reading::Nothing,
        }
    }
}

impl<'a> From<Output<'a>> for Reading<'a> {
    fn from(output: Output<'a>) -> Self {
        match output {
            Output::Json(json) => Self::Body(json.get().as_bytes().into()),
            Output::Text(text) => serde_json::from_str::<String>(text.get())
                .map_or(Self::Body(b"text".into()), |it| {
                    Self::Body(it.into_bytes().into())
                }),
            Output::Failed => Self::Failed,
            Output::Unfinished => Self::Nothing,
        }
    }
}

fn mcp_document(body: &[u8]) -> Reading<'_> {
    match ToolMessage::recognise(body).and_then(|message| message.output()) {
        Some(output) => output.into(),
        // The older HTTP transport only acknowledges here, and answers on its own stream.
        None if body.is_empty() || body == b"Accepted" => Reading::Nothing,
        None => Reading::Body(body.into()),
    }
}

/// A POST's stream holds one reply, after any number of the server's own messages.
fn mcp_stream(stream: &[u8]) -> Option<Reading<'static>> {
    sse::parse(stream).iter().rev().find_map(|event| {
        let output = ToolMessage::recognise(event.data.as_bytes())?.output()?;
        Some(Reading::from(output).into_owned())
    })
}

fn llm_stream(api: Api, stream: &[u8], ending: BodyEnd) -> Reading<'static> {
    let events = sse::parse(stream);
    match (
        ending,
        events.last().is_some_and(|last| api.ends_stream(last)),
    ) {
        (BodyEnd::Abandoned, false) => return Reading::Nothing,
        (BodyEnd::Stalled, false) => return Reading::Failed,
        _ => {}
    }
    let chunks = events
        .iter()
        .filter_map(|event| serde_json::from_str::<Value>(&event.data).ok());
    llm(chunks.collect())
}

fn llm(mut reply: Value) -> Reading<'static> {
    let is_error = |part: &Value| {
        !part["error"].is_null()
            || matches!(part["type"].as_str(), Some("error" | "response.failed"))
    };
    if is_error(&reply) || reply.as_array().is_some_and(|all| all.iter().any(is_error)) {
        return Reading::Failed;
    }
    crate::wire::llm::mask_authored(&mut reply);
    Reading::Body(reply.to_string().into_bytes().into())
}

/// A stream of JSON values is watched as the list of them.
fn list<'a>(items: impl Iterator<Item = &'a [u8]>) -> Reading<'static> {
    let is_json = |item: &&[u8]| serde_json::from_slice::<serde::de::IgnoredAny>(item).is_ok();
    let joined = items.filter(is_json).collect::<Vec<_>>().join(&b',');
    Reading::Body([b"[", &joined[..], b"]"].concat().into())
}
