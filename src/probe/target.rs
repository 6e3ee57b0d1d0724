//! What a probe calls: an HTTP endpoint or an MCP server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use http::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use crate::wire::auth::{Auth, Ca, Sender, secret_header};
use crate::wire::mcp::{Endpoint, Server};
use crate::wire::net;
use crate::yaml::{ConfigError, Origin, Secret};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HttpDefinition {
    url: Secret,
    /// The default is GET, or POST with a body.
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    /// Text is sent as it is, and anything else as JSON.
    body: Option<Value>,
    auth: Option<Auth>,
    ca: Option<Ca>,
    /// The same as the probe's own `timeout`.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct McpDefinition {
    /// A server to start for each run: the program, then its arguments.
    #[serde(default)]
    command: Vec<String>,
    /// More variables for the command.
    #[serde(default)]
    env: BTreeMap<String, Secret>,
    /// A server that speaks Streamable HTTP.
    url: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    auth: Option<Auth>,
    ca: Option<Ca>,
    /// The tool to call. Without one, the probe only watches `tools/list`.
    pub call: Option<String>,
    #[serde(default)]
    arguments: Map<String, Value>,
    /// `false` ignores changes to `tools/list`, which another probe may be watching already.
    watch_tools: Option<bool>,
}

pub(crate) enum Target {
    Http(Box<Http>),
    Mcp(Box<Mcp>),
}

pub(crate) struct Http {
    pub sender: Sender,
    method: Method,
    url: Url,
    body: Option<Value>,
}

pub(crate) struct Mcp {
    pub server: Server,
    pub call: Option<String>,
    pub arguments: Value,
    pub watch_tools: bool,
}

impl Target {
    /// Equal for probes of one host or one command. It may hold a secret.
    pub(crate) fn server(&self) -> String {
        let host = |url: &Url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        match self {
            Self::Http(http) => host(&http.url),
            Self::Mcp(mcp) => match mcp.server.endpoint() {
                Endpoint::Http { url, .. } => host(url),
                Endpoint::Stdio { command, .. } => command.join(" "),
            },
        }
    }
}

impl Http {
    pub(crate) fn request(&self, client: &Client) -> RequestBuilder {
        let request = client.request(self.method.clone(), self.url.clone());
        match &self.body {
            None => request,
            Some(Value::String(text)) if crate::shape::json_inside(text).is_some() => {
                let request = request.header(CONTENT_TYPE, "application/json");
                request.body(text.clone())
            }
            Some(Value::String(text)) => request.body(text.clone()),
            Some(json) => request.json(json),
        }
    }
}

impl HttpDefinition {
    pub(crate) fn build(
        self,
        origin: &Origin,
        clients: &mut Clients,
    ) -> Result<Target, ConfigError> {
        let usual = if self.body.is_some() { "POST" } else { "GET" };
        let method = self.method.as_deref().unwrap_or(usual).to_uppercase();
        let fix = "write GET, POST or the like";
        let no_method = |_| origin.error("http.method", "this is no HTTP method", fix);
        let section = Section("http", origin);
        Ok(Target::Http(Box::new(Http {
            method: method.parse().map_err(no_method)?,
            url: section.url("url", &self.url)?,
            sender: section.sender(clients, self.ca, self.headers, self.auth)?,
            body: self.body,
        })))
    }
}

impl McpDefinition {
    pub(crate) fn build(
        self,
        origin: &Origin,
        clients: &mut Clients,
    ) -> Result<Target, ConfigError> {
        let section = Section("mcp", origin);
        let for_http = !self.headers.is_empty() || self.auth.is_some() || self.ca.is_some();
        let endpoint = match (&self.url, self.command.is_empty()) {
            (Some(url), true) if self.env.is_empty() => Endpoint::Http {
                url: section.url("url", url)?,
                sender: Arc::new(section.sender(clients, self.ca, self.headers, self.auth)?),
            },
            (None, false) if !for_http => {
                let (command, env) = (self.command, self.env);
                Endpoint::Stdio { command, env }
            }
            _ => {
                let fix =
                    "write either `command` (with `env`) or `url` (with `headers`, `auth`, `ca`)";
                return Err(origin.error("mcp", "`mcp` does not name exactly one server", fix));
            }
        };
        Ok(Target::Mcp(Box::new(Mcp {
            server: Server::new(endpoint),
            call: self.call,
            arguments: self.arguments.into(),
            watch_tools: self.watch_tools.unwrap_or(true),
        })))
    }
}

/// One client for each authority, since making one reads all the system's certificates.
#[derive(Default)]
pub(crate) struct Clients(BTreeMap<Option<Ca>, Client>);

impl Clients {
    fn trusting(&mut self, ca: Option<Ca>) -> reqwest::Result<Client> {
        if let Some(client) = self.0.get(&ca) {
            return Ok(client.clone());
        }
        // A connection kept for minutes may be dead, and would pin a probe to one backend.
        let builder = net::client().pool_max_idle_per_host(0);
        let client = ca.iter().fold(builder, |all, ca| ca.trust(all)).build()?;
        Ok(self.0.entry(ca).or_insert(client).clone())
    }
}

/// The `http` or `mcp` part of a definition, for placing its mistakes.
struct Section<'a>(&'static str, &'a Origin);

impl Section<'_> {
    fn error(&self, key: &str, problem: impl ToString, fix: &str) -> ConfigError {
        self.1.error(&format!("{}.{key}", self.0), problem, fix)
    }

    fn url(&self, key: &str, text: &Secret) -> Result<Url, ConfigError> {
        let fix = "write it as in https://api.example.com/items/1, and check its variables";
        net::web_url(text.expose()).ok_or_else(|| self.error(key, "this is no HTTP address", fix))
    }

    fn sender(
        &self,
        clients: &mut Clients,
        ca: Option<Ca>,
        mut headers: BTreeMap<String, Secret>,
        auth: Option<Auth>,
    ) -> Result<Sender, ConfigError> {
        let check_header = |key: &str, name: &str, value: &Secret| {
            let fix = "keep a header to one line of ASCII, with no space in its name";
            secret_header(name, value.expose()).map_err(|why| self.error(key, why, fix))
        };
        for (name, value) in &headers {
            check_header(&format!("headers.{name}"), name, value)?;
        }
        match &auth {
            Some(Auth::ApiKey { header, value }) => drop(check_header("auth", header, value)?),
            Some(Auth::Bearer(token)) => drop(check_header("auth", "Authorization", token)?),
            Some(Auth::Oauth2(oauth)) => drop(self.url("auth.oauth2.token_url", &oauth.token_url)?),
            Some(Auth::Basic { .. }) | None => {}
        }
        headers.insert(super::HEADER.into(), "1".into());
        let fix = "check `ca`, and that the system's certificates are installed";
        let no_client = |error| self.error("ca", net::describe(error), fix);
        let client = clients.trusting(ca).map_err(no_client)?;
        Ok(Sender::new(client, headers, auth))
    }
}
