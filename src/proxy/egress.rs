//! Opens connections to an upstream: directly, or through the proxy that the environment names.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use http::header::PROXY_AUTHORIZATION;
use http::{Request, Uri};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::rt::{Read, Write};
use hyper::service::Service;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::service::TowerToHyperService;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::ConfigVerifierExt;

use super::MAX_HEADERS;
use crate::wire::net;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Egress {
    base: Uri,
    /// From `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`, read as a probe's client does.
    via: Option<Intercept>,
    trust: ClientConfig,
}

impl Egress {
    pub(super) fn new(base: Uri) -> Result<Self> {
        let via = Matcher::from_env().intercept(&base);
        let via = via.filter(|via| matches!(via.uri().scheme_str(), Some("http" | "https")));
        net::install_tls();
        // The system's certificates are read only when needed: a bare container has none.
        let trust = if is_https(&base) || via.as_ref().is_some_and(|via| is_https(via.uri())) {
            ClientConfig::with_platform_verifier()
                .context("cannot read the system's certificates")?
        } else {
            ClientConfig::builder_with_provider(net::tls_provider().into())
                .with_safe_default_protocol_versions()?
                .with_root_certificates(RootCertStore::empty())
                .with_no_client_auth()
        };
        Ok(Self { base, via, trust })
    }

    /// Where connections go.
    pub(super) fn next_hop(&self) -> &Uri {
        self.via.as_ref().map_or(&self.base, Intercept::uri)
    }

    /// A proxy for plain HTTP is sent the whole URL, and its own credentials, with each request.
    pub(super) fn address(&self, request: &mut Request<Body>) -> Result<()> {
        let Some(via) = self.via.as_ref().filter(|_| !is_https(&self.base)) else {
            return Ok(());
        };
        let mut url = self.base.clone().into_parts();
        url.path_and_query = request.uri().path_and_query().cloned();
        *request.uri_mut() = Uri::from_parts(url)?;
        let login = via.basic_auth().map(|it| (PROXY_AUTHORIZATION, it.clone()));
        request.headers_mut().extend(login);
        Ok(())
    }

    pub(super) async fn connect(&self) -> Result<SendRequest<Body>> {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.dial()).await;
        let connected = connected.context("cannot connect").flatten();
        match self.via {
            Some(_) => connected.context("through the proxy that HTTP_PROXY or HTTPS_PROXY names"),
            None => connected,
        }
    }

    async fn dial(&self) -> Result<SendRequest<Body>> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // The connector shares this among a name's addresses.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let direct = self.secure(tcp);
        let Some(via) = self.via.as_ref().filter(|_| is_https(&self.base)) else {
            let stream = TowerToHyperService::new(direct).call(self.next_hop().clone());
            return handshake(stream.await.map_err(anyhow::Error::from_boxed)?).await;
        };
        let mut tunnel = Tunnel::new(via.uri().clone(), direct);
        if let Some(login) = via.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        let stream = TowerToHyperService::new(self.secure(tunnel)).call(self.base.clone());
        handshake(stream.await.map_err(anyhow::Error::from_boxed)?).await
    }

    /// Adds TLS for `https` addresses.
    fn secure<C>(&self, connector: C) -> HttpsConnector<C> {
        let builder = HttpsConnectorBuilder::new().with_tls_config(self.trust.clone());
        builder
            .https_or_http()
            .enable_http1()
            .wrap_connector(connector)
    }
}

fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

/// Takes every response that common clients take.
async fn handshake(
    stream: impl Read + Write + Unpin + Send + 'static,
) -> Result<SendRequest<Body>> {
    let (sender, connection) = Builder::new()
        .max_headers(MAX_HEADERS)
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .ignore_invalid_headers_in_responses(true)
        // One plain write costs the kernel less than a vectored one.
        .writev(false)
        .handshake(stream)
        .await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}
