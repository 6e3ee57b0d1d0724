//! The recording of a clean run's tool calls. It lives in memory, and ends with the process.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use axum::response::IntoResponse;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;

use super::redirect::Redirect;
use super::request::{Fingerprint, Request};
use super::wire::{self, Wire};
use crate::fault::Json;
use crate::proxy::{self, Response};
use crate::wire::sse;

/// How a call reached its tool, for the probe that is to do the same.
#[derive(Clone)]
pub(crate) enum Source {
    /// Below the URL that this variable holds.
    Url {
        variable: String,
        rest: String,
        is_get: bool,
        has_token: bool,
    },
    Hook {
        is_typed: bool,
    },
    Configured,
}

impl Source {
    pub(crate) fn of(head: &Parts, redirect: Option<&Redirect>) -> Self {
        let url = head.uri.path_and_query().map_or("", |it| it.as_str());
        let below = |it: &Redirect| {
            Some(Self::Url {
                variable: it.variable.clone(),
                rest: url
                    .strip_prefix(it.url.path().trim_end_matches('/'))?
                    .into(),
                is_get: head.method == Method::GET,
                has_token: head.headers.contains_key("authorization"),
            })
        };
        redirect.and_then(below).unwrap_or(Self::Configured)
    }
}

#[derive(Clone)]
pub(crate) struct Take {
    pub request: Request,
    pub source: Source,
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl Take {
    /// What the tool answered, if it succeeded.
    pub(crate) fn output(&self) -> Option<String> {
        match self.request.wire {
            _ if !self.status.is_success() || !self.request.is_call() => None,
            Wire::Mcp(_) => wire::rpc_output(&self.body, None),
            _ => Some(
                String::from_utf8_lossy(&self.body)
                    .trim_start_matches('\u{feff}')
                    .into(),
            ),
        }
    }

    fn response(&self, request: &Request) -> Response {
        let with_id = |id: &serde_json::Value| {
            let mut reply = Json::parse(str::from_utf8(&self.body).ok()?)?;
            reply.members()?.insert("id".into(), id.clone().into());
            Some(Bytes::from(reply.to_string()))
        };
        let body = match &request.wire {
            Wire::Mcp(id) => with_id(id),
            _ => None,
        };
        (
            self.status,
            self.headers.clone(),
            body.unwrap_or(self.body.clone()),
        )
            .into_response()
    }
}

pub(crate) enum Tape {
    Recording(Mutex<Vec<Take>>),
    /// With how often each request has come.
    Playing(
        Arc<[Take]>,
        Mutex<HashMap<Fingerprint, usize>>,
        Mutex<HashMap<String, usize>>,
    ),
}

impl Tape {
    pub(crate) fn blank() -> Self {
        Self::Recording(Mutex::default())
    }

    pub(crate) fn playing(takes: Arc<[Take]>) -> Self {
        Self::Playing(takes, Mutex::default(), Mutex::default())
    }

    pub(crate) fn takes(&self) -> Arc<[Take]> {
        match self {
            Self::Recording(takes) => takes.lock().as_slice().into(),
            Self::Playing(takes, ..) => takes.clone(),
        }
    }

    /// The distinct calls that were played to.
    pub(crate) fn asked(&self) -> BTreeSet<Fingerprint> {
        match self {
            Self::Recording(_) => BTreeSet::new(),
            Self::Playing(_, seen, _) => seen.lock().keys().copied().collect(),
        }
    }

    /// Whether a hook can do without the real call.
    pub(crate) fn stands_in(&self, request: &Request) -> bool {
        let is_typed = |it: &Take| {
            it.request.tool == request.tool && matches!(it.source, Source::Hook { is_typed: true })
        };
        matches!(self, Self::Playing(takes, ..) if !takes.iter().any(is_typed))
    }

    /// While playing there is always an answer, so that no rerun reaches a real tool.
    pub(crate) fn play(&self, request: &Request) -> Option<Response> {
        let Self::Playing(takes, by_request, by_tool) = self else {
            return None;
        };
        if is_mcp_transport(request) {
            return Some(StatusCode::METHOD_NOT_ALLOWED.into_response());
        }
        let next = |count: &mut usize| std::mem::replace(count, *count + 1);
        let (same, similar) = match request.is_call() {
            true => (
                next(by_request.lock().entry(request.fingerprint).or_default()),
                next(by_tool.lock().entry(request.tool.clone()).or_default()),
            ),
            false => (0, 0),
        };
        let nth = |n: usize, fits: &dyn Fn(&Request) -> bool| {
            takes
                .iter()
                .filter(|it| fits(&it.request))
                .take(n + 1)
                .last()
        };
        // Arguments may hold a time or a fresh id, and then the tool's calls go by their order.
        let take = nth(same, &|it| it.fingerprint == request.fingerprint).or_else(|| {
            nth(similar, &|it| {
                (&it.tool, &it.method) == (&request.tool, &request.method)
            })
        });
        let missing = || {
            request
                .wire
                .error(502, wire::UNREACHABLE, "the clean run made no such call")
        };
        Some(take.map_or_else(missing, |it| it.response(request)))
    }

    /// Keeps a copy of the response, and returns it.
    pub(crate) async fn record(
        &self,
        request: &Request,
        source: Source,
        response: Response,
    ) -> Response {
        let Self::Recording(takes) = self else {
            return response;
        };
        if is_mcp_transport(request) {
            return response;
        }
        let (head, body) = match proxy::read_whole(response).await {
            Ok(whole) => whole,
            Err(error) => {
                return request.wire.error(
                    502,
                    wire::UNREACHABLE,
                    &format!("cannot record: {error}"),
                );
            }
        };
        let mut take = Take {
            request: request.clone(),
            source,
            status: head.status,
            headers: head.headers.clone(),
            body: body.clone(),
        };
        if matches!(request.wire, Wire::Mcp(_)) && proxy::is_event_stream(&head.headers) {
            let mut messages = sse::parse(&body).into_iter().map(|it| it.data);
            take.body = messages
                .rfind(|it| wire::rpc_succeeded(it.as_bytes()).is_some())
                .unwrap_or_default()
                .into();
            take.headers
                .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        takes.lock().push(take);
        Response::from_parts(head, body.into())
    }
}

/// A server's own stream, which never ends, or the end of a session.
fn is_mcp_transport(request: &Request) -> bool {
    matches!(request.wire, Wire::Mcp(_)) && request.method.is_empty()
}
