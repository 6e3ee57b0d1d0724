//! The one MCP client: either transport, either era. It sets no deadline; callers do, and
//! dropping a client ends its server process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::http::Connection;
use super::stdio::Process;
use super::{LEGACY, MODERN, Message, RpcError, Tool, VERSION_KEY, routing_headers};
use crate::wire::auth::Sender;
use crate::yaml::Secret;

/// Some legacy servers never answer a method that they do not know.
const SILENCE: Duration = Duration::from_secs(2);
const MOST_PAGES: usize = 1000;

pub enum Endpoint {
    Stdio {
        command: Vec<String>,
        env: BTreeMap<String, Secret>,
    },
    Http {
        url: Url,
        sender: Arc<Sender>,
    },
}

/// No message of these holds a secret, an argument or a server's own words.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the server answered with JSON-RPC error {}", .0.code)]
    Rpc(RpcError),
    #[error("the server answered with status {0}")]
    Status(StatusCode),
    #[error("{0:#}")]
    Transport(anyhow::Error),
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Transport(error)
    }
}

/// A server to connect to. It remembers the era that it spoke last.
pub struct Server {
    endpoint: Endpoint,
    was_legacy: AtomicBool,
}

impl Server {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            was_legacy: AtomicBool::new(false),
        }
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub async fn connect(&self) -> Result<Client<'_>, Error> {
        if self.was_legacy.swap(false, Relaxed)
            && let Ok(client) = self.connect_legacy().await
        {
            return Ok(client);
        }
        let mut client = Client::new(self)?;
        let discovered = match client.transport {
            Transport::Stdio(_) => tokio::time::timeout(SILENCE, client.discover()).await.ok(),
            Transport::Http(_) => Some(client.discover().await),
        };
        match discovered {
            Some(Ok(true)) => {}
            // The question itself ends some old servers.
            Some(Err(Error::Transport(_))) => return self.connect_legacy().await,
            Some(_) => client.initialize().await?,
            // Silence is also how a modern server looks while it starts.
            None => {
                if let Err(refusal) = client.initialize().await
                    && !matches!(client.discover().await, Ok(true))
                {
                    return Err(refusal);
                }
            }
        }
        Ok(client)
    }

    /// Connects with the legacy handshake, even if the server speaks both eras.
    pub async fn connect_legacy(&self) -> Result<Client<'_>, Error> {
        let mut client = Client::new(self)?;
        client.initialize().await?;
        Ok(client)
    }
}

enum Transport {
    Stdio(Box<Process>),
    Http(Box<Connection>),
}

pub struct Client<'a> {
    server: &'a Server,
    transport: Transport,
    version: String,
    last_id: u64,
    /// The latest listing, which says what arguments also travel as headers.
    tools: Vec<Tool>,
}

impl<'a> Client<'a> {
    fn new(server: &'a Server) -> Result<Self, Error> {
        let transport = match &server.endpoint {
            Endpoint::Stdio { command, env } => {
                Transport::Stdio(Process::start(command, env)?.into())
            }
            Endpoint::Http { url, sender } => {
                Transport::Http(Connection::new(url.clone(), sender.clone()).into())
            }
        };
        Ok(Self {
            server,
            transport,
            version: LEGACY.into(),
            last_id: 0,
            tools: Vec::new(),
        })
    }

    /// The protocol version in use.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The `result` of any request. An expired session is opened again.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value, Error> {
        match self.exchange(method, params.clone()).await {
            Err(Error::Status(StatusCode::NOT_FOUND)) if self.has_session() => {
                self.initialize().await?;
                self.exchange(method, params).await
            }
            reply => reply,
        }
    }

    /// Every entry of a paged listing, as `list("prompts/list", "prompts")`.
    pub async fn list(&mut self, method: &str, key: &str) -> Result<Vec<Value>, Error> {
        let (mut entries, mut cursors) = (Vec::new(), BTreeSet::new());
        let mut params = json!({});
        while cursors.len() < MOST_PAGES && cursors.insert(params.to_string()) {
            let page = self.request(method, params).await?;
            let listed = page[key].as_array();
            entries.extend_from_slice(listed.context(format!("{method} gave no `{key}`"))?);
            match &page["nextCursor"] {
                Value::Null => return Ok(entries),
                cursor => params = json!({"cursor": cursor}),
            }
        }
        Err(anyhow!("the pages of {method} never end").into())
    }

    pub async fn list_tools(&mut self) -> Result<Vec<Tool>, Error> {
        let entries = self.list("tools/list", "tools").await?;
        let tools = entries.iter().map(Tool::deserialize);
        self.tools = tools
            .collect::<Result<_, _>>()
            .map_err(|_| anyhow!("tools/list has an entry that is no tool"))?;
        Ok(self.tools.clone())
    }

    /// Ends the session, or gives the process a moment to end by itself.
    pub(crate) async fn close(self) {
        match self.transport {
            Transport::Stdio(process) => process.close().await,
            Transport::Http(connection) => connection.close().await,
        }
    }

    fn has_session(&self) -> bool {
        matches!(&self.transport, Transport::Http(connection) if connection.has_session())
    }

    fn speak(&mut self, version: &str) {
        self.version = version.into();
        if let Transport::Http(connection) = &mut self.transport {
            connection.set_version(version);
        }
    }

    /// Whether the server speaks the modern version.
    async fn discover(&mut self) -> Result<bool, Error> {
        self.speak(MODERN);
        let found = self.exchange("server/discover", json!({})).await?;
        let versions = found["supportedVersions"].as_array();
        Ok(versions.is_some_and(|versions| versions.contains(&MODERN.into())))
    }

    async fn initialize(&mut self) -> Result<(), Error> {
        self.version = LEGACY.into();
        if let Transport::Http(connection) = &mut self.transport {
            connection.reset();
        }
        let hello =
            json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": identity()});
        let reply = self.exchange("initialize", hello).await?;
        self.speak(reply["protocolVersion"].as_str().unwrap_or(LEGACY));
        self.server.was_legacy.store(true, Relaxed);
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        match &mut self.transport {
            Transport::Stdio(process) => process.notify(&ready).await,
            Transport::Http(connection) => connection.notify(&ready).await,
        }
    }

    async fn exchange(&mut self, method: &str, mut params: Value) -> Result<Value, Error> {
        let mut headers = HeaderMap::new();
        if self.version == MODERN {
            let meta = &mut params["_meta"];
            meta[VERSION_KEY] = MODERN.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
            meta["io.modelcontextprotocol/clientInfo"] = identity();
            let tool = self.tools.iter().find(|tool| params["name"] == tool.name);
            headers = routing_headers(method, &params, tool);
        }
        self.last_id += 1;
        let request = Message::request(self.last_id, method, &params);
        match &mut self.transport {
            Transport::Stdio(process) => process.request(&request).await,
            Transport::Http(connection) => connection.request(&request, headers).await,
        }
    }
}

fn identity() -> Value {
    json!({"name": "shapewatch", "version": env!("CARGO_PKG_VERSION")})
}

/// What a message means to a client that waits for one reply.
pub(super) enum Incoming {
    Reply(Result<Value, Error>),
    /// The server asked something, and this is the answer to send.
    Asked(Value),
    Other,
}

impl Incoming {
    pub(crate) fn read(bytes: &[u8], awaited: &Value) -> Self {
        let Some(message) = Message::parse(bytes) else {
            return Self::Other;
        };
        match (message.method.as_deref(), &message.id, message.error) {
            (Some("ping"), Some(id), _) => Self::Asked(Message::reply(id, &json!({}))),
            (Some(_), Some(id), _) => Self::Asked(Message::refusal(id, -32601, "Method not found")),
            // A server that could not read the request cannot name it.
            (None, id, Some(error)) if id.as_ref().is_none_or(|id| id == awaited) => {
                Self::Reply(Err(Error::Rpc(
                    serde_json::from_str(error.get()).unwrap_or_default(),
                )))
            }
            (None, Some(id), None) if id == awaited => {
                let result = serde_json::from_str(message.result.map_or("null", |raw| raw.get()));
                Self::Reply(result.map_err(|_| anyhow!("the reply is nested too deeply").into()))
            }
            _ => Self::Other,
        }
    }
}
