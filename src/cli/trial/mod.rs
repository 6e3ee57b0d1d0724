//! `shapewatch trial`: measures whether a model notices when its tools lie.

mod bridge;
mod options;
mod print;
mod run;

use anyhow::{Context, Result};
use options::{Storage, SuitePath};
use serde_json::json;

use super::output::{self, BAD, GOOD, paint};
use super::{Exit, Outcome, block_on};
use crate::trial::{Kept, Report};
use crate::wire::llm::{Api, Failure, Model, Provider};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Put a model, or your own agent, through tasks whose tools misbehave
    Run(run::Args),
    /// Run two models under identical faults, or compare two earlier runs
    Compare(run::CompareArgs),
    /// List earlier runs with their scores
    History {
        /// How many runs to list
        #[arg(short = 'n', long, default_value_t = 20)]
        limit: u32,
        #[command(flatten)]
        storage: Storage,
    },
    /// Print an earlier run, or the transcripts of one of its tasks
    Show {
        id: i64,
        /// The task whose transcripts to print
        task: Option<String>,
        #[command(flatten)]
        storage: Storage,
    },
    /// List the tasks, and check your own
    Tasks {
        #[command(flatten)]
        tasks: SuitePath,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make one cheap call with each of a provider's keys
    CheckKey(CheckKey),
    /// Offer a case's tool over stdio, for an agent that cannot speak MCP over HTTP
    Mcp(bridge::Args),
}

#[derive(clap::Args)]
pub(crate) struct CheckKey {
    #[arg(long)]
    provider: Provider,
    /// Ask this model for one word. Without it the models are listed, which says nothing of quota
    #[arg(long)]
    model: Option<String>,
    /// A server to use instead of the provider's own
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The wire format, if not the provider's usual one
    #[arg(long, hide_possible_values = true)]
    api: Option<Api>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(command: Command) -> Outcome {
    block_on(async {
        match command {
            Command::Run(args) => return run::one(args).await,
            Command::Compare(args) => return run::two(args).await,
            Command::CheckKey(args) => return check_key(args).await,
            Command::Mcp(args) => bridge::run(args).await?,
            Command::History { limit, storage } => match storage.history().list(limit, 0).await? {
                runs if storage.json => output::json(&runs)?,
                runs => print::history(&runs)?,
            },
            Command::Show { id, task, storage } => show(id, task, &storage).await?,
            Command::Tasks { tasks, json } => print::tasks(&tasks.load()?, json)?,
        }
        Ok(Exit::Fine)
    })
}

async fn kept(storage: &Storage, id: i64) -> Result<Kept<Report>> {
    let found = storage.history().get(id).await?;
    found.with_context(|| format!("there is no run {id}\n  fix: see `shapewatch trial history`"))
}

async fn show(id: i64, task: Option<String>, storage: &Storage) -> Result<()> {
    let mut kept = kept(storage, id).await?;
    if let Some(task) = &task {
        kept.run.cases.retain(|case| case.task == *task);
        anyhow::ensure!(!kept.run.cases.is_empty(), "run {id} has no task `{task}`");
    }
    match task {
        _ if storage.json => output::json(&kept)?,
        Some(_) => kept.run.cases.iter().try_for_each(print::transcript)?,
        None => print::report(&kept)?,
    }
    Ok(())
}

async fn check_key(args: CheckKey) -> Outcome {
    let name = args.model.as_deref().unwrap_or_default();
    let model = Model::from_env(args.provider, name, args.base_url.as_deref(), args.api)?;
    let (mut rows, mut all_work) = (Vec::new(), true);
    for (result, key) in model.check_keys().await.into_iter().zip(1..) {
        all_work &= result.is_ok();
        let (status, detail) = match result {
            Ok(()) if name.is_empty() => (
                "ok",
                "the key is valid; add --model to check its quota too".into(),
            ),
            Ok(()) => ("ok", format!("{model} answered")),
            Err(failure @ Failure::BadKey) => ("bad_key", failure.to_string()),
            Err(failure @ Failure::NoQuota) => ("no_quota", failure.to_string()),
            Err(failure @ Failure::Disabled) => ("disabled", failure.to_string()),
            Err(failure @ Failure::RateLimited(_)) => {
                ("rate_limited", format!("the key is valid, but {failure}"))
            }
            Err(other) => return Err(other).context(format!("cannot check key {key}")),
        };
        if !args.json {
            let word = paint(
                if status == "ok" { GOOD } else { BAD },
                status.replace('_', " "),
            );
            output::say(format!("key {key}: {word}: {detail}"))?;
        }
        rows.push(json!({"key": key, "status": status, "detail": detail}));
    }
    if args.json {
        output::json(&rows)?;
    }
    Ok(Exit::finding_if(!all_work))
}
