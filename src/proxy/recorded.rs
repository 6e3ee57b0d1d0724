//! Watches exchanges from a HAR file as the proxy would have watched them live.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::{Result, ensure};
use http::StatusCode;

use super::call::announced_session;
use super::conversation::{Asked, Conversation, Heard};
use super::reading::{self, BodyEnd, Format};
use super::{Call, Naming};
use crate::drift::{Counter, Observation, Refusal, Reply};
use crate::ingest::Answer;
use crate::ingest::calls::Report;
use crate::ingest::har::{self, Exchange};
use crate::ingest::mcp::{self, CallResult, Readings};
use crate::ingest::recording::Audience;
use crate::ingest::statement::{self, Said, Statement};
use crate::shape::time::Timestamp;
use crate::wire::mcp::ToolMessage;
use crate::wire::packing::Packing;
use crate::wire::sse;

/// Counts the API calls in a HAR file, oldest first.
pub(crate) fn play_har(file: &str, to: &mut impl Audience) -> Result<Report> {
    let (mut report, mut exchanges) = (Report::default(), Vec::new());
    for (entry, exchange) in (1..).zip(har::exchanges(file)?) {
        match exchange {
            Ok(exchange) => exchanges.extend(exchange.map(|it| (entry, it))),
            Err(problem) => report.note(entry, Err(problem)),
        }
    }
    let calls = Recorded::api_calls(exchanges);
    ensure!(
        calls.iter().any(Recorded::has_body) || report.all_rejected() > 0,
        "it holds no JSON response\n  fix: save the HAR file with the content of its responses"
    );
    let readings = mcp::InMemory::default();
    for call in calls {
        {
            let (counter, mut after_each) = to.counter();
            report.note(call.entry, call.count(counter, &readings));
            after_each(counter);
        }
        let notices = statement::ending_in(call.response.headers());
        if !notices.is_empty() {
            to.hear(Statement {
                tool: call.call.tool,
                env: None,
                agent: None,
                said: Said::Ending(notices),
            });
        }
    }
    Ok(report)
}

struct Recorded {
    /// Its place in the file.
    entry: u64,
    call: Call,
    host: String,
    at: Timestamp,
    latency_ms: Option<f64>,
    response: http::Response<Option<Vec<u8>>>,
    /// An MCP tool's result, wherever in the file it came, or `None` for its error.
    outcome: Option<Option<String>>,
}

impl Recorded {
    /// The calls to APIs, oldest first. A browser's file also holds pages, scripts and images, so
    /// a route counts only if it has answered with JSON. With several hosts, names include them.
    fn api_calls(exchanges: impl IntoIterator<Item = (u64, Exchange)>) -> Vec<Self> {
        let mut calls: Vec<_> = exchanges.into_iter().filter_map(Self::new).collect();
        calls.sort_by_key(|it| it.at);
        follow_mcp(&mut calls);
        let route = |it: &Self| (it.host.clone(), it.call.tool.clone());
        let apis: HashSet<_> = calls.iter().filter(|it| it.is_data()).map(route).collect();
        calls.retain(|it| apis.contains(&route(it)));
        if calls.iter().any(|it| it.host != calls[0].host) {
            for Self { call, host, .. } in &mut calls {
                call.tool = match call.tool.split_once(" /") {
                    Some((method, path)) => format!("{method} {host}/{path}"),
                    None => format!("{host} {}", call.tool),
                };
            }
        }
        calls
    }

    fn new((entry, mut exchange): (u64, Exchange)) -> Option<Self> {
        if let Some(packing) =
            Packing::of(exchange.response.headers()).filter(|_| exchange.is_packed)
        {
            let body = exchange.response.body_mut();
            *body = body
                .take()
                .and_then(|packed| super::body::unpack(packing, &packed).ok());
        }
        let (head, sent) = exchange.request.into_parts();
        let call = Call::recognise(&head, &sent, &Naming::default());
        (call.watched && super::watch::is_outcome(exchange.response.status())).then(|| Self {
            entry,
            call,
            host: head
                .uri
                .authority()
                .map(ToString::to_string)
                .unwrap_or_default(),
            at: exchange.at,
            latency_ms: exchange.latency_ms,
            response: exchange.response,
            outcome: None,
        })
    }

    fn is_data(&self) -> bool {
        let media_type = self.response.headers().get(http::header::CONTENT_TYPE);
        let says_json = media_type
            .and_then(|it| it.to_str().ok())
            .is_some_and(|it| it.contains("json"));
        let body = self.response.body().as_deref().unwrap_or_default();
        let is_json = matches!(body.trim_ascii_start().first(), Some(b'{' | b'['))
            && serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok();
        self.outcome.is_some()
            || says_json
            || is_json
            || Format::of(self.response.headers()) == Format::Events
    }

    fn has_body(&self) -> bool {
        self.response.body().is_some() || self.outcome.is_some()
    }

    /// The events of a response that is a stream.
    fn events(&self) -> Vec<sse::Event> {
        let is_stream = Format::of(self.response.headers()) == Format::Events;
        let body = self.response.body().as_deref().filter(|_| is_stream);
        body.map(sse::parse).unwrap_or_default()
    }

    fn count(&self, counter: &mut Counter, readings: &dyn Readings) -> Result<(), Refusal> {
        let (status, format) = (self.response.status(), Format::of(self.response.headers()));
        let (request, kind) = (
            self.call.arguments.request(),
            self.call.arguments.request_kind(),
        );
        let call = Observation {
            tool: &self.call.tool,
            at: Some(self.at),
            status: Some(status.as_u16()),
            latency_ms: self.latency_ms,
            trace_id: self.call.trace_id.as_deref(),
            route: self.call.route.as_deref(),
            request: Some(request.as_str()),
            request_kind: Some(kind.as_str()),
            ..Observation::default()
        };
        let body = self.response.body().as_deref();
        let body = body.or((status == StatusCode::NO_CONTENT).then_some(b""));
        let answer = match (&self.outcome, body) {
            (Some(Some(json)), _) => match CallResult::parse(json.as_bytes()) {
                Some(result) => mcp::answer(&call, &result, readings, counter.settings()),
                None => Answer::Body(json.as_bytes().into()),
            },
            (Some(None), _) => Answer::Failed,
            (None, Some(body)) => reading::answer(&self.call.kind, format, body, BodyEnd::Complete),
            (None, None) => Answer::Nothing,
        };
        let reply = answer.reply().unwrap_or(Reply::Unseen);
        counter.count(&Observation { reply, ..call }, self.at)
    }
}

/// Gives MCP's tool calls their outcomes, and leaves out the protocol's other exchanges.
fn follow_mcp(calls: &mut Vec<Recorded>) {
    // A file has each stream whole, at its start, so the replies on it are gathered first.
    let mut elsewhere = HashMap::new();
    calls.retain(|it| {
        let events = it.events();
        let named = it.call.rpc().filter(|rpc| rpc.method.is_empty());
        let announced = events.first().and_then(announced_session);
        let Some(session) = announced.or(named.map(|rpc| rpc.session.clone())) else {
            return true;
        };
        for message in events.into_iter().map(|it| it.data.into_bytes()) {
            let reply = ToolMessage::recognise(&message).filter(ToolMessage::is_reply);
            if let Some(id) = reply.and_then(|it| it.id) {
                elsewhere.insert((session.clone(), id), message);
            }
        }
        false
    });
    let conversation = Conversation::default();
    calls.retain_mut(|it| {
        let Some((rpc, id)) = it.call.rpc().zip(it.call.rpc_id()) else {
            return it.call.is_tool_call();
        };
        let (format, body) = (Format::of(it.response.headers()), it.response.body());
        let own = body.as_ref().and_then(|it| reading::mcp_reply(format, it));
        let other = elsewhere.remove(&(rpc.session.clone(), id.clone()));
        let messages = [own, other.map(Cow::Owned)];
        let mut replies = messages
            .iter()
            .flatten()
            .filter_map(|it| ToolMessage::recognise(it));
        let Some(reply) = replies.find(ToolMessage::is_reply) else {
            return it.call.is_tool_call();
        };
        let (call, at) = (it.call.clone(), Instant::now());
        let Heard::Outcome(asked, result) = conversation.answered(Asked { call, at }, reply.result)
        else {
            return false;
        };
        (it.outcome, it.call) = (Some(result.map(|it| it.get().into())), asked.call);
        true
    });
}
