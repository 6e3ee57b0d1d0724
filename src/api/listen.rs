//! Accepts connections, limits them, and lets those in progress finish at shutdown.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, Request, StatusCode, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::ApiError;
use super::error::{as_page, wants_page};
use crate::wire::net;

const MAX_CONNECTIONS: usize = 4096;
/// The most that a request's line and headers may take, and so the most that a connection buffers.
const MAX_HEAD: usize = 64 << 10;
/// For a handshake, for a request's head, and between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// What stands behind the port: a daemon, or its stand-in while it cannot start.
pub(super) trait Host: Clone + Send + Sync + 'static {
    fn tls(&self) -> Option<TlsAcceptor>;
    fn admit(&self, request: &Request<Incoming>) -> Result<(), ApiError>;
    fn answered(&self, _: StatusCode) {}
}

pub(super) async fn serve(
    host: impl Host,
    listener: TcpListener,
    router: Router,
    stop: CancellationToken,
) {
    let router = TowerToHyperService::new(router);
    let serve = |stream, shutdown, open| {
        let connection = Connection {
            host: host.clone(),
            router: router.clone(),
            shutdown,
            is_excess: open >= MAX_CONNECTIONS,
        };
        connection.run(stream, host.tls())
    };
    net::accept(listener, &stop, serve).await;
}

struct Connection<H> {
    host: H,
    router: TowerToHyperService<Router>,
    shutdown: CancellationToken,
    is_excess: bool,
}

impl<H: Host> Connection<H> {
    async fn run(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        let Some(tls) = tls else {
            return self.speak(stream).await;
        };
        if let Ok(Ok(stream)) = timeout(self.patience(), tls.accept(stream)).await {
            Box::pin(self.speak(stream)).await;
        }
    }

    fn patience(&self) -> Duration {
        if self.is_excess {
            Duration::from_secs(1)
        } else {
            HEAD_TIMEOUT
        }
    }

    async fn speak(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let service = service_fn(|request| self.answer(request));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.patience())
            .max_buf_size(MAX_HEAD)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = std::pin::pin!(connection);
        let ended = self.shutdown.run_until_cancelled(connection.as_mut()).await;
        if ended.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response, Infallible> {
        let allowed = if self.is_excess {
            let problem = format!("the limit of {MAX_CONNECTIONS} connections is reached");
            Err(ApiError::unavailable(problem))
        } else {
            self.host.admit(&request)
        };
        let page = wants_page(request.headers()).then(|| request.uri().clone());
        let mut response = match allowed {
            Ok(()) => self.router.call(request).await?,
            Err(refusal) => refusal.into_response(),
        };
        if let Some(address) = page {
            response = as_page(response, address.path());
        }
        if self.is_excess {
            let close = HeaderValue::from_static("close");
            response.headers_mut().insert(header::CONNECTION, close);
        }
        self.host.answered(response.status());
        Ok(response)
    }
}
