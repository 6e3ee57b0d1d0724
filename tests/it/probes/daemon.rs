//! Probes inside the real daemon: confirming drift, reloading, `tools/list`, and a fleet.

use serde_json::{Value, json};
use shapewatch::drift::ToolKey;
use shapewatch::incident::ProbeOutcome::{Failed, Passed};
use shapewatch::store::probes::history;

use super::{api, mcp::legacy};
use crate::support::{Daemon, Folder, Receiver, wait_until};

const BASELINE: &str = "{tool: stock, fields: {$: object, $.sku: string, $.quantity: number}}";

fn probe(expect: &str) -> String {
    format!("{{name: p, tool: stock, every: 1d, http: {{url: ${{URL}}}}, expect: {expect}}}")
}

fn calls(body: &Value) -> impl Iterator<Item = Value> {
    (0..10).map(move |_| json!({"tool": "stock", "body": body}))
}

async fn shows(daemon: &Daemon, metric: &str) {
    wait_until(metric, async || {
        daemon.text("/metrics").await.contains(metric)
    })
    .await;
}

async fn has_run(daemon: &Daemon, outcome: &str, times: u32) {
    let labels = format!(r#"env="production",outcome="{outcome}",probe="p",tool="stock""#);
    shows(
        daemon,
        &format!("shapewatch_probe_runs_total{{{labels}}} {times}"),
    )
    .await;
}

async fn calms_down(daemon: &Daemon) {
    wait_until("the resolution", async || {
        daemon.get("/v1/incidents").await == json!([])
    })
    .await;
}

#[tokio::test]
async fn drift_calls_up_a_daily_probe_and_a_migration_ends_with_any_of() {
    let (old, new) = (
        json!({"sku": "A", "quantity": 1}),
        json!({"sku": "A", "count": 1}),
    );
    let api = api(old.clone()).await;
    let folder = Folder::new().env("URL", &api.url);
    folder.write("baselines/stock.yaml", BASELINE);
    folder.write("probes/p.yaml", probe("{fields: {$.quantity: number}}"));
    let daemon = folder.serve(&[]).await;
    has_run(&daemon, "passed", 1).await;

    // Only every fourth answer is new, so one call would miss it.
    let mut answers = [&old, &old, &old, &new]
        .map(Value::clone)
        .into_iter()
        .cycle();
    api.answer(move |_| axum::Json(answers.next()));
    daemon.send(calls(&new)).await;
    let incident = daemon.incident("critical").await;
    assert_eq!(incident["title"], "known contract assertion failed");
    let failures = json!(["$.quantity: expected number, but it is missing"]);
    assert_eq!(incident["probes"][0]["failures"], failures);
    assert_eq!(daemon.get("/v1/tools/stock").await["calls"], 10);

    folder.run(&["accept", "stock", "--url", &daemon.url]).await;
    assert_eq!(
        daemon.get("/v1/incidents").await[0]["title"],
        "probe failed"
    );
    folder.write(
        "probes/p.yaml",
        probe("{any_of: [{fields: {$.quantity: number}}, {fields: {$.count: number}}]}"),
    );
    calms_down(&daemon).await;
    has_run(&daemon, "passed", 2).await;
    daemon.stop().await;

    let key = ToolKey::new("stock", "production");
    let past = folder
        .store()
        .await
        .read(move |db| history(db, &key))
        .await
        .unwrap();
    let outcomes: Vec<_> = past.iter().map(|stretch| stretch.outcome).collect();
    assert_eq!(outcomes, [Passed, Failed, Passed]);
}

#[tokio::test]
async fn a_probe_alerts_alone_until_it_is_removed() {
    let api = api(json!({"sku": "A", "quantity": "1"})).await;
    let folder = Folder::new().env("URL", &api.url);
    folder.write("baselines/stock.yaml", BASELINE);
    let file = folder.write("probes/p.yaml", probe("{baseline: true}"));
    let daemon = folder.serve(&[]).await;
    assert_eq!(daemon.incident("warning").await["title"], "probe failed");
    let status = folder.run(&["status", "--url", &daemon.url]).await.exits(1);
    assert!(status.stdout.contains("traffic"), "{status:?}");
    std::fs::remove_file(file).unwrap();
    calms_down(&daemon).await;
    assert!(!daemon.text("/metrics").await.contains("probe_success"));
}

#[tokio::test]
async fn a_declaration_that_changed_while_the_daemon_was_down_is_a_warning_until_accepted() {
    let server = Receiver::start().await;
    let declare = |required: Value| {
        let tool = json!({"name": "stock", "inputSchema": {"properties": {"sku": {}}, "required": required}});
        server.answer(move |request| legacy(request, tool.clone(), Value::Null));
    };
    let folder = Folder::new().env("URL", &server.url);
    folder.write(
        "probes/p.yaml",
        "{name: p, tool: stock, every: 1s, mcp: {url: ${URL}}}",
    );
    declare(json!([]));
    let daemon = folder.serve(&[]).await;
    shows(&daemon, "shapewatch_probe_success").await;
    daemon.stop().await;

    declare(json!(["sku"]));
    let daemon = folder.serve(&[]).await;
    let change = &daemon.incident("warning").await["changes"][0];
    assert_eq!(change["now"], "stock: argument $.sku is now required");
    folder
        .run(&["accept", "stock", "--url", &daemon.url])
        .await
        .exits(0);
    calms_down(&daemon).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run by .ci/suites/postgres"]
async fn a_fleet_runs_a_probe_once_a_tick_even_when_its_leader_dies() {
    let api = api(json!({})).await;
    let folder = Folder::new().env("URL", &api.url);
    assert!(folder.database().is_some(), "TEST_POSTGRES_URL is not set");
    folder.write("probes/p.yaml", probe("{}"));
    folder.write(
        "probes/q.yaml",
        "{name: q, tool: other, every: 1s, http: {url: ${URL}/often}}",
    );
    let asked = |path| {
        api.requests()
            .iter()
            .filter(|request| request.uri == path)
            .count()
    };
    let (first, second) = (folder.serve(&[]).await, folder.serve(&[]).await);
    wait_until("a few ticks", async || asked("/often") >= 3).await;
    assert!(!second.text("/metrics").await.contains("probe_runs_total"));
    first.kill().await;
    shows(&second, r#"probe="q",tool="other"} 3"#).await;
    assert_eq!(asked("/"), 1);
}
