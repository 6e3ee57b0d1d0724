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
    let read = daemon.view(move |engine, _| {
        let away = engine
            .keys()
            .filter(|key| wanted.has(key) && engine.is_away(key));
        (wanted.learned(engine), Vec::from_iter(away.cloned()))
    });
    let (mut learned, away) = read.await?;
    for key in away {
        let (tool, env) = (Some(key.tool.to_string()), Some(key.env.to_string()));
        let one = daemon.view_of(key, |engine, _| Wanted { tool, env }.learned(engine));
        learned.extend(one.await?);
    }
    learned.sort_by(|a, b| a.tool.cmp(&b.tool));
    Ok(Json(learned))
}
