//! The route that erases tools.

use axum::extract::{Path, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Api, Json, Operation, Reply};
use crate::daemon::Daemon;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Forget {
    /// Defaults to every environment.
    pub env: Option<String>,
    /// Say what would be erased, and change nothing.
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Forgotten {
    pub tool: String,
    pub env: String,
    /// The incident that was open. No sink is told of its end.
    pub incident: Option<String>,
}

pub(crate) fn routes(api: Api) -> Api {
    let erase = "Erase a tool, or all that match a pattern with `*`";
    let erase = Operation::post("/v1/tools/{tool}/forget", erase);
    api.route(erase.body::<Forget>().reply::<Vec<Forgotten>>(), forget)
}

async fn forget(
    State(daemon): State<Daemon>,
    Path(tool): Path<String>,
    Json(Forget { env, dry_run }): Json<Forget>,
) -> Reply<Vec<Forgotten>> {
    let found = daemon.forget(&tool, env, dry_run).await?.into_iter();
    Ok(Json(Vec::from_iter(found.map(|(key, incident)| {
        Forgotten {
            tool: key.tool.to_string(),
            env: key.env.to_string(),
            incident,
        }
    }))))
}
