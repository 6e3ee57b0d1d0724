//! The command line: parsing, wiring and presentation only.
//!
//! Each command is a module with an `Args` and a `run(Args) -> Outcome`.

pub(crate) mod client;
pub(crate) mod output;
pub(crate) mod tap;

mod ack;
mod alert;
mod baseline;
mod chaos;
mod check;
mod completions;
mod decide;
mod demo;
mod diff;
mod explain;
mod forget;
mod incidents;
mod init;
mod junit;
mod offline;
mod probe;
mod process;
mod replay;
mod schema;
mod serve;
mod shape;
mod silence;
mod status;
mod store;
mod trial;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use process::{Exit, Outcome, block_on, start_logging, start_logging_at};

/// Notices when an AI agent's tool quietly changes its responses.
#[derive(Parser)]
#[command(name = "shapewatch", version)]
#[command(after_help = "Exit status: 0 fine, 1 a finding (warning or worse), 2 an error.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a response's paths, types and fingerprint
    Shape(shape::Args),
    /// Say how one response's shape differs from another's
    Diff(diff::Args),
    /// Run detection over recorded calls, with no daemon
    Replay(replay::Args),
    /// Watch a tool drift and the alerts follow, in a few seconds
    Demo(demo::Args),
    /// Write example files: settings, a probe, alert sinks and a baseline
    Init(init::Args),
    /// Find the mistakes in those files
    Check(check::Args),
    /// Run the daemon
    Serve(serve::Args),
    /// Show every tool's state, or one tool in detail
    Status(status::Args),
    /// Show the open incidents
    Incidents(incidents::Args),
    /// Say why a tool alerted or did not, and what it would take
    Explain(explain::Args),
    /// Allow an incident's changes, old and new in any mix
    Accept(decide::Accept),
    /// Forbid the old side of accepted changes, so that its return alerts
    Retire(decide::Retire),
    /// Erase all that is known of a tool
    Forget(forget::Args),
    /// Run a stdio MCP server and watch what its tools answer
    Tap(tap::Args),
    /// Inject faults, and see what an agent does about them
    #[command(subcommand, version)]
    Chaos(Box<chaos::Command>),
    /// Run or draft contract probes
    #[command(subcommand)]
    Probe(probe::Command),
    /// Keep what is normal for each tool in baselines/
    #[command(subcommand)]
    Baseline(baseline::Command),
    /// Say that you are on an incident, which stops its reminders
    Ack(ack::Args),
    /// Hold back some tools' alerts for a while, or list the silences
    Silence(silence::Args),
    /// Try the sinks in alerts/
    #[command(subcommand)]
    Alert(alert::Command),
    /// Copy the SQLite store, while a daemon uses it or not
    Backup(store::Backup),
    /// Copy the SQLite store into PostgreSQL
    Migrate(store::Migrate),
    /// Print the OpenAPI document of the daemon's routes
    Openapi,
    /// Measure whether a model notices when its tools lie
    #[command(subcommand)]
    Trial(Box<trial::Command>),
    /// Write JSON Schemas of the YAML files, for editors
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Self::Shape(args) => shape::run(args),
            Self::Diff(args) => diff::run(args),
            Self::Replay(args) => replay::run(args),
            Self::Demo(args) => demo::run(args),
            Self::Init(args) => init::run(args),
            Self::Check(args) => check::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Status(args) => status::run(args),
            Self::Incidents(args) => incidents::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Accept(args) => decide::accept(args),
            Self::Retire(args) => decide::retire(args),
            Self::Forget(args) => forget::run(args),
            Self::Chaos(command) => chaos::run(*command),
            Self::Tap(args) => tap::run(args),
            Self::Probe(command) => probe::run(command),
            Self::Baseline(command) => baseline::run(command),
            Self::Ack(args) => ack::run(args),
            Self::Silence(args) => silence::run(args),
            Self::Alert(command) => alert::run(command),
            Self::Backup(args) => store::backup(args),
            Self::Migrate(args) => store::migrate(args),
            Self::Openapi => serve::openapi(),
            Self::Trial(command) => trial::run(*command),
            Self::Schema(args) => schema::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}

pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let style = output::BAD;
            let _ = writeln!(anstream::stderr(), "{style}error:{style:#} {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Looks only at the error itself: a broken connection among its causes is a real failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe)
}
