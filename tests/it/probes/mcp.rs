//! MCP servers that misbehave in ways that the official SDKs cannot be made to.

use std::borrow::Cow;

use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use http::StatusCode;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use shapewatch::incident::ProbeOutcome::{Failed, Unreachable};
use shapewatch::ingest::mcp::CallResult;
use shapewatch::wire::mcp::{Message, lines};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{load, run};
use crate::support::{Folder, Received, Receiver, rounds, wait_until};

const PROBE: &str = "mcp: {url: ${URL}, call: t}\nexpect: {fields: {$.n: number}}";

/// A legacy server with sessions, whose tools come on two pages.
pub fn legacy(request: &Received, tool: Value, result: Value) -> Response {
    let message = serde_json::from_slice(&request.body).unwrap_or(Value::Null);
    let result = match (message["method"].as_str(), message["params"].get("cursor")) {
        (Some("server/discover"), _) => return StatusCode::BAD_REQUEST.into_response(),
        (Some("initialize"), _) => json!({"protocolVersion": "2025-06-18"}),
        (Some("tools/list"), None) => json!({"tools": [], "nextCursor": ""}),
        (Some("tools/list"), Some(_)) => json!({"tools": [tool]}),
        (Some("tools/call"), _) => result,
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let reply = axum::Json(Message::reply(&message["id"], &result));
    ([("mcp-session-id", "s")], reply).into_response()
}

#[tokio::test]
async fn a_result_must_be_output_and_fit_the_tools_own_schema() {
    let server = Receiver::start().await;
    let probe = load(PROBE, &server.url);
    let cases = [
        (
            json!({"structuredContent": {"n": 1.5}}),
            "$.n: expected integer by the tool's outputSchema, found number",
        ),
        (
            json!({"content": [{"type": "text", "text": "{\"n\": 1}"}]}),
            "structuredContent: expected by the tool's outputSchema, but it is missing",
        ),
        (
            json!({"isError": true, "content": []}),
            "the tool answered with isError",
        ),
        (
            json!({"resultType": "input_required"}),
            "the result holds no output of the tool",
        ),
    ];
    for (result, failure) in cases {
        let tool = json!({"name": "t", "outputSchema": {"properties": {"n": {"type": "integer"}}}});
        server.answer(move |request| legacy(request, tool.clone(), result.clone()));
        let status = run(&probe).await.status;
        assert_eq!(
            (status.outcome, status.failures),
            (Failed, vec![failure.into()])
        );
    }
    let requests = server.requests();
    let asks_era = |r: &&Received| r.header("mcp-method") == "server/discover";
    assert_eq!(requests.iter().filter(asks_era).count(), 1);
    let last = requests.last().unwrap();
    let standing = ["mcp-session-id", "mcp-protocol-version"].map(|name| last.header(name));
    assert_eq!(
        (last.method.as_str(), standing),
        ("DELETE", ["s", "2025-06-18"])
    );
}

#[tokio::test]
async fn an_expired_session_is_reopened_and_a_cut_stream_is_resumed() {
    let server = Receiver::start().await;
    let (mut has_expired, mut call) = (false, Value::Null);
    server.answer(move |request| {
        let stream =
            |events: String| ([("content-type", "text/event-stream")], events).into_response();
        if request.header("last-event-id") == "7" {
            let reply = Message::reply(&call, &json!({"structuredContent": {"n": 1}}));
            return stream(format!("data: {reply}\r\n\r\n"));
        } else if !String::from_utf8_lossy(&request.body).contains("tools/call") {
            return legacy(request, json!({"name": "t"}), Value::Null);
        } else if !std::mem::replace(&mut has_expired, true) {
            return StatusCode::NOT_FOUND.into_response();
        }
        call = request.json()["id"].clone();
        let ping = Message::request(&call, "ping", &json!({}));
        stream(format!(
            ": hello\n\ndata: {ping}\n\nid: 7\nretry: 1\ndata:\n\n"
        ))
    });
    assert_eq!(
        run(&load(PROBE, &server.url)).await.status.failures,
        [""; 0]
    );
    let is_pong = |r: &Received| r.method == "POST" && r.json()["result"] == json!({});
    assert!(server.requests().iter().any(is_pong));
}

fn shell_probe(script: &str, rest: &str) -> String {
    format!("mcp: {}\n{rest}", json!({"command": ["sh", "-c", script]}))
}

#[tokio::test]
async fn old_stdio_servers_may_ignore_discovery_or_die_of_it() {
    for discovery in ["continue", "exit 1"] {
        let script = format!(
            r#"echo starting up; while read -r line; do
                 id=$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')
                 case $line in *discover*) {discovery};; *notifications*) continue;; esac
                 printf '{{"id":%s,"result":{{"tools":[{{"name":"t"}}]}}}}\r\n' "$id"
               done"#
        );
        let run = run(&load(&shell_probe(&script, ""), "")).await;
        assert_eq!(run.listing.expect(discovery)[0].name, "t");
    }
    let status = run(&load(&shell_probe("echo hunter2 >&2; exit 3", ""), ""))
        .await
        .status;
    let failure =
        "the server ended (exit status: 3) before it answered; run its command to see its log";
    assert_eq!(
        (status.outcome, status.failures),
        (Unreachable, vec![failure.into()])
    );
}

/// The server and a child of its own hold a named pipe open, which ends only when both have.
#[tokio::test]
async fn no_process_outlives_a_timeout_or_a_killed_shapewatch() {
    for (timeout, signal) in [("1s", None), ("1h", Some(Signal::SIGKILL))] {
        let folder = Folder::new();
        let fifo = folder.path().join("alive");
        assert!(
            std::process::Command::new("mkfifo")
                .arg(&fifo)
                .status()
                .unwrap()
                .success()
        );
        let mut alive = tokio::net::unix::pipe::OpenOptions::new()
            .open_receiver(&fifo)
            .unwrap();
        let script = "exec 3>alive; trap '' TERM; sleep 100 & echo up >&3; touch started; wait";
        let rest = format!("name: p\ntool: t\ntimeout: {timeout}");
        folder.write("probes/p.yaml", shell_probe(script, &rest));
        let mut shapewatch = folder.spawn(&["probe", "run"]);
        wait_until("the server", async || {
            folder.path().join("started").exists()
        })
        .await;
        match signal {
            Some(signal) => assert_eq!(shapewatch.stop(signal).await, None),
            None => assert_eq!(shapewatch.ended().await, Some(1)),
        }
        let mut said = String::new();
        let closed =
            tokio::time::timeout(crate::support::PATIENCE, alive.read_to_string(&mut said));
        closed.await.expect("both processes end").unwrap();
        assert_eq!(said, "up\n");
    }
}

fn payload(result: &str) -> Option<Cow<'_, str>> {
    CallResult::parse(result.as_bytes())?.output()
}

#[test]
fn the_payload_is_structured_content_or_the_only_text_or_the_blocks() {
    let output = |text| Some(Cow::Borrowed(text));
    let cases = [
        (
            r#"{"content":[{"text":"x"}],"structuredContent":[1]}"#,
            output("[1]"),
        ),
        (
            r#"{"content":[{"text":"{\"a\":1}"}],"structuredContent":null}"#,
            output(r#"{"a":1}"#),
        ),
        (
            r#"{"content":[{"text":"a"},{"text":"b"}]}"#,
            output(r#"[{"text":"a"},{"text":"b"}]"#),
        ),
        (r#"{"isError":true,"content":[]}"#, None),
        ("{}", None),
    ];
    for (result, expected) in cases {
        assert_eq!(payload(result), expected);
    }
}

#[tokio::test]
async fn messages_survive_any_chunking_and_damaged_lines_between_them() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..rounds(200) {
        let (mut wire, mut texts) = (Vec::new(), Vec::new());
        for _ in 0..random.usize(1..6) {
            let text: String = (0..random.usize(..30))
                .flat_map(|_| random.choice(['é', '\n', '"', '\\', '😀', 'a']))
                .collect();
            let line = Message::reply(&json!(1), &json!({"content": [{"text": text}]})).to_string();
            let end = random.choice(["\n", "\r\n", "\n\n"]).unwrap().as_bytes();
            let cut = &line.as_bytes()[..random.usize(..line.len())];
            wire.extend([cut, &[random.u8(128..)], end, line.as_bytes(), end].concat());
            texts.push(text);
        }
        let (mut writer, reader) = tokio::io::duplex(random.usize(1..40));
        tokio::spawn(async move { writer.write_all(&wire).await });
        let read: Vec<_> = lines(reader).map(Result::unwrap).collect().await;
        let results = read.iter().filter_map(|line| Message::parse(line)?.result);
        let outputs: Vec<_> = results.map(|result| payload(result.get())).collect();
        let expected: Vec<_> = texts.iter().map(|text| Some(text.into())).collect();
        assert_eq!(outputs, expected);
    }
}
