//! `shape` and `diff`, and counting on two threads.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use shapewatch::drift::{Counter, Settings};
use shapewatch::ingest::calls::count_all;
use shapewatch::shape::time::{MINUTE, Timestamp};

use crate::measure::{Row, binary, compare, cpu_of, cpu_of_command};
use crate::responses::{page, parse_to_values, recording, stock};

/// The sizes of a response, as numbers of orders.
const SIZES: [(&str, usize); 2] = [("650 KB", 2000), ("16 MB", 50_000)];

pub fn commands() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (size, orders) in SIZES {
        let (folder, response) = saved(orders)?;
        for (words, files) in [(&["shape", "file"][..], 1), (&["diff", "file", "file"], 2)] {
            let mut command = Command::new(binary());
            command.args(words).current_dir(&folder);
            let parse = || Ok(cpu_of(|| parse_to_values(&response))? * files);
            let comparison = compare(|| cpu_of_command(&mut command), parse)?;
            rows.push(Row::ratio(
                format!("`{}`, {size}", words[0]),
                "parsing to `Value`",
                comparison,
            ));
        }
    }
    Ok(rows)
}

pub fn beside_genson() -> Result<Vec<Row>> {
    let (folder, _) = saved(SIZES[1].1)?;
    let [mut ours, mut genson] = [binary(), "genson-rs".into()].map(Command::new);
    ours.args(["shape", "file"]).current_dir(&folder);
    genson.arg("file").current_dir(&folder);
    let genson =
        || cpu_of_command(&mut genson).context("install it with `cargo install genson-rs`");
    let comparison = compare(|| cpu_of_command(&mut ours), genson)?;
    Ok(vec![Row::ratio(
        format!("`shape`, {}", SIZES[1].0),
        "genson-rs",
        comparison,
    )])
}

fn saved(orders: usize) -> Result<(tempfile::TempDir, String)> {
    let (folder, response) = (tempfile::tempdir()?, page(&mut Rng::with_seed(1), orders));
    std::fs::write(folder.path().join("file"), &response)?;
    Ok((folder, response))
}

/// Wall time, since waiting for a lock costs no CPU. Both threads count the same tool.
pub fn threads() -> Result<Vec<Row>> {
    const CALLS: u32 = 1000;
    const BATCHES: u32 = 500;
    let (settings, now) = (
        Arc::new(Settings::default()),
        Timestamp::from_secs(1_784_500_000),
    );
    let batch = recording(CALLS, 1, (now, MINUTE), |random, _| stock(random));
    let ingest = || {
        let mut counter = Counter::new(Arc::clone(&settings));
        for _ in 0..BATCHES {
            count_all(batch.as_bytes(), &mut counter, now);
            std::hint::black_box(counter.take());
        }
    };
    let on = |threads: u32| -> Result<Duration> {
        let start = Instant::now();
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(ingest))));
        Ok(start.elapsed() / (threads * BATCHES * CALLS))
    };
    Ok(vec![
        Row::ratio(
            "time a call, in process on one thread",
            "two threads",
            compare(|| on(1), || on(2))?,
        )
        .at_least(1.7),
    ])
}
