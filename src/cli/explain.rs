//! `explain`: says why a tool alerted or did not, and what it would take.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::client::Remote;
use super::output::{self, BAD, BOLD, DIM, WARN, paint, say};
use super::{Exit, Outcome, offline, replay};
use crate::api::tools::Within;
use crate::drift::{Explanation, Level};
use crate::shape::Path;

#[derive(clap::Args)]
pub(crate) struct Args {
    tool: String,
    /// Only this path and what lies below it, with every symptom in full
    path: Option<Path>,
    /// Replay this recording (`-` for standard input) instead of asking the daemon
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// The recording holds the tool's bare responses
    #[arg(long, requires = "from")]
    bare: bool,
    /// The tool's environment
    #[arg(long)]
    env: Option<String>,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(args: Args) -> Outcome {
    let rows: Vec<Explanation> = match &args.from {
        Some(file) => from_recording(file.clone(), &args)?,
        None => {
            let within = Within {
                env: args.env.clone(),
                path: args.path.clone(),
            };
            let segments = ["v1", "tools", &args.tool, "explain"];
            super::block_on(args.remote.query(&segments, &within))?
        }
    };
    if let Some(path) = &args.path {
        let tool = &args.tool;
        ensure!(
            !rows.is_empty(),
            "{tool} has nothing at {path}\n  fix: run `shapewatch explain {tool}` for its paths"
        );
    }
    if args.json {
        output::json(&rows)?;
    } else {
        show(&rows, args.path.is_some())?;
    }
    Ok(Exit::finding_if(
        rows.iter().any(|row| row.verdict == Level::Warning),
    ))
}

fn from_recording(file: PathBuf, args: &Args) -> Result<Vec<Explanation>> {
    let bare = args.bare.then(|| args.tool.clone());
    let replay = replay::silently(file, bare, offline::settings()?)?;
    let engine = replay.engine();
    let env = args.env.as_ref().unwrap_or(&engine.settings().env);
    let named = Vec::from_iter(engine.keys().filter(|key| *key.tool == args.tool));
    let only = named
        .first()
        .filter(|_| named.len() == 1 && args.env.is_none());
    let Some(key) = named.iter().find(|key| *key.env == *env).or(only) else {
        let known = Vec::from_iter(engine.keys().take(20).map(ToString::to_string)).join(", ");
        bail!(
            "the recording has no calls of {} ({env}); it has {known}",
            args.tool
        );
    };
    Ok(engine
        .explain(key, &args.path.clone().unwrap_or_default())
        .unwrap_or_default())
}

fn show(rows: &[Explanation], in_full: bool) -> io::Result<()> {
    let mut watched = BTreeMap::<_, Vec<_>>::new();
    let mut heading = "";
    for row in rows {
        let (title, style) = match row.verdict {
            Level::Warning => ("Warning", BAD),
            Level::Info => ("Info", WARN),
            Level::Quiet if row.since.is_some() => ("Under suspicion", BOLD),
            Level::Quiet if in_full || row.path == Path::root() => ("Watched", BOLD),
            Level::Quiet => {
                let needed = row
                    .needed_in_a_row
                    .map(|count| format!("{} ({count})", row.symptom));
                watched.entry(&row.path).or_default().extend(needed);
                continue;
            }
        };
        if std::mem::replace(&mut heading, title) != title {
            say(paint(style, title))?;
        }
        say(format_args!(
            "  {}: {}\n    {}",
            row.path,
            row.symptom,
            paint(DIM, &row.reason)
        ))?;
    }
    if !watched.is_empty() {
        say(paint(
            BOLD,
            "Watched at each path, with the responses in a row that it would take",
        ))?;
    }
    watched
        .into_iter()
        .try_for_each(|(path, symptoms)| match &symptoms[..] {
            [] => say(format_args!(
                "  {path}: nothing yet; name this path to see why"
            )),
            _ => say(format_args!("  {path}: {}", symptoms.join(", "))),
        })
}
