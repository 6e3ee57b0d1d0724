//! Input past a limit gets a refusal that names it, or a visible "truncated". The daemon goes on.

use std::time::Instant;

use shapewatch::shape::time::SECOND;

use super::*;
use crate::support::rounds;

const MIB: usize = 1 << 20;

/// docs/reliability.md has what this prints.
#[tokio::test]
async fn outsized_input_is_answered_and_known_tools_stay_watched() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon.send(history(TOOL)).await;
    let raw = |tool: &str, body: String| {
        daemon
            .request(Method::POST, &format!("/v1/tools/{tool}/calls"))
            .body(body)
    };
    let brackets = "[".repeat(100_000) + &"]".repeat(100_000);
    let word = |n: u32| {
        String::from_iter(
            [1, 26, 676, 17_576].map(|place| char::from(b'a' + (n / place % 26) as u8)),
        )
    };
    let keys = Value::from_iter((0..300_000).map(|n| (word(n), n)));
    let tools = (0..100_000).map(|n| format!("{{\"tool\":\"t{n}\",\"body\":{{\"a\":1}}}}\n"));
    let a_key_each =
        (0..rounds(30_000) as u32).map(|n| json!({"tool": "keys", "body": {word(n): 1}}));
    let now = clock::now();
    let shuffled = (0..rounds(30_000) as u32)
        .map(|n| json!({"tool": "late", "at": now - n * 7919 % 600_000 * SECOND, "body": {}}));
    let gigabyte = gzip(&vec![b' '; MIB]).repeat(1024);
    let cases = [
        (
            "100,000 nested brackets",
            raw("deep", brackets.clone()),
            200,
            "",
        ),
        (
            "the same in an observation",
            daemon.upload(format!("{{\"tool\":\"deep\",\"body\":{brackets}}}")),
            400,
            "limit of 200 levels",
        ),
        (
            "a gigabyte of gzipped spaces",
            daemon.upload(gigabyte).header("content-encoding", "gzip"),
            413,
            "limit of 64 MiB",
        ),
        (
            "a body of 33 MiB",
            daemon.upload(vec![b' '; 33 * MIB]),
            413,
            "limit of 32 MiB",
        ),
        (
            "300,000 distinct keys",
            raw("wide", keys.to_string()),
            200,
            "",
        ),
        (
            "a new key in each call",
            daemon.upload(lines(&Vec::from_iter(a_key_each))),
            200,
            "",
        ),
        (
            "a week of calls in no order",
            daemon.upload(lines(&Vec::from_iter(shuffled))),
            200,
            "",
        ),
        (
            "a long name",
            raw(&"n".repeat(201), "{}".into()),
            400,
            "limit of 200 bytes",
        ),
        (
            "a million bad lines",
            daemon.upload("x\n".repeat(1_000_000)),
            400,
            "\"line\":1",
        ),
        (
            "100,000 tool names",
            daemon.upload(tools.collect::<String>()),
            200,
            "limit of 5000 tools",
        ),
    ];
    for (name, request, status, words) in cases {
        let started = Instant::now();
        let (found, reply) = answer(request).await;
        println!("{name}: {found} after {:.2?}", started.elapsed());
        assert_eq!(found, status, "{name}: {reply}");
        assert!(reply.to_string().len() < MIB, "{name}");
        assert_has(reply, words);
    }

    for tool in ["/v1/tools/deep", "/v1/tools/wide"] {
        assert_has(&daemon.get(tool).await["notes"], "truncated");
    }
    assert_has(
        daemon.get("/v1/status").await["problems"].to_string(),
        "limit of 5000 tools",
    );
    daemon.send(calls(5, wrapped)).await;
    assert_eq!(daemon.incident("warning").await["tool"], TOOL);
    let metrics = daemon.text("/metrics").await;
    assert_has(&metrics, "tool=\"(truncated)\"");
    assert!(metrics.lines().count() < 15_000);

    #[cfg(target_os = "linux")]
    assert!(daemon.peak_memory() < 256 * MIB);
}

#[tokio::test]
async fn overload_answers_large_bodies_with_429_and_lets_small_ones_in() {
    let folder = Folder::new();
    folder.write("shapewatch.yaml", "max_memory: 343MiB");
    let daemon = folder.serve(&[]).await;
    let mut stalled = Vec::new();
    let large = lines(&calls(1, record)) + &" ".repeat(MIB);
    let post = || daemon.upload(large.clone()).send();
    // Three fill the daemon, unless the post takes the room that the third still needed.
    let refusal = crate::support::wait_for("a refusal", async || {
        let mut stream = daemon.begin_upload(32 * MIB).await;
        let _ = stream.write_all(&vec![b' '; 32 * MIB - 1024]).await;
        stalled.push(stream);
        post().await.ok().filter(|it| it.status() == 429)
    })
    .await;
    assert!(refusal.headers().contains_key("retry-after"));
    assert_has(refusal.text().await.unwrap(), "limit of 107 MiB");
    daemon.send(calls(100, record)).await;
    assert_eq!(daemon.health().await, 200);
    drop(stalled);
    crate::support::wait_until("room", async || post().await.unwrap().status() == 200).await;
}

#[tokio::test]
#[ignore = "waits for 30 seconds: .ci/suites/daemon runs it"]
async fn a_slow_client_is_cut_off_and_delays_nobody() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let mut slow_body = daemon.begin_upload(100).await;
    let mut slow_head = TcpStream::connect(slow_body.peer_addr().unwrap())
        .await
        .unwrap();
    slow_head.write_all(b"POST /v1/calls HT").await.unwrap();
    daemon.send(calls(1, record)).await;
    let mut replies = String::new();
    for stream in [&mut slow_body, &mut slow_head] {
        let closed = tokio::time::timeout(
            crate::support::PATIENCE,
            stream.read_to_string(&mut replies),
        );
        closed.await.unwrap().unwrap();
    }
    assert_has(replies, "limit of 30s");
}
