//! `probe run` runs the probes once, without a daemon. `probe suggest` drafts one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};

use super::client::Remote;
use super::output::{self, BAD, DIM, GOOD, WARN, paint, say};
use super::{Exit, Outcome};
use crate::baseline::Wanted;
use crate::cli::junit::{self, Case, Problem};
use crate::daemon::Config;
use crate::drift::{Contract, Settings, ToolKey};
use crate::incident::ProbeOutcome;
use crate::probe::{self, Effort, Probe, ProbeRun};
use crate::yaml::{Loader, is_yaml};

/// Keeps a large folder within a shell's usual limit on open files.
const AT_ONCE: usize = 32;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the probes in probes/ once, without a daemon
    Run {
        /// Only the probes with these names, for these tools, or in these YAML files or folders/
        names: Vec<String>,
        /// Print the results as JSON
        #[arg(long)]
        json: bool,
        /// Also write the results to this file as JUnit XML
        #[arg(long, value_name = "FILE")]
        junit: Option<PathBuf>,
    },
    /// Print a probe for the fields that a tool's baseline shows to be dependable
    Suggest {
        /// Its baseline is read from baselines/, else from the daemon
        tool: String,
        /// The environment [default: the daemon's]
        #[arg(long)]
        env: Option<String>,
        #[command(flatten)]
        remote: Remote,
    },
}

pub(crate) fn run(command: Command) -> Outcome {
    super::block_on(async {
        match command {
            Command::Run { names, json, junit } => run_once(&names, json, junit.as_deref()).await,
            Command::Suggest { tool, env, remote } => suggest(tool, env, &remote).await,
        }
    })
}

async fn run_once(names: &[String], json: bool, junit: Option<&Path>) -> Outcome {
    let mut loader = Loader::new();
    let settings = Config::detection_only("".as_ref(), &mut loader).settings([0; 32]);
    let (mut places, names): (Vec<_>, Vec<_>) = names
        .iter()
        .map(String::as_str)
        .partition(|name| is_place(name));
    if places.is_empty() {
        places.push("probes/");
    }
    let load = |place: &&str| probe::load(&mut loader, place.as_ref(), &settings.env);
    let probes: Vec<_> = places.iter().flat_map(load).collect();
    let probes = loader.finish(probes)?;
    ensure!(
        !probes.is_empty(),
        "there is no probe that is enabled in {}\n  \
         fix: write one there, or set the variable that an `enabled` names",
        places.join(" or ")
    );
    let probes = chosen(probes, &names, &settings)?;
    let runs = probes
        .iter()
        .map(|probe| probe.run(Effort::Usual, settings.contract(&probe.key)));
    let mut runs: Vec<_> = stream::iter(runs).buffer_unordered(AT_ONCE).collect().await;
    runs.sort_by(|a, b| a.status.name.cmp(&b.status.name));
    if let Some(file) = junit {
        junit::write(
            file,
            "shapewatch probes",
            &Vec::from_iter(runs.iter().map(case)),
        )?;
    }
    let passed = runs
        .iter()
        .filter(|run| run.status.outcome == ProbeOutcome::Passed)
        .count();
    if json {
        output::json(&runs)?;
    } else {
        runs.iter().try_for_each(show)?;
        say(format!("{passed} of {} passed", runs.len()))?;
    }
    Ok(Exit::finding_if(passed < runs.len()))
}

/// A folder needs its `/`, since a probe may well be named like one.
fn is_place(name: &str) -> bool {
    let is_folder = name.ends_with('/') && Path::new(name).is_dir();
    is_folder || is_yaml(name.as_ref())
}

fn chosen(
    mut probes: Vec<Arc<Probe>>,
    names: &[&str],
    settings: &Settings,
) -> Result<Vec<Arc<Probe>>> {
    let is_named = |probe: &Probe, name: &str| probe.name == name || *probe.key.tool == *name;
    for name in names {
        ensure!(
            probes.iter().any(|probe| is_named(probe, name)),
            "no probe or probed tool is named {name:?}\n  fix: use a `name` or `tool` from probes/"
        );
    }
    probes.retain(|probe| names.is_empty() || names.iter().any(|name| is_named(probe, name)));
    for probe in &probes {
        ensure!(
            !probe.needs_baseline() || settings.contract(&probe.key).is_some(),
            probe.origin.error(
                "expect.baseline",
                format!("baselines/ has no baseline for {}", probe.key),
                "run `shapewatch baseline export`"
            )
        );
    }
    Ok(probes)
}

fn case(run: &ProbeRun) -> Case {
    let problem = match run.status.outcome {
        ProbeOutcome::Passed => None,
        ProbeOutcome::Failed => Some(Problem::Failure),
        ProbeOutcome::Unreachable => Some(Problem::Error),
    };
    Case {
        name: run.status.name.clone(),
        class: run.tool.clone(),
        seconds: run.latency_ms.unwrap_or_default() / 1e3,
        problem: problem.map(|kind| (kind, run.status.failures.clone())),
    }
}

fn show(run: &ProbeRun) -> std::io::Result<()> {
    let outcome = run.status.outcome;
    let style = match outcome {
        ProbeOutcome::Passed => GOOD,
        ProbeOutcome::Failed => BAD,
        ProbeOutcome::Unreachable => WARN,
    };
    let mut notes = vec![run.tool.clone()];
    notes.extend((run.samples > 1).then(|| format!("{} calls", run.samples)));
    notes.extend(run.latency_ms.map(|millis| format!("{millis:.0} ms")));
    notes.extend(run.variants.keys().map(|name| format!("variant {name}")));
    let outcome = paint(style, format!("{:<11}", outcome.to_string()));
    say(format!(
        "{outcome} {}  {}",
        run.status.name,
        paint(DIM, notes.join(", "))
    ))?;
    let mut failures = run.status.failures.iter();
    failures.try_for_each(|why| say(format!("{:11} {why}", "")))
}

async fn suggest(tool: String, env: Option<String>, remote: &Remote) -> Outcome {
    let settings = super::offline::settings()?;
    let key = ToolKey::new(&tool, env.as_deref().unwrap_or(&settings.env));
    let contract = match settings.contract(&key) {
        Some(in_file) => Contract {
            env,
            ..in_file.clone()
        },
        None => {
            let mut learned = super::baseline::fetch(
                remote,
                &Wanted {
                    tool: Some(tool),
                    env,
                },
            )
            .await?;
            learned.sort_by_key(|contract| contract.env.is_some());
            learned.swap_remove(0)
        }
    };
    output::verbatim(probe::suggest(&contract)?)?;
    Ok(Exit::Fine)
}
