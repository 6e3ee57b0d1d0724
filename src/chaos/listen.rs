//! A session's ports, and where each request that arrives at one goes.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::Json;
use axum::response::IntoResponse;
use futures_util::future::BoxFuture;
use http::header::ORIGIN;
use http::{HeaderMap, Method};
use serde_json::json;
use tokio::net::{TcpListener, ToSocketAddrs};
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use super::redirect::Redirect;
use super::session::Session;
use super::wire::Wire;
use super::{control, hook, variables};
use crate::proxy::{Exchange, Interceptor, Kind, Proxy, Reset, Response};
use crate::wire::net;

/// A session's listeners, which close when this is dropped.
pub(crate) struct Listening {
    pub address: SocketAddr,
    /// What points a command at them.
    pub variables: BTreeMap<String, String>,
    _open: DropGuard,
}

impl Session {
    /// Listens at `address`, and on a free loopback port for each redirect.
    pub(crate) async fn listen(
        self: &Arc<Self>,
        address: impl ToSocketAddrs,
    ) -> std::io::Result<Listening> {
        let stop = CancellationToken::new();
        let open = |listener: TcpListener, redirect: Option<&Redirect>| {
            let address = listener.local_addr()?;
            let door = Door {
                session: self.clone(),
                redirect: redirect.cloned(),
            };
            tokio::spawn(
                Proxy::new(None)
                    .with_interceptor(Arc::new(door))
                    .serve(listener, stop.clone()),
            );
            std::io::Result::Ok(address)
        };
        let _open = stop.clone().drop_guard();
        let address = open(TcpListener::bind(address).await?, None)?;
        let mut redirected = BTreeMap::new();
        for redirect in &self.setup.redirects {
            let address = open(TcpListener::bind("127.0.0.1:0").await?, Some(redirect))?;
            redirected.insert(redirect.variable.clone(), redirect.through(address));
        }
        Ok(Listening {
            address,
            variables: variables::of(
                &self.setup.backends,
                &format!("http://{address}"),
                redirected,
            ),
            _open,
        })
    }
}

/// One listener of a session.
struct Door {
    session: Arc<Session>,
    redirect: Option<Redirect>,
}

impl Interceptor for Door {
    fn intercept(&self, mut exchange: Exchange) -> BoxFuture<'_, Result<Response, Reset>> {
        Box::pin(async move {
            let session = &self.session;
            if self.redirect.is_some() {
                return session.pass(exchange, self.redirect.as_ref()).await;
            }
            if is_from_a_website(&exchange.head.headers) {
                return Ok(Wire::Plain.error(
                    403,
                    0,
                    "a page of another site may not call this proxy",
                ));
            }
            match (&exchange.head.method, exchange.head.uri.path()) {
                (&Method::POST, hook::PATH) => {
                    return Ok(session.answer_hook(exchange.body()).await);
                }
                // What hooks record under chaos must reach no baseline.
                (&Method::POST, "/v1/calls") => {
                    return Ok(Json(json!({"accepted": 0, "rejected": []})).into_response());
                }
                (_, "/mcp" | "/mcp/") if !matches!(exchange.call.kind, Kind::Mcp(_)) => {
                    exchange.call.kind = Kind::Mcp(Default::default());
                }
                _ => {}
            }
            match control::answer(session, &exchange.head) {
                Some(response) => Ok(response),
                None => session.pass(exchange, None).await,
            }
        })
    }
}

/// The proxy adds credentials, which a page in the user's browser must not get to use.
fn is_from_a_website(headers: &HeaderMap) -> bool {
    headers.get(ORIGIN).is_some_and(|origin| {
        let origin = origin.to_str().ok().and_then(|it| Url::parse(it).ok());
        !origin.is_some_and(|it| it.host_str().is_some_and(net::is_loopback))
    })
}
