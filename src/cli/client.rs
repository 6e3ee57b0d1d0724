//! How commands talk to a running daemon.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::wire::net;

/// Flatten this into the arguments of a command that talks to a daemon.
#[derive(Clone, clap::Args)]
pub(crate) struct Remote {
    /// The daemon's address. Its token is read from SHAPEWATCH_ADMIN_TOKEN, else SHAPEWATCH_TOKEN
    #[arg(long, env = "SHAPEWATCH_URL", hide_env_values = true)]
    #[arg(default_value = USUAL_URL, value_parser = parse_url)]
    pub url: Url,
}

const USUAL_URL: &str = "http://127.0.0.1:7433";

/// Takes what the hooks take, since they read the same variable: no scheme, or nothing at all.
fn parse_url(text: &str) -> Result<Url, String> {
    let url = match text.trim() {
        "" => net::web_url(USUAL_URL),
        url if url.contains("://") => net::web_url(url),
        address => net::web_url(&format!("http://{address}")),
    };
    url.ok_or_else(|| format!("write it as in {USUAL_URL}"))
}

impl Remote {
    /// Starts a request. Each of `segments` is escaped: `&["v1", "tools", tool]`.
    pub(crate) fn request(&self, method: Method, segments: &[&str]) -> Result<RequestBuilder> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .map_err(|()| anyhow!("the daemon's address cannot hold a path"))?
            .pop_if_empty()
            .extend(segments);
        let mut client = net::client().timeout(Duration::from_secs(60));
        if url.host_str().is_some_and(net::is_loopback) {
            client = client.no_proxy();
        }
        let request = client.build()?.request(method, url);
        let token = ["SHAPEWATCH_ADMIN_TOKEN", "SHAPEWATCH_TOKEN"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok().filter(|token| !token.is_empty()));
        Ok(match token {
            Some(token) => request.bearer_auth(token.trim()),
            None => request,
        })
    }

    /// Sends a request and reads its JSON reply. A refusal becomes an error in the daemon's words.
    pub(crate) async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let daemon = self.url.origin().ascii_serialization();
        let unreachable = |error| {
            anyhow!(
                "no answer from a daemon at {daemon}: {}\n  \
                 fix: start one with `shapewatch serve`, or name yours with --url",
                net::describe(error)
            )
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let body = response.bytes().await.map_err(unreachable)?;
        if !status.is_success() {
            let reply: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
            match reply["error"].as_str() {
                Some(problem) => bail!("{problem}"),
                None => bail!("{daemon} answered {status}"),
            }
        }
        serde_json::from_slice(&body)
            .with_context(|| format!("{daemon} did not answer as this version of shapewatch does"))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<T> {
        self.send(self.request(Method::GET, segments)?).await
    }

    /// Like [`Remote::get`], with the fields of `query` as parameters.
    pub(crate) async fn query<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        query: &impl Serialize,
    ) -> Result<T> {
        self.send(self.request(Method::GET, segments)?.query(query))
            .await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        segments: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        self.send(self.request(Method::POST, segments)?.json(body))
            .await
    }
}

/// Flatten this into the arguments of a command that records who ran it.
#[derive(Clone, clap::Args)]
pub(crate) struct Person {
    /// The name to record
    #[arg(long, value_name = "NAME", env = "USER", default_value = "someone")]
    pub by: String,
}
