//! What each drift does to a response, and when scenarios fire.

use serde_json::{Value, json};
use shapewatch::fault::{Corruption, Drift, Effect, Fault, Plan, Preset, Subject, Target};
use shapewatch::yaml::Loader;

fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    let mut loader = Loader::new();
    let read = loader.text::<T>("scenarios.yaml".as_ref(), text);
    let read = loader.finish(read).map_err(|errors| errors.to_string())?;
    Ok(read.unwrap().value)
}

fn drifted(fault: &str, response: &str) -> Option<String> {
    let Effect::Corrupt(Corruption::Drift(drifts)) = yaml::<Fault>(fault).unwrap().effect else {
        panic!("{fault} is no drift");
    };
    Drift::apply_all(&drifts, response)
}

#[test]
#[rustfmt::skip]
fn each_drift_changes_its_path_and_nothing_else() {
    let cases = [
        ("{kind: remove, path: $.b}", r#"{"z":1.50,"b":2,"a":1e400}"#, r#"{"z":1.50,"a":1e400}"#),
        ("{kind: remove, path: '$[].b'}", r#"[{"b":1},{"c": [1, 2]}]"#, r#"[{},{"c":[1, 2]}]"#),
        ("{kind: rename, path: $.b, to: y}", r#"{"z":1,"b":2,"a":3}"#, r#"{"z":1,"y":2,"a":3}"#),
        ("{kind: move, path: '$[].a', to: '$[].x.a'}", r#"[{"a":1},{"a":2}]"#, r#"[{"x":{"a":1}},{"x":{"a":2}}]"#),
        ("{kind: move, path: $.data, to: $}", r#"{"data":{"a":1}}"#, r#"{"a":1}"#),
        ("{kind: move, path: $, to: '$[]'}", r#"{"a":1}"#, r#"[{"a":1}]"#),
        ("{kind: add, path: $.m.w, value: []}", r#"{"a":1}"#, r#"{"a":1,"m":{"w":[]}}"#),
        ("{kind: set, path: $.a, value: 0}", r#"{"a":1}"#, r#"{"a":0}"#),
        ("{kind: null, path: $.*.a}", r#"{"x":{"a":1}}"#, r#"{"x":{"a":null}}"#),
        ("{kind: retype, path: $.a}", r#"{"a":12345678901234567890123}"#, r#"{"a":"12345678901234567890123"}"#),
        ("{kind: retype, path: $.a}", r#"{"a":"1.50"}"#, r#"{"a":1.50}"#),
        ("{kind: retype, path: $.a, to: number}", r#"{"a":false}"#, r#"{"a":0}"#),
        ("{kind: envelope}", r#"{"b": 1, "a": 2}"#, r#"{"data":{"b": 1, "a": 2}}"#),
        ("{kind: empty_list, path: $.a}", r#"{"a":[1]}"#, r#"{"a":[]}"#),
        ("{kind: scale, path: $.a}", r#"{"a":19.99}"#, r#"{"a":1999}"#),
        ("{kind: respell, path: $.a}", r#"{"a":"in_stock"}"#, r#"{"a":"IN_STOCK"}"#),
        ("{kind: date_format, path: $.a}", r#"{"a":"2026-07-20T03:12:07Z"}"#, r#"{"a":"07/20/2026"}"#),
        ("{kind: date_format, path: $.a, to: epoch}", r#"{"a":"1970-01-02"}"#, r#"{"a":86400}"#),
        ("{kind: truncate, path: $.a, length: 1}", r#"{"a":[1,2,3]}"#, r#"{"a":[1]}"#),
        ("{kind: truncate}", r#"{"é":"ü"}"#, r#"{"é""#),
        ("{kind: html, body: <p>}", "{}", "<p>"),
        ("{kind: remove, path: $.t(json).a}", r#"{"t":"{\"a\":1,\"b\":2.0}"}"#, r#"{"t":"{\"b\":2.0}"}"#),
        ("{kind: drift, changes: [{kind: envelope}, {kind: add, path: $.w, value: 1}]}", "[]", r#"{"data":[],"w":1}"#),
    ];
    for (fault, before, after) in cases {
        assert_eq!(drifted(fault, before).as_deref(), Some(after), "{fault}");
    }
}

#[test]
fn a_drift_that_finds_nothing_says_so() {
    for (fault, response) in [
        ("{kind: remove, path: $.b}", r#"{"a":1}"#),
        ("{kind: null, path: $.a}", r#"{"a":null}"#),
        ("{kind: scale, path: $.a}", r#"{"a":"1"}"#),
        ("{kind: move, path: $.b, to: $.c}", r#"{"a":1}"#),
        ("{kind: envelope}", "plain text"),
    ] {
        assert_eq!(drifted(fault, response), None, "{fault}");
    }
}

#[test]
fn a_fault_that_lacks_a_setting_names_it() {
    for (fault, named) in [
        ("{kind: http_error}", "`status_code`"),
        ("{kind: latency, min_ms: 9, max_ms: 1}", "`min_ms`"),
        ("{kind: large_response, size_bytes: 0}", "`size_bytes`"),
        ("{kind: remove}", "`path`"),
        ("{kind: rename, path: $.a}", "`to`"),
        ("{kind: retype, path: $.a, to: str}", "`string`"),
        ("{path: $.a}", "`kind` is missing"),
    ] {
        let error = yaml::<Fault>(fault).unwrap_err();
        assert!(error.contains(named), "{fault}: {error}");
    }
}

fn plan(parts: &[Value], seed: u64) -> Plan {
    let scenario = |part: &Value| {
        let mut whole = json!({"name": "s", "target": "mcp_tool", "fault": {"kind": "html"}});
        let more = part.as_object().unwrap().clone();
        whole.as_object_mut().unwrap().extend(more);
        serde_json::from_value(whole).unwrap()
    };
    Plan::new(parts.iter().map(scenario).collect(), seed)
}

const CALL: Subject = Subject {
    target: Target::McpTool,
    tool: "get_a1",
    route: "/mcp",
    method: "tools/call",
    model: None,
};

fn firings(plan: &Plan, calls: usize) -> String {
    let mark = |_| {
        plan.pick(&CALL)
            .map_or(".".into(), |it| it.scenario.to_string())
    };
    (0..calls).map(mark).collect()
}

#[test]
fn the_first_scenario_that_fires_hides_the_call_from_later_ones() {
    let periodic = |every| json!({"schedule": {"mode": "periodic", "every": every, "length": 1}});
    assert_eq!(firings(&plan(&[periodic(3), periodic(2)], 0), 7), "01.01.0");
}

#[test]
fn a_seed_repeats_its_run_at_the_asked_share() {
    let random = [json!({"schedule": {"mode": "random", "probability": 0.3}})];
    let run = |seed| firings(&plan(&random, seed), 5000);
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
    assert!((1400..1600).contains(&run(7).matches('0').count()));
}

#[test]
fn every_match_key_must_hold() {
    for (rule, fits) in [
        (json!({"tool_name": "get_a1", "route": "/mcp"}), true),
        (json!({"tool_name": "get_a1", "method": "POST"}), false),
        (json!({"tool_name_pattern": "get_[a-c]?"}), true),
        (json!({"tool_name_pattern": "get_[!a]*"}), false),
        (json!({"tool_name_pattern": "get.a1"}), false),
        (json!({"route": "/m*", "method": "tools/call"}), true),
        (json!({"model": "gpt-4o"}), false),
    ] {
        let plan = plan(&[json!({"match": rule})], 0);
        assert_eq!(plan.pick(&CALL).is_some(), fits, "{rule}");
    }
}

#[test]
fn the_seven_presets_expand() {
    let names = "[standard, standard-mcp, standard-all, brownout, mcp-slow-tools, \
                 mcp-tool-failures, mcp-mixed-transient]";
    let presets = yaml::<[Preset; 7]>(names).unwrap();
    assert_eq!(
        presets.map(|it| it.scenarios().len()),
        [6, 7, 13, 2, 1, 1, 2]
    );
}
