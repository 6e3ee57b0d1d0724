//! Edited files load without a restart.

use super::*;
use crate::support::wait_until;

#[tokio::test]
async fn a_new_baseline_sink_and_probe_take_effect() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let (hook, api) = (folder.webhook().await, api_answering(record).await);
    let fields = "{$: object, $.sku: string, $.available: bool, $.quantity: number}";
    folder.write(
        "baselines/b.yaml",
        format!("tool: {TOOL}\nfields: {fields}"),
    );
    folder.write("probes/p.yaml", probe(&api, "every: 1h"));
    api.received(1).await;
    daemon.send(calls(5, wrapped)).await;
    assert_eq!(
        hook.received(1).await[0].json()["title"],
        "new response variant"
    );
}

#[tokio::test]
async fn after_a_broken_edit_the_last_good_files_stay() {
    let folder = Folder::new();
    let hook = folder.webhook().await;
    let good = folder.read("alerts/hook.yaml");
    let mut daemon = folder.serve(&[]).await;
    folder.write("alerts/hook.yaml", "name: hook\nwebhok: {}");
    assert_has(
        daemon.process.logged("cannot use the changed files").await,
        "alerts/hook.yaml:2",
    );
    assert_has(
        daemon.command(&["status"]).await.exits(1).stdout,
        "alerts/hook.yaml:2",
    );
    assert_has(daemon.text("/metrics").await, "shapewatch_config_valid 0\n");
    assert_eq!(daemon.health().await, 200);
    daemon
        .send([history(TOOL), calls(5, wrapped)].concat())
        .await;
    hook.received(1).await;

    folder.write("alerts/hook.yaml", good);
    wait_until("the problem's end", async || {
        daemon.get("/v1/status").await["problems"] == json!([])
    })
    .await;
}
