//! A simulated month with 1,000 tools: memory and stored bytes must level off after a week.

use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use shapewatch::drift::{Counter, Observation, Reply, Settings};
use shapewatch::incident::Engine;
use shapewatch::shape::time::{HOUR, Timestamp};

use crate::daemon::megabytes_in;
use crate::measure::Row;
use crate::responses::stock;

const TOOLS: usize = 1000;
const CALLS_AN_HOUR: usize = 10;

pub fn rows() -> Result<Vec<Row>> {
    let settings = Arc::new(Settings::default());
    let (mut counter, mut engine) = (Counter::new(Arc::clone(&settings)), Engine::new(settings));
    let (mut random, mut now) = (Rng::with_seed(1), Timestamp::from_secs(1_784_000_000));
    let tools = Vec::from_iter((0..TOOLS).map(|tool| format!("tool_{tool}")));
    let mut rows = Vec::new();
    for day in 1..=30 {
        for _ in 0..24 {
            now = now + HOUR;
            for tool in tools.iter().flat_map(|tool| [tool; CALLS_AN_HOUR]) {
                let (body, latency_ms) = (stock(&mut random), Some(random.u32(80..600).into()));
                counter.count(
                    &Observation {
                        tool,
                        reply: Reply::Bytes(body.as_bytes()),
                        latency_ms,
                        ..Observation::default()
                    },
                    now,
                )?;
            }
            engine.apply(&counter.take());
            // A daemon judges every second, which gives every tool its turn within a minute.
            (0..60).for_each(|_| drop(engine.judge(now)));
        }
        if day % 10 == 0 {
            let stored: usize = engine
                .keys()
                .filter_map(|key| engine.snapshot(key))
                .map(|(history, record)| history.len() + record.len())
                .sum();
            rows.push(Row::figure(
                format!("1,000 tools on simulated day {day}, stored"),
                stored as f64 / 1e6,
                " MB",
            ));
            rows.push(Row::figure(
                "… resident",
                megabytes_in("self", "VmRSS")?,
                " MB",
            ));
        }
    }
    Ok(rows)
}
