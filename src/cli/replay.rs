//! `replay`: the daemon's detection over a recording.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{self, DIM, GOOD, paint};
use super::{Exit, Outcome, offline};
use crate::alert::Wording;
use crate::drift::{Counter, Settings, ToolKey};
use crate::incident::{Event, Replay, Severity, Verdict};
use crate::ingest::Problem::NoTool;
use crate::ingest::recording::{self, Audience, Played};
use crate::ingest::statement::{Said, Statement};
use crate::probe::{Overheard, Watched};
use crate::proxy::play_har;
use crate::wire::clock;

const BAD_LINES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Observations (oldest first), a HAR file or OTLP JSON, gzipped or not; - for standard input
    file: PathBuf,
    /// The file holds this tool's bare responses, oldest first
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Hold every response to its tool's file in baselines/: one breach exits 1
    #[arg(long)]
    strict: bool,
    /// Print one event a line, as JSON
    #[arg(long)]
    json: bool,
}

struct Playback {
    replay: Replay,
    counter: Counter,
    json: bool,
    prints_events: bool,
    progress: ProgressBar,
    worst: Option<Severity>,
    /// By server and agent.
    servers: BTreeMap<(ToolKey, String), Overheard>,
    /// Whether any tool's shape went unjudged, as its spans held no results.
    is_blind: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    let settings = Arc::new(Settings {
        strict: args.strict,
        ..offline::settings()?
    });
    let run = play(&args, Arc::clone(&settings), true)?;
    let unbound = names(
        run.replay
            .tools()
            .filter(|key| args.strict && settings.contract(key).is_none()),
    );
    ensure!(
        unbound.is_empty(),
        "baselines/ has no file for {unbound}\n  fix: run `shapewatch baseline export`, and keep the files in git"
    );
    if !args.json {
        run.summarize()?;
    }
    Ok(Exit::finding_if(run.worst >= Some(Severity::Warning)))
}

/// Replays a recording for what it teaches.
pub(super) fn learn(file: PathBuf, tool: Option<String>) -> Result<Replay> {
    // Existing baselines would hide what the recording alone shows.
    let settings = Settings {
        contracts: Vec::new(),
        ..offline::settings()?
    };
    silently(file, tool, settings)
}

pub(super) fn silently(file: PathBuf, tool: Option<String>, settings: Settings) -> Result<Replay> {
    let args = Args {
        file,
        tool,
        strict: false,
        json: false,
    };
    Ok(play(&args, Arc::new(settings), false)?.replay)
}

fn play(args: &Args, settings: Arc<Settings>, prints_events: bool) -> Result<Playback> {
    let (replay, counter) = Replay::new(settings);
    let mut run = Playback {
        replay,
        counter,
        json: args.json,
        progress: progress_bar(args)?,
        prints_events,
        worst: None,
        servers: BTreeMap::new(),
        is_blind: false,
    };
    let input = run.progress.wrap_read(offline::open(&args.file)?);
    let played = offline::decode(input)
        .and_then(|text| {
            recording::play(text, args.tool.as_deref(), clock::now(), &mut run, play_har)
        })
        .with_context(|| offline::cannot_read(&args.file))?;
    run.replay.finish(&mut run.counter);
    run.progress.finish_and_clear();
    run.print_events()?;

    check_input(&played, args)?;
    run.is_blind = check_results(&played, run.replay.calls(), args)?;
    ensure!(
        !run.replay.is_out_of_order(),
        "the calls run from newest to oldest: reverse them, as `tac` does"
    );
    Ok(run)
}

impl Audience for Playback {
    fn counter(&mut self) -> (&mut Counter, impl FnMut(&mut Counter)) {
        (&mut self.counter, |counter| self.replay.follow(counter))
    }

    fn hear(&mut self, statement: Statement) {
        self.replay.catch_up(&mut self.counter);
        let (engine, now) = (self.replay.engine(), self.replay.now());
        let env = statement.env.as_ref().unwrap_or(&engine.settings().env);
        let key = ToolKey::new(&statement.tool, env);
        let verdicts = match statement.said {
            Said::Ending(notices) => vec![Verdict::overheard(key, "headers", notices, now)],
            Said::Declared(declared) => {
                let watched = Watched::beside(&key, &declared.prefix, engine);
                let agent = statement.agent.unwrap_or_default();
                let known = self.servers.entry((key.clone(), agent.clone()));
                (known.or_default()).take_in((&key, &agent), &declared, &watched, now)
            }
        };
        verdicts.into_iter().for_each(|it| self.replay.record(it));
    }

    fn caught_up(&mut self, may_wait: bool) -> Result<()> {
        if may_wait {
            self.replay.catch_up(&mut self.counter);
        }
        Ok(self.print_events()?)
    }
}

impl Playback {
    fn print_events(&mut self) -> io::Result<()> {
        let events = self.replay.take_events().into_iter();
        for event in events.filter(|_| self.prints_events) {
            self.worst = self.worst.max(Some(event.severity));
            self.progress.suspend(|| {
                if self.json {
                    print_json(&event)
                } else {
                    print_words(&event)
                }
            })?;
        }
        Ok(())
    }

    fn summarize(&self) -> io::Result<()> {
        let (calls, tools) = (self.replay.calls(), self.replay.tools().count());
        let learning = names(self.replay.learning());
        let verdict = if self.worst.is_none() && !self.is_blind {
            paint(GOOD, ": nothing changed")
        } else {
            String::new()
        };
        output::say(format_args!(
            "{calls} calls to {tools} tool{}{verdict}",
            if tools == 1 { "" } else { "s" }
        ))?;
        if !learning.is_empty() {
            output::say(paint(
                DIM,
                format_args!("too few responses to judge: {learning}"),
            ))?;
        }
        Ok(())
    }
}

fn print_json(event: &Event) -> io::Result<()> {
    output::verbatim(serde_json::to_string(event)? + "\n")
}

fn print_words(event: &Event) -> io::Result<()> {
    output::say(paint(DIM, format_args!("{} {}", event.at, event.event)))?;
    output::say(format_args!("{:#}\n", Wording::of(event)))
}

/// The good calls were judged, but a verdict on part of a recording is no clean result.
fn check_input(Played { report, unit, .. }: &Played, args: &Args) -> Result<()> {
    let file = args.file.display();
    let shown = report.rejected.iter().take(BAD_LINES_SHOWN);
    let unit = unit.map(|unit| format!(" {unit} ")).unwrap_or_default();
    let lines: String = shown
        .map(|bad| format!("\n  {file}:{unit}{}: {}", bad.line, bad.error))
        .collect();
    match (report.accepted, report.all_rejected()) {
        (0, 0) => bail!("{file} holds no calls"),
        (_, 0) => Ok(()),
        (0, _) if report.rejected[0].error == NoTool.to_string() => bail!(
            "{file} holds no observations: `tool` is missing\n  \
             fix: if these are one tool's bare responses, add --tool NAME"
        ),
        (good, bad) => bail!("{bad} of {} calls could not be read{lines}", good + bad),
    }
}

/// Says which tools' spans held no results, and returns whether any tool had none at all.
fn check_results(played: &Played, calls: u64, args: &Args) -> Result<bool> {
    const FIX: &str =
        "fix: have the instrumentation record tool results, as docs/opentelemetry.md says";
    let tools = &played.without_results;
    let empty: u64 = tools.values().map(|&(empty, _)| empty).sum();
    let blind = tools.iter().filter(|(_, (empty, all))| empty == all);
    let blind: Vec<_> = blind.map(|(tool, _)| &**tool).collect();
    ensure!(
        blind.is_empty() || (empty < calls && !args.strict),
        "the spans of {} hold no results, so their shapes were not judged\n  {FIX}",
        blind.join(", ")
    );
    for (tool, (empty, all)) in tools {
        writeln!(
            io::stderr(),
            "note: {empty} of {all} spans of {tool} held no result"
        )?;
    }
    Ok(!blind.is_empty())
}

fn names<'a>(tools: impl Iterator<Item = &'a ToolKey>) -> String {
    Vec::from_iter(tools.map(ToString::to_string)).join(", ")
}

/// It draws only on a terminal.
fn progress_bar(args: &Args) -> Result<ProgressBar> {
    let size = args
        .file
        .metadata()
        .ok()
        .filter(|file| file.is_file())
        .map(|file| file.len());
    let (bar, template) = match size {
        Some(size) => (
            ProgressBar::new(size),
            "{wide_bar} {bytes} of {total_bytes}, {eta} left",
        ),
        None => (ProgressBar::new_spinner(), "{spinner} {bytes} read"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}
