//! The data folder: one daemon, its size, damage, a full disk, and backups.

use std::fs;

use super::*;
use crate::support::wait_until;

const FILE: &str = ".shapewatch/shapewatch.db";
const SERVE: &[&str] = &["serve", "--listen", "127.0.0.1:0"];

async fn with_history() -> Folder {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon.send(history(TOOL)).await;
    daemon.stop().await;
    // The last connection to close moves the log into the file.
    edit(&folder, "PRAGMA wal_checkpoint(TRUNCATE)");
    folder
}

fn edit(folder: &Folder, sql: &str) {
    let connection = rusqlite::Connection::open(folder.path().join(FILE)).unwrap();
    connection.execute_batch(sql).unwrap();
}

async fn assert_refused_untouched(folder: &Folder, problem: &str) {
    let file = folder.path().join(FILE);
    let before = fs::read(&file).unwrap();
    assert_has(folder.serve_in_vain(&[]).await.stop().await, problem);
    assert!(fs::read(&file).unwrap() == before);
}

#[tokio::test]
async fn two_daemons_cannot_share_a_folder() {
    let folder = Folder::new();
    let _first = folder.serve(&[]).await;
    assert_has(
        folder.run(SERVE).await.exits(2).stderr,
        "another daemon is using",
    );
}

#[tokio::test]
async fn a_damaged_or_newer_store_is_reported_and_left_untouched() {
    let folder = with_history().await;
    let sound = fs::read(folder.path().join(FILE)).unwrap();
    let mut scribbled = sound.clone();
    scribbled[4096..12_288].fill(0x55);
    for damaged in [
        &scribbled,
        &sound[..sound.len() / 2],
        b"not a database, and long enough to tell",
    ] {
        folder.write(FILE, damaged);
        assert_refused_untouched(&folder, "damaged").await;
    }
    for (sql, problem) in [
        ("PRAGMA user_version = 99", "newer version"),
        ("UPDATE tools SET data = x'0102'", "damaged"),
    ] {
        folder.write(FILE, &sound);
        edit(&folder, sql);
        assert_refused_untouched(&folder, problem).await;
    }
}

#[tokio::test]
async fn a_backup_of_a_running_daemon_restores() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon
        .send([history(TOOL), calls(5, wrapped)].concat())
        .await;
    let incident = daemon.incident("warning").await;
    folder.run(&["backup", "copy"]).await.exits(0);
    assert_has(
        folder.run(&["backup", "copy"]).await.exits(2).stderr,
        "already holds",
    );
    daemon.send(calls(1, wrapped)).await;

    let restored = folder.serve(&["--data", "copy"]).await;
    assert_eq!(restored.calls_seen(TOOL).await, u64::from(HISTORY) + 5);
    assert_eq!(restored.incident("warning").await["id"], incident["id"]);
}

#[tokio::test]
async fn the_store_does_not_grow_with_traffic() {
    let folder = with_history().await;
    let size = async |name: &str| {
        folder.run(&["backup", name]).await.exits(0);
        fs::metadata(folder.path().join(name).join("shapewatch.db"))
            .unwrap()
            .len()
    };
    let before = size("before").await;
    let daemon = folder.serve(&[]).await;
    for _ in 0..100 {
        daemon.send(calls(200, record)).await;
    }
    daemon.stop().await;
    assert!(size("after").await <= before + 16_384);
}

#[tokio::test]
#[ignore = "needs prlimit: .ci/suites/daemon runs it"]
async fn a_disk_that_takes_no_writes_gives_503_until_it_does() {
    let folder = with_history().await;
    let daemon = folder.serve(&[]).await;
    let limit_files_to = |size: &str| {
        let mut prlimit = std::process::Command::new("prlimit");
        prlimit.args([
            format!("--pid={}", daemon.process.id()),
            format!("--fsize={size}:"),
        ]);
        assert!(prlimit.status().unwrap().success());
    };
    let batch = lines(&calls(5, wrapped));
    let post = || {
        daemon
            .upload(batch.clone())
            .header("idempotency-key", "k")
            .send()
    };
    limit_files_to("0");
    let refusal = post().await.unwrap();
    assert_eq!(refusal.status(), 503);
    assert!(refusal.headers().contains_key("retry-after"));
    assert_eq!(daemon.health().await, 503);
    assert_has(
        daemon.command(&["status"]).await.exits(1).stdout,
        "cannot store calls",
    );

    limit_files_to("unlimited");
    wait_until("recovery", async || daemon.health().await == 200).await;
    assert_eq!(post().await.unwrap().status(), 200);
    assert_eq!(daemon.incident("warning").await["changed_calls"], 5);
}
