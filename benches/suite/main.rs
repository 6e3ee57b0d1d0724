//! Times each feature through the interface that users call, and prints one table.
//!
//! `cargo bench` runs every part, and `cargo bench -- replay proxy` only those.

mod chaos;
mod daemon;
mod measure;
mod month;
mod post;
mod probes;
mod proxy;
mod replay;
mod responses;
mod running;
mod scale;
mod shape;
mod tap;
mod trial;

use std::process::ExitCode;

use anyhow::Result;

use measure::Row;

type Part = fn() -> Result<Vec<Row>>;

const PARTS: &[(&str, Part)] = &[
    // First, while this process has allocated nothing else.
    ("month", month::rows),
    ("replay", replay::rows),
    ("recorded", replay::recorded),
    ("shape", shape::commands),
    ("genson", shape::beside_genson),
    ("threads", shape::threads),
    ("probes", probes::rows),
    ("post", post::rows),
    ("proxy", proxy::rows),
    ("tap", tap::rows),
    ("trial", trial::rows),
    ("chaos", chaos::rows),
    ("idle", scale::idle),
    ("scale", scale::thousand_tools),
];

fn main() -> ExitCode {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    if let Some(unknown) = wanted
        .iter()
        .find(|word| PARTS.iter().all(|(name, _)| name != word))
    {
        let names = Vec::from_iter(PARTS.iter().map(|(name, _)| *name)).join(", ");
        eprintln!("there is no part {unknown:?}: choose from {names}");
        return ExitCode::FAILURE;
    }
    println!("| what | measured | against | result | target |\n| --- | --- | --- | --- | --- |");
    let mut exit = ExitCode::SUCCESS;
    for (name, part) in PARTS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        match part() {
            Ok(rows) => rows.iter().for_each(|row| println!("{row}")),
            Err(error) => {
                eprintln!("{name} did not run: {error:#}");
                exit = ExitCode::FAILURE;
            }
        }
    }
    exit
}
