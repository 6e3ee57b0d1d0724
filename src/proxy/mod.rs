//! Forwards traffic, and is the one place where taps and faults attach.
//!
//! A request is recognised as a [`Call`], passes the [`Interceptor`] if there is one, and goes
//! upstream. The [`Tap`] is told about the response that the client got, and cannot affect it.

mod body;
mod call;
mod config;
mod downstream;
mod egress;
mod exchange;
mod graphql;
mod listen;
mod piped;
mod pool;
mod reader;
mod reading;
mod recorded;
pub(crate) mod stdio;
mod upstream;
mod watch;

use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{Method, StatusCode};
use hyper::body::Incoming;
use tokio::task::spawn_blocking;

pub(crate) use body::is_event_stream;
pub use body::{MAX_BODY, read_whole};
pub(crate) use call::{Call, Kind};
pub use config::Config;
pub(crate) use config::Naming;
pub(crate) use exchange::Unreachable;
pub use exchange::{Exchange, Injected, Interceptor, Reset};
pub(crate) use recorded::play_har;
pub(crate) use upstream::Upstream;
use watch::Unanswered;
pub use watch::{Loss, Tap};

pub type Response = http::Response<Body>;

/// In a request or a response. hyper's own limit is 100.
const MAX_HEADERS: usize = 1024;
/// A request's body of this size takes long enough to recognise that other connections would notice.
const LARGE_REQUEST: usize = 256 << 10;

/// A reverse proxy for one upstream.
pub struct Proxy {
    upstream: Option<Upstream>,
    naming: Naming,
    tap: Option<Arc<dyn Tap>>,
    interceptor: Option<Arc<dyn Interceptor>>,
}

impl Proxy {
    /// Without an upstream, an interceptor has to answer or name one for each request.
    pub fn new(upstream: Option<Upstream>) -> Self {
        Self {
            upstream,
            naming: Naming::default(),
            tap: None,
            interceptor: None,
        }
    }

    pub fn with_naming(self, naming: Naming) -> Self {
        Self { naming, ..self }
    }

    pub fn with_tap(mut self, tap: Arc<dyn Tap>) -> Self {
        self.tap = Some(tap);
        self
    }

    pub fn with_interceptor(mut self, interceptor: Arc<dyn Interceptor>) -> Self {
        self.interceptor = Some(interceptor);
        self
    }

    async fn handle(&self, request: http::Request<Incoming>) -> Result<Response, Reset> {
        let (mut head, incoming) = request.into_parts();
        if head.method == Method::CONNECT {
            let problem = "this proxy forwards only to its own upstream: use it as the base URL";
            return Ok(exchange::refusal(StatusCode::METHOD_NOT_ALLOWED, problem));
        }
        let sent = body::gather(&mut head.headers, incoming)
            .await
            .or(Err(Reset))?;
        let mut call = self.recognise(&head, sent.bytes()).await;
        if let (Some(tap), Some(loss), true) = (&self.tap, sent.loss(), call.watched) {
            tap.lost(loss);
            call.watched = false;
        }
        let mut exchange = Exchange::new(head, call, sent, self.upstream.clone().into());
        let interceptor = self.interceptor.as_ref().filter(|it| it.active());
        let tap = self.tap.as_ref().filter(|_| exchange.call.watched);
        let unanswered = tap.map(|tap| match interceptor {
            Some(_) => Unanswered::new(exchange.call.clone(), tap.clone(), true),
            None => Unanswered::new(std::mem::take(&mut exchange.call), tap.clone(), false),
        });
        let outcome = match interceptor {
            Some(interceptor) => interceptor.intercept(exchange).await,
            None => Ok(exchange.forward().await),
        };
        if let (Some(tap), true) = (&self.tap, outcome.as_ref().is_ok_and(asks_for_oauth)) {
            tap.asked_for_oauth();
        }
        match (unanswered, outcome) {
            (Some(call), Ok(response)) => Ok(call.answered(response)),
            (call, outcome) => {
                call.into_iter().for_each(Unanswered::forget);
                outcome
            }
        }
    }

    async fn recognise(&self, head: &Parts, body: &Bytes) -> Call {
        if body.len() < LARGE_REQUEST {
            return Call::recognise(head, body, &self.naming);
        }
        let (head, body, naming) = (head.clone(), body.clone(), self.naming.clone());
        let recognised = spawn_blocking(move || Call::recognise(&head, &body, &naming));
        recognised.await.unwrap_or_default()
    }
}

/// Whether the challenge points to the resource's metadata, as that of an MCP server does.
fn asks_for_oauth(response: &Response) -> bool {
    let challenges = response.headers().get_all(WWW_AUTHENTICATE).into_iter();
    let mut challenges = challenges.filter_map(|it| it.to_str().ok());
    challenges.any(|it| it.contains("resource_metadata="))
}
