//! `alert test`: sends a sample through each sink and says what happened. It needs no daemon.

use anyhow::ensure;
use futures_util::future::join_all;
use serde::Serialize;

use super::output::{self, BAD, GOOD, paint};
use super::{Exit, Outcome};
use crate::alert::{self, Alert, Failure, Message, Route};
use crate::wire::clock;
use crate::yaml::Loader;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Send a sample alert through each sink in alerts/, whatever its filters
    Test {
        /// Only the sinks with these names
        names: Vec<String>,
        #[arg(long)]
        json: bool,
    },
}

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
    kind: &'a str,
    delivered: bool,
    error: Option<String>,
}

pub(crate) fn run(Command::Test { names, json }: Command) -> Outcome {
    let routes = chosen(&names)?;
    super::block_on(async {
        let reports = join_all(routes.iter().map(async |route| {
            let outcomes = join_all(route.lanes().iter().map(try_sink)).await;
            let causes = outcomes.into_iter().filter_map(|it| Some(it.err()?.cause));
            let error = causes.reduce(|all, cause| format!("{all}; {cause}"));
            Report {
                name: &route.name,
                kind: route.sink.kind(),
                delivered: error.is_none(),
                error,
            }
        }));
        let reports = reports.await;
        match json {
            true => output::json(&reports)?,
            false => output::table(["SINK", "KIND", "RESULT"], reports.iter().map(row))?,
        }
        Ok(Exit::finding_if(reports.iter().any(|one| !one.delivered)))
    })
}

fn chosen(names: &[String]) -> anyhow::Result<Vec<Route>> {
    let mut loader = Loader::new();
    let routes = alert::load(&mut loader, "alerts".as_ref());
    let mut routes = loader.finish(routes)?;
    let known: Vec<_> = routes.iter().map(|route| route.name.clone()).collect();
    ensure!(
        !known.is_empty(),
        "alerts/ has no sink that is switched on\n  \
         fix: define one there, or set the variable of an `optional` one"
    );
    for name in names {
        let choices = known.join(", ");
        ensure!(
            known.contains(name),
            "no sink is named {name:?}\n  fix: use one of {choices}"
        );
    }
    routes.retain(|route| names.is_empty() || names.contains(&route.name));
    Ok(routes)
}

/// A service that would keep the sample open gets its resolution too.
async fn try_sink(route: &Route) -> Result<(), Failure> {
    let count = if route.sink.habits().keeps_open { 2 } else { 1 };
    for alert in Alert::samples("test", clock::now()).into_iter().take(count) {
        let message = Message {
            alerts: vec![alert],
            at: clock::now(),
            dashboard: None,
        };
        route.sink.send(&message).await?;
    }
    Ok(())
}

fn row(report: &Report) -> [String; 3] {
    let result = match &report.error {
        Some(error) => format!("{} {error}", paint(BAD, "failed:")),
        None => paint(GOOD, "delivered"),
    };
    [report.name.into(), report.kind.into(), result]
}
