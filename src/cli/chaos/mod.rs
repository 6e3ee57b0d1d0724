//! `shapewatch chaos`: faults for an agent under test, here or through a daemon.

mod experiments;
mod history;
mod project;
mod rehearse;
mod run;
mod show;
mod sweep;

use clap::Subcommand;

use super::{Outcome, block_on};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write starter files in .agentbreak/
    Init,
    /// Find the mistakes in those files
    Validate(project::Validate),
    /// List an MCP server's tools, resources and prompts into registry.json
    Inspect(project::Inspect),
    /// Run a command behind the faults, and score what it does about them
    Run(run::RunArgs),
    /// Run the faulty proxy until interrupted, then report
    Serve(run::Serve),
    /// Break each field of each tool in turn, to find those that a command silently depends on
    Sweep(sweep::Args),
    /// Turn an incident into a scenario with the same change at the same share
    Rehearse(rehearse::Args),
    /// List, show or compare earlier runs
    History(history::Args),
    /// Start an experiment on a daemon's proxies and hooks
    Start(experiments::Start),
    /// Inject drift through a daemon, and wait for the incident, the probe and the alert
    Drill(experiments::Start),
    /// End a daemon's experiment now
    Stop(experiments::Stop),
    /// List a daemon's experiments, or show one
    Status(experiments::Status),
}

pub(crate) fn run(command: Command) -> Outcome {
    block_on(async {
        match command {
            Command::Init => project::init(),
            Command::Validate(args) => project::validate(args).await,
            Command::Inspect(args) => project::inspect(args).await,
            Command::Run(args) => run::run(args).await,
            Command::Serve(args) => run::serve(args).await,
            Command::Sweep(args) => sweep::run(args).await,
            Command::Rehearse(args) => rehearse::run(args).await,
            Command::History(args) => history::run(args),
            Command::Start(args) => experiments::start(args).await,
            Command::Drill(args) => experiments::drill(args).await,
            Command::Stop(args) => experiments::stop(args).await,
            Command::Status(args) => experiments::status(args).await,
        }
    })
}
