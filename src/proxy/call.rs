//! Recognises which protocol a request speaks and which tool it calls.

use http::request::Parts;
use http::{HeaderName, Method};
use serde_json::Value;

use super::conversation::FOLLOWED;
use super::{Naming, graphql};
use crate::ingest::arguments::Arguments;
use crate::shape::route;
use crate::wire::mcp::{Message, ToolMessage};
use crate::wire::{llm, sse};

static PROBE: HeaderName = HeaderName::from_static("shapewatch-probe");
static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
static MCP_HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("mcp-session-id"),
    HeaderName::from_static("mcp-protocol-version"),
];

#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The name that monitoring knows it by.
    pub tool: String,
    pub kind: Kind,
    /// One of shapewatch's probes sent it.
    pub probe: bool,
    /// Whether its response is looked at.
    pub(crate) watched: bool,
    /// Its reply would be noticed on another stream than its own.
    pub(super) is_expected: bool,
    /// What the proxy puts before the names of tools.
    pub(super) prefix: String,
    pub(super) arguments: Arguments,
    pub(super) trace_id: Option<String>,
    /// The path that `tool` was made from, if it was.
    pub(super) route: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub enum Kind {
    #[default]
    Rest,
    GraphQl,
    Mcp(Rpc),
    Llm(llm::Request),
}

#[derive(Clone, Debug, Default)]
pub struct Rpc {
    /// Empty for what is no request: a client's reply, a GET stream, the end of a session.
    pub method: String,
    pub id: Option<Value>,
    /// The tool's or prompt's name, or the resource's URI.
    pub name: Option<String>,
    /// The task or the page that it asks for.
    pub(super) task: Option<String>,
    pub(super) cursor: Option<String>,
    /// Over HTTP, its path: one upstream may have several servers.
    pub(super) place: String,
    /// Over HTTP, what keeps its id apart from those of other clients.
    pub(super) session: String,
    /// It has a session of Streamable HTTP, so its client may fetch the reply with a GET.
    pub(super) is_resumable: bool,
}

impl Call {
    pub(super) fn recognise(head: &Parts, body: &[u8], naming: &Naming) -> Self {
        let mut call = Self::of_protocol(head, body);
        call.probe |= head.headers.contains_key(&PROBE);
        if let Some(parent) = head.headers.get(&TRACEPARENT) {
            call.trace_id = parent.to_str().ok().and_then(trace_id);
        }
        if let Kind::Mcp(rpc) = &mut call.kind {
            let named = head
                .headers
                .get(&MCP_HEADERS[0])
                .and_then(|it| it.to_str().ok());
            let target = head.uri.path_and_query().map_or("", |it| it.as_str());
            rpc.session = named.unwrap_or_else(|| session_in(target)).into();
            (rpc.place, rpc.is_resumable) = (head.uri.path().into(), named.is_some());
        }
        naming.prefix.clone_into(&mut call.prefix);
        let wanted = naming.apply(head.method.as_str(), head.uri.path(), &mut call);
        call.watched &=
            wanted && !call.probe && !matches!(head.method, Method::HEAD | Method::OPTIONS);
        call
    }

    fn of_protocol(head: &Parts, body: &[u8]) -> Self {
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        if let Some(call) = Self::of_mcp(body) {
            return call;
        }
        let arguments = || Arguments::default().with_url(path, query).with_body(body);
        let route = || route::tool_name(head.method.as_str(), path);
        let (kind, tool, arguments) = if let Some(request) = llm::Request::recognise(path, body) {
            let tool = request.tool_name();
            (Kind::Llm(request), tool, arguments())
        } else if let Some((name, arguments)) = graphql::recognise(path, query, body) {
            (Kind::GraphQl, name, arguments)
        } else if MCP_HEADERS
            .iter()
            .any(|name| head.headers.contains_key(name))
            && !path.contains("/.well-known/")
        {
            (Kind::Mcp(Rpc::default()), route(), Arguments::default())
        } else if let Some(method) = rpc_method(body) {
            (Kind::Rest, format!("{} {method}", route()), arguments())
        } else {
            (Kind::Rest, route(), arguments())
        };
        Self {
            tool,
            route: matches!(kind, Kind::Rest).then(|| path.into()),
            watched: !matches!(kind, Kind::Mcp(_)) || head.method == Method::GET,
            kind,
            arguments,
            ..Self::default()
        }
    }

    pub(super) fn of_mcp(body: &[u8]) -> Option<Self> {
        let message = ToolMessage::recognise(body)?;
        let method = message.method.unwrap_or_default();
        if !(method.contains('/') || matches!(&*method, "" | "initialize" | "ping")) {
            return None;
        }
        let params = message.params.unwrap_or_default();
        let tool = params.name.clone().filter(|_| method == "tools/call");
        let probe = params
            .meta
            .as_ref()
            .is_some_and(|meta| meta.probe.is_some());
        let arguments = params.arguments.map_or("", |it| it.get());
        Some(Self {
            probe,
            watched: FOLLOWED.contains(&&*method)
                && !probe
                && (tool.is_some() || method != "tools/call"),
            tool: tool.unwrap_or_else(|| method.clone()),
            arguments: Arguments::default().with_body(arguments.as_bytes()),
            trace_id: params.meta.and_then(|meta| trace_id(&meta.traceparent?)),
            kind: Kind::Mcp(Rpc {
                method,
                id: message.id,
                name: params.name.or(params.uri),
                task: params.task_id,
                cursor: params.cursor,
                ..Rpc::default()
            }),
            ..Self::default()
        })
    }

    pub(super) fn rpc(&self) -> Option<&Rpc> {
        match &self.kind {
            Kind::Mcp(rpc) => Some(rpc),
            _ => None,
        }
    }

    /// Of MCP's requests, only `tools/call` is one.
    pub(super) fn is_tool_call(&self) -> bool {
        self.rpc().is_none_or(|rpc| rpc.method == "tools/call")
    }

    pub(super) fn rpc_id(&self) -> Option<&Value> {
        self.rpc().filter(|it| !it.method.is_empty())?.id.as_ref()
    }
}

/// Over HTTP+SSE, a stream's first event tells the client where to post.
pub(super) fn announced_session(event: &sse::Event) -> Option<String> {
    (event.name.as_deref() == Some("endpoint")).then(|| session_in(event.data.trim()).into())
}

/// The query of that address names the session, or else its last segment does.
fn session_in(address: &str) -> &str {
    let last_segment = || address.trim_end_matches('/').rsplit('/').next();
    let query = address.split_once('?').map(|(_, query)| query);
    query.or_else(last_segment).unwrap_or_default()
}

/// JSON-RPC that is not MCP has one route for all its methods, and each has its own shape.
fn rpc_method(body: &[u8]) -> Option<String> {
    memchr::memmem::find(body, br#""jsonrpc""#)?;
    let message = Message::parse(body)?;
    let (version, method) = (message.jsonrpc?.get(), message.method?);
    let plain = method
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b"_./".contains(&b));
    (version == r#""2.0""# && plain && method.len() <= 60).then_some(method)
}

fn trace_id(traceparent: &str) -> Option<String> {
    let id = traceparent.split('-').nth(1)?;
    (id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| id.to_owned())
}
