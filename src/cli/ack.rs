//! `ack`: says that someone is on an incident.

use super::client::{Person, Remote};
use super::{Exit, Outcome, output};
use crate::api::mutes::{Acked, NewAck};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The tool, a pattern with `*`, or the id of an open incident or its group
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
        let acked: Acked = args.remote.post(&["v1", "acks"], &request).await?;
        if args.json {
            output::json(&acked)?;
            return Ok(Exit::Fine);
        }
        for ack in [acked.first].into_iter().chain(acked.others) {
            output::say(format_args!(
                "Acknowledged {} ({}) as {}. No reminders until it escalates or changes again.",
                ack.tool, ack.env, ack.by
            ))?;
        }
        Ok(Exit::Fine)
    })
}
