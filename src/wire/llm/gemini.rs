//! Google's Gemini API.

use serde_json::{Value, json};

use super::{
    Conversation, Failure, Format, Message, ToolCall, Turn, Usage, batches, items, pieces,
    read_tool, string, text_of, write_tool,
};
use crate::wire::sse::Event;

pub(crate) struct Gemini;

impl Format for Gemini {
    /// The model is named in the URL.
    fn request(&self, _model: &str, conversation: &Conversation) -> Value {
        let contents = batches(&conversation.messages).map(|batch| match &batch[0] {
            Message::User(text) => json!({"role": "user", "parts": [{"text": text}]}),
            Message::Assistant(turn) => write_turn(turn),
            Message::Result { .. } => {
                json!({"role": "user", "parts": batch.iter().filter_map(write_result).collect::<Value>()})
            }
        });
        let Conversation { system, tools, .. } = conversation;
        let declared: Value = tools
            .iter()
            .map(|it| write_tool(it, "parametersJsonSchema"))
            .collect();
        json!({
            "contents": contents.collect::<Value>(),
            "systemInstruction": (!system.is_empty()).then(|| json!({"parts": [{"text": system}]})),
            "tools": (!tools.is_empty()).then(|| json!([{"functionDeclarations": declared}])),
        })
    }

    fn read_request(&self, body: &Value) -> Conversation {
        let messages = items(&body["contents"]).flat_map(|content| {
            if content["role"] == "model" {
                return vec![Message::Assistant(read_turn(content))];
            }
            let results = items(&content["parts"]).filter_map(|part| part.get("functionResponse"));
            let results: Vec<_> = results.map(read_result).collect();
            if results.is_empty() {
                vec![Message::User(text_of(&content["parts"]))]
            } else {
                results
            }
        });
        let declared = items(&body["tools"]).flat_map(|tool| items(&tool["functionDeclarations"]));
        let tools = declared.map(|tool| {
            let spellings = ["parametersJsonSchema", "parameters_json_schema"];
            let schema = spellings.into_iter().find(|name| tool.get(name).is_some());
            read_tool(tool, schema.unwrap_or("parameters"))
        });
        Conversation {
            system: text_of(&body["systemInstruction"]["parts"]),
            tools: tools.collect(),
            messages: messages.collect(),
        }
    }

    fn reply(&self, model: &str, turn: &Turn) -> Value {
        json!({
            "candidates": [{"index": 0, "content": write_turn(turn), "finishReason": "STOP"}],
            "modelVersion": model,
            "usageMetadata": {
                "promptTokenCount": turn.usage.input_tokens,
                "candidatesTokenCount": turn.usage.output_tokens,
                "totalTokenCount": turn.usage.total(),
            },
        })
    }

    fn read_reply(&self, body: &Value) -> Option<Turn> {
        let counts = &body["usageMetadata"];
        let mut usage = Usage::read(counts, "promptTokenCount", "candidatesTokenCount");
        usage += Usage::read(counts, "toolUsePromptTokenCount", "thoughtsTokenCount");
        Some(Turn {
            usage,
            ..read_turn(&body["candidates"].get(0)?["content"])
        })
    }

    fn unfinished(&self, body: &Value) -> Option<Failure> {
        let blocked = body["promptFeedback"]["blockReason"].as_str();
        match body["candidates"][0]["finishReason"].as_str().or(blocked)? {
            "STOP" => None,
            "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" => Some(Failure::BadToolCall),
            "PUP_LIMITED_DISABLED" => Some(Failure::Disabled),
            reason => Some(Failure::CutOff(reason.into())),
        }
    }

    fn stream(&self, model: &str, turn: &Turn) -> Vec<Event> {
        let mut early: Vec<_> = pieces(&turn.text)
            .filter(|_| turn.original.is_none())
            .collect();
        let last = Turn {
            text: early.pop().unwrap_or_default().into(),
            ..turn.clone()
        };
        let early = early.into_iter().map(|piece| {
            let content = write_turn(&Turn::text(piece));
            json!({"candidates": [{"index": 0, "content": content}], "modelVersion": model})
        });
        early
            .chain([self.reply(model, &last)])
            .map(Event::data)
            .collect()
    }

    fn ends_stream(&self, event: &Event) -> bool {
        event.data.contains(r#""finishReason""#)
    }

    fn error_body(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            400..500 => "INVALID_ARGUMENT",
            503 => "UNAVAILABLE",
            504 => "DEADLINE_EXCEEDED",
            _ => "INTERNAL",
        };
        json!({"error": {"code": status, "message": message, "status": kind, "details": []}})
    }
}

/// Ids are optional here, and a result may carry one only if its call did.
fn with_id(mut object: Value, id: &str) -> Value {
    if !id.is_empty() {
        object["id"] = id.into();
    }
    object
}

fn write_turn(turn: &Turn) -> Value {
    if let Some(original) = &turn.original {
        return original.clone();
    }
    let text = (turn.calls.is_empty() || !turn.text.is_empty()).then(|| json!({"text": turn.text}));
    let calls = turn.calls.iter().map(|call| {
        json!({"functionCall": with_id(json!({"name": call.name, "args": call.object()}), &call.id)})
    });
    json!({"role": "model", "parts": text.into_iter().chain(calls).collect::<Value>()})
}

fn read_turn(content: &Value) -> Turn {
    let calls = items(&content["parts"]).filter_map(|part| part.get("functionCall"));
    let calls = calls.map(|call| ToolCall {
        id: string(&call["id"]),
        name: string(&call["name"]),
        arguments: call.get("args").map_or("{}".into(), Value::to_string),
    });
    Turn {
        calls: calls.collect(),
        original: Some(content.clone()),
        ..Turn::text(text_of(&content["parts"]))
    }
}

/// A response must be an object. Any other result goes under `output`.
fn write_result(message: &Message) -> Option<Value> {
    let Message::Result { id, name, content } = message else {
        return None;
    };
    let object = serde_json::from_str(content).ok().filter(Value::is_object);
    let response = object.unwrap_or_else(|| json!({"output": content}));
    Some(json!({"functionResponse": with_id(json!({"name": name, "response": response}), id)}))
}

fn read_result(result: &Value) -> Message {
    let response = &result["response"];
    let wrapped = response
        .as_object()
        .is_some_and(|members| members.len() == 1);
    let text = response["output"].as_str().filter(|_| wrapped);
    Message::Result {
        id: string(&result["id"]),
        name: string(&result["name"]),
        content: text.map_or_else(|| response.to_string(), str::to_owned),
    }
}
