//! The HTTP headers in which a modern request repeats parts of its body.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::Tool;

/// `Mcp-Method`, `Mcp-Name`, and an `Mcp-Param-*` for each argument that `tool` marks.
pub(crate) fn routing_headers(method: &str, params: &Value, tool: Option<&Tool>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    add(&mut headers, "mcp-method", method);
    if let Some(name) = params["name"].as_str().or(params["uri"].as_str()) {
        add(&mut headers, "mcp-name", name);
    }
    if let Some(tool) = tool {
        add_arguments(&mut headers, &tool.input_schema, &params["arguments"]);
    }
    headers
}

fn add_arguments(headers: &mut HeaderMap, schema: &Value, value: &Value) {
    match (value, schema["x-mcp-header"].as_str()) {
        (Value::Object(arguments), _) => {
            for (name, argument) in arguments {
                add_arguments(headers, &schema["properties"][name], argument);
            }
        }
        (Value::Null, _) | (_, None) => {}
        (Value::String(text), Some(name)) => add(headers, &format!("mcp-param-{name}"), text),
        (_, Some(name)) => add(headers, &format!("mcp-param-{name}"), &value.to_string()),
    }
}

fn add(headers: &mut HeaderMap, name: &str, text: &str) {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !text.starts_with("=?base64?");
    let value = match is_plain {
        true => text.to_owned(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)),
    };
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        headers.insert(name, value);
    }
}
