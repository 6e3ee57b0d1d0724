//! An incident's life, from either signal or both.

use EventKind::{Escalated, Opened, Resolved, Updated};
use ProbeOutcome::{Failed, Passed, Unreachable};
use Severity::{Critical, Warning};
use shapewatch::incident::ToolState;
use shapewatch::shape::time::HOUR;

use super::*;

#[test]
fn the_fifth_changed_response_opens_a_warning_and_a_failed_probe_makes_it_critical() {
    let mut tool = Tool::used_to(item);
    let first_seen = tool.now + tool.gap;
    let traced = |random: &mut Rng| json!({"agent": "support", "trace_id": "4bf9", "body": enveloped(random)});
    assert_eq!(tool.calls(4, traced).events, []);
    tool.calls(1, traced).assert_told(
        Warning,
        &["the response moved to $.data", "$.warnings is new"],
    );
    tool.probe(Failed);

    assert_eq!(tool.story(), [(Opened, Warning), (Escalated, Critical)]);
    let [warning, critical] = &tool.events[..] else {
        unreachable!()
    };
    assert_eq!(
        (&*warning.title, warning.first_seen),
        ("new response variant", first_seen)
    );
    assert_eq!(
        warning.changes[0].evidence.unwrap().to_string(),
        "0 of 400 before, 5 of 5 since"
    );
    assert_eq!(
        (&warning.agents[..], &warning.trace_ids[..]),
        (&["support".into()][..], &["4bf9".into()][..])
    );
    assert_eq!(
        (&*critical.title, &critical.id),
        ("known contract assertion failed", &warning.id)
    );
}

#[test]
fn the_signals_combine_in_the_other_order_too() {
    let mut tool = Tool::used_to(item);
    tool.probe(Failed).answers(5, enveloped);
    assert_eq!(tool.story(), [(Opened, Warning), (Escalated, Critical)]);
    assert_eq!(tool.events[0].title, "probe failed");
}

#[test]
fn no_answer_counts_only_when_it_repeats_and_confirms_nothing() {
    let mut tool = Tool::used_to(item);
    assert_eq!(
        tool.probe(Unreachable)
            .probe(Passed)
            .probe(Unreachable)
            .events,
        []
    );
    tool.probe(Unreachable).answers(5, enveloped);
    assert_eq!(tool.story(), [(Opened, Warning), (Updated, Warning)]);
}

#[test]
fn it_resolves_once_probes_pass_and_fresh_responses_are_unchanged() {
    let mut tool = Tool::used_to(item);
    tool.answers(10, enveloped)
        .probe(Failed)
        .probe(Passed)
        .probe(Failed)
        .probe(Passed)
        .wait(3 * DAY);
    assert_eq!(
        tool.story(),
        [(Opened, Warning), (Escalated, Critical)],
        "silence resolves nothing"
    );
    tool.answers(40, item);
    assert_eq!(tool.story()[2..], [(Resolved, Critical)]);
    tool.answers(5, enveloped);
    assert_eq!(tool.story()[3..], [(Opened, Warning)]);
    assert_ne!(tool.events[3].id, tool.events[0].id);
}

#[test]
fn a_second_change_during_an_incident_is_reported() {
    let mut tool = Tool::used_to(item);
    let both = item_with(|v| v["sku"] = take(v, "price"));
    tool.answers(30, without("price")).answers(5, both);
    tool.assert_told(
        Warning,
        &["$.price is missing", "$.sku changed from string to number"],
    );
    assert_eq!(tool.story(), [(Opened, Warning), (Updated, Warning)]);
}

#[test]
fn a_restart_keeps_the_baseline_a_half_filled_window_and_the_incident() {
    let mut tool = Tool::used_to(item);
    tool.answers(3, enveloped)
        .restart()
        .answers(2, enveloped)
        .restart()
        .answers(20, enveloped);
    assert_eq!(tool.story(), [(Opened, Warning)]);
    assert_eq!(tool.open().unwrap().changed_calls, 25);
}

#[test]
fn a_jump_in_errors_is_a_warning_and_their_bodies_are_no_shape() {
    let mut tool = Tool::used_to(item);
    tool.calls(15, |_| json!({"status": 503, "body": {"error": "busy"}}));
    let open = tool.open().unwrap();
    assert_eq!(
        (&*open.title, &*open.status, open.changes.len()),
        ("error rate jumped", "error", 1)
    );
    assert_eq!(tool.answers(60, item).open(), None);
}

#[test]
fn injected_calls_leave_no_trace() {
    let mut tool = Tool::used_to(item);
    assert_eq!(
        tool.calls(
            20,
            |random| json!({"injected": true, "body": enveloped(random)})
        )
        .events,
        []
    );
    assert_eq!(tool.engine.summaries(tool.now)[0].calls, 400);
}

#[test]
fn a_busy_tool_that_falls_silent_is_a_warning_until_it_is_called() {
    let mut tool = Tool::new();
    tool.gap = 120 * SECOND;
    tool.answers(800, item).wait(HOUR / 3).assert_quiet();
    assert_eq!(tool.wait(HOUR).open().unwrap().title, "tool went silent");
    tool.answers(1, item);
    assert_eq!(tool.story(), [(Opened, Warning), (Resolved, Warning)]);
}

#[test]
fn a_tool_is_learning_at_first_and_a_probe_without_traffic_is_pointed_out() {
    let mut tool = Tool::new();
    let summary = |tool: &mut Tool| tool.engine.summaries(tool.now).remove(0);
    assert!(summary(tool.probe(Passed)).notes[0].contains("no traffic"));
    assert_eq!(summary(tool.answers(10, item)).state, ToolState::Learning);
    let later = summary(tool.answers(10, item));
    assert_eq!((later.state, later.notes.len()), (ToolState::Healthy, 0));
}
