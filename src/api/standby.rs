//! Answers on the daemon's port while the daemon cannot start, to say why.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::Request;
use hyper::body::Incoming;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::status::Status;
use super::{ApiError, Json, access, listen, metrics};
use crate::daemon::{Problems, Startup, Waiting};

#[derive(Clone)]
struct Standby {
    waiting: watch::Receiver<Waiting>,
    is_on_loopback: bool,
}

/// Answers until the guard is dropped.
pub(crate) fn stand_by(startup: &Startup) -> anyhow::Result<DropGuard> {
    let host = Standby {
        waiting: startup.waiting.subscribe(),
        is_on_loopback: startup.address.ip().is_loopback(),
    };
    let router = Router::new()
        .route("/health", get(async || without_details()))
        .route("/v1/status", get(status))
        .route("/metrics", get(metrics::scrape_without_daemon))
        .fallback(refuse)
        .with_state(startup.problems.clone());
    let stop = CancellationToken::new();
    tokio::spawn(listen::serve(
        host,
        startup.listener()?,
        router,
        stop.clone(),
    ));
    Ok(stop.drop_guard())
}

impl listen::Host for Standby {
    fn tls(&self) -> Option<TlsAcceptor> {
        self.waiting.borrow().tls.clone()
    }

    /// The tokens may be in a file that cannot be read. So no caller is told that its token is wrong,
    /// which would make a hook throw its calls away.
    fn admit(&self, request: &Request<Incoming>) -> Result<(), ApiError> {
        let file = &self.waiting.borrow().file;
        let is_guarded = self.is_on_loopback || file.tokens.are_set();
        let is_allowed = is_guarded && access::check(file, request).is_ok();
        is_allowed.then_some(()).ok_or_else(without_details)
    }
}

fn without_details() -> ApiError {
    ApiError::unavailable("monitoring has not started: the daemon's log says why")
}

async fn refuse(State(problems): State<Arc<Problems>>) -> ApiError {
    ApiError::unavailable(problems.all().join("\n"))
}

async fn status(State(problems): State<Arc<Problems>>) -> Json<Status> {
    Json(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        problems: problems.all(),
        ..Status::default()
    })
}
