//! A local stand-in for each provider, which refuses what that provider refuses.
//!
//! The rules read the raw JSON, so a mistake in an adapter cannot hide in the code that it shares
//! with the replies. `official.rs` has each provider's own SDK talk to these.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use shapewatch::wire::llm::{Api, Provider, Request, Turn, Usage};

use super::scripted;

pub const GOOD_KEY: &str = "key-that-works";
pub const BROKE_KEY: &str = "key-without-quota";
/// Always meets the rate limit.
pub const LIMITED_KEY: &str = "key-at-its-limit";
/// Stands for what a provider wants back with its own turn.
const SIGNATURE: &str = "c2lnbmVk";

#[derive(Clone)]
pub struct StandIn {
    pub url: String,
    pub provider: Provider,
    /// The key and the path of each request.
    pub requests: Arc<Mutex<Vec<(String, String)>>>,
}

impl StandIn {
    pub async fn start(provider: Provider) -> Self {
        let mut this = Self {
            url: String::new(),
            provider,
            requests: Arc::default(),
        };
        this.url =
            crate::support::serve(Router::new().fallback(answer).with_state(this.clone())).await;
        this
    }

    fn key<'a>(&self, headers: &'a HeaderMap) -> &'a str {
        let header = |name| headers.get(name).map(|it| it.to_str().unwrap());
        let bearer = header("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let key = match self.provider {
            Provider::Gemini => header("x-goog-api-key"),
            Provider::Anthropic => header("x-api-key").or(bearer),
            _ => bearer,
        };
        key.unwrap_or_default()
    }

    fn refuse(&self, status: u16, message: &str, extra: Value) -> Response {
        let api = match self.provider {
            Provider::Anthropic => Api::Anthropic,
            Provider::Gemini => Api::Gemini,
            _ => Api::Chat,
        };
        let mut body = api.error_body(status, message);
        for (name, value) in extra.as_object().into_iter().flatten() {
            body["error"][name] = value.clone();
        }
        (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
    }

    fn check_key(&self, key: &str, is_free: bool) -> Option<Response> {
        let none = Value::Null;
        Some(match (key, self.provider) {
            (GOOD_KEY, _) => return None,
            (BROKE_KEY | LIMITED_KEY, _) if is_free => return None,
            (BROKE_KEY, Provider::Deepseek) => self.refuse(402, "Insufficient Balance", none),
            (BROKE_KEY, Provider::Anthropic) => {
                self.refuse(400, "Your credit balance is too low", none)
            }
            (BROKE_KEY, Provider::Openai) => {
                self.refuse(429, "no quota", json!({"code": "insufficient_quota"}))
            }
            (LIMITED_KEY, Provider::Gemini) => self.refuse(
                429,
                "slow down",
                json!({"details": [{"retryDelay": "48s"}]}),
            ),
            (LIMITED_KEY, Provider::Deepseek) => self.refuse(429, "slow down", none),
            (LIMITED_KEY, _) => {
                ([("retry-after", "48")], self.refuse(429, "slow down", none)).into_response()
            }
            (_, Provider::Gemini) => self.refuse(
                400,
                "API key not valid",
                json!({"details": [{"reason": "API_KEY_INVALID"}]}),
            ),
            _ => self.refuse(401, &format!("Incorrect API key provided: {key}"), none),
        })
    }
}

async fn answer(
    State(this): State<StandIn>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (provider, key) = (this.provider, this.key(&headers));
    this.requests.lock().push((key.into(), uri.path().into()));
    let base = match provider {
        Provider::Openai | Provider::Anthropic => "/v1",
        Provider::Groq => "/openai/v1",
        // Its SDK asks for the stable version, and trials for the beta.
        Provider::Gemini if uri.path().starts_with("/v1/") => "/v1",
        Provider::Gemini => "/v1beta",
        Provider::Deepseek => "",
    };
    let endpoint = uri.path().strip_prefix(base).unwrap_or_default();
    let is_served = match provider {
        _ if endpoint == "/models" => true,
        Provider::Openai => matches!(endpoint, "/chat/completions" | "/responses"),
        Provider::Groq | Provider::Deepseek => endpoint == "/chat/completions",
        Provider::Anthropic => endpoint == "/messages",
        Provider::Gemini => endpoint.starts_with("/models/") || endpoint == "/interactions",
    };
    if !is_served {
        return this.refuse(404, "no such endpoint", Value::Null);
    }
    if provider == Provider::Anthropic && !headers.contains_key("anthropic-version") {
        return this.refuse(400, "anthropic-version is required", Value::Null);
    }
    if let Some(refusal) = this.check_key(key, endpoint == "/models") {
        return refusal;
    }
    let Some(request) = Request::recognise(uri.path(), &body) else {
        return Json(json!({"object": "list", "data": [], "models": [], "has_more": false}))
            .into_response();
    };
    let body: Value = serde_json::from_slice(&body).unwrap();
    if let Some(rule) = broken_rule(provider, request.api, &headers, &body) {
        return this.refuse(400, rule, Value::Null);
    }
    let mut turn = match &*request.model {
        "overloaded" => return this.refuse(529, "overloaded", Value::Null),
        "patchy" if body.to_string().contains("Lisbon") => {
            return this.refuse(400, "not today", Value::Null);
        }
        "clumsy" => return this.refuse(400, "bad call", json!({"code": "tool_use_failed"})),
        "stuck" if body.to_string().contains("Lisbon") => std::future::pending().await,
        model => match scripted::turn(model, &request.api.read_request(&body)) {
            Some(turn) => turn,
            None => return this.refuse(404, "no such model", Value::Null),
        },
    };
    turn.usage = Usage {
        input_tokens: 10,
        output_tokens: 3,
    };
    if !turn.calls.is_empty() {
        turn.original = Some(signed(provider, request.api, &turn));
    }
    request.respond(&turn)
}

/// The turn with the reasoning that its provider adds.
fn signed(provider: Provider, api: Api, turn: &Turn) -> Value {
    let mut written = api
        .read_reply(&api.reply("", turn))
        .unwrap()
        .original
        .unwrap();
    let first = match api {
        Api::Responses => json!({"type": "reasoning", "id": SIGNATURE, "summary": []}),
        _ => json!({"type": "thinking", "thinking": "Use the tool.", "signature": SIGNATURE}),
    };
    match api {
        Api::Responses | Api::Anthropic => written.as_array_mut().unwrap().insert(0, first),
        Api::Gemini => written["parts"][0]["thoughtSignature"] = SIGNATURE.into(),
        Api::Chat if provider == Provider::Deepseek => {
            written["reasoning_content"] = SIGNATURE.into()
        }
        Api::Chat | Api::Interactions => {}
    }
    written
}

fn list(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

/// The values at `pointer` in those items that have one.
fn each<'a>(items: impl Iterator<Item = &'a Value>, pointer: &str) -> Vec<&'a Value> {
    items.filter_map(|item| item.pointer(pointer)).collect()
}

fn of_type<'a>(
    items: impl Iterator<Item = &'a Value>,
    kind: &str,
) -> impl Iterator<Item = &'a Value> {
    items.filter(move |item| item["type"] == kind)
}

fn broken_rule(
    provider: Provider,
    api: Api,
    headers: &HeaderMap,
    body: &Value,
) -> Option<&'static str> {
    let declares = |pointer: &str| list(&body["tools"]).all(|tool| tool.pointer(pointer).is_some());
    let mut rules = vec![(body["tools"] != json!([]), "tools must not be empty")];
    let (calls, results, signatures) = match api {
        Api::Chat => {
            let messages = list(&body["messages"]);
            let calls = messages.clone().flat_map(|it| list(&it["tool_calls"]));
            let reasons = provider == Provider::Openai && body["model"] == "gpt-6";
            rules.extend([
                (
                    declares("/function/parameters"),
                    "a tool needs function.parameters",
                ),
                (
                    calls
                        .clone()
                        .all(|it| it["function"]["arguments"].is_string()),
                    "arguments is a string",
                ),
                (
                    !reasons || body["tools"].is_null(),
                    "this model takes tools only in Responses",
                ),
            ]);
            let signed = (provider == Provider::Deepseek)
                .then(|| each(messages.clone(), "/reasoning_content"));
            (each(calls, "/id"), each(messages, "/tool_call_id"), signed)
        }
        Api::Responses => {
            let input = list(&body["input"]);
            rules.push((
                declares("/name") && declares("/parameters"),
                "a tool needs name and parameters",
            ));
            let ids = |kind, pointer| each(of_type(input.clone(), kind), pointer);
            (
                ids("function_call", "/call_id"),
                ids("function_call_output", "/call_id"),
                Some(ids("reasoning", "/id")),
            )
        }
        Api::Anthropic => {
            let messages = list(&body["messages"]);
            let blocks = messages.clone().flat_map(|it| list(&it["content"]));
            let samples = ["temperature", "top_p", "top_k"]
                .iter()
                .any(|it| body.get(it).is_some());
            let take_turns = messages
                .zip(["user", "assistant"].iter().cycle())
                .all(|(it, role)| it["role"] == *role);
            rules.extend([
                (body["max_tokens"].is_u64(), "max_tokens is required"),
                (
                    !samples || headers["anthropic-version"] != "2026-10-21",
                    "sampling is not supported",
                ),
                (declares("/input_schema"), "a tool needs input_schema"),
                (take_turns, "user and assistant take turns"),
                (
                    of_type(blocks.clone(), "tool_use").all(|it| it["input"].is_object()),
                    "input is an object",
                ),
            ]);
            let calls = each(of_type(blocks.clone(), "tool_use"), "/id");
            (
                calls,
                each(blocks.clone(), "/tool_use_id"),
                Some(each(blocks, "/signature")),
            )
        }
        Api::Interactions => {
            let ids = |kind, pointer| each(of_type(list(&body["input"]), kind), pointer);
            rules.push((declares("/name"), "a tool needs a name"));
            (
                ids("function_call", "/id"),
                ids("function_result", "/call_id"),
                None,
            )
        }
        Api::Gemini => {
            let parts = list(&body["contents"]).flat_map(|it| list(&it["parts"]));
            let responses = each(parts.clone(), "/functionResponse");
            rules.extend([
                (
                    declares("/functionDeclarations/0/name"),
                    "a tool needs functionDeclarations",
                ),
                (
                    responses.iter().all(|it| it["response"].is_object()),
                    "response is an object",
                ),
            ]);
            let calls = each(parts.clone(), "/functionCall/name");
            (
                calls,
                each(responses.into_iter(), "/name"),
                Some(each(parts, "/thoughtSignature")),
            )
        }
    };
    let is_signed = signatures
        .is_none_or(|all| all.len() == calls.len() && all.iter().all(|it| *it == SIGNATURE));
    rules.push((calls == results, "each call needs its result"));
    rules.push((is_signed, "the model's turn must come back untouched"));
    rules
        .into_iter()
        .find(|(holds, _)| !holds)
        .map(|(_, rule)| rule)
}
