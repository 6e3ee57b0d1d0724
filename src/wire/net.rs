//! What every HTTP connection shares, outgoing or incoming.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::Context;
use axum::serve::Listener;
use http::HeaderMap;
use http::header::RETRY_AFTER;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::packing::Packing;
use crate::shape::time::Timestamp;

const DRAIN: Duration = Duration::from_secs(5);
/// Short enough to add to any time without overflow.
const LONGEST_WAIT: Duration = Duration::from_secs(u32::MAX as u64);

/// Makes ring the process's TLS provider. Building a TLS client or server panics without one.
pub(crate) fn install_tls() {
    // An error only means that it is installed already.
    let _ = tls_provider().install_default();
}

#[allow(
    deprecated,
    reason = "the other provider needs more than a C compiler to build"
)]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// An HTTP client that follows no redirect, so credentials go only where they were aimed.
pub fn client() -> reqwest::ClientBuilder {
    install_tls();
    reqwest::Client::builder()
        .user_agent(concat!("shapewatch/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
}

/// The causes of a failed request, without its URL, which may hold a secret.
pub(crate) fn describe(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error.without_url()))
}

/// `None` unless the text is an `http` or `https` URL.
pub(crate) fn web_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// Whether a URL's host, which has IPv6 addresses in brackets, is this machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// A response's whole body, unpacked, unless it passes `limit` bytes.
pub(crate) async fn body(mut response: reqwest::Response, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    let broken = |error| anyhow::anyhow!(describe(error));
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        body.extend_from_slice(&chunk);
        anyhow::ensure!(
            body.len() <= limit,
            "the response is over {} MiB",
            limit >> 20
        );
    }
    let Some(packing) = Packing::of(response.headers()) else {
        return Ok(body);
    };
    let unpacked = tokio::task::spawn_blocking(move || packing.unpack(&body, limit)).await?;
    unpacked.context("cannot unpack the response")
}

/// Resolves `HOST:PORT`, to IPv4 if there is a choice.
pub(crate) fn socket_address(text: &str) -> Option<SocketAddr> {
    text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6)
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => {
            let until =
                chrono::DateTime::<chrono::Utc>::from(httpdate::parse_http_date(text).ok()?);
            Timestamp::from(until).since(now)
        }
    };
    Some(wait.min(LONGEST_WAIT))
}

/// Serves each connection in a task until `stop`, then gives those in progress five seconds to end.
/// `serve` is also given a token that `stop` cancels, and the number of connections already open.
pub(crate) async fn accept<F: Future<Output = ()> + Send + 'static>(
    mut listener: TcpListener,
    stop: &CancellationToken,
    serve: impl Fn(TcpStream, CancellationToken, usize) -> F,
) {
    let mut connections = JoinSet::new();
    // Unlike the listener's own, this `accept` waits out a shortage of file descriptors.
    while let Some((stream, _)) = stop
        .run_until_cancelled(Listener::accept(&mut listener))
        .await
    {
        while connections.try_join_next().is_some() {}
        let _ = stream.set_nodelay(true);
        // Each has its own token, since polling a shared one takes a lock.
        connections.spawn(serve(stream, stop.child_token(), connections.len()));
    }
    drop(listener);
    let drained = async { while connections.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(DRAIN, drained).await;
}
