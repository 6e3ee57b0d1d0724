//! A session's own routes: `/healthz`, and AgentBreak's under `/_agentbreak/`.

use std::collections::VecDeque;

use anyhow::Result;
use axum::Json;
use axum::response::IntoResponse;
use http::request::Parts;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::request::{Fingerprint, Request};
use super::score::Ending;
use super::session::Session;
use crate::fault::Target;
use crate::proxy::Response;
use crate::store::runs::{CHAOS, History};

const LLM_REQUESTS: usize = 20;
const MCP_REQUESTS: usize = 40;
/// A longer body is listed as null.
const LONGEST_BODY: usize = 1 << 20;

/// The latest requests. They are only ever in memory.
#[derive(Default)]
pub struct Recent {
    llm: Mutex<VecDeque<(Fingerprint, u64, Vec<u8>)>>,
    mcp: Mutex<VecDeque<(Request, u64)>>,
}

impl Recent {
    pub fn note(&self, request: &Request, count: u64, body: &[u8]) {
        match request.target {
            Target::LlmChat => {
                let body = if body.len() > LONGEST_BODY { &[] } else { body };
                keep(
                    &self.llm,
                    (request.fingerprint, count, body.into()),
                    LLM_REQUESTS,
                );
            }
            Target::McpTool => keep(&self.mcp, (request.clone(), count), MCP_REQUESTS),
            _ => {}
        }
    }

    fn llm(&self) -> Value {
        let entry = |(fingerprint, count, body): &(_, u64, Vec<u8>)| {
            let body: Value = serde_json::from_slice(body).unwrap_or_default();
            json!({"fingerprint": hex(fingerprint), "count": count, "body": body})
        };
        self.llm.lock().iter().map(entry).collect()
    }

    fn mcp(&self) -> Value {
        let entry = |(request, count): &(Request, u64)| {
            json!({
                "method": request.method,
                "path": request.route,
                "tool_name": request.is_call().then_some(&request.tool),
                "has_arguments": request.arguments.as_object().is_some_and(|it| !it.is_empty()),
                "fingerprint": hex(&request.fingerprint),
                "count": count,
            })
        };
        self.mcp.lock().iter().map(entry).collect()
    }
}

fn keep<T>(latest: &Mutex<VecDeque<T>>, entry: T, most: usize) {
    let mut latest = latest.lock();
    if latest.len() == most {
        latest.pop_front();
    }
    latest.push_back(entry);
}

fn hex(fingerprint: &Fingerprint) -> String {
    fingerprint
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// `None` if the request is not for one of these routes.
pub fn answer(session: &Session, head: &Parts) -> Option<Response> {
    let route = match head.uri.path() {
        "/healthz" => return Some(Json(json!({"status": "ok"})).into_response()),
        path => path.strip_prefix("/_agentbreak/")?,
    };
    let scorecard = |target| Ok(Some(session.scorecard(target, &Ending::Unseen)));
    let found = match (&head.method, route) {
        (&Method::POST, "reset") => {
            session.injector.reset();
            session.recent.llm.lock().clear();
            session.recent.mcp.lock().clear();
            Ok(Some(json!({"status": "reset"})))
        }
        (&Method::GET, "scorecard" | "llm-scorecard") => scorecard(Target::LlmChat),
        (&Method::GET, "mcp-scorecard") => scorecard(Target::McpTool),
        (&Method::GET, "rest-scorecard") => scorecard(Target::Rest),
        (&Method::GET, "overall-scorecard") => Ok(Some(json!(session.overall(&Ending::Unseen)))),
        (&Method::GET, "requests" | "llm-requests") => {
            Ok(Some(json!({"recent_requests": session.recent.llm()})))
        }
        (&Method::GET, "mcp-requests") => {
            Ok(Some(json!({"recent_requests": session.recent.mcp()})))
        }
        (&Method::GET, route) => history(session, route, head.uri.query().unwrap_or_default()),
        _ => Ok(None),
    };
    let refusal = |status, why: String| (status, Json(json!({"error": why}))).into_response();
    Some(match found {
        Ok(Some(value)) => Json(value).into_response(),
        Ok(None) => refusal(
            StatusCode::NOT_FOUND,
            "there is no such route or run".into(),
        ),
        Err(error) => refusal(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")),
    })
}

fn history(session: &Session, route: &str, query: &str) -> Result<Option<Value>> {
    let history = session
        .history()
        .map(|file| History::open(&file))
        .transpose()?;
    if route == "history" {
        let limit = query
            .split('&')
            .find_map(|it| it.strip_prefix("limit=")?.parse().ok());
        let runs = history
            .map(|it| it.list(CHAOS, limit.unwrap_or(20)))
            .transpose()?;
        return Ok(Some(json!({"runs": runs.unwrap_or_default()})));
    }
    let id = route
        .strip_prefix("history/")
        .and_then(|it| it.parse().ok());
    let run = history
        .zip(id)
        .map(|(history, id)| history.get(CHAOS, id))
        .transpose()?;
    Ok(run.flatten().map(|run| json!(run)))
}
