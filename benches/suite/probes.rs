//! How late a daemon's probes start, when a thousand are due in the same instant.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;
use shapewatch::shape::time::{MINUTE, SECOND};
use shapewatch::wire::clock;
use tokio::net::TcpSocket;
use tokio::sync::mpsc;

use crate::daemon::Daemon;
use crate::measure::{Row, median};

const PROBES: usize = 1000;

pub fn rows() -> Result<Vec<Row>> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most.min(4096), most)?;
    let delays = tokio::runtime::Runtime::new()?.block_on(delays_of_one_tick())?;
    let millis = || delays.iter().map(|delay| delay.as_secs_f64() * 1e3);
    let what =
        |which| format!("1,000 probes due at the same minute: the {which} request arrives after");
    Ok(vec![
        Row::figure(what("median"), median(millis()), " ms"),
        Row::figure(what("last"), millis().fold(0.0, f64::max), " ms").at_most(1000.0),
    ])
}

async fn delays_of_one_tick() -> Result<Vec<Duration>> {
    let (arrived, mut arrivals) = mpsc::unbounded_channel();
    let answer = async move || {
        let _ = arrived.send(clock::now());
        r#"{"sku": "A-104", "quantity": 3}"#
    };
    // With the usual backlog, the API's dropped connections would count as the daemon's delay.
    let socket = TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let url = format!("http://{}", socket.local_addr()?);
    let listener = socket.listen(2 * PROBES as u32)?;
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });

    let probe = |n| {
        json!({
            "name": format!("p{n}"), "tool": format!("t{n}"), "schedule": "* * * * *",
            "http": {"url": url}, "expect": {"fields": {"$.quantity": "number"}},
        })
    };
    let folder = tempfile::tempdir()?;
    std::fs::create_dir(folder.path().join("probes"))?;
    let probes = json!(Vec::from_iter((0..PROBES).map(probe)));
    std::fs::write(folder.path().join("probes/all.yaml"), probes.to_string())?;

    // The runs at the daemon's start must be over before the tick.
    let tick = (clock::now() + 15 * SECOND).floor(MINUTE) + MINUTE;
    tokio::time::sleep((tick - 15 * SECOND).since(clock::now())).await;
    let _daemon = Daemon::start(folder.path())?;
    let mut delays = Vec::new();
    while delays.len() < PROBES {
        let arrival = tokio::time::timeout(30 * SECOND, arrivals.recv()).await;
        let arrival = arrival.ok().flatten().context("some probes did not run")?;
        delays.extend((arrival >= tick).then(|| arrival.since(tick)));
    }
    Ok(delays)
}
