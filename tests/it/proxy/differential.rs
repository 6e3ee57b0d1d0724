//! The same exchange, direct and proxied, byte by byte over bare sockets.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::{proxy_to, start};
use crate::support::PATIENCE;

const GET: &str = "GET /a HTTP/1.1\r\nhost: x\r\n\r\n";
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n";

#[derive(Default)]
struct Script {
    request: String,
    response: String,
    half_closes: bool,
    /// How long the upstream takes.
    delay: Duration,
}

fn script(request: &str, response: &str) -> Script {
    Script {
        request: request.into(),
        response: response.into(),
        ..Script::default()
    }
}

/// What a message says, whatever the order of its headers and the size of its chunks. There is none
/// until its head has come.
fn meaning(message: &str) -> Option<String> {
    let (head, mut rest) = message.split_once("\r\n\r\n")?;
    let head = head.replace("\r\n ", " ").to_lowercase();
    let is_passed_on = |line: &&str| !line.starts_with("host:") && !line.starts_with("connection:");
    let mut lines = Vec::from_iter(head.lines().filter(is_passed_on));
    lines[1..].sort();
    let mut body = String::new();
    while head.contains("chunked") && !rest.starts_with("0\r\n") && !rest.is_empty() {
        let (size, after) = rest.split_once("\r\n")?;
        let size = usize::from_str_radix(size, 16).unwrap();
        body += after.get(..size)?;
        rest = after.get(size + 2..)?;
    }
    Some(format!("{}\n\n{body}{rest}", lines.join("\n")))
}

async fn expect(stream: &mut TcpStream, message: &str) {
    let (mut got, want) = (Vec::new(), meaning(message));
    let reading = async {
        while meaning(str::from_utf8(&got).unwrap()) != want
            && stream.read_buf(&mut got).await.unwrap() > 0
        {}
    };
    let _ = timeout(PATIENCE / 4, reading).await;
    assert_eq!(meaning(str::from_utf8(&got).unwrap()), want);
}

async fn play(script: &Script) {
    let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let direct = format!("http://{}", upstream.local_addr().unwrap());
    let (proxied, _) = start(proxy_to(&direct)).await;
    for url in [direct, proxied] {
        let client = async {
            let mut near = TcpStream::connect(&url["http://".len()..]).await.unwrap();
            near.write_all(script.request.as_bytes()).await.unwrap();
            if script.half_closes {
                near.shutdown().await.unwrap();
            }
            expect(&mut near, &script.response).await;
        };
        let server = async {
            let (mut far, _) = timeout(PATIENCE, upstream.accept()).await.unwrap().unwrap();
            expect(&mut far, &script.request).await;
            sleep(script.delay).await;
            far.write_all(script.response.as_bytes()).await.unwrap();
            far
        };
        tokio::join!(client, server);
    }
}

#[tokio::test]
async fn a_client_that_half_closes_gets_its_answer_however_late() {
    for delay in [Duration::ZERO, Duration::from_millis(1300)] {
        play(&Script {
            half_closes: true,
            delay,
            ..script(GET, OK)
        })
        .await;
    }
}

#[tokio::test]
async fn folded_and_many_headers_pass() {
    play(&script(
        GET,
        &OK.replacen("\r\n", "\r\nx-a: 1\r\n 2\r\n", 1),
    ))
    .await;
    let many = String::from_iter((0..500).map(|number| format!("\r\nx-{number}: 1"))) + "\r\n";
    play(&script(
        &GET.replacen("\r\n", &many, 1),
        &OK.replacen("\r\n", &many, 1),
    ))
    .await;
}

#[tokio::test]
async fn an_upload_that_is_still_open_can_be_answered() {
    for kind in ["jsonl", "x-ndjson", "json", "json-seq"] {
        let head = format!("POST /a HTTP/1.1\r\nhost: x\r\ncontent-type: application/{kind}\r\n");
        play(&script(
            &(head + "transfer-encoding: chunked\r\n\r\n3\r\n{}\n\r\n"),
            OK,
        ))
        .await;
    }
}

#[tokio::test]
async fn trailers_pass_both_ways() {
    let ending = |body: &str| format!("\r\n{:x}\r\n{body}\r\n0\r\nx-sum: 1\r\n\r\n", body.len());
    let asking = GET.replacen("\r\n", "\r\nconnection: te\r\nte: trailers\r\n", 1);
    for (request, announced) in [
        (GET, ""),
        (GET, "trailer: x-sum\r\n"),
        (&asking, "trailer: x-sum\r\n"),
    ] {
        for body in ["{}".into(), "1".repeat(4 << 20)] {
            play(&script(
                request,
                &format!("{CHUNKED}{announced}{}", ending(&body)),
            ))
            .await;
        }
    }
    for kind in ["application/json", "image/png"] {
        let head = "POST /a HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\ntrailer: x-sum";
        play(&script(
            &format!("{head}\r\ncontent-type: {kind}\r\n{}", ending("{}")),
            OK,
        ))
        .await;
    }
}

#[tokio::test]
async fn a_call_that_its_client_gives_up_on_has_failed_and_ends_upstream_too() {
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}"#;
    let mcp = format!(
        "POST /a HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n{call}",
        call.len()
    );
    let events = format!("{CHUNKED}content-type: text/event-stream\r\n\r\n");
    for (request, begun) in [(GET, ""), (GET, &OK[..OK.len() - 1]), (&mcp, &events)] {
        let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, tap) = start(proxy_to(&format!(
            "http://{}",
            upstream.local_addr().unwrap()
        )))
        .await;
        let mut near = TcpStream::connect(&url["http://".len()..]).await.unwrap();
        near.write_all(request.as_bytes()).await.unwrap();
        let (mut far, _) = upstream.accept().await.unwrap();
        expect(&mut far, request).await;
        far.write_all(begun.as_bytes()).await.unwrap();
        expect(&mut near, begun).await;
        sleep(Duration::from_millis(700)).await;
        drop(near);
        assert_eq!(tap.next().await.body, None, "{begun}");
        assert_eq!(far.read(&mut [0]).await.unwrap(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_head_never_ends_is_closed() {
    let (url, _) = start(proxy_to("http://127.0.0.1:1")).await;
    let mut near = TcpStream::connect(&url["http://".len()..]).await.unwrap();
    near.write_all(b"GET /a HTTP/1.1\r\nho").await.unwrap();
    for _ in 0..120 {
        if timeout(Duration::from_secs(1), near.read(&mut [0; 99]))
            .await
            .is_ok()
        {
            return;
        }
    }
    panic!("it is still open after two minutes");
}
