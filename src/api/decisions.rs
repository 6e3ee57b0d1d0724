//! The routes by which people accept a change, take that back, or retire its old side.

use axum::extract::{Path, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Api, ApiError, Json, Operation, Reply};
use crate::daemon::Daemon;
use crate::drift::{Change, ToolKey};
use crate::incident::{Event, Pick};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Accept {
    /// Defaults to the daemon's environment, else to the tool's only one.
    pub env: Option<String>,
    /// Who decides.
    pub by: Option<String>,
    /// Only the changes at these paths, instead of all.
    #[schemars(with = "Vec<String>")]
    pub only: Vec<Pick>,
    /// Take back what was accepted.
    pub undo: bool,
    /// Say what would be accepted, and change nothing.
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retire {
    /// Defaults to the daemon's environment, else to the tool's only one.
    pub env: Option<String>,
    /// Who decides.
    pub by: Option<String>,
    /// Only the old side that this shape has, instead of all.
    pub fingerprint: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Receipt {
    pub tool: String,
    pub env: String,
    /// The changes that the decision covers.
    pub changes: Vec<Change>,
    /// The tool's incident, if one is still open.
    pub open: Option<Event>,
    /// The further tools that a pattern or a group stood for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Receipt>,
}

pub(crate) fn routes(api: Api) -> Api {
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
    request.apply(&daemon, &tool).await.map(Json)
}

async fn retire(
    State(daemon): State<Daemon>,
    Path(tool): Path<String>,
    Json(request): Json<Retire>,
) -> Reply<Receipt> {
    request.apply(&daemon, &tool).await.map(Json)
}

impl Accept {
    pub(crate) async fn apply(self, daemon: &Daemon, tool: &str) -> Result<Receipt, ApiError> {
        let keys = daemon.find_tools(tool, self.env.as_deref()).await?;
        let decided = daemon.decide(keys, self.by, move |engine, key, by, now| match self.undo {
            true => engine.unaccept(key, &self.only, by, now, self.dry_run),
            false => engine.accept(key, &self.only, by, now, self.dry_run),
        });
        Ok(Receipt::of(decided.await?))
    }
}

impl Retire {
    pub(crate) async fn apply(self, daemon: &Daemon, tool: &str) -> Result<Receipt, ApiError> {
        let key = daemon.find_tool(tool, self.env.as_deref()).await?;
        let decided = daemon.decide(vec![key], self.by, move |engine, key, by, now| {
            engine.retire(key, self.fingerprint.as_deref(), by, now)
        });
        Ok(Receipt::of(decided.await?))
    }
}

impl Receipt {
    fn of(outcomes: Vec<(ToolKey, Vec<Change>, Option<Event>)>) -> Self {
        let mut each = outcomes.into_iter().map(|(key, changes, open)| Self {
            tool: key.tool.to_string(),
            env: key.env.to_string(),
            changes,
            open,
            others: Vec::new(),
        });
        let first = each.next().expect("a decision about no tool is an error");
        Self {
            others: each.collect(),
            ..first
        }
    }
}
