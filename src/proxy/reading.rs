//! Finds, in a 2xx response, the part that is the tool's answer.

use std::borrow::Cow;

use http::HeaderMap;
use serde_json::Value;

use super::{Kind, body, graphql};
use crate::ingest::Answer;
use crate::wire::llm::Api;
use crate::wire::mcp::ToolMessage;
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

/// An MCP server's JSON-RPC reply is not read here: see [`mcp_reply`].
pub(super) fn answer<'a>(
    kind: &Kind,
    format: Format,
    body: &'a [u8],
    ending: BodyEnd,
) -> Answer<'a> {
    match (kind, format, ending) {
        (_, _, BodyEnd::Broken) => Answer::Failed,
        // A server may end the stream early, or only acknowledge, and answer on another.
        (Kind::Mcp(_), Format::Events, BodyEnd::Complete) => Answer::Nothing,
        (Kind::Mcp(_), Format::Events, _) => Answer::Failed,
        (Kind::Mcp(_), _, BodyEnd::Complete) if body.is_empty() || body == b"Accepted" => {
            Answer::Nothing
        }
        (Kind::Llm(request), Format::Events, _) => llm_stream(request.api, body, ending),
        // A subscription is quiet most of the time, and ends when its client leaves.
        (_, Format::Document | Format::Binary, BodyEnd::Stalled) => Answer::Failed,
        (_, _, BodyEnd::Abandoned | BodyEnd::Stalled) => Answer::Nothing,
        (_, Format::Binary, _) => Answer::Body(b"binary".into()),
        (_, Format::Events, _) => list(sse::parse(body).iter().map(|it| it.data.as_bytes())),
        (_, Format::Lines, _) => list(body.split(|&byte| byte == b'\n')),
        (Kind::Llm(_), ..) => match serde_json::from_slice(body) {
            Ok(reply) => llm(reply),
            Err(_) => Answer::Body(body.into()),
        },
        (Kind::GraphQl, ..) if graphql::failed(body) => Answer::Failed,
        _ => Answer::Body(body.into()),
    }
}

/// The message that may be the reply to a POST. A stream has it after the server's own messages.
pub(super) fn mcp_reply(format: Format, body: &[u8]) -> Option<Cow<'_, [u8]>> {
    if format != Format::Events {
        return Some(body.into());
    }
    let mut messages = sse::parse(body).into_iter().map(|it| it.data.into_bytes());
    let is_reply = |it: &Vec<u8>| ToolMessage::recognise(it).is_some_and(|it| it.is_reply());
    messages.rfind(is_reply).map(Cow::Owned)
}

fn llm_stream(api: Api, stream: &[u8], ending: BodyEnd) -> Answer<'static> {
    let events = sse::parse(stream);
    match (
        ending,
        events.last().is_some_and(|last| api.ends_stream(last)),
    ) {
        (BodyEnd::Abandoned, false) => return Answer::Nothing,
        (BodyEnd::Stalled, false) => return Answer::Failed,
        _ => {}
    }
    let chunks = events
        .iter()
        .filter_map(|event| serde_json::from_str::<Value>(&event.data).ok());
    llm(chunks.collect())
}

fn llm(mut reply: Value) -> Answer<'static> {
    let is_error = |part: &Value| {
        !part["error"].is_null()
            || matches!(part["type"].as_str(), Some("error" | "response.failed"))
    };
    if is_error(&reply) || reply.as_array().is_some_and(|all| all.iter().any(is_error)) {
        return Answer::Failed;
    }
    crate::wire::llm::mask_authored(&mut reply);
    Answer::Body(reply.to_string().into_bytes().into())
}

/// A stream of JSON values is watched as the list of them.
fn list<'a>(items: impl Iterator<Item = &'a [u8]>) -> Answer<'static> {
    let is_json = |item: &&[u8]| serde_json::from_slice::<serde::de::IgnoredAny>(item).is_ok();
    let joined = items.filter(is_json).collect::<Vec<_>>().join(&b',');
    Answer::Body([b"[", &joined[..], b"]"].concat().into())
}
