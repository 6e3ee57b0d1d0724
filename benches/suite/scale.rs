//! A daemon with nothing to do, and one with a thousand wide tools and a week of their history.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use futures_util::future::try_join_all;
use shapewatch::shape::time::{SECOND, Timestamp, WEEK};
use shapewatch::wire::clock;

use crate::daemon::{Connection, Daemon, block_on};
use crate::measure::{Row, median};

const TOOLS: u32 = 1000;
const PAST_CALLS: u32 = 84;
const IDLE: Duration = Duration::from_secs(20);

pub fn idle() -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let daemon = Daemon::start(folder.path())?;
    let before = daemon.cpu()?;
    std::thread::sleep(IDLE);
    let share = (daemon.cpu()? - before).div_duration_f64(IDLE);
    Ok(vec![
        Row::figure("idle, resident", daemon.megabytes("VmRSS")?, " MB").at_most(15.0),
        Row::figure("idle, CPU", 100.0 * share, "% of a core"),
    ])
}

pub fn thousand_tools() -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let daemon = Daemon::start(folder.path())?;
    block_on(live_a_week(&daemon))?;
    let what = "1,000 tools of 200 paths with a week of history, most resident";
    let mut rows = vec![Row::figure(what, daemon.megabytes("VmHWM")?, " MB").at_most(150.0)];
    rows.extend(block_on(routes(&daemon))?);
    drop(daemon);

    let started = Instant::now();
    let daemon = Daemon::start(folder.path())?;
    block_on(async {
        Connection::to(&daemon.address)
            .await?
            .get("/v1/tools")
            .await
    })?;
    let seconds = started.elapsed().as_secs_f64();
    rows.push(
        Row::figure(
            "… from a start after SIGKILL to the list of tools",
            seconds,
            " s",
        )
        .at_most(2.0),
    );
    Ok(rows)
}

/// Backfills the week, then has four hooks report at once while ten tools drift.
async fn live_a_week(daemon: &Daemon) -> Result<()> {
    let mut connection = Connection::to(&daemon.address).await?;
    let (mut random, now) = (Rng::with_seed(1), clock::now());
    for ago in (1..=PAST_CALLS).rev() {
        let batch = calls(0..TOOLS, now - WEEK / PAST_CALLS * ago, 0, &mut random);
        connection.post(&batch, true).await?;
    }
    let hooks = (0..4).map(async |seed| {
        let (mut connection, mut random) =
            (Connection::to(&daemon.address).await?, Rng::with_seed(seed));
        for first in (0..TOOLS).step_by(50).cycle().take(60) {
            let batch = calls(first..first + 50, clock::now(), 10, &mut random);
            connection.post(&batch, true).await?;
            tokio::time::sleep(SECOND / 5).await;
        }
        Ok(())
    });
    try_join_all(hooks).await.map(drop)
}

/// One call of each tool. The first `drifting` tools have renamed a field.
fn calls(tools: std::ops::Range<u32>, at: Timestamp, drifting: u32, random: &mut Rng) -> String {
    let mut lines = String::new();
    for tool in tools {
        let parts = ('a'..='t').map(|name| {
            format!(
                r#""part_{name}":{}"#,
                part(tool < drifting && name == 'a', random)
            )
        });
        let (body, latency) = (Vec::from_iter(parts).join(","), random.u32(80..600));
        let _ = writeln!(
            lines,
            r#"{{"tool":"tool_{tool}","at":"{at}","latency_ms":{latency},"body":{{{body}}}}}"#
        );
    }
    lines
}

/// Ten paths.
fn part(is_renamed: bool, random: &mut Rng) -> String {
    let count = if is_renamed { "amount" } else { "count" };
    let state = ["paid", "shipped", "refunded"][random.usize(..3)];
    let note = if random.bool() {
        "null"
    } else {
        r#""left at the door""#
    };
    let (id, number, price, is_open) = (
        random.u64(..),
        random.u32(100..999),
        random.u32(1000..9000),
        random.bool(),
    );
    let time = Timestamp::from_secs(random.i64(1_783_000_000..1_784_000_000));
    format!(
        r#"{{"id":"{id:016x}","{count}":{number},"price":{price}.5,"open":{is_open},"state":"{state}","at":"{time}","note":{note},"sizes":[{number}]}}"#
    )
}

async fn routes(daemon: &Daemon) -> Result<Vec<Row>> {
    let mut connection = Connection::to(&daemon.address).await?;
    let open: serde_json::Value = serde_json::from_str(&connection.get("/v1/incidents").await?)?;
    let id = open[0]["id"]
        .as_str()
        .context("the drift was not noticed")?;
    let paths = "/ /incidents/{id} /tools?name=tool_1 /metrics /v1/status /v1/tools /v1/tools/tool_1 \
        /v1/incidents /v1/incidents/{id} /v1/baselines?tool=tool_1";
    let mut rows = Vec::new();
    for path in paths.split(' ') {
        let mut millis = Vec::new();
        for _ in 0..9 {
            millis.push(
                connection
                    .time(&path.replace("{id}", id))
                    .await?
                    .as_secs_f64()
                    * 1e3,
            );
        }
        rows.push(Row::figure(format!("… `GET {path}`"), median(millis), " ms").at_most(100.0));
    }
    Ok(rows)
}
