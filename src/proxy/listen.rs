//! Accepts clients' connections and serves them until told to stop.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Proxy, Reset};
use crate::wire::net;

/// How long a new connection may stay silent.
const FIRST_BYTE: Duration = Duration::from_secs(60);

impl Proxy {
    /// Serves until `stop`, then gives the calls in flight five seconds to end.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) {
        Self::serve_latest(watch::channel(Arc::new(self)).1, listener, stop).await;
    }

    /// The same, with each request going through whichever proxy is `latest` when it arrives.
    pub(crate) async fn serve_latest(
        latest: watch::Receiver<Arc<Self>>,
        listener: TcpListener,
        stop: CancellationToken,
    ) {
        let serve = |stream, stop, _| Self::connection(latest.clone(), stream, stop);
        net::accept(listener, &stop, serve).await;
    }

    async fn connection(
        latest: watch::Receiver<Arc<Self>>,
        stream: TcpStream,
        stop: CancellationToken,
    ) {
        let spoke = tokio::time::timeout(FIRST_BYTE, stream.readable());
        if !matches!(stop.run_until_cancelled(spoke).await, Some(Ok(_))) {
            return;
        }
        let service = service_fn(|request| {
            let proxy = latest.borrow().clone();
            Box::pin(async move { proxy.handle(request).await })
        });
        let mut connection = http1::Builder::new()
            .auto_date_header(false)
            .writev(false)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        let outcome = match stop.run_until_cancelled(&mut connection).await {
            Some(outcome) => outcome,
            None => {
                std::pin::Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await
            }
        };
        if let Err(error) = outcome
            && error.source().is_some_and(|cause| cause.is::<Reset>())
            && let Some(parts) = connection.into_parts()
        {
            let _ = parts.io.inner().set_zero_linger();
        }
    }
}
