//! `replay`: the daemon's detection over a recording.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{self, DIM, GOOD, paint};
use super::{Exit, Outcome, offline};
use crate::alert::Wording;
use crate::clock;
use crate::drift::{Counter, Settings, ToolKey};
use crate::incident::{Event, Replay, Severity};
use crate::ingest::calls::{Reader, Report};

/// Small enough to stay in the processor's cache.
const PIECE_BYTES: usize = 256 << 10;
const LONGEST_CALL: usize = 256 << 20;
const BAD_LINES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Observations, oldest first, or - for standard input
    file: PathBuf,
    /// Hold every response to its tool's file in baselines/: one breach exits 1
    #[arg(long)]
    strict: bool,
    /// Print one event a line, as JSON
    #[arg(long)]
    json: bool,
}

struct Run {
    replay: Replay,
    counter: Counter,
    json: bool,
    progress: ProgressBar,
    worst: Option<Severity>,
}

pub fn run(args: Args) -> Outcome {
    let settings = Arc::new(Settings {
        strict: args.strict,
        ..offline::settings()?
    });
    let (replay, counter) = Replay::new(Arc::clone(&settings));
    let mut run = Run {
        replay,
        counter,
        json: args.json,
        progress: progress_bar(&args)?,
        worst: None,
    };
    let input = run.progress.wrap_read(offline::open(&args.file)?);
    let report = run.read(input, &args)?;
    run.replay.finish(&mut run.counter);
    run.progress.finish_and_clear();
    run.print_events()?;

    check_input(&report, &args)?;
    ensure!(
        !run.replay.is_out_of_order(),
        "the calls run from newest to oldest: reverse them, as `tac` does"
    );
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

impl Run {
    fn read(&mut self, mut input: impl Read, args: &Args) -> Result<Report> {
        let (mut reader, now) = (Reader::default(), clock::now());
        let (mut buffer, mut filled) = (vec![0; PIECE_BYTES], 0);
        // An unfinished call is tried again only once it has doubled, which keeps the cost linear.
        let mut try_at = 0;
        loop {
            let length = input
                .read(&mut buffer[filled..])
                .with_context(|| offline::cannot_read(&args.file))?;
            filled += length;
            if length > 0 && filled < try_at {
                continue;
            }
            let used = reader.read(
                &buffer[..filled],
                length == 0,
                &mut self.counter,
                now,
                |counter| self.replay.follow(counter),
            );
            self.print_events()?;
            if length == 0 {
                return Ok(reader.report);
            }
            buffer.copy_within(used..filled, 0);
            filled -= used;
            ensure!(
                filled < LONGEST_CALL,
                "one call is longer than the limit of {} MiB",
                LONGEST_CALL >> 20
            );
            try_at = if filled > 4096 { 2 * filled } else { 0 };
            buffer.resize(buffer.len().max(8 * filled.min(1 << 20)).max(2 * filled), 0);
        }
    }

    fn print_events(&mut self) -> io::Result<()> {
        for event in self.replay.take_events() {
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
        let verdict = if self.worst.is_none() {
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
    writeln!(io::stdout(), "{}", serde_json::to_string(event)?)
}

fn print_words(event: &Event) -> io::Result<()> {
    output::say(paint(DIM, format_args!("{} {}", event.at, event.event)))?;
    output::say(format_args!("{:#}\n", Wording::of(event)))
}

/// The good calls were judged, but a verdict on part of a recording is no clean result.
fn check_input(report: &Report, args: &Args) -> Result<()> {
    let file = args.file.display();
    let shown = report.rejected.iter().take(BAD_LINES_SHOWN);
    let lines: String = shown
        .map(|bad| format!("\n  {file}:{}: {}", bad.line, bad.error))
        .collect();
    match (report.accepted, report.all_rejected()) {
        (0, 0) => bail!("{file} holds no calls"),
        (_, 0) => Ok(()),
        (good, bad) => bail!("{bad} of {} calls could not be read{lines}", good + bad),
    }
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
