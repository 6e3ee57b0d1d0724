//! The server behind a proxy: its address, and what changes on the way.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use http::header::{
    CONNECTION, CONTENT_LOCATION, HOST, LOCATION, PROXY_AUTHORIZATION, TE, UPGRADE,
};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Uri, Version};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use url::Url;

use super::pool::Pool;
use super::{Response, exchange};
use crate::wire::net;

/// `/` stands for the base itself. This stands for the base with its final slash added or taken away,
/// to which servers like to redirect.
const OTHER_SPELLING: &str = "//";

/// How a client addressed the proxy.
pub(super) struct Asked {
    pub target: Uri,
    host: Option<HeaderValue>,
    /// A gateway before the proxy speaks TLS for it.
    is_secure: bool,
}

impl Asked {
    pub(super) fn of(head: &Parts) -> Self {
        Self {
            target: head.uri.clone(),
            host: head.headers.get(HOST).cloned(),
            is_secure: (head.headers.get("x-forwarded-proto")).is_some_and(|it| it == "https"),
        }
    }

    fn origin(&self) -> Option<String> {
        let scheme = if self.is_secure { "https" } else { "http" };
        Some(format!("{scheme}://{}", self.host.as_ref()?.to_str().ok()?))
    }
}

/// A base URL to forward to. Clones share their connections.
#[derive(Clone)]
pub struct Upstream(Arc<Inner>);

struct Inner {
    base: Uri,
    host: HeaderValue,
    pool: Arc<Pool>,
}

impl FromStr for Upstream {
    type Err = anyhow::Error;

    /// Errors never quote the URL, which may hold a secret.
    fn from_str(text: &str) -> Result<Self> {
        let url =
            net::web_url(text).context("an upstream is a URL such as https://api.example.com")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "an upstream's URL takes no user or password: send an Authorization header instead"
        );
        let base: Uri = url.as_str().parse()?;
        Ok(Self(Arc::new(Inner {
            host: base.authority().map_or("", |it| it.as_str()).parse()?,
            pool: Pool::new(base.clone())?,
            base,
        })))
    }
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
    pub(crate) fn is_at(&self, listener: SocketAddr) -> bool {
        let next = self.0.pool.egress.next_hop();
        let (host, ip) = (next.host().unwrap_or_default(), listener.ip());
        let by_name = (host == "localhost" && ip.is_loopback())
            || (net::is_loopback(host) && ip.is_unspecified());
        next.port_u16() == Some(listener.port())
            && (by_name || host.trim_matches(['[', ']']).parse() == Ok(ip))
    }

    pub(super) async fn send(&self, head: Parts, body: Body) -> Response {
        (self.try_send(head, body).await)
            .unwrap_or_else(|error| exchange::unreachable(format!("{error:#}")))
    }

    async fn try_send(&self, mut head: Parts, body: Body) -> Result<Response> {
        let client_upgrade = head.extensions.remove::<OnUpgrade>();
        let wants_trailers = head.headers.get(TE).is_some_and(|it| it == "trailers");
        drop_hop_headers(&mut head.headers, client_upgrade.is_some());
        if wants_trailers {
            head.headers
                .insert(TE, HeaderValue::from_static("trailers"));
        }
        head.headers.insert(HOST, self.0.host.clone());
        head.uri = self.locate(&head.uri)?;
        head.version = Version::HTTP_11;
        let request = Request::from_parts(head, body);
        let mut response = self.0.pool.send(request).await?;
        let switched = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if let Some(client) = client_upgrade.filter(|_| switched) {
            tokio::spawn(tunnel(client, hyper::upgrade::on(&mut response)));
        }
        drop_hop_headers(response.headers_mut(), switched);
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }

    /// Only the path and query come from the client, so no request can choose another host.
    fn locate(&self, asked: &Uri) -> Result<Uri> {
        let base = &self.0.base;
        let target = if base.path() == "/" && base.query().is_none() {
            let root = || PathAndQuery::from_static("/");
            asked.path_and_query().cloned().unwrap_or_else(root)
        } else {
            let stem = base.path().trim_end_matches('/');
            let path = match asked.path() {
                "/" => base.path().to_owned(),
                OTHER_SPELLING if base.path() == stem => format!("{stem}/"),
                OTHER_SPELLING if !stem.is_empty() => stem.to_owned(),
                path => format!("{stem}{path}"),
            };
            let query: Vec<_> = base.query().into_iter().chain(asked.query()).collect();
            let mark = if query.is_empty() { "" } else { "?" };
            format!("{path}{mark}{}", query.join("&")).try_into()?
        };
        Ok(target.into())
    }

    /// Points a `Location` that names the upstream back at the proxy, where the client's credentials
    /// are meant to go.
    pub(super) fn redirect_back(&self, asked: &Asked, response: &mut Response) {
        for name in [LOCATION, CONTENT_LOCATION] {
            if let Some(value) = response.headers_mut().get_mut(name)
                && let Some(back) = self.way_back(asked, value)
            {
                *value = back;
            }
        }
    }

    /// The reverse of `locate`. There is none for what the client resolves rightly by itself.
    fn way_back(&self, asked: &Asked, location: &HeaderValue) -> Option<HeaderValue> {
        let (base, location) = (&self.0.base, str::from_utf8(location.as_bytes()).ok()?);
        let is_relative = !location.starts_with("//") && Url::parse(location).is_err();
        if is_relative && base.path() == "/" && base.query().is_none() {
            return None;
        }
        let sent = Url::parse(&format!("{self}{}", self.locate(&asked.target).ok()?)).ok()?;
        let url = sent
            .join(location)
            .ok()
            .filter(|it| it.origin() == sent.origin())?;
        let path = match url.path().strip_prefix(base.path().trim_end_matches('/')) {
            _ if url.path() == base.path() => "/",
            Some("" | "/") => OTHER_SPELLING,
            Some(path) if path.starts_with('/') => path,
            // The proxy reaches nothing outside its base.
            _ => return url.as_str().try_into().ok(),
        };
        let mut back = Url::parse(&asked.origin()?).ok()?;
        let added = Vec::from_iter(base.query().unwrap_or_default().split('&'));
        let pairs = url.query().unwrap_or_default().split('&');
        let query = Vec::from_iter(pairs.filter(|pair| !added.contains(pair))).join("&");
        back.set_path(path);
        back.set_query(Some(&*query).filter(|query| !query.is_empty()));
        back.set_fragment(url.fragment());
        back.as_str().try_into().ok()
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
