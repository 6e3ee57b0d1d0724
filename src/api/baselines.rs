//! The route that exports what the daemon has learned, as baselines.

use axum::extract::State;

use super::{Api, Json, Operation, Query, Reply};
use crate::baseline::Wanted;
use crate::daemon::Daemon;
use crate::drift::Contract;

pub(crate) fn routes(api: Api) -> Api {
    let export = Operation::get("/v1/baselines", "The baseline of each tool that has one");
    api.route(export.query::<Wanted>().reply::<Vec<Contract>>(), baselines)
}

async fn baselines(
    State(daemon): State<Daemon>,
    Query(wanted): Query<Wanted>,
) -> Reply<Vec<Contract>> {
    let learned = daemon.view(move |engine, _| wanted.learned(engine));
    Ok(Json(learned.await?))
}
