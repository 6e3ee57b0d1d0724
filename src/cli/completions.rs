//! `shapewatch completions`: a script for the shell, made from the flags' own definitions.

use std::io::Write;

use clap::CommandFactory;

use super::{Cli, Exit, Outcome};

#[derive(clap::Args)]
pub(crate) struct Args {
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args) -> Outcome {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "shapewatch", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Exit::Fine)
}
