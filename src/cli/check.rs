//! `check`: reads every file as `serve` would, and reports all mistakes together.

use std::path::PathBuf;

use anyhow::ensure;
use serde_json::json;

use super::output::{self, GOOD, count, paint};
use super::{Exit, Outcome};
use crate::daemon;
use crate::yaml::{ConfigErrors, Loader};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Holds shapewatch.yaml, probes/, alerts/ and baselines/ [default: here]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    if let Some(folder) = &args.folder {
        ensure!(folder.is_dir(), "{} is no folder", folder.display());
    }
    let checked = daemon::check(&args.folder.unwrap_or_default(), Loader::new());
    let mistakes = checked
        .as_ref()
        .err()
        .and_then(|e| e.downcast_ref::<ConfigErrors>());
    if let Some(mistakes) = mistakes.filter(|_| args.json) {
        output::json(&json!({"errors": mistakes}))?;
    }
    let config = checked?;
    let (probes, sinks) = (config.probes.len(), config.alerts.len());
    let baselines = config.contracts.len();
    if args.json {
        output::json(
            &json!({"errors": [], "probes": probes, "sinks": sinks, "baselines": baselines}),
        )?;
    } else {
        output::say(format_args!(
            "{} Switched on: {}, {} and {}.",
            paint(GOOD, "No mistakes."),
            count(probes, "probe"),
            count(sinks, "alert sink"),
            count(baselines, "baseline"),
        ))?;
    }
    Ok(Exit::Fine)
}
