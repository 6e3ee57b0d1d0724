//! Forwards traffic, and is the one place where taps and faults attach.
//!
//! A request is recognised as a [`Call`], passes the [`Interceptor`] if there is one, and goes
//! upstream. The [`Tap`] is told about the response that the client got, and cannot affect it.

mod body;
mod call;
mod config;
mod conversation;
mod downstream;
mod egress;
mod exchange;
mod graphql;
mod listen;
mod observer;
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
use observer::Observer;
pub use observer::{Loss, Tap};
pub(crate) use recorded::play_har;
pub(crate) use upstream::Upstream;
use watch::Unanswered;

pub type Response = http::Response<Body>;

/// In a request or a response. hyper's own limit is 100.
const MAX_HEADERS: usize = 1024;
/// A request's body of this size takes long enough to recognise that other connections would notice.
const LARGE_REQUEST: usize = 256 << 10;

/// A reverse proxy for one upstream.
pub struct Proxy {
    upstream: Option<Upstream>,
    naming: Naming,
    observer: Option<Arc<Observer>>,
    interceptor: Option<Arc<dyn Interceptor>>,
}

impl Proxy {
    /// Without an upstream, an interceptor has to answer or name one for each request.
    pub fn new(upstream: Option<Upstream>) -> Self {
        Self {
            upstream,
            naming: Naming::default(),
            observer: None,
            interceptor: None,
        }
    }

    pub fn with_naming(self, naming: Naming) -> Self {
        Self { naming, ..self }
    }

    pub fn with_tap(mut self, tap: Arc<dyn Tap>) -> Self {
        let upstream = self.upstream.as_ref().map(ToString::to_string);
        self.observer = Some(Arc::new(Observer::new(tap, upstream.unwrap_or_default())));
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
        if let (Some(observer), Some(loss), true) = (&self.observer, sent.loss(), call.watched) {
            observer.tap.lost(loss);
            call.watched = false;
        }
        let mut exchange = Exchange::new(head, call, sent, self.upstream.clone().into());
        let interceptor = self.interceptor.as_ref().filter(|it| it.active());
        let observer = self.observer.as_ref().filter(|_| exchange.call.watched);
        let unanswered = observer.map(|observer| {
            let call = match interceptor {
                Some(_) => exchange.call.clone(),
                None => std::mem::take(&mut exchange.call),
            };
            let is_get = exchange.head.method == Method::GET;
            Unanswered::new(
                observer.expect(call),
                is_get,
                observer.clone(),
                interceptor.is_some(),
            )
        });
        let outcome = match interceptor {
            Some(interceptor) => interceptor.intercept(exchange).await,
            None => Ok(exchange.forward().await),
        };
        if let (Some(observer), true) = (&self.observer, outcome.as_ref().is_ok_and(asks_for_oauth))
        {
            observer.tap.asked_for_oauth();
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
