//! What answers the calls that get through: a mock, or an upstream with its credentials.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::Json;
use axum::response::IntoResponse;
use http::header::ACCEPT;
use http::{Method, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::files::{self, Application, Mode, Registry, Section};
use super::mock;
use super::request::Request;
use super::wire::{self, Wire};
use crate::proxy::{Exchange, Response, Upstream};
use crate::wire::auth::Sender;
use crate::wire::mcp::{self, Endpoint, Message};
use crate::wire::net;
use crate::yaml::Located;

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) enum Backend {
    Off,
    Mock,
    Proxy(Box<Remote>),
}

pub(crate) struct Remote {
    pub upstream: Upstream,
    url: Url,
    sender: Arc<Sender>,
}

/// `application.yaml`, checked.
pub(crate) struct Backends {
    pub llm: Backend,
    pub mcp: Backend,
    pub rest: Backend,
    pub registry: Registry,
}

impl Backends {
    pub(crate) fn new(application: &Located<Application>) -> Result<Self> {
        let build = |name: &str, section: &Section, enabled: bool, mode: Mode| {
            Backend::new(section, enabled, mode).map_err(|error| {
                let fix = "see the table of its keys in docs/chaos-reference.md";
                application
                    .origin
                    .error(name, format!("in `{name}`: {error:#}"), fix)
            })
        };
        let Application { llm, mcp, rest, .. } = &application.value;
        let backends = Self {
            llm: build("llm", llm, true, Mode::Mock)?,
            mcp: build("mcp", mcp, false, Mode::Proxy)?,
            rest: build("rest", rest, rest.upstream_url.is_some(), Mode::Proxy)?,
            registry: Registry::default(),
        };
        if matches!(backends.rest, Backend::Mock) {
            bail!(application.origin.error(
                "rest.mode",
                "there is no mock of a REST API",
                "write `proxy`"
            ));
        }
        Ok(backends)
    }

    /// Only the MCP mock cannot do without one.
    pub(crate) fn with_registry(self, file: &Path) -> Result<Self> {
        if matches!(self.mcp, Backend::Mock) {
            let fix = "write it, or have `shapewatch chaos inspect` list a real server";
            ensure!(
                file.exists(),
                "the MCP mock needs {}\n  fix: {fix}",
                file.display()
            );
        }
        match self.mcp.is_on() && file.exists() {
            true => Ok(Self {
                registry: Registry::read(file)?,
                ..self
            }),
            false => Ok(self),
        }
    }

    pub(crate) async fn answer_llm(&self, mut exchange: Exchange, wire: &Wire) -> Response {
        let remote = match (&self.llm, wire) {
            (Backend::Proxy(remote), _) => remote,
            (_, Wire::Llm(request)) => return mock::llm(request, exchange.body()),
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        // Either side may leave `/v1` out, or both may have it.
        let asked = exchange
            .head
            .uri
            .path_and_query()
            .map_or("/", |it| it.as_str());
        let is_bare = ["/chat/completions", "/messages", "/responses"]
            .iter()
            .any(|it| asked.starts_with(it));
        let path = match remote.url.path().trim_end_matches('/').ends_with("/v1") {
            true => asked
                .strip_prefix("/v1")
                .filter(|it| it.starts_with('/'))
                .map(String::from),
            false => is_bare.then(|| format!("/v1{asked}")),
        };
        if let Some(Ok(uri)) = path.map(|it| it.parse()) {
            exchange.head.uri = uri;
        }
        remote.forward(exchange, wire).await
    }

    pub(crate) async fn answer_mcp(&self, mut exchange: Exchange, request: &Request) -> Response {
        let message = exchange.body().clone();
        let head = &mut exchange.head;
        let Backend::Proxy(remote) = &self.mcp else {
            return match head.method {
                Method::POST => mock::mcp(&self.registry, &message),
                _ => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            };
        };
        head.uri = Default::default();
        let accepts = head.headers.get(ACCEPT).and_then(|it| it.to_str().ok());
        let is_script = head.method == Method::POST
            && !accepts.is_some_and(|it| it.contains("text/event-stream"));
        let response = remote.forward(exchange, &request.wire).await;
        match response.status() {
            StatusCode::BAD_REQUEST | StatusCode::NOT_ACCEPTABLE if is_script => {
                Box::pin(remote.on_behalf(&message, request))
                    .await
                    .unwrap_or(response)
            }
            _ => response,
        }
    }
}

impl Backend {
    fn new(section: &Section, enabled: bool, mode: Mode) -> Result<Self> {
        Ok(
            match (
                section.enabled.unwrap_or(enabled),
                section.mode.unwrap_or(mode),
            ) {
                (false, _) => Self::Off,
                (true, Mode::Mock) => Self::Mock,
                (true, Mode::Proxy) => Self::Proxy(Remote::new(section)?.into()),
            },
        )
    }

    pub(crate) fn is_on(&self) -> bool {
        !matches!(self, Self::Off)
    }
}

impl Remote {
    pub(crate) fn new(section: &Section) -> Result<Self> {
        let url = section.upstream_url.as_deref().filter(|it| !it.is_empty());
        let url = files::expand(url.context("a proxy needs an `upstream_url`")?)?;
        let client = net::client().connect_timeout(PATIENCE).build()?;
        Ok(Self {
            upstream: url.parse()?,
            url: url.parse()?,
            sender: Sender::new(client, Default::default(), section.auth.resolve()?).into(),
        })
    }

    pub(crate) async fn forward(&self, mut exchange: Exchange, wire: &Wire) -> Response {
        match self.sender.headers().await {
            Ok(credentials) => exchange.head.headers.extend(credentials),
            Err(error) => {
                return wire.error(502, wire::UNREACHABLE, &format!("shapewatch has {error:#}"));
            }
        }
        let response = exchange.forward_to(&self.upstream).await;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.sender.forget_token().await;
        }
        response
    }

    fn mcp_server(&self) -> mcp::Server {
        mcp::Server::new(Endpoint::Http {
            url: self.url.clone(),
            sender: self.sender.clone(),
        })
    }

    /// Keeps the session for a script that posts bare JSON-RPC, as AgentBreak lets it.
    async fn on_behalf(&self, message: &[u8], request: &Request) -> Option<Response> {
        let Message { id, params, .. } = Message::parse(message)?;
        let Some(id) = id.filter(|_| !matches!(&*request.method, "initialize" | "ping")) else {
            return Some(mock::mcp(&Registry::default(), message));
        };
        let params = params
            .map_or(Ok(json!({})), |it| serde_json::from_str(it.get()))
            .ok()?;
        let server = self.mcp_server();
        let mut client = server.connect_legacy().await.ok()?;
        let result = client.request(&request.method, params).await;
        client.close().await;
        let reply = match result {
            Ok(result) => Message::reply(&id, &result),
            Err(mcp::Error::Rpc(error)) => Message::refusal(&id, error.code, &error.message),
            Err(_) => return None,
        };
        Some(Json(reply).into_response())
    }

    /// Lists what the MCP server offers.
    pub(crate) async fn inspect(&self) -> Result<Registry> {
        let server = self.mcp_server();
        let listing = async {
            let mut client = server.connect().await?;
            let tools = client.list_tools().await?;
            // A server need not have these.
            let mut optional = async |kind: &str| -> Vec<Value> {
                client
                    .list(&format!("{kind}/list"), kind)
                    .await
                    .unwrap_or_default()
            };
            let (resources, prompts) = (optional("resources").await, optional("prompts").await);
            client.close().await;
            anyhow::Ok(Registry {
                version: 1,
                tools,
                resources,
                prompts,
            })
        };
        let listed = tokio::time::timeout(PATIENCE, listing).await;
        let listed = listed.unwrap_or_else(|_| Err(anyhow!("no answer in time")));
        listed.with_context(|| format!("cannot list the MCP server at {}", self.upstream))
    }

    /// Asks for `path`, to see whether the upstream is there and takes the credentials.
    pub(crate) async fn reach(&self, path: &str) -> Result<()> {
        let base = self.url.as_str().trim_end_matches('/');
        let base = base
            .strip_suffix("/v1")
            .filter(|_| !path.is_empty())
            .unwrap_or(base);
        let request =
            |client: &reqwest::Client| client.get(format!("{base}{path}")).timeout(PATIENCE);
        let status = self.sender.send(request).await?.status();
        ensure!(
            !matches!(status.as_u16(), 401 | 403 | 500..),
            "it answered {status}"
        );
        Ok(())
    }
}
