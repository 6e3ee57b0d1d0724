//! Watches exchanges from a HAR file as the proxy would have watched them live.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use http::StatusCode;

use super::reading::{BodyEnd, Format, Reading};
use super::{Call, Naming};
use crate::drift::{Counter, Observation, Refusal, Reply};
use crate::ingest::calls::Report;
use crate::ingest::har::{self, Exchange};
use crate::ingest::recording::Audience;
use crate::shape::time::Timestamp;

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
    let (counter, mut after_each) = to.counter();
    for call in calls {
        report.note(call.entry, call.count(counter));
        after_each(counter);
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
}

impl Recorded {
    /// The calls to APIs, oldest first. A browser's file also holds pages, scripts and images, so
    /// a route counts only if it has answered with JSON. With several hosts, names include them.
    fn api_calls(exchanges: impl IntoIterator<Item = (u64, Exchange)>) -> Vec<Self> {
        let mut calls: Vec<_> = exchanges.into_iter().filter_map(Self::new).collect();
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
        calls.sort_by_key(|it| it.at);
        calls
    }

    fn new((entry, exchange): (u64, Exchange)) -> Option<Self> {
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
        says_json || is_json || Format::of(self.response.headers()) == Format::Events
    }

    fn has_body(&self) -> bool {
        self.response.body().is_some()
    }

    fn count(&self, counter: &mut Counter) -> Result<(), Refusal> {
        let (status, format) = (self.response.status(), Format::of(self.response.headers()));
        let body = self.response.body().as_deref();
        let body = body.or((status == StatusCode::NO_CONTENT).then_some(b""));
        let reading =
            body.map(|body| Reading::of(&self.call.kind, format, body, BodyEnd::Complete));
        let reply = match &reading {
            Some(Reading::Body(bytes)) => Reply::Bytes(bytes),
            Some(Reading::Failed) => Reply::Failed,
            Some(Reading::Nothing) | None => Reply::Unseen,
        };
        let (request, kind) = (
            self.call.arguments.request(),
            self.call.arguments.request_kind(),
        );
        let observation = Observation {
            tool: &self.call.tool,
            reply,
            at: Some(self.at),
            status: Some(status.as_u16()),
            latency_ms: self.latency_ms,
            trace_id: self.call.trace_id.as_deref(),
            request: Some(request.as_str()),
            request_kind: Some(kind.as_str()),
            ..Observation::default()
        };
        counter.count(&observation, self.at)
    }
}
