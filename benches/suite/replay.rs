//! `replay`, the whole engine, against only parsing the same lines.

use std::process::Command;

use anyhow::{Result, ensure};
use shapewatch::shape::time::{HOUR, Timestamp, WEEK};

use crate::measure::{Comparison, Row, binary, compare, cpu_of, cpu_of_command};
use crate::responses::{SIZES, irregular, parse_to_values, recording, stock};

const END: Timestamp = Timestamp::from_secs(1_784_500_000);
const CALLS: u32 = 400_000;

pub fn rows() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for ((size, response), calls) in SIZES.into_iter().zip([CALLS, 60_000, 4000]) {
        let week = recording(calls, 1, (END, WEEK), |random, _| response(random));
        rows.push(row(&format!("`replay`, a week of {size} responses"), &week)?.at_most(0.5));
    }
    let wrapped = |random: &mut fastrand::Rng, call| match stock(random) {
        body if call > CALLS / 10 && random.bool() => format!(r#"{{"data":{body}}}"#),
        body => body,
    };
    let hour = |calls, tools| recording(calls, tools, (END, HOUR), |random, _| stock(random));
    rows.push(row(
        "… 100 B, one hour from an empty store",
        &hour(CALLS, 1),
    )?);
    rows.push(row(
        "… 100 B, 1,000 tools in random order, 2,000 calls each",
        &hour(2_000_000, 1000),
    )?);
    rows.push(row(
        "… 100 B, a week with an incident open",
        &recording(CALLS, 1, (END, WEEK), wrapped),
    )?);
    rows.push(row(
        "… 200 B, every fingerprint new",
        &recording(CALLS, 1, (END, WEEK), |random, _| irregular(random)),
    )?);
    Ok(rows)
}

/// Real responses: each `.jsonl` file in the folder `SHAPEWATCH_RESPONSES`, resampled into a week.
pub fn recorded() -> Result<Vec<Row>> {
    const BYTES: usize = 60_000_000;
    let Some(folder) = std::env::var_os("SHAPEWATCH_RESPONSES") else {
        eprintln!(
            "recorded: set SHAPEWATCH_RESPONSES to a folder of files with one response a line"
        );
        return Ok(Vec::new());
    };
    let mut ratios = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let file = entry?.path();
        if file.extension().is_some_and(|ending| ending == "jsonl") {
            let text = std::fs::read_to_string(file)?;
            let responses = Vec::from_iter(text.lines());
            let calls = u32::try_from(BYTES / (100 + text.len() / responses.len()))?;
            let week = recording(calls, 1, (END, WEEK), |random, _| {
                responses[random.usize(..responses.len())].into()
            });
            ratios.push(against_parsing(&week)?.ratio);
        }
    }
    ensure!(!ratios.is_empty(), "the folder has no .jsonl file");
    ratios.sort_by(f64::total_cmp);
    let places = [
        ("best", 0),
        ("median", ratios.len() / 2),
        ("worst", ratios.len() - 1),
    ];
    let row = |(name, place): (&str, usize)| {
        Row::figure(
            format!(
                "`replay` against parsing, {name} of {} recorded APIs",
                ratios.len()
            ),
            ratios[place],
            "×",
        )
        .at_most(0.5)
    };
    Ok(places.map(row).into())
}

fn row(what: &str, lines: &str) -> Result<Row> {
    Ok(Row::ratio(
        what,
        "parsing to `Value`",
        against_parsing(lines)?,
    ))
}

fn against_parsing(lines: &str) -> Result<Comparison> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("calls"), lines)?;
    let calls = u32::try_from(lines.lines().count())?;
    let mut replay = Command::new(binary());
    replay
        .args(["replay", "calls", "--json"])
        .current_dir(&folder);
    let ours = || Ok(cpu_of_command(&mut replay)? / calls);
    let parse = || parse_to_values(lines);
    compare(ours, || Ok(cpu_of(parse)? / calls))
}
