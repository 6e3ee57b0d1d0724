//! The daemon's CPU time for posted calls, each answered after its commit.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use shapewatch::shape::time::SECOND;
use shapewatch::wire::clock;

use crate::daemon::{Connection, Daemon, block_on, cpu_in};
use crate::measure::{Row, compare, cpu_of};
use crate::responses::{Response, SIZES, parse_to_values, recording, stock};

const CONNECTIONS: u32 = 64;
const POSTS_EACH: u32 = 600;

pub fn rows() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (size, shape) in SIZES.into_iter().zip([(1000, 600), (300, 200), (16, 200)]) {
        rows.push(batched(size, shape)?.at_most(1.0));
    }
    rows.push(single()?.at_most(2.0));
    Ok(rows)
}

fn batched((size, response): (&str, Response), (calls, batches): (u32, u32)) -> Result<Row> {
    let folder = tempfile::tempdir()?;
    let daemon = Daemon::start(folder.path())?;
    let batch = || {
        recording(calls, 1, (clock::now(), SECOND), |random, _| {
            response(random)
        })
    };
    let ours = || {
        let (batch, before) = (batch(), daemon.cpu()?);
        block_on(async {
            let mut connection = Connection::to(&daemon.address).await?;
            for _ in 0..batches {
                connection.post(&batch, true).await?;
            }
            Ok((daemon.cpu()? - before) / (calls * batches))
        })
    };
    let lines = batch();
    let parse = || {
        Ok(
            cpu_of(|| (0..batches / 4).for_each(|_| parse_to_values(&lines)))?
                / (calls * batches / 4),
        )
    };
    let what = format!("batched POST, {calls} responses of {size}");
    Ok(Row::ratio(
        what,
        "parsing to `Value`",
        compare(ours, parse)?,
    ))
}

fn single() -> Result<Row> {
    let folder = tempfile::tempdir()?;
    let daemon = Daemon::start(folder.path())?;
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?.to_string();
    let reads_only = axum::routing::post(async |_: bytes::Bytes| ());
    runtime.spawn(
        axum::serve(listener, axum::Router::new().route("/v1/calls", reads_only)).into_future(),
    );
    // This thread is the client, so the others are that server.
    let other_threads = || Ok(cpu_in("self")?.saturating_sub(cpu_in("thread-self")?));
    let comparison = compare(
        || crowd(&daemon.address, || daemon.cpu()),
        || crowd(&address, other_threads),
    )?;
    Ok(Row::ratio(
        format!("single POST, {CONNECTIONS} connections"),
        "an axum handler that only reads",
        comparison,
    ))
}

/// The server's CPU time for one request.
fn crowd(address: &str, cpu: impl Fn() -> Result<Duration>) -> Result<Duration> {
    let calls = recording(POSTS_EACH, 1, (clock::now(), SECOND), |random, _| {
        stock(random)
    });
    let before = cpu()?;
    block_on(try_join_all((0..CONNECTIONS).map(async |_| {
        let mut connection = Connection::to(address).await?;
        for call in calls.lines() {
            connection.post(call, false).await?;
        }
        Ok(())
    })))?;
    Ok((cpu()? - before) / (CONNECTIONS * POSTS_EACH))
}
