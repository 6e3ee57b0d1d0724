//! A model and an MCP server that cost nothing. Their texts are AgentBreak's, which scripts expect.

use http::StatusCode;
use serde_json::{Value, json};

use super::corrupt::text_result;
use super::files::Registry;
use crate::proxy::Response;
use crate::wire::llm::{self, Message, ToolCall, Turn, Usage};
use crate::wire::mcp::{self, Tool};

/// Calls the first tool on offer, and answers once it has a result.
pub(crate) fn llm(request: &llm::Request, body: &[u8]) -> Response {
    let Ok(body) = serde_json::from_slice::<Value>(body) else {
        let wire = super::wire::Wire::Llm(request.clone());
        return wire.error(400, 0, "the request's body is not JSON");
    };
    let conversation = request.api.read_request(&body);
    let has_result = matches!(conversation.messages.last(), Some(Message::Result { .. }));
    let mut turn = Turn {
        usage: Usage {
            input_tokens: 1,
            output_tokens: 1,
        },
        ..Turn::default()
    };
    match conversation.tools.first().filter(|_| !has_result) {
        Some(tool) => turn.calls.push(ToolCall {
            id: format!("call_mock_{}", conversation.messages.len()),
            name: tool.name.clone(),
            arguments: "{}".into(),
        }),
        None => turn.text = "AgentBreak mock response.".into(),
    }
    request.respond(&turn)
}

pub(crate) fn mcp(registry: &Registry, body: &[u8]) -> Response {
    let capabilities = json!({"tools": {}, "resources": {}, "prompts": {}});
    let mut is_unknown = false;
    let mut response = mcp::respond(body, "shapewatch-chaos", &capabilities, |method, params| {
        let name = params["name"]
            .as_str()
            .or(params["uri"].as_str())
            .unwrap_or_default();
        let result = match method {
            "tools/list" => {
                Some(json!({"tools": registry.tools.iter().map(as_mocked).collect::<Vec<_>>()}))
            }
            "resources/list" => Some(json!({"resources": registry.resources})),
            "prompts/list" => Some(json!({"prompts": registry.prompts})),
            "tools/call" | "resources/read" | "prompts/get" => Some(text_result(
                method,
                name,
                &format!("mock result for {name}"),
            )),
            _ => None,
        };
        is_unknown = result.is_none();
        result
    });
    if is_unknown {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    response
}

/// Clients hold a tool to its `outputSchema`, which the mock's text does not fit.
fn as_mocked(tool: &Tool) -> Tool {
    let mut tool = Tool {
        output_schema: None,
        ..tool.clone()
    };
    if tool.input_schema["type"].is_null() {
        tool.input_schema = json!({"type": "object"});
    }
    tool
}
