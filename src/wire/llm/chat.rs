//! OpenAI's chat completions.

use serde_json::{Value, json};

use super::{
    Conversation, Failure, Format, Message, ToolCall, Turn, Usage, fresh_id, items, pieces,
    read_tool, string, text_of, write_tool,
};
use crate::wire::sse::Event;

pub(crate) struct Chat;

impl Format for Chat {
    fn request(&self, model: &str, conversation: &Conversation) -> Value {
        let system = (!conversation.system.is_empty())
            .then(|| json!({"role": "system", "content": conversation.system}));
        let messages = conversation.messages.iter().map(|message| match message {
            Message::User(text) => json!({"role": "user", "content": text}),
            Message::Assistant(turn) => write_turn(turn),
            Message::Result { id, content, .. } => {
                json!({"role": "tool", "tool_call_id": id, "content": content})
            }
        });
        let tools = (conversation.tools.iter())
            .map(|tool| json!({"type": "function", "function": write_tool(tool, "parameters")}));
        json!({
            "model": model,
            "messages": system.into_iter().chain(messages).collect::<Value>(),
            "tools": tools.collect::<Value>(),
        })
    }

    fn read_request(&self, body: &Value) -> Conversation {
        let mut conversation = Conversation::default();
        let tools = items(&body["tools"]).filter(|tool| tool["function"].is_object());
        conversation
            .tools
            .extend(tools.map(|tool| read_tool(&tool["function"], "parameters")));
        for message in items(&body["messages"]) {
            let content = text_of(&message["content"]);
            match message["role"].as_str() {
                Some("system" | "developer") => conversation.system += &content,
                Some("assistant") => conversation
                    .messages
                    .push(Message::Assistant(read_turn(message))),
                Some("tool") => conversation.messages.push(Message::Result {
                    id: string(&message["tool_call_id"]),
                    name: String::new(),
                    content,
                }),
                _ => conversation.messages.push(Message::User(content)),
            }
        }
        conversation
    }

    fn reply(&self, model: &str, turn: &Turn) -> Value {
        let choice =
            json!({"index": 0, "message": write_turn(turn), "finish_reason": finish(turn)});
        let mut reply = envelope(&fresh_id("chatcmpl-"), "chat.completion", model, choice);
        reply["usage"] = write_usage(turn.usage);
        reply
    }

    fn read_reply(&self, body: &Value) -> Option<Turn> {
        let message = body["choices"][0]
            .get("message")
            .filter(|it| it.is_object())?;
        let usage = Usage::read(&body["usage"], "prompt_tokens", "completion_tokens");
        Some(Turn {
            usage,
            ..read_turn(message)
        })
    }

    /// Servers have many words for a natural end, and few for the others.
    fn unfinished(&self, body: &Value) -> Option<Failure> {
        match body["choices"][0]["finish_reason"].as_str()? {
            reason @ ("length" | "model_length" | "content_filter") => {
                Some(Failure::CutOff(reason.into()))
            }
            reason @ ("insufficient_system_resource" | "error" | "abort") => Some(
                Failure::Unavailable(format!("the provider broke the reply off: {reason}")),
            ),
            _ => None,
        }
    }

    fn stream(&self, model: &str, turn: &Turn) -> Vec<Event> {
        let id = fresh_id("chatcmpl-");
        let chunk = |delta: Value, finish: Option<&str>| {
            let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
            envelope(&id, "chat.completion.chunk", model, choice)
        };
        let mut deltas = vec![json!({"role": "assistant", "content": ""})];
        deltas.extend(pieces(&turn.text).map(|piece| json!({"content": piece})));
        for (index, call) in turn.calls.iter().enumerate() {
            let function = json!({"name": call.name, "arguments": ""});
            let start =
                json!({"index": index, "id": call.id, "type": "function", "function": function});
            let rest = pieces(&call.arguments)
                .map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            deltas.extend(
                [start]
                    .into_iter()
                    .chain(rest)
                    .map(|it| json!({"tool_calls": [it]})),
            );
        }
        let mut last = chunk(json!({}), Some(finish(turn)));
        last["usage"] = write_usage(turn.usage);
        let chunks = deltas
            .into_iter()
            .map(|delta| chunk(delta, None))
            .chain([last]);
        chunks
            .map(Event::data)
            .chain([Event::data("[DONE]")])
            .collect()
    }

    fn ends_stream(&self, event: &Event) -> bool {
        event.data == "[DONE]"
    }

    fn error_body(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            400..500 => "invalid_request_error",
            _ => "server_error",
        };
        let code = match status {
            401 => Some("invalid_api_key"),
            404 => Some("model_not_found"),
            429 => Some("rate_limit_exceeded"),
            _ => None,
        };
        json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
    }
}

fn envelope(id: &str, object: &str, model: &str, choice: Value) -> Value {
    json!({"id": id, "object": object, "created": 1, "model": model, "choices": [choice]})
}

fn finish(turn: &Turn) -> &'static str {
    if turn.calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    }
}

fn write_usage(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total(),
    })
}

fn write_turn(turn: &Turn) -> Value {
    if let Some(original) = &turn.original {
        return original.clone();
    }
    if turn.calls.is_empty() {
        return json!({"role": "assistant", "content": turn.text});
    }
    let calls = turn.calls.iter().map(|call| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        json!({"id": call.id, "type": "function", "function": function})
    });
    let content = Some(&turn.text).filter(|text| !text.is_empty());
    json!({"role": "assistant", "content": content, "tool_calls": calls.collect::<Value>()})
}

fn read_turn(message: &Value) -> Turn {
    let calls = items(&message["tool_calls"]).map(|call| ToolCall {
        id: string(&call["id"]),
        name: string(&call["function"]["name"]),
        arguments: match &call["function"]["arguments"] {
            Value::String(text) => text.clone(),
            // Some local servers send an object.
            other => other.to_string(),
        },
    });
    Turn {
        calls: calls.collect(),
        original: Some(message.clone()),
        ..Turn::text(text_of(&message["content"]))
    }
}
