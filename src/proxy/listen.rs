//! Accepts clients' connections and serves them until told to stop.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::Version;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::downstream::Downstream;
use super::{MAX_HEADERS, Proxy, Reset, reader};
use crate::wire::net;

/// How long a connection may stay silent between requests, and may take over a request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);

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
        reader::catch_up().await;
    }

    async fn connection(
        latest: watch::Receiver<Arc<Self>>,
        stream: TcpStream,
        stop: CancellationToken,
    ) {
        let client = Downstream::new(stream);
        let service = service_fn(|request: http::Request<Incoming>| {
            let (proxy, client) = (latest.borrow().clone(), &client);
            Box::pin(async move {
                let takes_chunks = request.version() == Version::HTTP_11;
                client.set_waiting(true);
                let response = proxy.handle(request).await?;
                client.set_waiting(false);
                Ok::<_, Reset>(match takes_chunks {
                    true => client.carry_trailers(response),
                    false => response,
                })
            })
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_headers(MAX_HEADERS)
            .half_close(true)
            .auto_date_header(false)
            .writev(false)
            .serve_connection(TokioIo::new(client.clone()), service)
            .with_upgrades();
        let served = async {
            if let Some(outcome) = stop.run_until_cancelled(&mut connection).await {
                return outcome;
            }
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        };
        let outcome = tokio::select! {
            biased;
            outcome = served => outcome,
            () = client.hung_up() => Ok(()),
        };
        if outcome.is_err_and(|error| error.source().is_some_and(|cause| cause.is::<Reset>())) {
            client.reset();
        }
    }
}
