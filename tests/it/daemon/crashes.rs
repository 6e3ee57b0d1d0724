//! Nothing that was answered is lost, however the daemon ends.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use nix::sys::signal::Signal;

use super::*;
use crate::support::wait_until;

const BATCH: usize = 10;

/// A hook: it sends a batch again, under the same key, until that is answered.
#[derive(Default)]
struct Sender {
    unanswered: Option<(u64, String)>,
    answered: usize,
}

impl Sender {
    async fn send(&mut self, client: &reqwest::Client, url: &str) -> bool {
        let batch = || (fastrand::u64(..), lines(&calls(BATCH, record)));
        let (key, body) = self.unanswered.get_or_insert_with(batch).clone();
        let request = client
            .post(format!("{url}/v1/calls"))
            .header("idempotency-key", key);
        let is_answered = request
            .body(body)
            .send()
            .await
            .is_ok_and(|it| it.status() == 200);
        if is_answered {
            (self.unanswered, self.answered) = (None, self.answered + BATCH);
        }
        is_answered
    }
}

/// Ends the daemon at a random moment under load, right after a tool drifted, again and again.
async fn survive(endings: usize, signal: Signal) {
    let folder = Folder::new();
    let hook = folder.webhook().await;
    let (client, mut rng) = (crate::support::client(), fastrand::Rng::with_seed(7));
    let mut senders: [Sender; 4] = Default::default();
    for round in 0..endings {
        let mut daemon = folder.serve(&[]).await;
        let tool = format!("drifter-{round}");
        daemon
            .send([&history(&tool)[400..], &calls_of(&tool, 10, wrapped)].concat())
            .await;
        let (url, judge) = (
            daemon.url.clone(),
            daemon.request(Method::GET, "/v1/incidents"),
        );
        let load = senders
            .iter_mut()
            .map(async |sender| while sender.send(&client, &url).await {});
        let (judge_at, end_at) = (rng.u64(..100), rng.u64(..150));
        let after = |millis| tokio::time::sleep(Duration::from_millis(millis));
        let judged = async {
            after(judge_at).await;
            judge.send().await
        };
        let ended = async {
            after(end_at).await;
            daemon.process.stop(signal).await
        };
        let (.., status) = tokio::join!(join_all(load), judged, ended);
        assert_eq!(status, (signal == Signal::SIGTERM).then_some(0));
    }
    let daemon = folder.serve(&[]).await;
    for sender in &mut senders {
        assert!(sender.send(&client, &daemon.url).await);
    }
    let answered: usize = senders.iter().map(|sender| sender.answered).sum();
    assert_eq!(daemon.calls_seen(TOOL).await, answered as u64);
    let distinct = |key: &str| {
        let values = hook
            .requests()
            .into_iter()
            .map(|it| it.json()[key].to_string());
        BTreeSet::from_iter(values).len()
    };
    wait_until("an alert for each tool", async || {
        distinct("tool") == endings
    })
    .await;
    assert_eq!(distinct("id"), endings);
    println!(
        "{endings} endings, {answered} calls counted once, {} deliveries of {endings} alerts",
        hook.requests().len()
    );
}

#[tokio::test]
async fn each_call_counts_once_and_no_alert_is_lost_over_ten_kills() {
    survive(10, Signal::SIGKILL).await;
}

#[tokio::test]
#[ignore = "takes a minute: .ci/suites/daemon runs it"]
async fn two_hundred_kills() {
    survive(200, Signal::SIGKILL).await;
}

#[tokio::test]
async fn sigterm_under_load_ends_cleanly() {
    survive(3, Signal::SIGTERM).await;
}

#[tokio::test]
async fn sigterm_lets_a_request_in_progress_finish() {
    let folder = Folder::new();
    let mut daemon = folder.serve(&[]).await;
    let body = lines(&calls(1, record));
    let mut stream = daemon.begin_upload(body.len()).await;
    let finish = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        stream.write_all(body.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        reply
    };
    let (status, reply) = tokio::join!(daemon.process.stop(Signal::SIGTERM), finish);
    assert_eq!(status, Some(0));
    assert_has(reply, "200 OK");
    assert_eq!(folder.serve(&[]).await.calls_seen(TOOL).await, 1);
}

#[tokio::test]
async fn a_restart_keeps_the_baseline_and_a_half_filled_window() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon
        .send([history(TOOL), calls(2, wrapped)].concat())
        .await;
    daemon.stop().await;
    let daemon = folder.serve(&[]).await;
    daemon.send(calls(2, wrapped)).await;
    daemon.assert_quiet().await;
    daemon.kill().await;
    let daemon = folder.serve(&[]).await;
    daemon.send(calls(1, wrapped)).await;
    let opened = daemon.incident("warning").await;
    assert_eq!(opened["changed_calls"], 5);
    daemon.kill().await;
    assert_eq!(
        folder.serve(&[]).await.incident("warning").await["id"],
        opened["id"]
    );
}
