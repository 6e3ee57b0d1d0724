//! What all commands share about child processes and HTTP.

use http::HeaderMap;
use nix::sys::signal::Signal;
use shapewatch::shape::time::Timestamp;
use shapewatch::wire::net::retry_after;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::support::{Folder, PATIENCE, wait_until};

#[test]
fn retry_after_is_read_in_seconds_or_as_a_date() {
    let now: Timestamp = "2026-03-02T10:00:00Z".parse().unwrap();
    for (text, millis) in [
        ("7", Some(7_000)),
        ("0.25", Some(250)),
        ("Mon, 02 Mar 2026 10:01:30 GMT", Some(90_000)),
        ("Mon, 02 Mar 2026 09:00:00 GMT", Some(0)),
        ("1e18", Some(u128::from(u32::MAX) * 1000)),
        ("-1", None),
        ("soon", None),
    ] {
        let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, text.parse().unwrap())]);
        assert_eq!(
            retry_after(&headers, now).map(|it| it.as_millis()),
            millis,
            "{text}"
        );
    }
}

/// The agent and a child of its own hold a named pipe open, which ends only when both have.
#[tokio::test]
async fn no_agent_outlives_a_killed_shapewatch() {
    let agent = "exec 3>alive; sleep 100 & touch started; wait";
    for command in [["chaos", "sweep"], ["trial", "run"]] {
        let folder = Folder::new();
        let fifo = folder.path().join("alive");
        let made = std::process::Command::new("mkfifo").arg(&fifo).status();
        assert!(made.unwrap().success());
        let mut alive = pipe::OpenOptions::new().open_receiver(&fifo).unwrap();
        let mut shapewatch = folder.spawn(&[&command[..], &["--", "sh", "-c", agent]].concat());
        wait_until("the agent", async || folder.path().join("started").exists()).await;
        assert_eq!(shapewatch.stop(Signal::SIGKILL).await, None);
        let closed = tokio::time::timeout(PATIENCE, alive.read_to_end(&mut Vec::new())).await;
        closed.expect("both processes end").unwrap();
    }
}
