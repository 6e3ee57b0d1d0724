//! Slow clocks, old calls, new settings and a damaged journal neither stop nor mislead detection.

use shapewatch::shape::time::{DAY, HOUR, SECOND, Timestamp};
use shapewatch::store::journal;

use super::*;
use crate::support::wait_until;

/// Calls a second apart, up to `end`.
fn until(end: Timestamp, count: u32, body: fn() -> Value) -> Vec<Value> {
    let call = |ago: u32| json!({"tool": TOOL, "at": end - ago * SECOND, "body": body()});
    (0..count).rev().map(call).collect()
}

fn changing_until(end: Timestamp) -> Vec<Value> {
    [until(end - MINUTE, 300, record), until(end, 8, wrapped)].concat()
}

#[tokio::test]
async fn a_sender_with_a_slow_clock_is_judged_and_pointed_out() {
    for lag in [11 * MINUTE, 3 * HOUR] {
        let folder = Folder::new();
        let daemon = folder.serve(&[]).await;
        daemon.send(changing_until(clock::now() - lag)).await;
        daemon.incident("warning").await;
        assert_has(daemon.command(&["status"]).await.stdout, "clock is slow");
    }
}

#[tokio::test]
async fn a_sender_that_says_what_its_clock_reads_has_its_times_put_right() {
    let start = clock::now();
    for wrong in [start - 11 * MINUTE, start - 400 * DAY, start + 2 * HOUR] {
        let folder = Folder::new();
        let daemon = folder.serve(&[]).await;
        let post = |sent_at: String| {
            let upload = daemon.upload(lines(&changing_until(wrong)));
            answer(upload.header("shapewatch-sent-at", sent_at))
        };
        let (status, reply) = post("teatime".into()).await;
        assert_eq!(status, 400);
        assert_has(reply, "Shapewatch-Sent-At");

        assert_eq!(post(wrong.to_string()).await.1["accepted"], 308);
        let began = daemon.incident("warning").await["first_seen"].clone();
        let began: Timestamp = serde_json::from_value(began).unwrap();
        assert!((start..=clock::now()).contains(&(began + 7 * SECOND)));
        assert_eq!(daemon.get("/v1/tools").await[0]["notes"], json!([]));
    }
}

#[tokio::test]
async fn a_call_too_old_to_count_is_rejected_with_that_reason() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let calls = [30, 6].map(|days| until(clock::now() - days * DAY, 1, record));
    let (_, reply) = answer(daemon.upload(lines(&calls.concat()))).await;
    assert_eq!([&reply["accepted"], &reply["rejected"][0]["line"]], [1, 1]);
    assert_has(
        &reply["rejected"][0]["error"],
        "30 days ago, which is too old",
    );
}

#[tokio::test]
async fn ignore_and_maps_apply_to_the_history_too() {
    fn detailed() -> Value {
        let mut record = record();
        record["stock"] = json!({"leeds": fastrand::u8(1..), "derby": fastrand::u8(1..)});
        record
    }
    for setting in ["ignore", "maps"] {
        let folder = Folder::new();
        let daemon = folder.serve(&[]).await;
        daemon.send(calls(300, detailed)).await;
        let has_key = async || {
            let tool = daemon.get(&format!("/v1/tools/{TOOL}")).await;
            tool["paths"].to_string().contains("leeds")
        };
        assert!(has_key().await);
        folder.write(
            "shapewatch.yaml",
            format!("tools: {{{TOOL}: {{{setting}: [$.stock]}}}}"),
        );
        wait_until("the setting", async || !has_key().await).await;
        daemon.send(calls(100, detailed)).await;
        daemon.assert_quiet().await;

        daemon.send(calls(8, || json!({"data": detailed()}))).await;
        daemon.incident("warning").await;
    }
}

#[tokio::test]
async fn a_damaged_journal_row_is_reported_and_stops_neither_judging_nor_the_next_start() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon.send(history(TOOL)).await;
    daemon.kill().await;
    let store = folder.store().await;
    let damage = store.write(|db| journal::append(db, b"no delta at all".into()));
    damage.await.unwrap();
    drop(store);

    for _ in 0..2 {
        let daemon = folder.serve(&[]).await;
        daemon.send(calls(8, wrapped)).await;
        daemon.incident("warning").await;
        assert_has(daemon.command(&["status"]).await.stdout, "damaged_journal");
        daemon.stop().await;
    }
}
