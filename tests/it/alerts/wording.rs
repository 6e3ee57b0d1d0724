use std::time::Duration;

use shapewatch::alert::{percent, span};
use shapewatch::incident::{Event, EventKind, ProbeOutcome, ProbeStatus, Severity};

use super::{START, message, opened, then};

#[test]
fn an_alert_says_what_since_when_for_whom_and_what_to_do() {
    let event = Event {
        id: "4f2a".into(),
        at: START + Duration::from_secs(43),
        severity: Severity::Critical,
        title: "known contract assertion failed".into(),
        changed_calls: 5,
        window_share: 0.091,
        share_since: 0.489,
        errors: [("401".into(), 2)].into(),
        owner: Some("stock-team".into()),
        baseline_share: 0.987,
        latency_delta: Some(0.034),
        agents: vec!["support".into()],
        trace_ids: ["a", "b", "c", "d"].map(Into::into).into(),
        probes: vec![ProbeStatus {
            name: "contract".into(),
            at: START,
            outcome: ProbeOutcome::Failed,
            failures: vec!["$.sku is missing".into()],
        }],
        ..opened("lookup_inventory")
    };
    let expected = "\
[CRITICAL] lookup_inventory (production): known contract assertion failed
  • $.sku is missing

  Since    2026-07-20 03:12:07 UTC, for 43s
  Calls    48.9% changed since it began, 5 in all
  Errors   401 (2)
  Status   success, median latency +3.4%
  Before   98.7% of responses had the old shape
  Probe    contract failed: $.sku is missing
  Agents   support
  Traces   a, b, c, and 1 more
  Owner    stock-team

  -$.sku:string

  Open     https://watch.example.com/incidents/4f2a
  Next     shapewatch ack lookup_inventory --env production  # if you are on it";
    assert_eq!(message([event]).wording().to_string(), expected);
}

#[test]
fn a_resolved_drill_says_both() {
    let event = Event {
        drill: true,
        resolution: Some("responses are back to normal".into()),
        ..then(&opened("a"), EventKind::Resolved, Severity::Critical)
    };
    let wording = message([event]).wording();
    assert!(wording.subject.starts_with("[DRILL] [RESOLVED] a "));
    assert_eq!(wording.lines, ["responses are back to normal"]);
    assert!(wording.diff.is_empty() && wording.commands.is_empty());
}

#[test]
fn a_command_hands_the_shell_the_tool_name_as_one_word() {
    for tool in [
        "GET api.example.com/items/{id}",
        "it's $HOME; `id`",
        "--help",
    ] {
        let command = &message([opened(tool)]).wording().commands[0];
        let script = format!("shapewatch() {{ printf '%s\\n' \"$@\"; }}; {command}");
        let output = std::process::Command::new("sh")
            .args(["-c", &script])
            .output();
        let words = String::from_utf8(output.unwrap().stdout).unwrap();
        assert_eq!(words.lines().count(), 4, "{words}");
        assert!(words.lines().any(|word| word == tool), "{words}");
    }
}

#[test]
fn a_digest_gives_each_tool_s_latest_state_with_the_worst_first() {
    let [a, b, c] = ["a", "b", "c"].map(opened);
    let over = then(&a, EventKind::Resolved, Severity::Warning);
    let worse = then(&c, EventKind::Escalated, Severity::Critical);
    let wording = message([a, over, b, c, worse]).wording();
    assert_eq!(
        wording.subject,
        "[DIGEST] 3 tools: 1 critical, 1 warning, 1 resolved"
    );
    let heads = wording
        .lines
        .iter()
        .map(|line| line.split(" (").next().unwrap());
    assert_eq!(
        Vec::from_iter(heads),
        ["[CRITICAL] c", "[WARNING] b", "[RESOLVED] a"]
    );
}

#[test]
fn figures_never_round_to_none_or_all() {
    let shares = [0.0, 0.0001, 0.5, 0.9999, 1.0].map(percent);
    assert_eq!(shares, ["0%", "<0.1%", "50.0%", ">99.9%", "100%"]);
    let spans = [0, 59, 60, 893, 3660, 183_600].map(|seconds| span(Duration::from_secs(seconds)));
    assert_eq!(spans, ["0s", "59s", "1m", "14m 53s", "1h 1m", "2d 3h"]);
}
