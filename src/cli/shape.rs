//! `shape`: one response's paths, types and fingerprint.

use std::path::PathBuf;

use serde::Serialize;

use super::output::{self, DIM, WARN, paint};
use super::{Exit, Outcome, offline};
use crate::shape::{MAX_DEPTH, MAX_PATHS, Rules, Shape, text};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A raw response, or - for standard input
    file: PathBuf,
    /// Apply this tool's `ignore` and `maps` from shapewatch.yaml
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    fingerprint: &'a str,
    lines: &'a [String],
    /// The structure of its texts, which is no part of the fingerprint.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    text: &'a [String],
    truncated: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    let rules = match &args.tool {
        Some(tool) => offline::settings()?.for_tool(tool).rules(),
        None => Rules::default(),
    };
    let response = offline::read(&args.file)?;
    let text = text::lines_of(&text::outlines(rules.clone(), &response));
    let shape = Shape::under(rules, &response);
    let fingerprint = shape.fingerprint().to_hex();
    if args.json {
        output::json(&Report {
            fingerprint: &fingerprint,
            lines: shape.lines(),
            text: &text,
            truncated: shape.truncated(),
        })?;
        return Ok(Exit::Fine);
    }
    output::say(format_args!(
        "{shape}{}",
        paint(DIM, format_args!("fingerprint {fingerprint}"))
    ))?;
    if !text.is_empty() {
        output::say("")?;
        text.iter().try_for_each(output::say)?;
    }
    if shape.truncated() {
        output::say(paint(
            WARN,
            format_args!("truncated at the limit of {MAX_PATHS} paths or {MAX_DEPTH} levels"),
        ))?;
    }
    Ok(Exit::Fine)
}
