//! The LLM providers' wire formats, once each, for proxies, mocks and trials.
//!
//! Each format converts between its JSON and the plain types here, in both directions.

mod anthropic;
mod chat;
mod failure;
mod gemini;
mod interactions;
mod keys;
mod model;
mod provider;
mod request;
mod responses;
mod trouble;

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::wire::sse::Event;

pub use failure::Failure;
pub use keys::Rotation;
pub(crate) use keys::split_keys;
pub use model::Model;
pub use provider::Provider;
pub use request::Request;
pub(crate) use request::mask_authored;
pub use trouble::Trouble;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "LlmApi")]
pub enum Api {
    /// OpenAI's chat completions, which Groq, DeepSeek and most local servers also speak.
    Chat,
    /// OpenAI's Responses.
    Responses,
    Anthropic,
    Gemini,
    /// Google's Interactions.
    Interactions,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    pub system: String,
    pub tools: Vec<Tool>,
    pub messages: Vec<Message>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    Assistant(Turn),
    /// What the tool call with this id returned.
    Result {
        id: String,
        name: String,
        content: String,
    },
}

/// One reply of a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
    /// The turn as the provider wrote it. Providers refuse a history that lacks their
    /// signatures and reasoning, so this is what is sent back.
    pub original: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text as the model wrote it, so possibly malformed.
    pub arguments: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Turn {
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

impl ToolCall {
    /// For the formats in which arguments are an object.
    fn object(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_else(|_| json!({}))
    }
}

impl Usage {
    fn read(usage: &Value, input: &str, output: &str) -> Self {
        Self {
            input_tokens: usage[input].as_u64().unwrap_or(0),
            output_tokens: usage[output].as_u64().unwrap_or(0),
        }
    }

    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

trait Format {
    fn request(&self, model: &str, conversation: &Conversation) -> Value;
    fn read_request(&self, body: &Value) -> Conversation;
    fn reply(&self, model: &str, turn: &Turn) -> Value;
    fn read_reply(&self, body: &Value) -> Option<Turn>;
    /// Why a reply that came with a 200 is not the model's whole turn.
    fn unfinished(&self, body: &Value) -> Option<Failure>;
    fn stream(&self, model: &str, turn: &Turn) -> Vec<Event>;
    fn ends_stream(&self, event: &Event) -> bool;
    fn error_body(&self, status: u16, message: &str) -> Value;

    fn stream_error(&self, status: u16, message: &str) -> Event {
        Event::data(self.error_body(status, message))
    }
}

impl Api {
    fn format(self) -> &'static dyn Format {
        match self {
            Self::Chat => &chat::Chat,
            Self::Responses => &responses::Responses,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Gemini => &gemini::Gemini,
            Self::Interactions => &interactions::Interactions,
        }
    }

    /// The body that asks `model` for the conversation's next turn.
    pub fn request(self, model: &str, conversation: &Conversation) -> Value {
        let mut body = self.format().request(model, conversation);
        // Some providers refuse an empty list of tools or an empty system prompt.
        if let Some(members) = body.as_object_mut() {
            members.retain(|_, value| !(value.is_null() || value == "" || *value == json!([])));
        }
        body
    }

    /// Reads what it can of a request, and leaves out what is not text or a function call.
    pub fn read_request(self, body: &Value) -> Conversation {
        let mut conversation = self.format().read_request(body);
        let mut names = std::collections::HashMap::new();
        for message in &mut conversation.messages {
            match message {
                Message::Assistant(turn) => {
                    names.extend(turn.calls.iter().map(|it| (it.id.clone(), it.name.clone())));
                }
                Message::Result { id, name, .. } if name.is_empty() => {
                    *name = names.get(id).cloned().unwrap_or_default();
                }
                _ => {}
            }
        }
        conversation
    }

    pub fn reply(self, model: &str, turn: &Turn) -> Value {
        self.format().reply(model, turn)
    }

    /// `None` if the body is not this format's reply.
    pub fn read_reply(self, body: &Value) -> Option<Turn> {
        self.format().read_reply(body)
    }

    pub fn stream(self, model: &str, turn: &Turn) -> Vec<Event> {
        self.format().stream(model, turn)
    }

    /// Whether a client has the whole reply once it has this event.
    pub(crate) fn ends_stream(self, event: &Event) -> bool {
        self.format().ends_stream(event)
    }

    pub fn error_body(self, status: u16, message: &str) -> Value {
        self.format().error_body(status, message)
    }

    /// The event by which a stream fails after its 200.
    pub fn stream_error(self, status: u16, message: &str) -> Event {
        self.format().stream_error(status, message)
    }
}

/// Frameworks keep replies by their ids, so one with an earlier id would take that one's place.
fn fresh_id(prefix: &str) -> String {
    format!("{prefix}mock{:016x}", fastrand::u64(..))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Content is a string, or a list of parts of which some have text.
fn text_of(content: &Value) -> String {
    let parts = items(content).filter(|part| part["thought"] != true);
    let texts = parts.filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(texts).collect()
}

fn read_tool(declared: &Value, schema: &str) -> Tool {
    Tool {
        name: string(&declared["name"]),
        description: string(&declared["description"]),
        parameters: declared[schema].clone(),
    }
}

fn write_tool(tool: &Tool, schema: &str) -> Value {
    json!({"name": tool.name, "description": tool.description, schema: tool.parameters})
}

/// Cuts text at spaces into the pieces of a stream, a few dozen at most.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let (mut rest, least) = (text, text.len() / 32);
    std::iter::from_fn(move || {
        let space = rest.bytes().skip(least).position(|byte| byte == b' ');
        let (piece, tail) = rest.split_at(space.map_or(rest.len(), |at| least + at + 1));
        rest = tail;
        (!piece.is_empty()).then_some(piece)
    })
}

/// An event that is named after its `type`.
fn typed(data: Value) -> Event {
    Event::named(data["type"].as_str().unwrap_or_default(), &data)
}

/// Each message with those of the same batch of tool results, which must travel together.
fn batches(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    messages.chunk_by(|a, b| matches!((a, b), (Message::Result { .. }, Message::Result { .. })))
}
