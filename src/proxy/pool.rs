//! Connections to one upstream, kept open between requests.
//!
//! hyper-util's general client does this too, for 10 to 14% more CPU in a bare forwarder: 12.7 to
//! 13.2 µs a request against 11.5 to 11.9, with 64 connections and responses of 100 B and 3 KB.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use axum::body::Body;
use bytes::Bytes;
use http::{Request, Uri};
use http_body::{Frame, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::service::Service;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustls_platform_verifier::ConfigVerifierExt;

use super::Response;
use crate::wire::net;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Node and uvicorn close idle connections after five seconds; reusing one then fails a call.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_IDLE: usize = 256;

pub(super) struct Pool {
    connector: HttpsConnector<HttpConnector>,
    base: Uri,
    /// With the time when each became idle, oldest first.
    idle: Mutex<VecDeque<(SendRequest<Body>, Instant)>>,
}

impl Pool {
    pub(crate) fn new(base: Uri) -> Result<Arc<Self>> {
        let connector = connector(base.scheme_str() == Some("https"))?;
        Ok(Arc::new(Self {
            connector,
            base,
            idle: Mutex::default(),
        }))
    }

    pub(crate) async fn send(self: &Arc<Self>, mut request: Request<Body>) -> Result<Response> {
        loop {
            let (mut connection, is_reused) = match self.take() {
                Some(connection) => (connection, true),
                // Boxed, since its size would slow every request down.
                None => (Box::pin(self.connect()).await?, false),
            };
            match connection.try_send_request(request).await {
                Ok(response) => {
                    let lease = Some((connection, self.clone()));
                    return Ok(response.map(|body| Body::new(Leased { body, lease })));
                }
                // A request comes back only if none of it was written, so none is sent twice.
                Err(mut error) => match error.take_message().filter(|_| is_reused) {
                    Some(unsent) => request = unsent,
                    None => return Err(error.into_error().into()),
                },
            }
        }
    }

    fn take(&self) -> Option<SendRequest<Body>> {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        while idle
            .pop_front_if(|(it, since)| it.is_closed() || now - *since > IDLE_TIMEOUT)
            .is_some()
        {}
        let latest = idle
            .iter()
            .rposition(|(connection, _)| connection.is_ready())?;
        idle.remove(latest).map(|(connection, _)| connection)
    }

    fn give_back(&self, connection: SendRequest<Body>) {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        idle.push_back((connection, now));
    }

    async fn connect(&self) -> Result<SendRequest<Body>> {
        let connector = TowerToHyperService::new(self.connector.clone());
        let stream = connector
            .call(self.base.clone())
            .await
            .map_err(anyhow::Error::from_boxed)?;
        // One plain write costs the kernel less than a vectored one.
        let (sender, connection) = Builder::new().writev(false).handshake(stream).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender)
    }
}

fn connector(tls: bool) -> Result<HttpsConnector<HttpConnector>> {
    net::install_tls();
    // The system's certificates are read only when needed: a bare container has none.
    let trust = if tls {
        rustls::ClientConfig::with_platform_verifier()
            .context("cannot read the system's certificates")?
    } else {
        let provider = rustls::crypto::CryptoProvider::get_default()
            .context("no TLS provider")?
            .clone();
        rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(rustls::RootCertStore::empty())
            .with_no_client_auth()
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Ok(HttpsConnectorBuilder::new()
        .with_tls_config(trust)
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp))
}

/// A response's body, which holds its connection until it is dropped.
struct Leased {
    body: Incoming,
    lease: Option<(SendRequest<Body>, Arc<Pool>)>,
}

impl http_body::Body for Leased {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A connection whose body was abandoned closes by itself, and so is never ready again.
impl Drop for Leased {
    fn drop(&mut self) {
        if let Some((connection, pool)) = self.lease.take() {
            pool.give_back(connection);
        }
    }
}
