//! An event's figures, against what was sent.

use super::*;

#[test]
fn a_resolution_counts_every_changed_call_and_lists_every_change() {
    let mut tool = Tool::used_to(item);
    tool.answers(200, item).answers(6, without("price"));
    let open = tool.open().unwrap();
    assert_eq!((open.changed_calls, open.share_since), (6, 1.0));
    assert!(open.window_share < 0.1);

    let both = item_with(|it| drop((take(it, "price"), take(it, "sku"))));
    tool.answers(300, both)
        .restart()
        .answers(300, without("sku"));
    assert_eq!(tool.told(), ["$.sku is missing"]);
    assert_eq!(tool.open().unwrap().first_seen, open.first_seen);
    let end = tool.answers(300, item).events.last().unwrap();
    assert_eq!(
        (end.event, end.first_seen),
        (EventKind::Resolved, open.first_seen)
    );
    assert_eq!((end.changed_calls, end.share_since), (606, 1.0));
    let changes = Vec::from_iter(end.changes.iter().map(ToString::to_string));
    assert_eq!(changes, ["$.price is missing", "$.sku is missing"]);
}

#[test]
fn failures_are_counted_by_status_or_class_and_never_by_message() {
    let mut tool = Tool::used_to(item);
    tool.calls(30, |_| json!({"status": 401, "body": {}}))
        .calls(4, |_| json!({"error": "ReadTimeout"}))
        .calls(2, |_| json!({"error": "no stock for A-104: KeyError"}))
        .calls(1, |_| json!({"error": "Hunter"}));
    let open = tool.restart().open().unwrap();
    assert_eq!(
        json!(open.errors),
        json!({"401": 30, "ReadTimeout": 4, "other": 3})
    );
    assert_eq!((open.changed_calls, open.share_since), (37, 1.0));
}

#[test]
fn a_tool_that_only_ever_fails_is_an_incident_until_it_works_or_is_accepted() {
    let failing = || {
        let mut tool = Tool::new();
        tool.calls(19, |_| json!({"error": "OSError"}))
            .assert_quiet();
        tool.restart().calls(181, |_| json!({"error": "OSError"}));
        tool.assert_told(Severity::Warning, &["every call so far has failed"]);
        tool
    };
    let mut tool = failing();
    assert_eq!(tool.answers(1, item).open(), None);
    assert_eq!((tool.events.len(), tool.events[1].changed_calls), (2, 200));

    let mut tool = failing();
    tool.engine
        .accept(&tool.key, &[], "on-call", tool.now, false)
        .unwrap();
    assert_eq!(tool.calls(50, |_| json!({"error": "OSError"})).open(), None);
}

#[test]
fn a_variant_has_the_times_of_its_first_and_last_response() {
    let mut tool = Tool::used_to(item);
    let first = tool.now + tool.gap;
    let last = tool.answers(3, without("tags")).now;
    for _ in 0..4 {
        tool.wait(DAY / 2).answers(50, item);
    }
    let rare = &tool.engine.detail(&tool.key, tool.now).unwrap().shapes[1];
    assert_eq!((rare.first_seen, rare.last_seen), (first, last));
}

#[test]
fn a_rollback_ends_the_incident_and_opens_none_for_the_fields_that_came_with_it() {
    let mut tool = Tool::used_to(item);
    tool.answers(200, enveloped).answers(600, item);
    assert_eq!((tool.open(), tool.events.len()), (None, 2));
}
