//! Recognises a request to an LLM API, and answers it as its provider would.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Api, Turn};
use crate::wire::sse::Event;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub api: Api,
    pub model: String,
    pub stream: bool,
}

#[derive(Default, Deserialize)]
struct Fields {
    model: Option<String>,
    stream: Option<bool>,
    messages: Option<IgnoredAny>,
}

impl Request {
    pub fn recognise(path: &str, body: &[u8]) -> Option<Self> {
        if body.is_empty() {
            return None;
        }
        let (parent, last) = path.trim_end_matches('/').rsplit_once('/')?;
        if let Some((model, method @ ("generateContent" | "streamGenerateContent"))) =
            last.rsplit_once(':')
        {
            let (api, model, stream) = (Api::Gemini, model.into(), method.starts_with("stream"));
            return Some(Self { api, model, stream });
        }
        let api = match last {
            "completions" if parent.ends_with("/chat") => Api::Chat,
            "responses" => Api::Responses,
            "messages" => Api::Anthropic,
            "interactions" => Api::Interactions,
            _ => return None,
        };
        let fields: Fields = serde_json::from_slice(body).unwrap_or_default();
        // Plenty of other APIs have `/messages`, `/responses` and `/interactions`.
        let certain = api == Api::Chat || fields.model.is_some() || fields.messages.is_some();
        certain.then(|| Self {
            api,
            model: fields.model.unwrap_or_default(),
            stream: fields.stream == Some(true),
        })
    }

    /// The endpoint and the model. A stream has a shape of its own, so it is a tool of its own.
    pub fn tool_name(&self) -> String {
        let endpoint = match self.api {
            Api::Chat => "chat/completions",
            Api::Responses => "responses",
            Api::Anthropic => "messages",
            Api::Gemini => "generateContent",
            Api::Interactions => "interactions",
        };
        let model: String = self
            .model
            .chars()
            .filter(char::is_ascii_graphic)
            .take(100)
            .collect();
        let parts = [endpoint, &model, if self.stream { "(stream)" } else { "" }];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        parts.join(" ")
    }

    /// The turn as one document or as a stream, whichever was asked for.
    pub fn respond(&self, turn: &Turn) -> Response {
        if !self.stream {
            return Json(self.api.reply(&self.model, turn)).into_response();
        }
        let events = self.api.stream(&self.model, turn);
        let wire: Vec<_> = events
            .iter()
            .map(Event::encode)
            .map(Ok::<_, axum::Error>)
            .collect();
        let body = axum::body::Body::from_stream(futures_util::stream::iter(wire));
        ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
    }
}

/// Blanks what the model or the caller wrote in a reply. Its form changes with every prompt, and
/// is no part of the provider's contract.
pub(crate) fn mask_authored(reply: &mut Value) {
    const TEXTS: [&str; 13] = [
        "content",
        "text",
        "delta",
        "arguments",
        "partial_json",
        "thinking",
        "reasoning",
        "reasoning_content",
        "refusal",
        "instructions",
        "signature",
        "thoughtSignature",
        "obfuscation",
    ];
    const OBJECTS: [&str; 7] = [
        "arguments",
        "input",
        "args",
        "parameters",
        "schema",
        "metadata",
        "variables",
    ];
    match reply {
        Value::Array(items) => items.iter_mut().for_each(mask_authored),
        Value::Object(members) => {
            for (name, value) in members {
                match value {
                    Value::String(text) if TEXTS.contains(&&**name) => *text = "…".into(),
                    Value::Object(members) if OBJECTS.contains(&&**name) => members.clear(),
                    _ => mask_authored(value),
                }
            }
        }
        _ => {}
    }
}
