//! Accepting a change, taking that back, and retiring its old side.

use super::*;
use crate::support::wait_until;

async fn drifted(folder: &Folder, body: fn() -> Value) -> Daemon {
    let daemon = folder.serve(&[]).await;
    daemon.send([history(TOOL), calls(10, body)].concat()).await;
    daemon.incident("warning").await;
    daemon
}

#[tokio::test]
async fn a_whole_migration() {
    let folder = Folder::new();
    let hook = folder.webhook().await;
    let daemon = drifted(&folder, wrapped).await;
    hook.received(1).await;

    let rehearsal = daemon
        .command(&["accept", TOOL, "--dry-run"])
        .await
        .exits(0);
    assert_has(rehearsal.stdout, "Would accept");
    daemon.incident("warning").await;
    let accepted = daemon
        .command(&["accept", TOOL, "--by", "on-call"])
        .await
        .exits(0);
    assert_has(accepted.stdout, "moved to $.data");
    assert_eq!(hook.received(2).await[1].json()["event"], "resolved");

    let mixes = async |daemon: &Daemon| {
        for (old, new) in [(50, 50), (200, 0), (0, 200)] {
            daemon
                .send([calls(old, record), calls(new, wrapped)].concat())
                .await;
            daemon.assert_quiet().await;
        }
    };
    mixes(&daemon).await;
    daemon.kill().await;
    let daemon = folder.serve(&[]).await;
    mixes(&daemon).await;

    daemon
        .command(&["retire", TOOL, "--by", "release"])
        .await
        .exits(0);
    daemon.send(calls(50, wrapped)).await;
    daemon.assert_quiet().await;
    daemon.stop().await;
    let daemon = folder.serve(&[]).await;
    daemon.send(calls(5, record)).await;
    let returned = daemon.incident("warning").await;
    wait_until("its alert", async || {
        hook.requests()
            .iter()
            .any(|it| it.json()["id"] == returned["id"])
    })
    .await;

    let tool = daemon
        .command(&["status", TOOL, "--json"])
        .await
        .exits(1)
        .json();
    assert_eq!(
        [&tool["decisions"][0]["by"], &tool["decisions"][1]["by"]],
        ["on-call", "release"]
    );
}

#[tokio::test]
async fn one_change_can_be_accepted_and_taken_back() {
    let folder = Folder::new();
    let daemon = drifted(
        &folder,
        || json!({"sku": fastrand::u32(..), "available": true}),
    )
    .await;
    let paths = |changes: &Value| -> Vec<Value> {
        changes
            .as_array()
            .unwrap()
            .iter()
            .map(|change| change["path"].clone())
            .collect()
    };
    let receipt = daemon
        .command(&["accept", TOOL, "--only", "$.sku", "--json"])
        .await
        .exits(0)
        .json();
    assert_eq!(paths(&receipt["changes"]), ["$.sku"]);
    assert_eq!(paths(&receipt["open"]["changes"]), ["$.quantity"]);
    assert_has(
        daemon
            .command(&["accept", TOOL, "--only", "$.nope"])
            .await
            .exits(2)
            .stderr,
        "$.nope",
    );

    daemon.command(&["accept", TOOL]).await.exits(0);
    daemon.assert_quiet().await;
    daemon
        .command(&["accept", TOOL, "--undo", "--only", "$.sku"])
        .await
        .exits(0);
    assert_eq!(
        paths(&daemon.incident("warning").await["changes"]),
        ["$.sku"]
    );
}

#[tokio::test]
async fn a_failing_probe_keeps_an_accepted_incident_open_until_it_is_edited() {
    let folder = Folder::new();
    let api = api_answering(wrapped).await;
    folder.write("probes/p.yaml", probe(&api, "every: 1h"));
    let daemon = folder.serve(&[]).await;
    daemon
        .send([history(TOOL), calls(10, wrapped)].concat())
        .await;
    daemon.incident("critical").await;
    assert_has(
        daemon.command(&["accept", TOOL]).await.exits(0).stdout,
        "the probe contract fails",
    );
    assert_eq!(daemon.incident("warning").await["title"], "probe failed");

    folder.write(
        "probes/p.yaml",
        probe(&api, "every: 1h").replace("$.", "$.data."),
    );
    wait_until("the resolution", async || {
        daemon.get("/v1/incidents").await == json!([])
    })
    .await;
}

#[tokio::test]
async fn a_shape_can_be_retired_by_its_fingerprint() {
    let folder = Folder::new();
    let daemon = drifted(&folder, wrapped).await;
    daemon.command(&["retire", TOOL]).await.exits(2);
    daemon.command(&["accept", TOOL]).await.exits(0);
    assert_has(
        daemon
            .command(&["retire", TOOL, "xyz"])
            .await
            .exits(2)
            .stderr,
        "xyz",
    );
    let shape = folder
        .run_with_input(&["shape", "-", "--json"], record().to_string())
        .await
        .json();
    daemon
        .command(&["retire", TOOL, shape["fingerprint"].as_str().unwrap()])
        .await
        .exits(0);
    daemon.send(calls(5, record)).await;
    daemon.incident("warning").await;
}
