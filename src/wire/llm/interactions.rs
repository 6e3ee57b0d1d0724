//! Google's Interactions API, in which a conversation is a list of steps.

use serde_json::{Value, json};

use super::gemini::Gemini;
use super::{
    Conversation, Failure, Format, Message, ToolCall, Turn, Usage, fresh_id, items, pieces,
    read_tool, string, text_of, write_tool,
};
use crate::wire::sse::Event;

pub(crate) struct Interactions;

impl Format for Interactions {
    fn request(&self, model: &str, conversation: &Conversation) -> Value {
        let input = conversation.messages.iter().flat_map(|message| match message {
            Message::User(text) => vec![spoken("user_input", text)],
            Message::Assistant(turn) => write_turn(turn),
            Message::Result { id, name, content } => {
                vec![json!({"type": "function_result", "call_id": id, "name": name, "result": content})]
            }
        });
        let tools = conversation.tools.iter().map(|tool| {
            let mut declared = write_tool(tool, "parameters");
            declared["type"] = "function".into();
            declared
        });
        json!({
            "model": model,
            "system_instruction": conversation.system,
            "input": input.collect::<Value>(),
            "tools": tools.collect::<Value>(),
        })
    }

    fn read_request(&self, body: &Value) -> Conversation {
        // The input is a text, one part or step, or a list of them.
        let input = &body["input"];
        let steps = input
            .as_array()
            .map_or(std::slice::from_ref(input), Vec::as_slice);
        let messages = steps
            .chunk_by(|a, b| is_models(a) && is_models(b))
            .map(|run| match &run[0] {
                step if is_models(step) => Message::Assistant(read_turn(run)),
                step if step["type"] == "function_result" => Message::Result {
                    id: string(&step["call_id"]),
                    name: string(&step["name"]),
                    content: match &step["result"] {
                        object @ Value::Object(_) => object.to_string(),
                        content => text_of(content),
                    },
                },
                step => Message::User(text_of(
                    step.get("content").or(step.get("text")).unwrap_or(step),
                )),
            });
        let tools = items(&body["tools"]).filter(|tool| tool["type"] == "function");
        Conversation {
            system: string(&body["system_instruction"]),
            tools: tools.map(|tool| read_tool(tool, "parameters")).collect(),
            messages: messages.collect(),
        }
    }

    fn reply(&self, model: &str, turn: &Turn) -> Value {
        json!({
            "id": fresh_id("v1_"), "object": "interaction", "model": model,
            "status": if turn.calls.is_empty() { "completed" } else { "requires_action" },
            "steps": write_turn(turn),
            "usage": {
                "total_input_tokens": turn.usage.input_tokens,
                "total_output_tokens": turn.usage.output_tokens,
                "total_tokens": turn.usage.total(),
            },
        })
    }

    fn read_reply(&self, body: &Value) -> Option<Turn> {
        let counts = &body["usage"];
        let mut usage = Usage::read(counts, "total_input_tokens", "total_output_tokens");
        usage += Usage::read(counts, "total_tool_use_tokens", "total_thought_tokens");
        Some(Turn {
            usage,
            ..read_turn(body["steps"].as_array()?)
        })
    }

    fn unfinished(&self, body: &Value) -> Option<Failure> {
        match body["status"].as_str()? {
            "completed" | "requires_action" => None,
            status => Some(Failure::CutOff(status.into())),
        }
    }

    fn stream(&self, model: &str, turn: &Turn) -> Vec<Event> {
        let whole = self.reply(model, turn);
        let begun = json!({"id": whole["id"], "model": model, "status": "in_progress"});
        let mut events = vec![json!({"event_type": "interaction.created", "interaction": begun})];
        for (index, step) in items(&whole["steps"]).enumerate() {
            let (start, deltas) = in_pieces(step);
            let deltas = (deltas.into_iter())
                .map(|delta| json!({"event_type": "step.delta", "index": index, "delta": delta}));
            events.push(json!({"event_type": "step.start", "index": index, "step": start}));
            events.extend(deltas);
            events.push(json!({"event_type": "step.stop", "index": index}));
        }
        events.push(json!({"event_type": "interaction.completed", "interaction": whole}));
        events.iter().map(event).collect()
    }

    fn ends_stream(&self, event: &Event) -> bool {
        event.name.as_deref() == Some("interaction.completed")
    }

    /// Its codes are words, where those of Gemini's other routes are numbers.
    fn error_body(&self, status: u16, message: &str) -> Value {
        let code = string(&Gemini.error_body(status, message)["error"]["status"]);
        json!({"error": {"code": code.to_lowercase(), "message": message}})
    }

    fn stream_error(&self, status: u16, message: &str) -> Event {
        let mut error = self.error_body(status, message);
        error["event_type"] = "error".into();
        event(&error)
    }
}

fn event(data: &Value) -> Event {
    Event::named(data["event_type"].as_str().unwrap_or_default(), data)
}

fn is_models(step: &Value) -> bool {
    matches!(
        step["type"].as_str(),
        Some("model_output" | "function_call" | "thought")
    )
}

fn spoken(kind: &str, text: &str) -> Value {
    json!({"type": kind, "content": [{"type": "text", "text": text}]})
}

fn write_turn(turn: &Turn) -> Vec<Value> {
    if let Some(original) = &turn.original {
        return items(original).cloned().collect();
    }
    let text = (turn.calls.is_empty() || !turn.text.is_empty())
        .then(|| spoken("model_output", &turn.text));
    let calls = (turn.calls.iter())
        .map(|it| json!({"type": "function_call", "id": it.id, "name": it.name, "arguments": it.object()}));
    text.into_iter().chain(calls).collect()
}

fn read_turn(steps: &[Value]) -> Turn {
    let of_type = |kind: &'static str| steps.iter().filter(move |step| step["type"] == kind);
    let calls = of_type("function_call").map(|call| ToolCall {
        id: string(&call["id"]),
        name: string(&call["name"]),
        arguments: call["arguments"].to_string(),
    });
    let text: String = of_type("model_output")
        .map(|it| text_of(&it["content"]))
        .collect();
    Turn {
        calls: calls.collect(),
        original: Some(steps.iter().filter(|it| is_models(it)).cloned().collect()),
        ..Turn::text(text)
    }
}

/// A step as a stream starts it, and the deltas that fill it.
fn in_pieces(step: &Value) -> (Value, Vec<Value>) {
    let (kind, member, whole, part, empty) = match step["type"].as_str() {
        Some("function_call") => (
            "arguments_delta",
            "arguments",
            step["arguments"].to_string(),
            "arguments",
            json!({}),
        ),
        Some("model_output") => (
            "text",
            "text",
            text_of(&step["content"]),
            "content",
            json!([]),
        ),
        _ => return (step.clone(), Vec::new()),
    };
    let mut start = step.clone();
    start[part] = empty;
    let deltas = pieces(&whole).map(|piece| json!({"type": kind, member: piece}));
    (start, deltas.collect())
}
