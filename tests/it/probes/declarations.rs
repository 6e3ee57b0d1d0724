//! What a change to `tools/list` means, and what accepting it does.

use serde_json::{Value, json};
use shapewatch::drift::Change;
use shapewatch::incident::Accepted;
use shapewatch::probe::Declarations;
use shapewatch::wire::mcp::Tool;

fn tools(list: Value) -> Vec<Tool> {
    serde_json::from_value(list).unwrap()
}

/// Each change in words, after `!` if it is breaking.
fn differences(old: Value, new: Value) -> String {
    let mut known = Declarations::default();
    assert_eq!(known.compare(Some(&tools(old)), &[]), []);
    let changes = known.compare(Some(&tools(new)), &[]);
    let word = |c: &Change| format!("{}{c}", if c.breaking { "!" } else { "" });
    changes.iter().map(word).collect::<Vec<_>>().join("; ")
}

#[test]
fn tools_that_go_break_callers_and_new_words_do_not() {
    let old = json!([{"name": "a", "description": "Old."}, {"name": "b"}]);
    let new = json!([{"name": "c"}, {"name": "a", "description": "New.", "_meta": {"at": 1}}]);
    let expected =
        "!the tool b was removed; a changed its description\n-Old.\n+New.; the tool c is new";
    assert_eq!(differences(old, new), expected);
}

#[test]
fn arguments_break_by_narrowing_and_results_by_widening() {
    let cases = [
        (
            json!({"type": "number"}),
            json!({"type": "integer"}),
            "changed `type` from \"number\" to \"integer\"",
        ),
        (
            json!({"enum": [1, 2]}),
            json!({"const": 1}),
            "changed `enum` from [1,2] to 1",
        ),
        (
            json!({}),
            json!({"pattern": "a"}),
            "changed `pattern` from nothing to \"a\"",
        ),
        (
            json!({"maxLength": 9}),
            json!({"maxLength": 5}),
            "changed `maxLength` from 9 to 5",
        ),
        (
            json!({"minimum": 0}),
            json!({"minimum": 1}),
            "changed `minimum` from 0 to 1",
        ),
        (
            json!({"anyOf": [{"type": "string"}, {"type": "null"}]}),
            json!({"type": "string"}),
            "changed `type` from [\"null\",\"string\"] to \"string\"",
        ),
        (
            json!({"additionalProperties": true}),
            json!({"additionalProperties": false}),
            "changed `additionalProperties` from true to false",
        ),
    ];
    for (wide, narrow, words) in cases {
        let with = |part: &str, field: &Value| {
            let schema = json!({"properties": {"x": {"$ref": "#/$defs/X"}}, "$defs": {"X": field}});
            json!([{"name": "a", part: schema}])
        };
        let change = |part, from, to| differences(with(part, from), with(part, to));
        assert_eq!(
            change("inputSchema", &wide, &narrow),
            format!("!a: argument $.x {words}")
        );
        assert!(
            change("inputSchema", &narrow, &wide).starts_with("a: argument"),
            "{words}"
        );
        assert_eq!(
            change("outputSchema", &wide, &narrow),
            format!("a: result $.x {words}")
        );
        assert!(
            change("outputSchema", &narrow, &wide).starts_with("!a: result"),
            "{words}"
        );
    }
}

#[test]
fn required_arguments_break_callers_and_respelled_schemas_change_nothing() {
    let taking = |schema| json!([{"name": "a", "inputSchema": schema}]);
    let old = json!({"properties": {"a": {}, "b": {}, "c": {}}, "required": ["c"]});
    let new = json!({"properties": {"a": {}, "c": {}, "d": {}, "e": {}}, "required": ["a", "d"]});
    let expected = "!a: argument $.a is now required; !a: argument $.b was removed; \
                    !a: argument $.d is new and required; a: argument $.c is now optional; \
                    a: argument $.e is new";
    assert_eq!(differences(taking(old), taking(new)), expected);

    let old = json!({"properties": {"a": {"type": ["string", "null"]}, "next": {"$ref": "#"}}});
    let mut new = old.clone();
    new["properties"]["a"] = json!({"anyOf": [{"type": "null"}, {"type": "string"}]});
    assert_eq!(differences(taking(old), taking(new)), "");
}

#[test]
fn accepting_allows_both_declarations_until_it_is_undone_or_retired() {
    let needing = |names| tools(json!([{"name": "a", "inputSchema": {"required": names}}]));
    let (old, new, newer) = (
        needing(json!([])),
        needing(json!(["x"])),
        needing(json!(["x", "y"])),
    );
    let mut known = Declarations::default();
    known.compare(Some(&old), &[]);
    let changes = known.compare(Some(&new), &[]);
    assert_eq!(
        known.compare(None, &[]),
        changes,
        "silence keeps the difference"
    );
    let mut accepted = [Accepted {
        change: changes[0].clone(),
        at: Default::default(),
        by: "ann".into(),
        retired: false,
        old_last_seen: None,
    }];
    for listing in [&new, &old, &new] {
        assert_eq!(known.compare(Some(listing), &accepted), []);
    }
    let further = known.clone().compare(Some(&newer), &accepted);
    assert_eq!(further[0].to_string(), "a: argument $.y is now required");
    assert_eq!(known.clone().compare(Some(&new), &[]), changes, "undone");
    accepted[0].retired = true;
    assert_eq!(known.compare(Some(&old), &accepted).len(), 1);
}
