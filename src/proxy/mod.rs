//! Forwards traffic, and is the one place where taps and faults attach.
//!
//! A request is recognised as a [`Call`], passes the [`Interceptor`] if there is one, and goes
//! upstream. The [`Tap`] is told about the response that the client got, and cannot affect it.

mod body;
mod call;
mod config;
mod exchange;
mod graphql;
mod listen;
mod piped;
mod pool;
mod reading;
mod recorded;
pub(crate) mod stdio;
mod upstream;
mod watch;

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use http::{Method, StatusCode};
use hyper::body::Incoming;

pub(crate) use body::is_event_stream;
pub use body::{MAX_BODY, read_whole};
pub(crate) use call::{Call, Kind};
pub use config::Config;
pub(crate) use config::Naming;
pub(crate) use exchange::Unreachable;
pub use exchange::{Exchange, Injected, Interceptor, Reset};
pub(crate) use recorded::play_har;
pub(crate) use upstream::Upstream;
pub use watch::{Loss, Tap};

pub type Response = http::Response<Body>;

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
        let (head, incoming) = request.into_parts();
        if head.method == Method::CONNECT {
            let problem = "this proxy forwards only to its own upstream: use it as the base URL";
            return Ok(exchange::refusal(StatusCode::METHOD_NOT_ALLOWED, problem));
        }
        let sent = body::gather(&head.headers, incoming).await.or(Err(Reset))?;
        let mut call = Call::recognise(&head, sent.bytes(), &self.naming);
        if let (Some(tap), Some(loss), true) = (&self.tap, sent.loss(), call.watched) {
            tap.lost(loss);
            call.watched = false;
        }
        let started = Instant::now();
        let mut exchange = Exchange::new(head, call, sent, self.upstream.clone().into());
        let (call, response) = match self.interceptor.as_ref().filter(|it| it.active()) {
            Some(interceptor) => (
                exchange.call.clone(),
                interceptor.intercept(exchange).await?,
            ),
            None => (std::mem::take(&mut exchange.call), exchange.forward().await),
        };
        Ok(match &self.tap {
            Some(tap) if call.watched => watch::attach(response, call, started, tap.clone()),
            _ => response,
        })
    }
}
