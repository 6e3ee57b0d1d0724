//! The daemon's HTTP interface: its routes, and the types of their requests and responses.

pub(crate) mod chaos;
pub(crate) mod decisions;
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
mod traces;
mod upload;

use axum::Router;

pub(crate) use access::login;
pub(crate) use error::ApiError;

use crate::daemon::{Daemon, Port};
use error::{Json, Query, Reply};
use openapi::{Api, Operation};
use upload::Upload;

fn routes() -> Api {
    Api::default()
        .with(calls::routes)
        .with(traces::routes)
        .with(tools::routes)
        .with(decisions::routes)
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

/// Answers on `port` until the daemon stops. `pages` are for browsers, and no part of the document.
pub(crate) fn serve(daemon: &Daemon, port: Port, pages: Router<Daemon>) {
    let router = routes().router(pages);
    daemon.spawn(listen::serve(
        daemon.clone(),
        port.listener,
        port.tls,
        router,
    ));
}
