//! Responses also change because callers ask for other things. `request` and `request_kind` tell.

use super::*;

fn call(request: u32, kind: &str, body: Value) -> Value {
    json!({"request": request.to_string(), "request_kind": kind, "body": body})
}

fn known(random: &mut Rng) -> Value {
    call(random.u32(..30), "sku", item(random))
}

fn tool() -> Tool {
    let mut tool = Tool::new();
    tool.learn(known);
    tool
}

fn brief(random: &mut Rng) -> Value {
    call(random.u32(1000..), "sku,brief", without("price")(random))
}

#[test]
fn a_known_request_with_a_new_answer_is_a_warning() {
    let changed = |random: &mut Rng| call(random.u32(..30), "sku", without("price")(random));
    tool()
        .calls(5, changed)
        .assert_told(Severity::Warning, &["$.price is missing"]);
}

#[test]
fn a_change_confined_to_a_new_kind_of_request_is_info() {
    let beside = |random: &mut Rng| {
        if random.bool() {
            brief(random)
        } else {
            known(random)
        }
    };
    tool()
        .calls(100, beside)
        .assert_told(Severity::Info, &["$.price is missing"]);
}

#[test]
fn it_is_a_warning_if_the_new_kind_displaces_the_old() {
    tool()
        .calls(40, brief)
        .assert_told(Severity::Warning, &["$.price is missing"]);
}

#[test]
fn it_is_a_warning_if_a_probe_requires_the_path() {
    let probed = [(
        ToolKey::new("t", "production"),
        vec!["$.price".parse().unwrap()],
    )]
    .into();
    let mut tool = Tool::under(Settings {
        probed,
        ..Settings::default()
    });
    tool.learn(known);
    tool.calls(30, |random| {
        if random.bool() {
            brief(random)
        } else {
            known(random)
        }
    });
    tool.assert_told(Severity::Warning, &["$.price is missing"]);
}

#[test]
fn one_caller_that_retries_one_new_request_is_less_evidence_than_five() {
    let retried = |random: &mut Rng| call(5000, "sku", without("price")(random));
    tool().calls(8, retried).calls(40, known).assert_quiet();
}

#[test]
fn a_change_confined_to_new_requests_is_info_while_known_ones_keep_their_answers() {
    let new = |random: &mut Rng| call(random.u32(1000..), "sku", without("price")(random));
    let beside = |random: &mut Rng| {
        if random.u32(..10) == 0 {
            new(random)
        } else {
            known(random)
        }
    };
    tool()
        .calls(150, beside)
        .assert_told(Severity::Info, &["$.price is missing"]);
}
