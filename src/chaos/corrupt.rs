//! What a corruption makes of a successful response, in each protocol.

use serde_json::{Value, json};

use super::request::Request;
use super::wire::Wire;
use crate::fault::{Corruption, Drift, Json};
use crate::shape::{Step, json_inside};
use crate::wire::llm::{self, Api, Turn};

const INVALID: &str = "INVALID";

/// The corrupted body, or `None` if there was nothing to change.
pub(crate) fn corrupt(corruption: &Corruption, request: &Request, body: &str) -> Option<String> {
    let saying = |text: &str| match &request.wire {
        Wire::Llm(llm) => Some(llm.api.reply(&llm.model, &Turn::text(text)).to_string()),
        Wire::Mcp(_) => edit_result(body, |it| {
            overwrite(it, text_result(&request.method, &request.tool, text))
        }),
        Wire::Plain => Some(text.into()),
    };
    match (corruption, &request.wire) {
        (Corruption::Empty, _) => Some(String::new()),
        (Corruption::InvalidJson, _) => Some("{not valid".into()),
        (Corruption::Large(size), _) => saying(&"x".repeat(*size)),
        (Corruption::WrongContent(Some(text)), _) => saying(text),
        (Corruption::WrongContent(None), Wire::Llm(_)) => {
            saying("AgentBreak injected wrong content.")
        }
        (Corruption::WrongContent(None), _) => saying("wrong content"),
        (Corruption::SchemaViolation, Wire::Llm(llm)) => Some(invalid_reply(llm).to_string()),
        (Corruption::SchemaViolation, Wire::Mcp(_)) => edit_result(body, |it| {
            overwrite(it, json!({content_key(&request.method): INVALID}))
        }),
        (Corruption::SchemaViolation, Wire::Plain) => Some(json!(INVALID).to_string()),
        (Corruption::Drift(drifts), Wire::Mcp(_)) => {
            edit_result(body, |it| drift_result(drifts, it))
        }
        (Corruption::Drift(drifts), _) => {
            Drift::apply_all(drifts, body.trim_start_matches('\u{feff}'))
        }
    }
}

fn invalid_reply(request: &llm::Request) -> Value {
    let mut reply = request.api.reply(&request.model, &Turn::default());
    match request.api {
        Api::Chat => reply["choices"][0]["message"]["tool_calls"] = INVALID.into(),
        Api::Anthropic => {
            reply["content"] =
                json!([{"type": "tool_use", "id": INVALID, "name": INVALID, "input": INVALID}]);
        }
        Api::Responses => reply["output"] = INVALID.into(),
        Api::Interactions => reply["steps"] = INVALID.into(),
        Api::Gemini => reply["candidates"] = INVALID.into(),
    }
    reply
}

fn content_key(method: &str) -> &'static str {
    match method {
        "resources/read" => "contents",
        "prompts/get" => "messages",
        _ => "content",
    }
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// The result of an MCP method that answers with this text alone.
pub(crate) fn text_result(method: &str, name: &str, text: &str) -> Value {
    let entry = match method {
        "resources/read" => json!({"uri": name, "mimeType": "text/plain", "text": text}),
        "prompts/get" => json!({"role": "user", "content": text_block(text)}),
        _ => text_block(text),
    };
    json!({content_key(method): [entry]})
}

fn key(name: &str) -> Step {
    Step::Key(name.into())
}

fn edit_result(reply: &str, mut change: impl FnMut(&mut Json) -> bool) -> Option<String> {
    let mut reply = Json::parse(reply)?;
    reply
        .edit(&[key("result")], &mut change)
        .then(|| reply.to_string())
}

/// Replaces the output, and keeps what the protocol's version asks of every result.
fn overwrite(result: &mut Json, output: Value) -> bool {
    let (Some(members), Value::Object(output)) = (result.members(), output) else {
        return false;
    };
    members.shift_remove("structuredContent");
    members.extend(output.into_iter().map(|(name, value)| (name, value.into())));
    true
}

/// Changes the text and the structured content alike, since a client may read either.
fn drift_result(drifts: &[Drift], result: &mut Json) -> bool {
    let mut in_text = |text: &mut Json| {
        let new = text.string().and_then(|old| Drift::apply_all(drifts, &old));
        new.is_some_and(|new| text.set(json!(new).into()))
    };
    let texts = ["content", "contents"]
        .map(|list| result.edit(&[key(list), Step::Each, key("text")], &mut in_text));
    // Python servers wrap a tool's string as {"result": "..."}.
    let wrapped = result.edit(&[key("structuredContent"), key("result")], &mut |text| {
        text.string().is_some_and(|it| json_inside(&it).is_some()) && in_text(text)
    });
    let mut as_json = |json: &mut Json| {
        let new = Drift::apply_all(drifts, &json.to_string());
        new.is_some_and(|new| json.set(Json::parse(&new).unwrap_or(Value::Null.into())))
    };
    let structured = wrapped || result.edit(&[key("structuredContent")], &mut as_json);
    match (texts.contains(&true), structured) {
        (true, _) => true,
        (false, true) => restate(result).is_some(),
        // Several blocks are watched as the list of them.
        (false, false) => result.edit(&[key("content")], &mut |blocks| {
            blocks.items().is_some_and(|it| it.len() > 1) && as_json(blocks)
        }),
    }
}

/// Writes the text blocks anew from the structured content, as a Python server derives them.
fn restate(result: &mut Json) -> Option<()> {
    let members = result.members()?;
    let mut output = members.get("structuredContent")?.clone();
    let wrapper = output.members().filter(|it| it.len() == 1);
    if let Some(inner) = wrapper.and_then(|it| it.shift_remove("result")) {
        output = inner;
    }
    let parts = output.items().cloned().unwrap_or_else(|| vec![output]);
    let blocks = parts
        .iter()
        .map(|it| text_block(&it.string().unwrap_or_else(|| it.to_string())));
    members.insert("content".into(), blocks.collect::<Value>().into());
    Some(())
}
