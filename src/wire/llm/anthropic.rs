//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{
    Conversation, Failure, Format, Message, ToolCall, Turn, Usage, batches, fresh_id, items,
    pieces, read_tool, string, text_of, typed, write_tool,
};
use crate::wire::sse::Event;

/// The API requires a limit, and thinking counts toward it. Much more would need a stream.
const MAX_TOKENS: u32 = 16_384;

pub(crate) struct Anthropic;

impl Format for Anthropic {
    fn request(&self, model: &str, conversation: &Conversation) -> Value {
        let messages = batches(&conversation.messages).map(|batch| match &batch[0] {
            Message::User(text) => json!({"role": "user", "content": text}),
            Message::Assistant(turn) => json!({"role": "assistant", "content": write_turn(turn)}),
            Message::Result { .. } => {
                json!({"role": "user", "content": batch.iter().filter_map(write_result).collect::<Value>()})
            }
        });
        let tools = conversation
            .tools
            .iter()
            .map(|tool| write_tool(tool, "input_schema"));
        json!({
            "model": model,
            "max_tokens": MAX_TOKENS,
            "system": conversation.system,
            "messages": messages.collect::<Value>(),
            "tools": tools.collect::<Value>(),
        })
    }

    fn read_request(&self, body: &Value) -> Conversation {
        let messages = items(&body["messages"]).flat_map(|message| {
            let content = &message["content"];
            if message["role"] == "assistant" {
                return vec![Message::Assistant(read_turn(content))];
            }
            let results = items(content).filter(|block| block["type"] == "tool_result");
            let results: Vec<_> = results.map(read_result).collect();
            if results.is_empty() {
                vec![Message::User(text_of(content))]
            } else {
                results
            }
        });
        Conversation {
            system: text_of(&body["system"]),
            tools: items(&body["tools"])
                .map(|tool| read_tool(tool, "input_schema"))
                .collect(),
            messages: messages.collect(),
        }
    }

    fn reply(&self, model: &str, turn: &Turn) -> Value {
        json!({
            "id": fresh_id("msg_"), "type": "message", "role": "assistant", "model": model,
            "content": write_turn(turn),
            "stop_reason": if turn.calls.is_empty() { "end_turn" } else { "tool_use" },
            "stop_sequence": null,
            "usage": turn.usage,
        })
    }

    fn read_reply(&self, body: &Value) -> Option<Turn> {
        let content = body.get("content").filter(|content| content.is_array())?;
        let usage = Usage::read(&body["usage"], "input_tokens", "output_tokens");
        Some(Turn {
            usage,
            ..read_turn(content)
        })
    }

    fn unfinished(&self, body: &Value) -> Option<Failure> {
        match body["stop_reason"].as_str()? {
            "end_turn" | "tool_use" | "stop_sequence" => None,
            reason => Some(Failure::CutOff(reason.into())),
        }
    }

    fn stream(&self, model: &str, turn: &Turn) -> Vec<Event> {
        let mut message = self.reply(model, turn);
        let blocks = std::mem::replace(&mut message["content"], json!([]));
        let ending = json!({"stop_reason": message["stop_reason"].take(), "stop_sequence": null});
        let mut events = vec![json!({"type": "message_start", "message": message})];
        events.extend(
            items(&blocks)
                .enumerate()
                .flat_map(|(index, it)| block_events(index, it)),
        );
        events.push(json!({"type": "message_delta", "delta": ending, "usage": turn.usage}));
        events.push(json!({"type": "message_stop"}));
        events.into_iter().map(typed).collect()
    }

    fn ends_stream(&self, event: &Event) -> bool {
        event.name.as_deref() == Some("message_stop")
    }

    fn error_body(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            400..500 => "invalid_request_error",
            503 | 529 => "overloaded_error",
            _ => "api_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": message}, "request_id": "req_mock"})
    }

    fn stream_error(&self, status: u16, message: &str) -> Event {
        typed(self.error_body(status, message))
    }
}

fn write_turn(turn: &Turn) -> Value {
    if let Some(original) = &turn.original {
        return original.clone();
    }
    let text = (turn.calls.is_empty() || !turn.text.is_empty())
        .then(|| json!({"type": "text", "text": turn.text}));
    let calls = (turn.calls.iter())
        .map(|it| json!({"type": "tool_use", "id": it.id, "name": it.name, "input": it.object()}));
    text.into_iter().chain(calls).collect()
}

fn read_turn(content: &Value) -> Turn {
    let calls = items(content).filter(|block| block["type"] == "tool_use");
    let calls = calls.map(|call| ToolCall {
        id: string(&call["id"]),
        name: string(&call["name"]),
        arguments: call["input"].to_string(),
    });
    Turn {
        calls: calls.collect(),
        original: Some(content.clone()),
        ..Turn::text(text_of(content))
    }
}

fn write_result(message: &Message) -> Option<Value> {
    let Message::Result { id, content, .. } = message else {
        return None;
    };
    Some(json!({"type": "tool_result", "tool_use_id": id, "content": content}))
}

fn read_result(block: &Value) -> Message {
    Message::Result {
        id: string(&block["tool_use_id"]),
        name: String::new(),
        content: text_of(&block["content"]),
    }
}

fn block_events(index: usize, block: &Value) -> Vec<Value> {
    let mut empty = block.clone();
    let (kind, member, whole) = if block["type"] == "tool_use" {
        let input = std::mem::replace(&mut empty["input"], json!({}));
        ("input_json_delta", "partial_json", input.to_string())
    } else {
        let text = empty
            .get_mut("text")
            .map(|text| std::mem::replace(text, "".into()));
        ("text_delta", "text", string(&text.unwrap_or_default()))
    };
    let start = json!({"type": "content_block_start", "index": index, "content_block": empty});
    let deltas = pieces(&whole).map(|piece| {
        json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, member: piece}})
    });
    let stop = json!({"type": "content_block_stop", "index": index});
    [start].into_iter().chain(deltas).chain([stop]).collect()
}
