//! `chaos start`, `drill`, `stop` and `status`, which talk to a daemon.

use std::time::Duration;

use anyhow::Result;

use super::project::Scenarios;
use super::{rehearse, show};
use crate::api::chaos;
use crate::chaos::ExperimentView;
use crate::chaos::experiment::Order;
use crate::cli::client::{Person, Remote};
use crate::cli::{Exit, Outcome, output};
use crate::shape::time::SECOND;
use crate::wire::process::interruption;

const ROUTE: [&str; 3] = ["v1", "chaos", "experiments"];

#[derive(clap::Args)]
pub(crate) struct Start {
    /// An experiment in shapewatch.yaml, or a name for the one that the options describe
    name: Option<String>,
    #[command(flatten)]
    scenarios: Scenarios,
    /// Rehearse this incident, in place of a file of scenarios
    #[arg(long, value_name = "ID", conflicts_with = "scenarios")]
    incident: Option<String>,
    /// The environment to disturb [default: the only one that is open to chaos]
    #[arg(long)]
    env: Option<String>,
    /// How long it may last [default: 10m]
    #[arg(long = "for", visible_alias = "duration", value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    caller: Caller,
}

#[derive(clap::Args)]
struct Caller {
    #[command(flatten)]
    person: Person,
    #[command(flatten)]
    remote: Remote,
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Stop {
    /// The experiment [default: every one that is running]
    id: Option<String>,
    #[command(flatten)]
    caller: Caller,
}

#[derive(clap::Args)]
pub(crate) struct Status {
    id: Option<String>,
    #[command(flatten)]
    remote: Remote,
    #[arg(long)]
    json: bool,
}

impl Start {
    async fn send(&self, drill: bool) -> Result<ExperimentView> {
        let Caller { person, remote, .. } = &self.caller;
        let scenarios = match (&self.incident, &self.name, &self.scenarios.scenarios) {
            (Some(incident), ..) => rehearse::fetch(remote, incident).await?.scenarios,
            (None, Some(_), None) => Vec::new(),
            _ => self.scenarios.read()?,
        };
        let order = Order {
            name: self.name.clone(),
            env: self.env.clone(),
            duration: self.duration,
            seed: self.seed,
            by: Some(person.by.clone()),
            drill,
            scenarios,
            ..Order::default()
        };
        remote.post(&ROUTE, &order).await
    }
}

impl Caller {
    async fn stop(&self, id: &str) -> Result<ExperimentView> {
        let stop = chaos::Stop {
            by: Some(self.person.by.clone()),
        };
        self.remote
            .post(&[&ROUTE[..], &[id, "stop"]].concat(), &stop)
            .await
    }
}

async fn get(remote: &Remote, id: &str) -> Result<ExperimentView> {
    remote.get(&[&ROUTE[..], &[id]].concat()).await
}

fn state(view: &ExperimentView) -> String {
    match (&view.stopped_by, view.running) {
        (Some(by), _) => format!("stopped by {by}"),
        (None, true) => format!("running until {}", view.ends.floor(SECOND)),
        (None, false) => "ended".into(),
    }
}

fn headline(view: &ExperimentView) -> String {
    let kind = if view.is_drill { "Drill" } else { "Experiment" };
    format!(
        "{kind} {} ({}) in {}, seed {}: {}",
        view.id,
        view.name,
        view.env,
        view.seed,
        state(view)
    )
}

fn print(view: &ExperimentView, as_json: bool) -> std::io::Result<()> {
    if as_json {
        return output::json(view);
    }
    let results = view
        .drill
        .as_ref()
        .map_or_else(|| show::verdict(&view.scorecard, view.seed), show::drill);
    output::say(format!("{}\n{results}", headline(view)))
}

pub(crate) async fn start(args: Start) -> Outcome {
    let view = args.send(false).await?;
    match args.caller.json {
        true => output::json(&view)?,
        false => output::say(format!(
            "{}\nEnd it sooner with: shapewatch chaos stop {}",
            headline(&view),
            view.id
        ))?,
    }
    Ok(Exit::Fine)
}

/// Ends the drill as soon as everything has followed, or when interrupted.
pub(crate) async fn drill(args: Start) -> Outcome {
    let interrupted = interruption()?;
    let started = args.send(true).await?;
    tracing::info!("{}", headline(&started));
    let has_passed = |view: &ExperimentView| view.drill.as_ref().is_some_and(|it| it.passed);
    let waiting = async {
        loop {
            let view = get(&args.caller.remote, &started.id).await?;
            if has_passed(&view) || !view.running {
                return anyhow::Ok(());
            }
            tokio::time::sleep(SECOND / 2).await;
        }
    };
    let waited = tokio::select! { waited = waiting => waited, () = interrupted => Ok(()) };
    let view = args.caller.stop(&started.id).await;
    let view = waited.and(view)?;
    print(&view, args.caller.json)?;
    Ok(Exit::finding_if(!has_passed(&view)))
}

pub(crate) async fn stop(Stop { id, caller }: Stop) -> Outcome {
    if let Some(id) = id {
        print(&caller.stop(&id).await?, caller.json)?;
        return Ok(Exit::Fine);
    }
    let mut stopped = Vec::new();
    for view in caller
        .remote
        .get::<Vec<ExperimentView>>(&ROUTE)
        .await?
        .iter()
        .filter(|it| it.running)
    {
        stopped.push(caller.stop(&view.id).await?);
    }
    match (caller.json, stopped.is_empty()) {
        (true, _) => output::json(&stopped)?,
        (false, true) => output::say("No experiment is running.")?,
        (false, false) => stopped.iter().try_for_each(|it| print(it, false))?,
    }
    Ok(Exit::Fine)
}

pub(crate) async fn status(Status { id, remote, json }: Status) -> Outcome {
    if let Some(id) = id {
        print(&get(&remote, &id).await?, json)?;
        return Ok(Exit::Fine);
    }
    let views: Vec<ExperimentView> = remote.get(&ROUTE).await?;
    let row = |view: &ExperimentView| {
        let score = &view.scorecard.score;
        let result = match &view.drill {
            Some(drill) => format!(
                "drill {}",
                if drill.passed { "passed" } else { "not passed" }
            ),
            None => format!("{}  {}", show::outcome(score.run_outcome), score.basis()),
        };
        [
            view.id.clone(),
            view.name.clone(),
            view.env.clone(),
            view.started.floor(SECOND).to_string(),
            state(view),
            result,
        ]
    };
    match (json, views.is_empty()) {
        (true, _) => output::json(&views)?,
        (false, true) => output::say("No experiments yet.")?,
        (false, false) => output::table(
            ["ID", "NAME", "ENV", "STARTED", "STATE", "RESULT"],
            views.iter().map(row),
        )?,
    }
    Ok(Exit::Fine)
}
