//! `chaos serve` with no fault firing, against the 304 requests a second that AgentBreak's proxy
//! reached at best in a separate measurement. The clients and the upstream share the cores with it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use shapewatch::wire::llm::{Api, Turn};
use tokio::net::TcpListener;

use crate::daemon::{Connection, Daemon, block_on};
use crate::measure::{Row, median};

const AGENTBREAK_RATE: f64 = 304.0;
const CONNECTIONS: usize = 32;
const ROUND: Duration = Duration::from_secs(1);
/// It is matched against every call, and never fires.
const SCENARIOS: &str = "scenarios: [{name: never, target: llm_chat, fault: {kind: invalid_json}, \
    schedule: {mode: random, probability: 0}}]";

pub fn rows() -> Result<Vec<Row>> {
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let upstream = listener.local_addr()?;
        let reply = bytes::Bytes::from(Api::Chat.reply("m", &Turn::text("In stock.")).to_string());
        let provider = axum::Router::new().fallback(async move |_: bytes::Bytes| reply);
        tokio::spawn(async { axum::serve(listener, provider).await });
        let mut rows = Vec::new();
        for mode in ["proxy", "mock"] {
            let (rate, cpu) = measure(&format!(
                "llm: {{mode: {mode}, upstream_url: 'http://{upstream}'}}"
            ))
            .await?;
            let what = format!("`chaos serve` as a {mode}");
            rows.push(
                Row::figure(
                    format!("{what}: {rate:.0} requests a second, against AgentBreak's 304"),
                    rate / AGENTBREAK_RATE,
                    "×",
                )
                .at_least(100.0),
            );
            rows.push(Row::figure(
                format!("{what}: CPU for a request"),
                cpu.as_secs_f64() * 1e6,
                " µs",
            ));
        }
        Ok(rows)
    })
}

/// The median rate of five rounds, and the CPU time for one request.
async fn measure(application: &str) -> Result<(f64, Duration)> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("a.yaml"), application)?;
    std::fs::write(folder.path().join("s.yaml"), SCENARIOS)?;
    let command = [
        "chaos",
        "serve",
        "--config",
        "a.yaml",
        "--scenarios",
        "s.yaml",
    ];
    let proxy = Daemon::start_as(folder.path(), &command, "chaos proxy at http://")?;
    let (mut rates, mut total) = (Vec::new(), 0);
    for _ in 0..5 {
        let started = Instant::now();
        let clients = (0..CONNECTIONS).map(|_| chat(&proxy.address, started + ROUND));
        let sent: u32 = try_join_all(clients).await?.iter().sum();
        rates.push(f64::from(sent) / started.elapsed().as_secs_f64());
        total += sent;
    }
    let scorecard = Connection::to(&proxy.address)
        .await?
        .get("/_agentbreak/scorecard")
        .await?;
    let scorecard: Value = serde_json::from_str(&scorecard)?;
    ensure!(
        scorecard["upstream_successes"] == json!(total),
        "calls went unscored"
    );
    Ok((median(rates), proxy.cpu()? / total))
}

/// Sends requests that all differ, so that each is followed by itself. Returns how many.
async fn chat(address: &str, until: Instant) -> Result<u32> {
    let (mut connection, mut sent) = (Connection::to(address).await?, 0);
    while Instant::now() < until {
        let order = fastrand::u64(..);
        let body = format!(
            r#"{{"model":"m","messages":[{{"role":"user","content":"Where is order {order}?"}}]}}"#
        );
        connection
            .ask(
                "POST /v1/chat/completions",
                "content-type: application/json\r\n",
                &body,
            )
            .await?;
        sent += 1;
    }
    Ok(sent)
}
