//! `silence`: holds back some tools' alerts for a while, lists the silences, or lifts one.

use std::io;
use std::time::Duration;

use super::client::{Person, Remote};
use super::output::{self, WARN, paint};
use super::{Exit, Outcome};
use crate::alert::{Silence, clock_time};
use crate::api::mutes::{Alerting, Lift, NewSilence, Silenced};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A tool, or a pattern with `*`. Without one, the silences are listed
    tool: Option<String>,
    /// How long it lasts, as in 30m or 2d
    #[arg(long = "for", alias = "duration", default_value = "1h", value_parser = humantime::parse_duration)]
    #[arg(requires = "tool")]
    duration: Duration,
    /// Only this environment
    #[arg(long, requires = "tool")]
    env: Option<String>,
    /// Why, for the others on call
    #[arg(long, requires = "tool")]
    reason: Option<String>,
    /// End the silence with this tool, pattern or id now
    #[arg(long, requires = "tool", conflicts_with_all = ["duration", "reason"])]
    lift: bool,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    person: Person,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(mut args: Args) -> Outcome {
    super::block_on(async {
        match args.tool.take() {
            None => list(args).await?,
            Some(silence) if args.lift => lift(silence, args).await?,
            Some(tool) => add(tool, args).await?,
        }
        Ok(Exit::Fine)
    })
}

async fn list(args: Args) -> anyhow::Result<()> {
    let Alerting { mutes, .. } = args.remote.get(&["v1", "alerts"]).await?;
    Ok(match mutes.silences.as_slice() {
        silences if args.json => output::json(&silences),
        [] => output::say("Nothing is silenced."),
        silences => table(silences),
    }?)
}

async fn add(tool: String, args: Args) -> anyhow::Result<()> {
    let request = NewSilence {
        tool,
        env: args.env,
        duration: args.duration,
        reason: args.reason,
        by: Some(args.person.by),
    };
    let made: Silenced = args.remote.post(&["v1", "silences"], &request).await?;
    if args.json {
        return Ok(output::json(&made)?);
    }
    let (scope, until) = (made.silence.scope(), clock_time(made.silence.until));
    output::say(format_args!("Silenced {scope} until {until}."))?;
    if made.tools == 0 {
        output::say(paint(
            WARN,
            "It matches no tool so far: `shapewatch status` lists them.",
        ))?;
    }
    Ok(())
}

async fn lift(silence: String, args: Args) -> anyhow::Result<()> {
    let (env, by) = (args.env, Some(args.person.by));
    let request = Lift { silence, env, by };
    let lifted: Vec<Silence> = args
        .remote
        .post(&["v1", "silences", "lift"], &request)
        .await?;
    if args.json {
        return Ok(output::json(&lifted)?);
    }
    let mut scopes = lifted.iter().map(Silence::scope);
    Ok(scopes.try_for_each(|scope| output::say(format_args!("Lifted the silence on {scope}.")))?)
}

pub(crate) fn table(silences: &[Silence]) -> io::Result<()> {
    let row = |silence: &Silence| {
        let reason = silence.reason.clone().unwrap_or_default();
        [
            silence.scope(),
            clock_time(silence.until),
            silence.by.clone(),
            silence.id.clone(),
            reason,
        ]
    };
    output::table(
        ["SILENCED", "UNTIL", "BY", "ID", "REASON"],
        silences.iter().map(row),
    )
}
