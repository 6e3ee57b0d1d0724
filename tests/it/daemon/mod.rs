//! The real daemon, through its port and its commands. `.ci/suites/postgres` runs these tests again
//! on PostgreSQL.

mod access;
mod commands;
mod connecting;
mod crashes;
mod fleet;
mod ingest;
mod judging;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
mod migration;
mod names;
mod privacy;
mod reload;
mod sqlite;
mod starting;
mod story;

use std::io::Write;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use shapewatch::shape::time::MINUTE;
use shapewatch::wire::clock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Daemon, Folder, Output, Receiver};

const TOOL: &str = "lookup_inventory";

/// A different record each time, since repeats of one response are weaker evidence.
fn record() -> Value {
    let quantity = fastrand::u32(1..400);
    json!({"sku": format!("A-{}", fastrand::u32(..)), "available": fastrand::bool(), "quantity": quantity})
}

fn wrapped() -> Value {
    json!({"data": record(), "warnings": []})
}

fn calls(count: usize, body: fn() -> Value) -> Vec<Value> {
    calls_of(TOOL, count, body)
}

fn calls_of(tool: &str, count: usize, body: fn() -> Value) -> Vec<Value> {
    (0..count)
        .map(|_| json!({"tool": tool, "body": body()}))
        .collect()
}

const HISTORY: u32 = 500;

/// Healthy calls, ten minutes apart and up to now.
fn history(tool: &str) -> Vec<Value> {
    let call =
        |ago: u32| json!({"tool": tool, "at": clock::now() - 10 * ago * MINUTE, "body": record()});
    (0..HISTORY).rev().map(call).collect()
}

fn lines(calls: &[Value]) -> String {
    calls.iter().map(|call| format!("{call}\n")).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

/// A request's status and its JSON reply.
async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (
        response.status().as_u16(),
        response.json().await.unwrap_or_default(),
    )
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

impl Daemon {
    fn upload(&self, body: impl Into<reqwest::Body>) -> RequestBuilder {
        self.request(Method::POST, "/v1/calls").body(body)
    }

    /// Announces a body of this length, and returns once the daemon waits for it.
    async fn begin_upload(&self, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://"))
            .await
            .unwrap();
        let head = format!(
            "POST /v1/calls HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\n\
             content-length: {length}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        stream
            .read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()])
            .await
            .unwrap();
        stream
    }

    async fn calls_seen(&self, tool: &str) -> u64 {
        self.get(&format!("/v1/tools/{tool}")).await["calls"]
            .as_u64()
            .unwrap()
    }

    /// The most that was ever resident, in bytes.
    #[cfg(target_os = "linux")]
    fn peak_memory(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()));
        let status = status.unwrap();
        let peak = status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        let peak = peak.unwrap().parse::<usize>().unwrap();
        println!("peak memory: {} MiB", peak >> 10);
        peak << 10
    }

    async fn assert_quiet(&self) {
        assert_eq!(self.get("/v1/incidents").await, json!([]));
    }

    async fn health(&self) -> u16 {
        answer(self.request(Method::GET, "/health")).await.0
    }

    async fn command(&self, args: &[&str]) -> Output {
        Folder::new()
            .run(&[args, &["--url", &self.url]].concat())
            .await
    }
}

impl Folder {
    /// Sends the daemon's alerts to a new receiver.
    async fn webhook(&self) -> Receiver {
        let hook = Receiver::start().await;
        self.write(
            "alerts/hook.yaml",
            format!("name: hook\nwebhook: {{url: '{}'}}", hook.url),
        );
        hook
    }
}

/// A probe for the record's fields, which `api` answers.
fn probe(api: &Receiver, when: &str) -> String {
    let fields = "{$.sku: string, $.available: bool, $.quantity: number}";
    format!(
        "name: contract\ntool: {TOOL}\n{when}\nhttp: {{url: '{}'}}\nexpect: {{fields: {fields}}}\n",
        api.url
    )
}

async fn api_answering(body: fn() -> Value) -> Receiver {
    let api = Receiver::start().await;
    api.answer(move |_| axum::Json(body()));
    api
}
