//! A session's own routes: `/healthz`, and AgentBreak's under `/_agentbreak/`.

use anyhow::Result;
use axum::Json;
use axum::response::IntoResponse;
use http::request::Parts;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::history::restated;
use super::score::AgentEnd;
use super::session::Session;
use crate::fault::Target;
use crate::proxy::Response;
use crate::store::runs::{CHAOS, RunArchive};

/// `None` if the request is not for one of these routes.
pub(crate) fn answer(session: &Session, head: &Parts) -> Option<Response> {
    let route = match head.uri.path() {
        "/healthz" => return Some(Json(json!({"status": "ok"})).into_response()),
        path => path.strip_prefix("/_agentbreak/")?,
    };
    let scorecard = |target| Ok(Some(session.scorecard(target, &AgentEnd::Unseen)));
    let found = match (&head.method, route) {
        (&Method::POST, "reset") => {
            session.injector.reset();
            session.recent.clear();
            Ok(Some(json!({"status": "reset"})))
        }
        (&Method::GET, "scorecard" | "llm-scorecard") => scorecard(Target::LlmChat),
        (&Method::GET, "mcp-scorecard") => scorecard(Target::McpTool),
        (&Method::GET, "rest-scorecard") => scorecard(Target::Rest),
        (&Method::GET, "overall-scorecard") => Ok(Some(json!(session.overall(&AgentEnd::Unseen)))),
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
        .map(|file| RunArchive::open(&file))
        .transpose()?;
    if route == "history" {
        let limit = query
            .split('&')
            .find_map(|it| it.strip_prefix("limit=")?.parse().ok());
        let runs = history
            .map(|it| it.list(CHAOS, limit.unwrap_or(20)))
            .transpose()?;
        return Ok(Some(
            json!({"runs": Vec::from_iter(runs.into_iter().flatten().map(restated))}),
        ));
    }
    let id = route
        .strip_prefix("history/")
        .and_then(|it| it.parse().ok());
    let run = history
        .zip(id)
        .map(|(history, id)| history.get(CHAOS, id))
        .transpose()?;
    Ok(run.flatten().map(|run| json!(restated(run))))
}
