//! The part of a server that is the same for every one: handshakes and envelopes, in both eras.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};

use super::{LEGACY, MODERN, Message, VERSION_KEY};

const LEGACY_VERSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY];

/// Answers one POST. `result` is given each method that is no handshake, with its parameters, and
/// returns `None` for one that it does not know.
pub(crate) fn respond(
    body: &[u8],
    name: &str,
    capabilities: &Value,
    result: impl FnOnce(&str, &Value) -> Option<Value>,
) -> Response {
    let Some(message) = Message::parse(body) else {
        let refusal = Message::refusal(&Value::Null, -32700, "this is not a JSON-RPC message");
        return (StatusCode::BAD_REQUEST, Json(refusal)).into_response();
    };
    let (Some(id), Some(method)) = (&message.id, &message.method) else {
        return StatusCode::ACCEPTED.into_response();
    };
    let params = message
        .params
        .and_then(|it| serde_json::from_str(it.get()).ok());
    let params: Value = params.unwrap_or_default();
    let info = json!({"name": name, "version": env!("CARGO_PKG_VERSION")});
    let found = match &**method {
        "initialize" => {
            let asked = LEGACY_VERSIONS
                .into_iter()
                .find(|it| params["protocolVersion"] == *it);
            let version = asked.unwrap_or(LEGACY);
            Some(
                json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": info}),
            )
        }
        "server/discover" => Some(json!({
            "supportedVersions": [MODERN],
            "capabilities": capabilities,
            "_meta": {"io.modelcontextprotocol/serverInfo": info},
        })),
        "ping" => Some(json!({})),
        _ => result(method, &params),
    };
    let Some(mut found) = found else {
        return Json(Message::refusal(id, -32601, "there is no such method")).into_response();
    };
    if params["_meta"][VERSION_KEY].is_string() {
        found["resultType"] = "complete".into();
        if !matches!(&**method, "tools/call" | "prompts/get") {
            (found["ttlMs"], found["cacheScope"]) = (0.into(), "private".into());
        }
    }
    Json(Message::reply(id, &found)).into_response()
}
