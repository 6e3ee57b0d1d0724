//! `incidents`: shows the open incidents in full, or the latest that were resolved.

use super::client::Remote;
use super::output::{self, say};
use super::{Exit, Outcome};
use crate::alert::{Alert, Wording};
use crate::api::tools::IncidentFilter;
use crate::incident::{Event, Severity};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this tool, or the incident with this id
    tool: Option<String>,
    /// Only this environment
    #[arg(long)]
    env: Option<String>,
    /// The latest resolved incidents instead
    #[arg(long)]
    resolved: bool,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(args: Args) -> Outcome {
    let Args {
        tool,
        env,
        resolved,
        json,
        remote,
    } = args;
    super::block_on(async {
        let filter = IncidentFilter { env, resolved };
        let mut incidents: Vec<Event> = remote.query(&["v1", "incidents"], &filter).await?;
        incidents.retain(|event| {
            tool.as_ref()
                .is_none_or(|it| *it == event.tool || *it == event.id)
        });
        if json {
            output::json(&incidents)?;
        } else if incidents.is_empty() {
            say(if resolved {
                "No resolved incidents."
            } else {
                "No open incidents."
            })?;
        } else {
            let dashboard = remote.url.origin().ascii_serialization() + remote.url.path();
            let each = incidents.iter().map(|event| in_full(event, &dashboard));
            say(Vec::from_iter(each).join("\n\n"))?;
        }
        let is_grave = |event: &Event| event.severity >= Severity::Warning;
        Ok(Exit::finding_if(
            !resolved && incidents.iter().any(is_grave),
        ))
    })
}

/// An event as its alert reads, in colour.
pub(crate) fn in_full(event: &Event, dashboard: &str) -> String {
    let wording = Wording::of_alert(&Alert::from(event.clone()), Some(dashboard));
    format!("{wording:#}")
}
