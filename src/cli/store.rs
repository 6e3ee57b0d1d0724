//! `backup` and `migrate`: copy a whole SQLite store.

use std::path::PathBuf;

use super::output::{count, say};
use super::serve::USUAL_DATA;
use super::{Exit, Outcome};
use crate::store::transfer;

#[derive(clap::Args)]
pub(crate) struct Source {
    /// The folder of the SQLite store
    #[arg(long, value_name = "DIR", default_value = USUAL_DATA)]
    data: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct Backup {
    /// A new folder for the copy
    #[arg(value_name = "DIR")]
    to: PathBuf,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
pub(crate) struct Migrate {
    /// A PostgreSQL database that has seen no calls
    #[arg(
        long,
        value_name = "URL",
        env = "SHAPEWATCH_DATABASE",
        hide_env_values = true
    )]
    database: String,
    #[command(flatten)]
    source: Source,
}

pub(crate) fn backup(args: Backup) -> Outcome {
    transfer::backup(&args.source.data, &args.to)?;
    let to = args.to.display();
    say(format_args!(
        "Copied the store. To restore it: shapewatch serve --data {to}"
    ))?;
    Ok(Exit::Fine)
}

pub(crate) fn migrate(args: Migrate) -> Outcome {
    let rows = count(transfer::import(&args.source.data, &args.database)?, "row");
    say(format_args!(
        "Copied {rows}. Start the daemons with the same --database."
    ))?;
    Ok(Exit::Fine)
}
