//! The command line: parsing, wiring and presentation only.

use std::process::ExitCode;

use clap::Parser;

/// Notices when an AI agent's tool quietly changes its responses.
#[derive(Parser)]
#[command(name = "shapewatch", version)]
struct Cli {}

pub fn main() -> ExitCode {
    Cli::parse();
    ExitCode::SUCCESS
}
