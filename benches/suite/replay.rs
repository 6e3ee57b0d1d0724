//! `replay`, the whole engine, against only parsing the same lines.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use shapewatch::time::{HOUR, Timestamp, WEEK};

use crate::measure::{Row, binary, compare, cpu_of, cpu_of_command};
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
    let usual =
        |tools, period: Duration| recording(CALLS, tools, (END, period), |random, _| stock(random));
    rows.push(row(
        "… 100 B, one hour from an empty store",
        &usual(1, HOUR),
    )?);
    rows.push(row(
        "… 100 B, that hour over 1,000 tools",
        &usual(1000, HOUR),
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

fn row(what: &str, lines: &str) -> Result<Row> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("calls"), lines)?;
    let calls = u32::try_from(lines.lines().count())?;
    let mut replay = Command::new(binary());
    replay
        .args(["replay", "calls", "--json"])
        .current_dir(&folder);
    let ours = || Ok(cpu_of_command(&mut replay)? / calls);
    let parse = || parse_to_values(lines);
    Ok(Row::ratio(
        what,
        "parsing to `Value`",
        compare(ours, || Ok(cpu_of(parse)? / calls))?,
    ))
}
