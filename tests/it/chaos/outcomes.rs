//! Every outcome of a run, a sweep or an experiment reads the same wherever it is shown.

use serde_json::json;

use super::runs::{DEFAULTS, FAILS_CLOSED, chaos, with_fault};
use super::{has, inventory};
use crate::support::{Daemon, Folder};

const OUTCOMES: [&str; 4] = ["PASS", "DEGRADED", "FAIL", "INCONCLUSIVE"];

#[track_caller]
fn says_only(text: &str, outcome: &str, detail: &str) {
    assert_eq!(
        Vec::from_iter(OUTCOMES.into_iter().filter(|it| text.contains(it))),
        [outcome],
        "{text}"
    );
    assert!(text.to_lowercase().contains(detail), "{detail} in {text}");
}

/// The latest run's id, its row in the list, and its page.
async fn latest(daemon: &Daemon) -> [String; 3] {
    let list = daemon.text("/chaos").await;
    let (id, rest) = list
        .split_once("<tr id=\"run-")
        .unwrap()
        .1
        .split_once('"')
        .unwrap();
    let row = rest.split("</tr>").next().unwrap();
    [
        id.into(),
        row.into(),
        daemon.text(&format!("/chaos/{id}")).await,
    ]
}

#[tokio::test]
async fn the_command_its_json_and_the_pages_agree_on_every_outcome_of_a_run() {
    let (api, home) = (inventory().await, Folder::new());
    let daemon = home.serve(&[]).await;
    let (slow, never) = (
        "{kind: latency, min_ms: 1, max_ms: 1}",
        "{mode: random, probability: 0}",
    );
    let mut ids = Vec::new();
    for (fault, schedule, agent, exit, outcome, detail) in [
        (slow, "{}", DEFAULTS, 0, "PASS", "100"),
        ("{kind: envelope}", "{}", DEFAULTS, 0, "DEGRADED", "50"),
        ("{kind: envelope}", "{}", FAILS_CLOSED, 1, "FAIL", "0"),
        (
            slow,
            never,
            DEFAULTS,
            2,
            "INCONCLUSIVE",
            "no schedule fired",
        ),
        (
            slow,
            "{}",
            "true",
            2,
            "INCONCLUSIVE",
            "no scenario ever matched",
        ),
    ] {
        let folder = with_fault(fault, schedule);
        folder.write(".agentbreak/application.yaml", "history: {enabled: true}");
        let args = [
            "run",
            "--junit",
            "out.xml",
            "--publish",
            "--url",
            &daemon.url,
        ];
        let report = chaos(&folder, &api, &args, agent).await.exits(exit).json();
        let score = detail.parse::<u32>().ok();
        has(
            &report,
            json!({"run_outcome": outcome, "resilience_score": score, "injected_faults": u8::from(score.is_some())}),
        );
        has(
            &report,
            daemon.get("/v1/chaos/reports").await[0]["run"].take(),
        );
        let [id, row, page] = latest(&daemon).await;
        for text in [row, page, folder.run(&["chaos", "history"]).await.stdout] {
            says_only(&text, outcome, detail);
        }
        let junit = folder.read("out.xml");
        assert_eq!(
            ["<failure", "<error"].map(|it| junit.contains(it)),
            [exit == 1, exit == 2]
        );
        ids.push(id);
    }
    let compared = daemon
        .text(&format!("/chaos/compare?run={}&run={}", ids[1], ids[3]))
        .await;
    assert!(compared.contains("comparison is inconclusive") && !compared.contains("score went"));
    let printed = Folder::new().run(&["chaos", "run", "true"]).await.exits(2);
    says_only(&printed.stdout, "INCONCLUSIVE", "no scenario ever matched");
}

#[tokio::test]
async fn they_agree_on_a_sweep_and_put_its_worst_field_first() {
    let (api, folder) = (inventory().await, Folder::new());
    let daemon = folder.serve(&[]).await;
    api.answer(|_| axum::Json(json!({"aisle": 4, "available": true})));
    for (runs, agent, exit, outcome, reason) in [
        (
            "9",
            FAILS_CLOSED,
            0,
            "PASS",
            "silently wrong on 0 of 2 fields",
        ),
        ("9", DEFAULTS, 1, "FAIL", "silently wrong on 1 of 2 fields"),
        (
            "1",
            DEFAULTS,
            2,
            "INCONCLUSIVE",
            "1 of 2 fields are untested",
        ),
    ] {
        let args = [
            "sweep",
            "-j",
            "1",
            "--max-runs",
            runs,
            "--publish",
            "--url",
            &daemon.url,
        ];
        let map = chaos(&folder, &api, &args, agent).await.exits(exit).json();
        has(&map, json!({"outcome": outcome, "reason": reason}));
        let [_, row, page] = latest(&daemon).await;
        says_only(&row, outcome, reason);
        says_only(&page, outcome, reason);
        assert!(page.find("$.available").unwrap() < page.find("$.aisle").unwrap());
    }
}

#[tokio::test]
async fn an_experiment_that_has_matched_no_call_is_inconclusive() {
    let folder = with_fault("{kind: envelope}", "{}");
    folder.write("shapewatch.yaml", "chaos: {environments: [staging]}");
    let daemon = folder.serve(&[]).await;
    let command = async |name| {
        folder
            .run(&["chaos", name, "--url", &daemon.url])
            .await
            .exits(0)
            .stdout
    };
    command("start").await;
    let view = &daemon.get("/v1/chaos/experiments").await[0];
    let page = daemon
        .text(&format!("/chaos/{}", view["id"].as_str().unwrap()))
        .await;
    for text in [
        view.to_string(),
        page,
        command("status").await,
        command("stop").await,
    ] {
        says_only(&text, "INCONCLUSIVE", "no scenario ever matched");
    }
}

#[tokio::test]
async fn a_pass_that_an_earlier_release_gave_for_nothing_is_taken_back() {
    let (api, folder) = (inventory().await, Folder::new());
    let daemon = folder.serve(&[]).await;
    let mut run = chaos(&folder, &api, &["run"], DEFAULTS).await.json();
    run.as_object_mut().unwrap().remove("inconclusive");
    (run["run_outcome"], run["resilience_score"]) = ("PASS".into(), 100.into());
    daemon
        .post(
            "/v1/chaos/reports",
            &json!({"at": run["timestamp"], "run": run}),
        )
        .await;
    says_only(
        &latest(&daemon).await[1],
        "INCONCLUSIVE",
        "no scenario ever matched",
    );
}
