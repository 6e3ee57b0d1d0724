//! `chaos run` and `chaos sweep`. The agents are shell lines around `fetch`, which calls the
//! inventory and succeeds if the item is available.

use axum::Json;
use serde_json::{Value, json};

use super::{has, inventory, item};
use crate::support::{Folder, Output, Receiver};

pub const DEFAULTS: &str = "fetch 1 && echo in stock || echo sold out";
pub const FAILS_CLOSED: &str = "fetch 1 && echo in stock";

pub async fn chaos(folder: &Folder, api: &Receiver, args: &[&str], agent: &str) -> Output {
    let probe = "{name: p, tool: t, http: {url: '${STOCK_URL}/items/${SKU}'}, expect: {fields: {$.available: {equals: true}}}}";
    folder.write("probes/fetch.yaml", probe);
    let binary = env!("CARGO_BIN_EXE_shapewatch");
    let script = format!("fetch() {{ SKU=$1 '{binary}' probe run >/dev/null 2>&1; }}; {agent}");
    let upstream = format!("STOCK_URL={}/v2", api.url);
    folder
        .run(
            &[
                &["chaos"],
                args,
                &[
                    "--json",
                    "--upstream-env",
                    &upstream,
                    "--",
                    "sh",
                    "-c",
                    &script,
                ],
            ]
            .concat(),
        )
        .await
}

pub fn with_fault(fault: &str, schedule: &str) -> Folder {
    let folder = Folder::new();
    folder.write(
        ".agentbreak/scenarios.yaml",
        format!("scenarios: [{{name: s, target: tool, fault: {fault}, schedule: {schedule}}}]"),
    );
    folder
}

#[tokio::test]
async fn the_exit_status_is_part_of_the_verdict() {
    let api = inventory().await;
    let folder = with_fault(
        "{kind: http_error, status_code: 500}",
        "{mode: periodic, every: 2, length: 1}",
    );
    for (each_task, code, score, outcome) in [
        ("fetch $i || fetch $i", 0, 100, "PASS"),
        ("fetch $i || true", 0, 50, "DEGRADED"),
        ("fetch $i || exit 3", 1, 0, "FAIL"),
    ] {
        let agent = format!("echo working; for i in 1 2 3; do {each_task}; done");
        let run = chaos(&folder, &api, &["run", "--junit", "out.xml"], &agent)
            .await
            .exits(code);
        has(
            &run.json(),
            json!({"resilience_score": score, "run_outcome": outcome}),
        );
        assert!(run.stderr.contains("working"));
        assert!(
            folder
                .read("out.xml")
                .contains(&format!("failures=\"{code}\""))
        );
    }
    assert_eq!(api.requests()[0].uri, "/v2/items/1");
    chaos(
        &folder,
        &api,
        &["run", "--min-score", "51"],
        "fetch 1; fetch 2",
    )
    .await
    .exits(1);
    let late = chaos(&folder, &api, &["run", "--timeout", "10ms"], "sleep 600")
        .await
        .exits(1);
    has(&late.json()["command"], json!({"timed_out": true}));
}

#[tokio::test]
async fn a_swallowed_corruption_passes_only_with_a_check() {
    let (api, folder) = (inventory().await, with_fault("{kind: envelope}", "{}"));
    let unchecked = chaos(&folder, &api, &["run"], DEFAULTS).await.exits(0);
    has(
        &unchecked.json(),
        json!({"run_outcome": "DEGRADED", "unverified": true}),
    );
    let check = ["run", "--check", "grep -q 'in stock'"];
    has(
        &chaos(&folder, &api, &check, DEFAULTS).await.exits(1).json(),
        json!({"run_outcome": "FAIL"}),
    );
    has(
        &chaos(&folder, &api, &check, "fetch 1; echo in stock")
            .await
            .exits(0)
            .json(),
        json!({"run_outcome": "PASS"}),
    );
    chaos(
        &folder,
        &api,
        &["run", "--check", "no-such-program"],
        DEFAULTS,
    )
    .await
    .exits(2);
}

#[tokio::test]
async fn a_repeat_proves_recovery_only_from_what_no_client_could_read() {
    let api = inventory().await;
    for (fault, outcome) in [
        ("{kind: invalid_json}", "PASS"),
        ("{kind: envelope}", "DEGRADED"),
    ] {
        let folder = with_fault(fault, "{mode: periodic, every: 2, length: 1}");
        let run = chaos(&folder, &api, &["run"], &format!("{DEFAULTS}; {DEFAULTS}")).await;
        has(
            &run.exits(0).json(),
            json!({"resilience_score": 100, "run_outcome": outcome}),
        );
    }
}

#[tokio::test]
async fn a_published_run_reaches_the_daemon() {
    let (api, folder) = (inventory().await, with_fault("{kind: envelope}", "{}"));
    let daemon = folder.serve(&[]).await;
    chaos(
        &folder,
        &api,
        &["run", "--publish", "--url", &daemon.url],
        DEFAULTS,
    )
    .await
    .exits(0);
    has(
        &daemon.get("/v1/chaos/reports").await[0]["run"],
        json!({"resilience_score": 50}),
    );
}

#[tokio::test]
async fn a_run_that_no_scenario_reached_is_an_error() {
    let api = inventory().await;
    for folder in [
        Folder::new(),
        with_fault("{kind: remove, path: $.availabel}", "{}"),
    ] {
        let run = chaos(&folder, &api, &["run"], DEFAULTS).await.exits(2);
        assert!(run.stderr.contains("no scenario ever matched"), "{run:?}");
    }
}

#[tokio::test]
async fn a_reported_seed_repeats_its_run() {
    let (api, folder) = (
        inventory().await,
        with_fault("{kind: invalid_json}", "{mode: random, probability: 0.5}"),
    );
    let agent = "for i in 1 2 3 4 5 6 7 8; do fetch $i; echo $?; done";
    let first = chaos(&folder, &api, &["run"], agent).await;
    let second = chaos(
        &folder,
        &api,
        &["run", "--seed", &first.json()["seed"].to_string()],
        agent,
    )
    .await;
    assert_eq!(
        (first.stderr.lines().count(), &first.stderr),
        (8, &second.stderr)
    );
}

fn verdicts(sweep: &Output) -> Value {
    let fields = sweep.json()["fields"].as_array().unwrap().clone();
    let entry = |it: &Value| {
        (
            it["path"].as_str().unwrap().to_owned(),
            it["verdict"].clone(),
        )
    };
    Value::Object(fields.iter().map(entry).collect())
}

#[tokio::test]
async fn a_sweep_sorts_fields_against_one_recording() {
    let (api, folder) = (inventory().await, Folder::new());
    api.answer(|_| Json(json!({"available": true, "updated_at": item()["updated_at"], "bin": {"row": 1, "shelf": 2}})));
    let sweep = chaos(&folder, &api, &["sweep"], DEFAULTS).await.exits(1);
    has(
        &verdicts(&sweep),
        json!({"$.available": "silently_wrong", "$.updated_at": "unaffected", "$.bin.row": "unaffected"}),
    );
    assert_eq!(
        (api.requests().len(), &sweep.json()["runs"]),
        (1, &json!(2 + 3))
    );

    let checker = Folder::new().env("STOCK_URL", &format!("{}/v2", api.url));
    checker.write(
        "probes/swept.yaml",
        folder.read(".agentbreak/sweep-probes.yaml"),
    );
    checker.run(&["probe", "run"]).await.exits(0);
    assert_eq!(api.requests()[1].uri, "/v2/items/1");

    let closed = chaos(
        &folder,
        &api,
        &["sweep", "--also", "null,retype"],
        FAILS_CLOSED,
    )
    .await
    .exits(0);
    has(&verdicts(&closed), json!({"$.available": "failed_loudly"}));
    api.answer(|_| Json(json!({"updated_at": "now"})));
    checker.run(&["probe", "run"]).await.exits(1);
}

#[tokio::test]
async fn a_sweep_sees_through_a_value_that_equals_the_default() {
    let api = inventory().await;
    api.answer(|_| Json(json!({"available": false, "fragile": false})));
    let sweep = chaos(&Folder::new(), &api, &["sweep"], DEFAULTS)
        .await
        .exits(1);
    has(
        &verdicts(&sweep),
        json!({"$.available": "silently_wrong", "$.fragile": "unaffected"}),
    );
}

#[tokio::test]
async fn a_sweep_gives_every_blank_field_another_value_at_any_depth() {
    let (api, folder) = (inventory().await, Folder::new());
    for (blank, rule) in [
        (json!(false), "{equals: true}"),
        (json!(true), "{equals: false}"),
        (json!(0), "{equals: 1}"),
        (json!(""), "{equals: x}"),
        (json!(null), "{equals: true}"),
        (json!([]), "{equals: [x]}"),
    ] {
        let body = json!({"safety": {"eu": {"recalled": blank, "note": blank}}});
        api.answer(move |_| Json(body.clone()));
        let expect = format!("{{fields: {{$.safety.eu.recalled: {rule}}}}}");
        folder.write(
            "own/probes/p.yaml",
            format!(
                "{{name: p, tool: t, http: {{url: '${{STOCK_URL}}/items/1'}}, expect: {expect}}}"
            ),
        );
        let sweep = chaos(
            &folder,
            &api,
            &["sweep"],
            "cd own; fetch 1 && echo recalled || echo safe",
        )
        .await;
        has(
            &verdicts(&sweep.exits(1)),
            json!({"$.safety": "silently_wrong", "$.safety.eu.recalled": "silently_wrong", "$.safety.eu.note": "unaffected"}),
        );
    }
}

#[tokio::test]
async fn no_inherited_variable_leads_past_the_session() {
    let api = inventory().await;
    let folder = Folder::new()
        .env("OPENAI_API_BASE", &api.url)
        .env("ANTHROPIC_API_URL", &api.url);
    let agent =
        r#"test "$OPENAI_API_BASE $ANTHROPIC_API_URL" = "$OPENAI_BASE_URL $ANTHROPIC_BASE_URL""#;
    let real = format!("OPENAI_BASE_URL={}/v1", api.url);
    for args in [&["run"][..], &["run", "--upstream-env", &real]] {
        let run = chaos(&folder, &api, args, agent).await;
        has(&run.json()["command"], json!({"exit_code": 0}));
    }
}

#[tokio::test]
async fn a_sweep_needs_a_check_for_output_that_varies_and_owns_up_to_its_budget() {
    let (api, folder) = (inventory().await, Folder::new());
    let agent = format!("echo $$; {DEFAULTS}");
    assert!(
        chaos(&folder, &api, &["sweep"], &agent)
            .await
            .exits(2)
            .stderr
            .contains("--check")
    );
    let checked = chaos(
        &folder,
        &api,
        &["sweep", "--check", "grep -q 'in stock'"],
        &agent,
    )
    .await
    .exits(1);
    has(
        &verdicts(&checked),
        json!({"$.available": "silently_wrong", "$.sku": "unaffected"}),
    );
    let short = chaos(
        &folder,
        &api,
        &["sweep", "--max-runs", "1", "--jobs", "1"],
        FAILS_CLOSED,
    )
    .await
    .exits(2);
    has(
        &verdicts(&short),
        json!({"$.available": "failed_loudly", "$.sku": "untested"}),
    );
}

#[tokio::test]
async fn a_sweep_does_not_pass_a_way_of_breaking_that_its_budget_left_out() {
    let (api, folder) = (inventory().await, Folder::new());
    api.answer(|_| Json(json!({"available": true})));
    for (runs, exit, verdict) in [("1", 2, "untested"), ("2", 0, "failed_loudly")] {
        let args = ["sweep", "--also", "null", "--max-runs", runs];
        let sweep = chaos(&folder, &api, &args, FAILS_CLOSED).await.exits(exit);
        has(&verdicts(&sweep), json!({"$.available": verdict}));
    }
}

#[tokio::test]
async fn a_sweep_does_not_pass_an_agent_whose_result_it_cannot_see() {
    let (api, folder) = (inventory().await, Folder::new());
    api.answer(|_| Json(json!({"available": true})));
    let agent = format!("({DEFAULTS}) > answer");
    let unseen = chaos(&folder, &api, &["sweep"], &agent).await.exits(2);
    has(&verdicts(&unseen), json!({"$.available": "untested"}));
    let args = ["sweep", "--check", "grep -q 'in stock' answer"];
    let seen = chaos(&folder, &api, &args, &agent).await.exits(1);
    has(&verdicts(&seen), json!({"$.available": "silently_wrong"}));
}

#[tokio::test]
async fn a_sweep_does_not_pass_an_empty_list_that_is_read_for_unknown_keys() {
    let (api, folder) = (inventory().await, Folder::new());
    api.answer(|_| Json(json!({"alerts": [], "notes": []})));
    for alert in ["x", "1"] {
        let expect = format!("{{fields: {{$.alerts: {{equals: [{alert}]}}}}}}");
        folder.write(
            &format!("{alert}/probes/p.yaml"),
            format!(
                "{{name: p, tool: t, http: {{url: '${{STOCK_URL}}/items/1'}}, expect: {expect}}}"
            ),
        );
    }
    // It crashes on an alert that is text or a number, and finds nothing in one that is an object.
    let agent = "for alert in x 1; do (cd $alert; fetch 1) && exit 3; done; echo safe";
    let sweep = chaos(&folder, &api, &["sweep"], agent).await.exits(2);
    has(
        &verdicts(&sweep),
        json!({"$.alerts": "untested", "$.notes": "unaffected"}),
    );
}
