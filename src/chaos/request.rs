//! A call as chaos sees it, whichever way it came.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::wire::Wire;
use crate::fault::{Subject, Target};
use crate::proxy::{Exchange, Kind};
use crate::wire::mcp::Message;

pub(crate) type Fingerprint = [u8; 32];

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub target: Target,
    pub tool: String,
    pub route: String,
    /// HTTP's, or MCP's.
    pub method: String,
    pub wire: Wire,
    /// Equal for a call and its retries.
    pub fingerprint: Fingerprint,
    /// An MCP call's arguments.
    pub arguments: Value,
}

impl Request {
    /// `upstream` keeps equal requests to two upstreams apart.
    pub(crate) fn of(exchange: &Exchange, upstream: &str) -> Self {
        let (head, body, tool) = (&exchange.head, exchange.body(), &exchange.call.tool);
        let (target, wire, fingerprint) = match &exchange.call.kind {
            Kind::Mcp(_) => return Self::mcp(tool, head.uri.path(), body, upstream),
            Kind::Llm(llm) => (
                Target::LlmChat,
                Wire::Llm(llm.clone()),
                // Gemini names the model in the URL, and not in the body.
                digest([&llm.model], body),
            ),
            Kind::Rest | Kind::GraphQl => {
                let url = head.uri.path_and_query().map_or("", |it| it.as_str());
                (
                    Target::Rest,
                    Wire::Plain,
                    digest([upstream, head.method.as_str(), url], body),
                )
            }
        };
        Self {
            target,
            tool: tool.clone(),
            route: head.uri.path().into(),
            method: head.method.to_string(),
            wire,
            fingerprint,
            arguments: Value::Null,
        }
    }

    /// `tool` is what monitoring calls it, which may have a prefix.
    pub(crate) fn mcp(tool: &str, route: &str, message: &[u8], upstream: &str) -> Self {
        let (id, method, params) = match Message::parse(message) {
            Some(Message {
                id, method, params, ..
            }) => (id, method, params),
            None => Default::default(),
        };
        let method = method.unwrap_or_default();
        let params = params.and_then(|it| serde_json::from_str(it.get()).ok());
        let mut params: serde_json::Map<_, _> = params.unwrap_or_default();
        // A retry has another progress token and another trace.
        params.remove("_meta");
        let mut params = Value::Object(params);
        params.sort_all_objects();
        let name = params["name"].as_str().or(params["uri"].as_str());
        Self {
            target: Target::McpTool,
            tool: name
                .filter(|_| method != "tools/call")
                .unwrap_or(tool)
                .into(),
            route: route.into(),
            wire: Wire::Mcp(id.unwrap_or_default()),
            fingerprint: digest([upstream, &method], params.to_string().as_bytes()),
            arguments: params["arguments"].take(),
            method,
        }
    }

    pub(crate) fn in_process(tool: &str, arguments_hash: &str) -> Self {
        Self {
            target: Target::InProcess,
            tool: tool.into(),
            route: String::new(),
            method: String::new(),
            wire: Wire::Plain,
            fingerprint: digest([tool], arguments_hash.as_bytes()),
            arguments: Value::Null,
        }
    }

    /// Whether it is the agent's work, and not MCP's handshakes, listings and pings.
    pub(crate) fn is_call(&self) -> bool {
        self.target != Target::McpTool
            || matches!(
                &*self.method,
                "tools/call" | "resources/read" | "prompts/get"
            )
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject {
            target: self.target,
            tool: &self.tool,
            route: &self.route,
            method: &self.method,
            model: match &self.wire {
                Wire::Llm(llm) => Some(&llm.model),
                _ => None,
            },
        }
    }
}

fn digest<const N: usize>(labels: [&str; N], body: &[u8]) -> Fingerprint {
    let labelled = |hash: Sha256, label| hash.chain_update(label).chain_update([0]);
    labels
        .into_iter()
        .fold(Sha256::new(), labelled)
        .chain_update(body)
        .finalize()
        .into()
}
