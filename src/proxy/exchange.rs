//! The attachment point for faults: one request on its way through, over HTTP or stdio.

use axum::Json;
use axum::response::IntoResponse;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::StatusCode;
use http::request::Parts;
use serde_json::json;

use super::body::Sent;
use super::upstream::Asked;
use super::{Call, Response, Upstream, piped};

/// Stands between the client and the upstream. It may answer by itself, wait, edit the request,
/// or forward it and edit the response. A response body that fails cuts the connection.
pub trait Interceptor: Send + Sync + 'static {
    /// While this is false, requests go straight upstream.
    fn active(&self) -> bool {
        true
    }

    fn intercept(&self, exchange: Exchange) -> BoxFuture<'_, Result<Response, Reset>>;
}

/// Ends the client's connection with a TCP reset, or ends a stdio relay.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the connection was reset")]
pub struct Reset;

/// A response extension: a fault made this response, so nothing may be learned from it.
#[derive(Clone, Copy, Debug)]
pub struct Injected;

/// A response extension: the proxy made this 502 because the upstream gave no answer, and why.
#[derive(Clone, Debug)]
pub(crate) struct Unreachable(pub String);

pub(super) enum Next {
    Nowhere,
    Http(Upstream),
    Stdio(piped::Server),
}

impl From<Option<Upstream>> for Next {
    fn from(upstream: Option<Upstream>) -> Self {
        upstream.map_or(Self::Nowhere, Self::Http)
    }
}

pub struct Exchange {
    pub head: Parts,
    pub call: Call,
    asked: Asked,
    sent: Sent,
    next: Next,
}

impl Exchange {
    pub(super) fn new(head: Parts, call: Call, sent: Sent, next: Next) -> Self {
        Self {
            asked: Asked::of(&head),
            head,
            call,
            sent,
            next,
        }
    }

    /// The request's body. Empty for an upload that is streamed because it is large or binary.
    pub fn body(&self) -> &Bytes {
        self.sent.bytes()
    }

    /// Sends the request to the proxy's own upstream. The response's body arrives as a stream.
    pub async fn forward(mut self) -> Response {
        match std::mem::replace(&mut self.next, Next::Nowhere) {
            Next::Nowhere => unreachable("none is configured".into()),
            Next::Http(upstream) => self.forward_to(&upstream).await,
            Next::Stdio(server) => server.ask(&self.call, self.sent.bytes()).await,
        }
    }

    pub(crate) async fn forward_to(self, upstream: &Upstream) -> Response {
        // If an interceptor chose another path, the upstream's paths say nothing of the client's.
        let is_as_asked = self.head.uri.path() == self.asked.target.path();
        let mut response = upstream.send(self.head, self.sent.into_body()).await;
        if is_as_asked {
            upstream.redirect_back(&self.asked, &mut response);
        }
        response
    }
}

pub(super) fn refusal(status: StatusCode, problem: &str) -> Response {
    let error = json!({"type": "shapewatch_proxy_error", "message": problem});
    (status, Json(json!({"error": error}))).into_response()
}

pub(super) fn unreachable(cause: String) -> Response {
    let problem = format!("shapewatch got no answer from its upstream: {cause}");
    let mut response = refusal(StatusCode::BAD_GATEWAY, &problem);
    response.extensions_mut().insert(Unreachable(cause));
    response
}
