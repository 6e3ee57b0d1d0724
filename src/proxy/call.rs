//! Recognises which protocol a request speaks and which tool it calls.

use http::request::Parts;
use http::{HeaderName, Method};
use serde_json::Value;

use super::{Naming, graphql};
use crate::ingest::arguments::Arguments;
use crate::ingest::route;
use crate::wire::llm;
use crate::wire::mcp::{Message, ToolMessage};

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
    /// Whether the response counts as a tool's traffic.
    pub(super) watched: bool,
    pub(super) arguments: Arguments,
    pub(super) trace_id: Option<String>,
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
}

impl Call {
    pub(super) fn recognise(head: &Parts, body: &[u8], naming: &Naming) -> Self {
        let mut call = Self::of_protocol(head, body);
        call.probe |= head.headers.contains_key(&PROBE);
        if let Some(parent) = head.headers.get(&TRACEPARENT) {
            call.trace_id = parent.to_str().ok().and_then(trace_id);
        }
        let wanted = naming.apply(head.method.as_str(), head.uri.path(), &mut call.tool);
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
            watched: !matches!(kind, Kind::Mcp(_)),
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
            watched: tool.is_some() && !probe,
            tool: tool.unwrap_or_else(|| method.clone()),
            arguments: Arguments::default().with_body(arguments.as_bytes()),
            trace_id: params.meta.and_then(|meta| trace_id(&meta.traceparent?)),
            kind: Kind::Mcp(Rpc {
                method,
                id: message.id,
                name: params.name.or(params.uri),
            }),
        })
    }

    pub(super) fn rpc_id(&self) -> Option<&Value> {
        match &self.kind {
            Kind::Mcp(rpc) if !rpc.method.is_empty() => rpc.id.as_ref(),
            _ => None,
        }
    }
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
