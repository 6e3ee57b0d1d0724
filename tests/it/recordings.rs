//! The forms of file that `replay`, `shape` and `diff` read.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use shapewatch::ingest::moment;
use shapewatch::shape::time::Timestamp;

use crate::support::{Folder, Output};

const CALLS: usize = 400;
const CHANGE: usize = 360;

fn at(n: usize) -> Timestamp {
    Timestamp::from_secs(1_784_500_000 + 10 * n as i64)
}

/// From call `CHANGE` on, `available` is gone.
fn body(n: usize) -> Value {
    let mut body = json!({"sku": format!("A-{n}"), "town": "Zürich", "available": n % 3 < 2});
    if n >= CHANGE {
        body.as_object_mut().unwrap().remove("available");
    }
    body
}

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// One text, saved in each way.
fn savings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let marked = format!("\u{feff}{text}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    let (first, second) = text.as_bytes().split_at(text.len() / 2);
    vec![
        ("byte order mark", marked.clone().into()),
        (
            "CRLF and blank lines",
            text.replace('\n', "\r\n\r\n").into(),
        ),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("gzip of a marked file", gzip(marked.as_bytes())),
        ("two gzips joined", [gzip(first), gzip(second)].concat()),
    ]
}

fn layouts(values: &[Value]) -> Vec<(&'static str, Vec<u8>)> {
    let mut all = savings(&lines(values));
    let pretty: String = values.iter().map(|value| format!("{value:#}\n")).collect();
    all.push(("pretty-printed", pretty.into()));
    all.push(("one array", json!(values).to_string().into()));
    all.push(("one pretty array", format!("{:#}", json!(values)).into()));
    all
}

async fn replay(args: &[&str], file: impl AsRef<[u8]>) -> Output {
    let args = [&["replay", "--json", "-"], args].concat();
    Folder::new().run_with_input(&args, file).await
}

/// The tool of the one incident, which must be the loss of `available`.
#[track_caller]
fn changed_tool(output: &Output) -> String {
    assert_eq!(output.code, 1, "{output:?}");
    let events: Vec<Value> = output
        .stdout
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    for event in &events {
        assert_eq!(event["id"], events[0]["id"]);
        assert_eq!(event["diff"], json!(["-$.available:bool"]));
    }
    events[0]["tool"].as_str().unwrap().into()
}

#[tokio::test]
async fn observations_give_one_result_however_they_are_saved() {
    let calls =
        Vec::from_iter((0..CALLS).map(|n| json!({"tool": "stock", "at": at(n), "body": body(n)})));
    let clean = replay(&[], lines(&calls)).await;
    assert_eq!(changed_tool(&clean), "stock");
    for (name, file) in layouts(&calls) {
        assert_eq!(
            replay(&[], file).await.exits(1).stdout,
            clean.stdout,
            "{name}"
        );
    }
    let refused = replay(&["--tool", "stock"], lines(&calls)).await.exits(2);
    assert!(refused.stderr.contains("leave out --tool"), "{refused:?}");
}

#[tokio::test]
async fn observations_without_times_are_judged_in_their_order() {
    let calls = Vec::from_iter((0..CALLS).map(|n| json!({"tool": "stock", "body": body(n)})));
    assert_eq!(changed_tool(&replay(&[], lines(&calls)).await), "stock");
}

#[tokio::test]
async fn bare_responses_give_one_result_however_they_are_saved() {
    let (bodies, tool) = (Vec::from_iter((0..CALLS).map(body)), ["--tool", "stock"]);
    let clean = replay(&tool, lines(&bodies)).await;
    assert_eq!(changed_tool(&clean), "stock");
    for (name, file) in layouts(&bodies) {
        assert_eq!(
            replay(&tool, file).await.exits(1).stdout,
            clean.stdout,
            "{name}"
        );
    }
    replay(&tool, lines(&bodies[..CHANGE])).await.exits(0);
    let unnamed = replay(&[], lines(&bodies)).await.exits(2);
    assert!(unnamed.stderr.contains("add --tool NAME"), "{unnamed:?}");
}

#[tokio::test]
async fn several_arrays_are_several_responses_and_a_page_is_one_too() {
    let tool = ["--tool", "stock"];
    // More than is read at once.
    let lists = Vec::from_iter((0..CALLS).map(|n| json!(vec![body(n); 20])));
    let changed = replay(&tool, lines(&lists)).await.exits(1);
    assert!(
        changed.stdout.contains("-$[].available:bool"),
        "{changed:?}"
    );

    let pages = lines(&lists[..CHANGE]) + &"<html>Sign in</html>\n".repeat(20);
    assert!(
        replay(&tool, pages)
            .await
            .exits(1)
            .stdout
            .contains("+$:text")
    );
}

#[tokio::test]
async fn a_bad_file_is_refused_with_its_cause() {
    let tool: &[&str] = &["--tool", "stock"];
    let packed = gzip(lines(&Vec::from_iter((0..CALLS).map(body))).as_bytes());
    let cases: [(&[&str], &[u8], &str); 8] = [
        (tool, b"# saved on Monday\n{}\n", "-:1: this is a comment"),
        (tool, b"{}\n\n{\"a\":}\n{}\n", "-:3: invalid JSON"),
        (tool, b"sku,available\nA-1,true\n", "it holds no JSON"),
        (tool, b"", "holds no calls"),
        (tool, &packed[..packed.len() / 2], "cannot read -"),
        (&[], b"PK\x03\x04", "packed with zip"),
        (
            &[],
            br#"{"log":{"entries":[{"time":1}]}}"#,
            "entry 1: missing field `startedDateTime`",
        ),
        (&[], br#"{"log":{"entries":[{"#, "invalid JSON"),
    ];
    for (args, file, cause) in cases {
        let refused = replay(args, file).await.exits(2);
        assert!(refused.stderr.contains(cause), "{cause}: {refused:?}");
    }
}

fn entry(n: usize, url: &str, status: u16, content: Value) -> Value {
    let headers = [
        json!({"name": ":status", "value": status.to_string()}),
        json!({"name": "content-encoding", "value": "gzip"}),
    ];
    json!({
        "startedDateTime": at(n),
        "time": 246.5,
        "request": {"method": "GET", "url": url, "headers": []},
        "response": {"status": status, "headers": headers, "content": content},
    })
}

fn stock_entry(n: usize) -> Value {
    let (media_type, text) = ("application/json; charset=utf-8", body(n).to_string());
    let content = match n % 2 {
        0 => json!({"mimeType": media_type, "text": text}),
        _ => {
            json!({"mimeType": media_type, "text": BASE64_STANDARD.encode(text), "encoding": "base64"})
        }
    };
    entry(
        n,
        &format!("https://shop.example/items/{n}?key=secret"),
        200,
        content,
    )
}

fn har(entries: impl IntoIterator<Item = Value>) -> String {
    format!(
        "{:#}",
        json!({"log": {"version": "1.2", "entries": Vec::from_iter(entries)}})
    )
}

#[tokio::test]
async fn a_har_file_gives_its_api_calls_in_order_of_time() {
    let clean = replay(&[], har((0..CALLS).map(stock_entry))).await;
    assert_eq!(changed_tool(&clean), "GET /items/{id}");
    assert!(!clean.stdout.contains("secret"));

    let noise = [
        entry(
            1,
            "https://cdn.example/app.js",
            200,
            json!({"mimeType": "text/javascript", "text": "go()"}),
        ),
        entry(2, "data:application/json,{}", 200, json!({"text": "{}"})),
        entry(3, "https://shop.example/items/3", 304, json!({"size": 0})),
        entry(
            4,
            "https://shop.example/items/4",
            0,
            json!({"mimeType": "x-unknown"}),
        ),
    ];
    let browsed = har((0..CALLS).rev().map(stock_entry).chain(noise));
    for (name, file) in savings(&browsed) {
        assert_eq!(
            replay(&[], file).await.exits(1).stdout,
            clean.stdout,
            "{name}"
        );
    }

    let other = entry(
        0,
        "https://other.example/items/1",
        200,
        json!({"text": "[]"}),
    );
    let two_hosts = replay(&[], har((0..CALLS).map(stock_entry).chain([other]))).await;
    assert_eq!(changed_tool(&two_hosts), "GET shop.example/items/{id}");
}

#[tokio::test]
async fn a_har_file_is_read_as_the_proxy_reads_traffic() {
    let over_mcp = |n| {
        let reply = json!({"jsonrpc": "2.0", "id": n, "result": {"structuredContent": body(n)}});
        let stream = json!({"mimeType": "text/event-stream", "text": format!("data: {reply}\n\n")});
        let params = json!({"name": "lookup", "arguments": {"sku": n}});
        let call = json!({"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": params});
        let mut entry = entry(n, "http://tools.example/mcp", 200, stream);
        entry["request"]["method"] = json!("POST");
        entry["request"]["postData"] = json!({"text": call.to_string()});
        entry
    };
    assert_eq!(
        changed_tool(&replay(&[], har((0..CALLS).map(over_mcp))).await),
        "lookup"
    );
}

#[tokio::test]
async fn a_har_file_saved_without_content_says_so() {
    let content = json!({"mimeType": "application/json", "size": 102});
    let file = har([entry(0, "https://shop.example/items/1", 200, content)]);
    let refused = replay(&[], file).await.exits(2);
    assert!(refused.stderr.contains("with the content"), "{refused:?}");
}

#[tokio::test]
async fn a_file_of_otlp_exports_is_replayed() {
    let export = |n| {
        let mut span =
            crate::traces::json_span("stock", json!({"stringValue": body(n).to_string()}));
        span["endTimeUnixNano"] = json!(format!("{}000000", at(n).millis()));
        json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    };
    let exports = Vec::from_iter((0..CALLS).rev().map(export));
    assert_eq!(changed_tool(&replay(&[], lines(&exports)).await), "stock");
}

#[tokio::test]
async fn shape_and_diff_read_a_response_however_it_is_saved() {
    let (folder, text) = (Folder::new(), format!("{:#}\n", body(0)));
    folder.write("clean.json", &text);
    let clean = folder.run(&["shape", "clean.json"]).await.exits(0);
    assert!(clean.stdout.contains("$.available:bool"));
    for (name, file) in savings(&text) {
        folder.write("saved.json", file);
        assert_eq!(
            folder.run(&["shape", "saved.json"]).await.stdout,
            clean.stdout,
            "{name}"
        );
        folder
            .run(&["diff", "clean.json", "saved.json"])
            .await
            .exits(0);
    }
    let slip = folder.run_with_input(&["shape", "-"], "{\"a\":1,}").await;
    assert!(slip.stdout.contains("$:text") && slip.stderr.contains("line 1 column 8"));
}

#[test]
fn a_time_is_read_in_each_common_spelling_and_never_guessed() {
    let read = |text| moment::from_text(text, true).ok().map(|at| at.to_string());
    let spellings = [
        "2026-07-20T03:12Z",
        "2026-07-20 05:12:00.000 +0200",
        "2026-07-20 03:12:00+00",
        "2026-07-20 05:12:00 +0200 CEST",
        "2026-07-20T05:12:00+02:00[Europe/Paris]",
        "20260720T031200Z",
        "Mon, 20 Jul 2026 03:12:00 GMT",
        "Mon Jul 20 03:12:00 UTC 2026",
        "Mon Jul 20 2026 05:12:00 GMT+0200 (Central European Summer Time)",
        "20/Jul/2026:05:12:00 +0200",
        "2026-07-20 03:12:00,000",
        "2026-07-20 03:12",
        "1784517120000",
    ];
    for at in spellings {
        assert_eq!(read(at).as_deref(), Some("2026-07-20T03:12:00Z"), "{at}");
    }
    for at in ["07/08/2026 03:12:00", "2026-07-20", "20260720031200"] {
        assert_eq!(read(at), None, "{at}");
    }
}
