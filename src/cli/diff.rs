//! `diff`: how one response differs from another, or from a baseline.

use std::path::{Path, PathBuf};

use anstyle::AnsiColor;
use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::output::{self, GOOD, WARN, paint};
use super::{Exit, Outcome, offline};
use crate::drift::{Change, Contract, ToolKey};
use crate::shape::{MAX_PATHS, Rules, Shape, diff_lines, text};
use crate::yaml::Loader;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The old response, - for standard input, or a baseline file (.yaml)
    a: PathBuf,
    /// The new response, or - for standard input
    b: PathBuf,
    /// Apply this tool's settings, and allow what its file in baselines/ allows
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    breaking: bool,
    changes: Vec<Change>,
    diff: Vec<String>,
}

pub(crate) fn run(args: Args) -> Outcome {
    let report = compare(&args)?;
    if args.json {
        output::json(&report)?;
    } else {
        show(&report)?;
    }
    Ok(Exit::finding_if(report.breaking))
}

fn compare(args: &Args) -> Result<Report> {
    ensure!(
        args.a != Path::new("-") || args.a != args.b,
        "only one of the two can be standard input"
    );
    let is_baseline = args
        .a
        .extension()
        .is_some_and(|ending| ending == "yaml" || ending == "yml");
    let written = is_baseline.then(|| baseline(&args.a)).transpose()?;
    let (mut rules, mut allowed) = (Rules::default(), None);
    if let Some(tool) = args
        .tool
        .as_ref()
        .or(written.as_ref().map(|contract| &contract.tool))
    {
        let settings = offline::settings()?;
        rules = settings.for_tool(tool).rules();
        allowed = settings
            .contract(&ToolKey::new(tool, &settings.env))
            .cloned()
            .filter(|_| !is_baseline);
    }
    let response = |file: &Path| {
        let bytes = offline::read(file)?;
        let shape = Shape::under(rules.clone(), &bytes);
        ensure!(
            !shape.truncated(),
            "{} has more than the limit of {MAX_PATHS} paths",
            file.display()
        );
        let text = text::lines_of(&text::outlines(rules.clone(), &bytes));
        Ok((bytes, (shape, text)))
    };
    let (mut contract, old) = match written {
        Some(contract) => (contract, None),
        None => response(&args.a)
            .map(|(bytes, shape)| (Contract::of_response(rules.clone(), &bytes), Some(shape)))?,
    };
    let (bytes, new) = response(&args.b)?;
    contract.widen(allowed.into_iter().flat_map(|allowed| allowed.fields));
    let changes = contract.differences(rules, &bytes);
    let diff = old.map(|(shape, text)| [shape.diff(&new.0), diff_lines(&text, &new.1)].concat());
    let diff = diff.unwrap_or_default();
    Ok(Report {
        breaking: changes.iter().any(|change| change.breaking),
        changes,
        diff,
    })
}

fn baseline(file: &Path) -> Result<Contract> {
    let mut loader = Loader::new();
    let found = loader.list::<Contract>(file);
    match <[_; 1]>::try_from(loader.finish(found)?) {
        Ok([contract]) => Ok(contract.value),
        Err(all) => bail!(
            "{} holds {} baselines, and `diff` needs one",
            file.display(),
            all.len()
        ),
    }
}

fn show(report: &Report) -> std::io::Result<()> {
    if report.changes.is_empty() {
        let verdict = if report.diff.is_empty() {
            "no change"
        } else {
            "no change that matters to a caller"
        };
        output::say(paint(GOOD, verdict))?;
    }
    for change in &report.changes {
        let severity = if change.breaking {
            paint(WARN, "warning")
        } else {
            "info   ".into()
        };
        output::say(format_args!("{severity}  {change}"))?;
    }
    if !report.diff.is_empty() {
        output::say("")?;
    }
    report.diff.iter().try_for_each(|line| {
        let colour = if line.starts_with('-') {
            AnsiColor::Red
        } else {
            AnsiColor::Green
        };
        output::say(paint(colour.on_default(), line))
    })
}
