//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::chat::Chat;
use super::{
    Conversation, Failure, Format, Message, ToolCall, Turn, Usage, fresh_id, items, pieces,
    read_tool, string, text_of, typed, write_tool,
};
use crate::wire::sse::Event;

pub(crate) struct Responses;

impl Format for Responses {
    fn request(&self, model: &str, conversation: &Conversation) -> Value {
        let input = conversation
            .messages
            .iter()
            .flat_map(|message| match message {
                Message::User(text) => vec![json!({"role": "user", "content": text})],
                Message::Assistant(turn) => write_turn(turn),
                Message::Result { id, content, .. } => {
                    vec![json!({"type": "function_call_output", "call_id": id, "output": content})]
                }
            });
        let tools = conversation.tools.iter().map(|tool| {
            let mut declared = write_tool(tool, "parameters");
            (declared["type"], declared["strict"]) = ("function".into(), false.into());
            declared
        });
        json!({
            "model": model,
            "instructions": conversation.system,
            "input": input.collect::<Value>(),
            "tools": tools.collect::<Value>(),
        })
    }

    fn read_request(&self, body: &Value) -> Conversation {
        let tools = items(&body["tools"]).filter(|tool| tool["type"] == "function");
        let mut conversation = Conversation {
            system: string(&body["instructions"]),
            tools: tools.map(|tool| read_tool(tool, "parameters")).collect(),
            messages: Vec::from_iter(
                body["input"]
                    .as_str()
                    .map(|text| Message::User(text.into())),
            ),
        };
        let input = body["input"].as_array().map_or(&[][..], Vec::as_slice);
        for run in input.chunk_by(|a, b| is_models(a) && is_models(b)) {
            let item = &run[0];
            let message = match item["role"].as_str() {
                _ if is_models(item) => Message::Assistant(read_turn(run)),
                Some("system" | "developer") => {
                    conversation.system += &text_of(&item["content"]);
                    continue;
                }
                Some(_) => Message::User(text_of(&item["content"])),
                None => Message::Result {
                    id: string(&item["call_id"]),
                    name: String::new(),
                    content: text_of(&item["output"]),
                },
            };
            conversation.messages.push(message);
        }
        conversation
    }

    fn reply(&self, model: &str, turn: &Turn) -> Value {
        json!({
            "id": fresh_id("resp_"), "object": "response", "created_at": 1, "status": "completed",
            "model": model, "error": null, "output": write_turn(turn),
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
            "usage": {
                "input_tokens": turn.usage.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": turn.usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": turn.usage.total(),
            },
        })
    }

    fn read_reply(&self, body: &Value) -> Option<Turn> {
        let usage = Usage::read(&body["usage"], "input_tokens", "output_tokens");
        Some(Turn {
            usage,
            ..read_turn(body["output"].as_array()?)
        })
    }

    fn unfinished(&self, body: &Value) -> Option<Failure> {
        let status = body["status"].as_str().filter(|it| *it != "completed")?;
        let reason = body["incomplete_details"]["reason"].as_str();
        Some(Failure::CutOff(reason.unwrap_or(status).into()))
    }

    fn stream(&self, model: &str, turn: &Turn) -> Vec<Event> {
        let whole = self.reply(model, turn);
        let mut begun = whole.clone();
        (begun["status"], begun["output"]) = ("in_progress".into(), json!([]));
        begun["usage"] = Value::Null;
        let mut events = vec![json!({"type": "response.created", "response": begun})];
        for (index, item) in items(&whole["output"]).enumerate() {
            events.extend(item_events(item).into_iter().map(|mut event| {
                (event["output_index"], event["item_id"]) = (index.into(), item["id"].clone());
                event
            }));
        }
        events.push(json!({"type": "response.completed", "response": whole}));
        let numbered = events.into_iter().enumerate().map(|(number, mut event)| {
            event["sequence_number"] = number.into();
            typed(event)
        });
        numbered.collect()
    }

    fn ends_stream(&self, event: &Event) -> bool {
        let last = [
            "response.completed",
            "response.failed",
            "response.incomplete",
        ];
        last.contains(&event.name.as_deref().unwrap_or_default())
    }

    fn error_body(&self, status: u16, message: &str) -> Value {
        Chat.error_body(status, message)
    }

    fn stream_error(&self, status: u16, message: &str) -> Event {
        let error = &self.error_body(status, message)["error"];
        let code = error["code"].as_str().or(error["type"].as_str());
        typed(json!({"type": "error", "code": code, "message": message, "error": error}))
    }
}

fn is_models(item: &Value) -> bool {
    item["role"] == "assistant" || item["type"] == "function_call" || item["type"] == "reasoning"
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}

fn write_turn(turn: &Turn) -> Vec<Value> {
    if let Some(original) = &turn.original {
        return items(original).cloned().collect();
    }
    let message = (turn.calls.is_empty() || !turn.text.is_empty()).then(|| {
        json!({
            "type": "message", "id": fresh_id("msg_"), "status": "completed",
            "role": "assistant", "content": [text_part(&turn.text)],
        })
    });
    let calls = turn.calls.iter().map(|call| {
        json!({
            "type": "function_call", "id": format!("fc_{}", call.id), "status": "completed",
            "call_id": call.id, "name": call.name, "arguments": call.arguments,
        })
    });
    message.into_iter().chain(calls).collect()
}

fn read_turn(output: &[Value]) -> Turn {
    let calls = output.iter().filter(|item| item["type"] == "function_call");
    let calls = calls.map(|call| ToolCall {
        id: string(&call["call_id"]),
        name: string(&call["name"]),
        arguments: string(&call["arguments"]),
    });
    let messages = output.iter().filter(|item| item["role"] == "assistant");
    Turn {
        calls: calls.collect(),
        original: Some(output.into()),
        ..Turn::text(
            messages
                .map(|item| text_of(&item["content"]))
                .collect::<String>(),
        )
    }
}

fn item_events(item: &Value) -> Vec<Value> {
    let (mut empty, mut events) = (item.clone(), Vec::new());
    empty["status"] = "in_progress".into();
    if let Some(arguments) = item["arguments"].as_str() {
        let kind = |step| format!("response.function_call_arguments.{step}");
        empty["arguments"] = "".into();
        events
            .extend(pieces(arguments).map(|piece| json!({"type": kind("delta"), "delta": piece})));
        events.push(json!({"type": kind("done"), "name": item["name"], "arguments": arguments}));
    } else if item["type"] == "message" {
        let text = text_of(&item["content"]);
        let event = |kind: &str, member: &str, value: Value| json!({"type": format!("response.{kind}"), "content_index": 0, "logprobs": [], member: value});
        empty["content"] = json!([]);
        events.push(event("content_part.added", "part", text_part("")));
        events.extend(pieces(&text).map(|piece| event("output_text.delta", "delta", piece.into())));
        events.push(event("output_text.done", "text", text.as_str().into()));
        events.push(event("content_part.done", "part", text_part(&text)));
    }
    events.insert(
        0,
        json!({"type": "response.output_item.added", "item": empty}),
    );
    events.push(json!({"type": "response.output_item.done", "item": item}));
    events
}
