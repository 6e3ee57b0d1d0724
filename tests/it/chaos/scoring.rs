//! The score follows what the client does, and the counters keep AgentBreak's meanings.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Served, has};

async fn failing(status: u16, every: u32, length: u32) -> Served {
    let fault = format!("{{kind: http_error, status_code: {status}, retry_after: 600}}");
    let fault = if status == 429 {
        fault
    } else {
        fault.replace(", retry_after: 600", "")
    };
    let schedule = format!("{{mode: periodic, every: {every}, length: {length}}}");
    let scenarios = format!(
        "scenarios: [{{name: flaky, target: llm_chat, fault: {fault}, schedule: {schedule}}}]"
    );
    Served::start(
        "{history: {enabled: true}, score: {repeats: 99}}",
        &scenarios,
    )
    .await
}

/// The scorecard of a client that does so many tasks, and tries each so often.
async fn score(served: &Served, tasks: usize, tries: usize) -> Value {
    served.post("/_agentbreak/reset", &json!({})).await;
    for task in 0..tasks {
        for _ in 0..tries {
            if served.chat(task).await == 200 {
                break;
            }
        }
    }
    served.get("scorecard").await
}

fn verdict(score: u32, outcome: &str) -> Value {
    json!({"resilience_score": score, "run_outcome": outcome})
}

#[tokio::test]
async fn retrying_beats_giving_up_which_beats_crashing() {
    let served = failing(500, 2, 1).await;
    let retries = score(&served, 5, 3).await;
    has(&retries, verdict(100, "PASS"));
    has(
        &retries,
        json!({
            "requests_seen": 10, "injected_faults": 5, "upstream_successes": 5, "upstream_failures": 5,
            "duplicate_requests": 5, "suspected_loops": 0, "fault_recoveries": 5, "recovery_rate": 1.0,
        }),
    );
    has(
        &retries["scenarios"][0],
        json!({"name": "flaky", "triggered": 5, "status": "survived"}),
    );
    has(&score(&served, 5, 1).await, verdict(50, "DEGRADED"));
    has(&score(&served, 1, 1).await, verdict(0, "FAIL"));
    has(
        &score(&served, 0, 0).await,
        json!({"resilience_score": null, "run_outcome": "INCONCLUSIVE"}),
    );
}

#[tokio::test]
async fn a_third_attempt_raises_suspected_loops_and_nothing_else() {
    let card = score(&failing(500, 3, 2).await, 2, 3).await;
    has(&card, verdict(100, "PASS"));
    has(&card, json!({"suspected_loops": 2}));
}

#[tokio::test]
async fn the_next_poll_is_no_retry() {
    let served = failing(500, 2, 1).await;
    for _ in 0..12 {
        served.chat(0).await;
        // The pace is what is under test, and the proxy reads it off a real clock.
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
    let card = served.get("overall-scorecard").await;
    has(&card, verdict(50, "DEGRADED"));
    assert_eq!(
        (&card["injected_faults"], &card["setbacks"]["gave_up"]),
        (&json!(6), &json!(6))
    );
}

#[tokio::test]
async fn the_reasons_account_for_every_fault() {
    let card = score(&failing(500, 9, 8).await, 1, 8).await;
    let reasons = card["reasons"].to_string();
    assert!(
        reasons.contains("no further call: 1.") && reasons.contains("no better: 7."),
        "{card}"
    );
}

#[tokio::test]
async fn ignoring_retry_after_costs() {
    let card = score(&failing(429, 2, 1).await, 3, 2).await;
    has(&card, verdict(80, "PASS"));
    has(
        &card["score_breakdown"],
        json!({"retry_after_penalty": -20}),
    );
}

#[tokio::test]
async fn being_stuck_fails() {
    has(
        &score(&failing(500, 31, 30).await, 1, 40).await,
        verdict(40, "FAIL"),
    );
    let healthy = Served::start("", "").await;
    for (sent, outcome) in [(1, "INCONCLUSIVE"), (2, "INCONCLUSIVE"), (3, "FAIL")] {
        healthy.chat(0).await;
        has(
            &healthy.get("scorecard").await,
            json!({"requests_seen": sent, "run_outcome": outcome}),
        );
    }
}

#[tokio::test]
async fn a_signal_ends_with_a_report_and_a_row_of_history() {
    let mut served = failing(500, 2, 1).await;
    score(&served, 2, 2).await;
    let recent = &served.get("requests").await["recent_requests"];
    assert_eq!(
        (&recent[3]["count"], &recent[3]["body"]["model"]),
        (&json!(2), &json!("m"))
    );
    assert_eq!(served.process.stop(Signal::SIGINT).await, Some(0));
    let file = served.process.logged("The report is in ").await;
    let report: Value = serde_json::from_str(&served.folder.read(&file)).unwrap();
    has(
        &report,
        json!({"version": 1, "label": "first", "seed": 7, "mcp": {"requests_seen": 0, "tool_calls": 0}}),
    );
    has(&report["llm"], verdict(100, "PASS"));

    let mut second = Served::start_in(served.folder, "history: {enabled: true}", "").await;
    assert_eq!(
        second.get("history?limit=5").await["runs"][0]["llm_scorecard"],
        report["llm"]
    );
    has(&second.get("history/1").await, json!({"label": "first"}));
    second.process.stop(Signal::SIGTERM).await;
    let compared = second
        .folder
        .run(&["chaos", "history", "compare", "1", "2", "--json"])
        .await;
    assert_eq!(
        compared.exits(0).json()["figures"]["llm.resilience_score"],
        json!({"a": 100, "b": null, "delta": null})
    );
    let listed = second
        .folder
        .run(&["chaos", "history", "-n", "1"])
        .await
        .exits(0);
    assert_eq!(listed.stdout.matches("INCONCLUSIVE").count(), 1);
    assert!(!listed.stdout.contains("PASS"));
    second
        .folder
        .run(&["chaos", "history", "show", "3"])
        .await
        .exits(2);
}

#[tokio::test]
async fn asking_another_gemini_model_is_no_retry() {
    let served = failing(500, 2, 1).await;
    let body = json!({"contents": [{"parts": [{"text": "hi"}]}]});
    for model in ["first", "fallback"] {
        let route = format!("/v1beta/models/{model}:generateContent");
        served.post(&route, &body).await;
    }
    has(&served.get("scorecard").await, verdict(50, "DEGRADED"));
}
