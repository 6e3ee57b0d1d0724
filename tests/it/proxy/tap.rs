//! `shapewatch tap`, around servers that are lines of shell.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;
use serde_json::json;

use super::counted;
use crate::support::Folder;

/// Nothing listens there.
fn without_daemon() -> Folder {
    Folder::new().env("SHAPEWATCH_URL", "http://127.0.0.1:1")
}

#[tokio::test]
async fn bytes_errors_and_the_exit_status_pass_without_a_daemon() {
    let input = format!(
        "not json\r\n\n{}\n{{\"id\": 1.0}}\nunfinished",
        "é".repeat(200_000)
    );
    let server = ["tap", "--", "sh", "-c", "cat; echo trouble >&2; exit 7"];
    let output = without_daemon()
        .run_with_input(&server, &input)
        .await
        .exits(7);
    assert!(output.stdout == input);
    assert_eq!(output.stderr, "trouble\n");
    let output = without_daemon()
        .run(&["tap", "--", "./absent"])
        .await
        .exits(2);
    assert!(output.stderr.contains("cannot run ./absent"), "{output:?}");
}

#[tokio::test]
async fn signals_pass_both_ways() {
    let folder = without_daemon();
    let patient = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done";
    let mut tap = folder.spawn(&["tap", "--", "sh", "-c", patient]);
    tap.logged("ready").await;
    assert_eq!(tap.stop(Signal::SIGTERM).await, Some(9));
    let ended = folder
        .command(&["tap", "--", "sh", "-c", "kill -HUP $$"])
        .output()
        .await;
    assert_eq!(ended.unwrap().status.signal(), Some(Signal::SIGHUP as i32));
}

#[tokio::test]
async fn replies_reach_the_daemon_under_their_own_tools_in_any_order() {
    let home = Folder::new();
    let daemon = home.serve(&[]).await;
    let folder = Folder::new().env("SHAPEWATCH_URL", &daemon.url);
    let call = |id, name| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name}});
    let reply = |id, result| json!({"jsonrpc": "2.0", "id": id, "result": result});
    let requests = [
        call(json!(1), "stock"),
        call(json!("1"), "price"),
        call(json!(2), "stock"),
    ];
    let replies = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "roots/list"}),
        reply(json!(2), json!({"isError": true, "content": []})),
        reply(
            json!("1"),
            json!({"content": [{"type": "text", "text": "{\"cents\": 5}"}]}),
        ),
        reply(
            json!(1),
            json!({"content": [], "structuredContent": {"quantity": 7}}),
        ),
    ];
    let (requests, replies) = (
        requests.map(|it| format!("{it}\n")),
        replies.map(|it| format!("{it}\r\n")),
    );
    folder.write("replies", replies.concat());
    let tap = [
        "tap",
        "--prefix",
        "shop.",
        "--",
        "sh",
        "-c",
        "cat >/dev/null; cat replies",
    ];
    assert_eq!(
        folder
            .run_with_input(&tap, requests.concat())
            .await
            .exits(0)
            .stdout,
        replies.concat()
    );
    assert_eq!(counted(&daemon, "shop.stock", 2).await["error_rate"], 0.5);
    assert!(
        daemon
            .text("/v1/tools/shop.stock")
            .await
            .contains("$.quantity")
    );
    assert!(
        daemon
            .text("/v1/tools/shop.price")
            .await
            .contains("$.cents")
    );
}

#[tokio::test]
async fn a_call_that_its_client_cancels_has_failed() {
    let home = Folder::new();
    let daemon = home.serve(&[]).await;
    let folder = Folder::new().env("SHAPEWATCH_URL", &daemon.url);
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hangs"}});
    let notice =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    let server = ["tap", "--", "sh", "-c", "cat >/dev/null"];
    folder
        .run_with_input(&server, format!("{call}\n{notice}\n"))
        .await
        .exits(0);
    assert_eq!(counted(&daemon, "hangs", 1).await["error_rate"], 1.0);
}
