//! The server behind a proxy: its address, its pool of connections, and what changes on the way.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use http::header::{CONNECTION, HOST, PROXY_AUTHORIZATION, UPGRADE};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Uri, Version};
use hyper::upgrade::OnUpgrade;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls_platform_verifier::ConfigVerifierExt;

use super::{Response, exchange};
use crate::net;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Node and uvicorn close idle connections after five seconds; reusing one then fails a call.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// A base URL to forward to. Clones share their connections.
#[derive(Clone)]
pub struct Upstream(Arc<Inner>);

struct Inner {
    base: Uri,
    host: HeaderValue,
    client: Client<HttpsConnector<HttpConnector>, Body>,
}

impl FromStr for Upstream {
    type Err = anyhow::Error;

    /// Errors never quote the URL, which may hold a secret.
    fn from_str(text: &str) -> Result<Self> {
        let url = url::Url::parse(text).ok();
        let url = (url.filter(|url| matches!(url.scheme(), "http" | "https")))
            .context("an upstream is a URL such as https://api.example.com")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "an upstream's URL takes no user or password: send an Authorization header instead"
        );
        let base: Uri = url.as_str().parse()?;
        Ok(Self(Arc::new(Inner {
            host: base.authority().map_or("", |it| it.as_str()).parse()?,
            client: client(url.scheme() == "https")?,
            base,
        })))
    }
}

fn client(tls: bool) -> Result<Client<HttpsConnector<HttpConnector>, Body>> {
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
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(trust)
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    Ok(Client::builder(TokioExecutor::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_timer(TokioTimer::new())
        .set_host(false)
        .build(connector))
}

/// Scheme, host and port only: a path or a query may hold a secret.
impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = self.0.base.scheme_str().unwrap_or_default();
        write!(f, "{scheme}://{}", self.0.host.to_str().unwrap_or_default())
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Upstream {
    fn eq(&self, other: &Self) -> bool {
        self.0.base == other.0.base
    }
}

impl Upstream {
    /// Whether a request to it would arrive at this listener.
    pub fn is_at(&self, listener: SocketAddr) -> bool {
        let (host, ip) = (self.0.base.host().unwrap_or_default(), listener.ip());
        let by_name = (host == "localhost" && ip.is_loopback())
            || (net::is_loopback(host) && ip.is_unspecified());
        self.0.base.port_u16() == Some(listener.port())
            && (by_name || host.trim_matches(['[', ']']).parse() == Ok(ip))
    }

    pub(super) async fn send(&self, head: Parts, body: Body) -> Response {
        (self.try_send(head, body).await)
            .unwrap_or_else(|error| exchange::unreachable(format!("{error:#}")))
    }

    async fn try_send(&self, mut head: Parts, body: Body) -> Result<Response> {
        let client_upgrade = head.extensions.remove::<OnUpgrade>();
        drop_hop_headers(&mut head.headers, client_upgrade.is_some());
        head.headers.insert(HOST, self.0.host.clone());
        head.uri = self.locate(&head.uri)?;
        head.version = Version::HTTP_11;
        let request = Request::from_parts(head, body);
        let mut response = self.0.client.request(request).await?;
        let switched = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if let Some(client) = client_upgrade.filter(|_| switched) {
            tokio::spawn(tunnel(client, hyper::upgrade::on(&mut response)));
        }
        drop_hop_headers(response.headers_mut(), switched);
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(Body::new))
    }

    /// Only the path and query come from the client, so no request can choose another host.
    fn locate(&self, asked: &Uri) -> Result<Uri> {
        let base = &self.0.base;
        let mut parts = base.clone().into_parts();
        parts.path_and_query = if base.path() == "/" && base.query().is_none() {
            let root = || PathAndQuery::from_static("/");
            Some(asked.path_and_query().cloned().unwrap_or_else(root))
        } else {
            let path = match asked.path() {
                "/" => base.path().to_owned(),
                path => format!("{}{path}", base.path().trim_end_matches('/')),
            };
            let query: Vec<_> = base.query().into_iter().chain(asked.query()).collect();
            let mark = if query.is_empty() { "" } else { "?" };
            Some(format!("{path}{mark}{}", query.join("&")).try_into()?)
        };
        Ok(Uri::from_parts(parts)?)
    }
}

/// Removes the headers that describe one connection and not the message.
fn drop_hop_headers(headers: &mut HeaderMap, upgrading: bool) {
    let listed = headers.get_all(CONNECTION);
    let is_hop = |name: &&HeaderName| {
        let lists = listed.iter().filter_map(|value| value.to_str().ok());
        let mut named = lists.flat_map(|list| list.split(','));
        [CONNECTION, UPGRADE, PROXY_AUTHORIZATION].contains(name)
            || matches!(name.as_str(), "keep-alive" | "proxy-connection")
            || named.any(|it| it.trim().eq_ignore_ascii_case(name.as_str()))
    };
    if !upgrading {
        for name in headers.keys().filter(is_hop).cloned().collect::<Vec<_>>() {
            headers.remove(name);
        }
    }
}

async fn tunnel(client: OnUpgrade, server: OnUpgrade) {
    if let Ok((client, server)) = tokio::try_join!(client, server) {
        let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
        let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
    }
}
