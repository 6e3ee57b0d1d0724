//! `ack`: says that someone is on an incident.

use super::client::{Person, Remote};
use super::{Exit, Outcome, output};
use crate::alert::Ack;
use crate::api::mutes::NewAck;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The tool, or its open incident's id
    #[arg(value_name = "TOOL")]
    incident: String,
    /// Needed only if the tool has open incidents in several environments
    #[arg(long)]
    env: Option<String>,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    person: Person,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(args: Args) -> Outcome {
    super::block_on(async {
        let request = NewAck {
            incident: args.incident,
            env: args.env,
            by: Some(args.person.by),
        };
        let ack: Ack = args.remote.post(&["v1", "acks"], &request).await?;
        match args.json {
            true => output::json(&ack)?,
            false => output::say(format_args!(
                "Acknowledged {} ({}) as {}. No reminders until it escalates or changes again.",
                ack.tool, ack.env, ack.by
            ))?,
        }
        Ok(Exit::Fine)
    })
}
