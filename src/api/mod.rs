//! The daemon's HTTP interface: its routes, and the types of their requests and responses.

pub(crate) mod chaos;
pub(crate) mod decisions;
pub(crate) mod forget;
pub(crate) mod mutes;
pub(crate) mod status;
pub(crate) mod tools;
pub(crate) mod trials;

mod access;
mod baselines;
mod calls;
mod error;
mod listen;
mod metrics;
mod openapi;
mod standby;
mod traces;
mod upload;

use axum::Router;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use tokio_rustls::TlsAcceptor;

pub(crate) use access::login;
pub(crate) use error::ApiError;
pub(crate) use standby::stand_by;

use crate::daemon::{Daemon, Startup};
use error::{Json, Query, Reply};
use openapi::{Api, Operation};
use upload::Upload;

fn routes() -> Api {
    Api::default()
        .with(calls::routes)
        .with(traces::routes)
        .with(tools::routes)
        .with(decisions::routes)
        .with(forget::routes)
        .with(mutes::routes)
        .with(chaos::routes)
        .with(baselines::routes)
        .with(trials::routes)
        .with(status::routes)
        .with(metrics::routes)
}

/// The OpenAPI document of every route.
pub fn document() -> serde_json::Value {
    routes().document()
}

/// Answers until the daemon stops. `pages` are for browsers, and no part of the document.
pub(crate) fn serve(
    daemon: &Daemon,
    startup: &Startup,
    pages: Router<Daemon>,
) -> anyhow::Result<()> {
    let host = Running {
        daemon: daemon.clone(),
        tls: startup.waiting.borrow().tls.clone(),
    };
    let router = routes().router(pages).with_state(daemon.clone());
    daemon.spawn(listen::serve(
        host,
        startup.listener()?,
        router,
        daemon.shutdown.clone(),
    ));
    Ok(())
}

#[derive(Clone)]
struct Running {
    daemon: Daemon,
    tls: Option<TlsAcceptor>,
}

impl listen::Host for Running {
    fn tls(&self) -> Option<TlsAcceptor> {
        self.tls.clone()
    }

    fn admit(&self, request: &Request<Incoming>) -> Result<(), ApiError> {
        access::check(&self.daemon.config().file, request)
    }

    fn answered(&self, status: StatusCode) {
        self.daemon.metrics.note_answer(status);
    }
}
