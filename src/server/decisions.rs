//! The routes by which people accept a change, take that back, or retire its old side.

use axum::extract::{Path, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Api, ApiError, Daemon, Json, Operation, Reply};
use crate::drift::{Change, ToolKey};
use crate::incident::{Decided, DecisionError, Engine, Event};
use crate::shape;
use crate::time::Timestamp;

const LONGEST_NAME: usize = 200;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Accept {
    /// Defaults to the daemon's environment, else to the tool's only one.
    pub env: Option<String>,
    /// Who decides.
    pub by: Option<String>,
    /// Only the changes at these paths, instead of all.
    pub only: Vec<shape::Path>,
    /// Take back what was accepted.
    pub undo: bool,
    /// Say what would be accepted, and change nothing.
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retire {
    /// Defaults to the daemon's environment, else to the tool's only one.
    pub env: Option<String>,
    /// Who decides.
    pub by: Option<String>,
    /// Only the old side that this shape has, instead of all.
    pub fingerprint: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub tool: String,
    pub env: String,
    /// The changes that the decision covers.
    pub changes: Vec<Change>,
    /// The tool's incident, if one is still open.
    pub open: Option<Event>,
}

pub fn routes(api: Api) -> Api {
    let allow = "Allow the open incident's changes, old and new in any mix";
    let allow = Operation::post("/v1/tools/{tool}/accept", allow);
    let forbid = "Forbid the old side of the accepted changes";
    let forbid = Operation::post("/v1/tools/{tool}/retire", forbid);
    api.route(allow.body::<Accept>().reply::<Receipt>(), accept)
        .route(forbid.body::<Retire>().reply::<Receipt>(), retire)
}

async fn accept(
    State(daemon): State<Daemon>,
    Path(tool): Path<String>,
    Json(request): Json<Accept>,
) -> Reply<Receipt> {
    daemon.accept(&tool, request).await.map(Json)
}

async fn retire(
    State(daemon): State<Daemon>,
    Path(tool): Path<String>,
    Json(request): Json<Retire>,
) -> Reply<Receipt> {
    daemon.retire(&tool, request).await.map(Json)
}

/// The name to record for a request's `by`.
pub(super) fn decider(by: Option<String>) -> Result<String, ApiError> {
    let by = by.filter(|by| !by.is_empty()).unwrap_or("someone".into());
    if by.len() > LONGEST_NAME || by.contains(char::is_control) {
        let problem = format!("`by` must be one line of at most {LONGEST_NAME} bytes");
        return Err(ApiError::bad_request(problem));
    }
    Ok(by)
}

impl Daemon {
    pub async fn accept(&self, tool: &str, request: Accept) -> Result<Receipt, ApiError> {
        let Accept {
            env,
            by,
            only,
            undo,
            dry_run,
        } = request;
        let key = self.find_tool(tool, env.as_deref()).await?;
        let decision = move |engine: &mut Engine, key: &ToolKey, by: &str, now| match undo {
            true => engine.unaccept(key, &only, by, now, dry_run),
            false => engine.accept(key, &only, by, now, dry_run),
        };
        self.decide(key, by, decision).await
    }

    pub async fn retire(&self, tool: &str, request: Retire) -> Result<Receipt, ApiError> {
        let key = self.find_tool(tool, request.env.as_deref()).await?;
        self.decide(key, request.by, move |engine, key, by, now| {
            engine.retire(key, request.fingerprint.as_deref(), by, now)
        })
        .await
    }

    async fn decide(
        &self,
        key: ToolKey,
        by: Option<String>,
        decision: impl Fn(&mut Engine, &ToolKey, &str, Timestamp) -> Result<Decided, DecisionError>
        + Send
        + 'static,
    ) -> Result<Receipt, ApiError> {
        let by = decider(by)?;
        let receipt = self.change(move |engine, now| {
            let decided = decision(engine, &key, &by, now).map_err(ApiError::conflict)?;
            let receipt = Receipt {
                tool: key.tool.to_string(),
                env: key.env.to_string(),
                changes: decided.changes,
                open: engine.incident(&key, now),
            };
            Ok((receipt, decided.events))
        });
        Ok(receipt.await?)
    }
}
