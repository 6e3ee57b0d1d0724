//! `chaos rehearse`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Deserializer, Value, json};

use super::project;
use crate::api::tools::Incident;
use crate::chaos::rehearse::{Rehearsal, to_rehearse};
use crate::cli::client::Remote;
use crate::cli::{Exit, Outcome, output};
use crate::fault::Schedule;
use crate::incident::Event;
use crate::yaml::read_text;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An incident's id, a tool with an open one, or a file with its events from `replay --json` or a webhook
    incident: String,
    /// Write the scenario to this file, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The tool's name where it is rehearsed, if that is another
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// The share of calls to change, from 0 to 1 [default: the incident's]
    #[arg(long)]
    share: Option<f64>,
    #[command(flatten)]
    remote: Remote,
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Outcome {
    ensure!(
        args.share.is_none_or(|it| (0.0..=1.0).contains(&it)),
        "--share is from 0 to 1, as in 0.5 for half of the calls"
    );
    let mut rehearsal = fetch(&args.remote, &args.incident).await?;
    for scenario in &mut rehearsal.scenarios {
        scenario.schedule = args.share.map_or(scenario.schedule, Schedule::random);
        scenario.matches.tool_name = args.tool.clone().or(scenario.matches.tool_name.take());
    }
    let text = match args.json {
        true => format!(
            "{:#}\n",
            json!({"version": 1, "scenarios": rehearsal.scenarios})
        ),
        false => rehearsal.yaml()?,
    };
    let Some(file) = &args.out else {
        output::say(text.trim_end())?;
        return Ok(Exit::Fine);
    };
    project::write(file, &text)?;
    output::say(format!(
        "wrote {0}\nNext: shapewatch chaos run --scenarios {0} -- YOUR AGENT'S COMMAND",
        file.display()
    ))?;
    Ok(Exit::Fine)
}

pub(crate) async fn fetch(remote: &Remote, incident: &str) -> Result<Rehearsal> {
    let is_file = Path::new(incident).is_file();
    let id = match is_file {
        true => None,
        false => open_incident_of(remote, incident).await?,
    };
    if id.is_none() && (is_file || incident.contains(['/', '.'])) {
        let events = read(incident.as_ref()).with_context(|| format!("cannot read {incident}"))?;
        let latest = events
            .last()
            .with_context(|| format!("{incident} holds no event"))?;
        ensure!(
            events.iter().all(|it| it.id == latest.id),
            "{incident} holds several incidents\n  fix: keep the events of one"
        );
        return Rehearsal::of(&to_rehearse(latest, &events));
    }
    let id = id.as_deref().unwrap_or(incident);
    let incident: Incident = remote.get(&["v1", "incidents", id]).await?;
    Rehearsal::of(&to_rehearse(&incident.latest, &incident.events))
}

/// The id of a tool's open incident. A daemon that is away is no error yet: a file may be meant.
async fn open_incident_of(remote: &Remote, tool: &str) -> Result<Option<String>> {
    let mut open: Vec<Event> = remote.get(&["v1", "incidents"]).await.unwrap_or_default();
    open.retain(|event| event.tool == tool);
    ensure!(
        open.len() <= 1,
        "{tool} has an open incident in several environments\n  \
         fix: give the id of one, from `shapewatch incidents`"
    );
    Ok(open.pop().map(|event| event.id))
}

/// Events one after another, or in a list.
fn read(file: &Path) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for value in Deserializer::from_str(&read_text(file)?).into_iter() {
        match value? {
            list @ Value::Array(_) => events.extend(serde_json::from_value::<Vec<_>>(list)?),
            event => events.push(serde_json::from_value(event)?),
        }
    }
    Ok(events)
}
