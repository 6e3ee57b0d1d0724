//! One cause is one change, said as a person would say it.

use super::*;
use Severity::{Info, Warning};

#[test]
fn each_edit_of_a_record_is_told_as_one_change() {
    type Edit = fn(&mut Value);
    let cases: [(Edit, &str); 10] = [
        (|v| drop(take(v, "available")), "$.available is missing"),
        (
            |v| v["in_stock"] = take(v, "available"),
            "$.available was renamed to $.in_stock",
        ),
        (|v| v["price"] = Value::Null, "$.price is null"),
        (
            |v| v["quantity"] = v["quantity"].to_string().into(),
            "$.quantity changed from number to string",
        ),
        (|v| v["tags"] = json!([]), "$.tags is empty"),
        (
            |v| v["tags"] = json!({"10234": v["tags"][0]}),
            "$.tags changed from array to map",
        ),
        (
            |v| v["stock"] = json!({"available": take(v, "available")}),
            "$.available moved to $.stock.available",
        ),
        (
            |v| *v = json!({"result": v.take()}),
            "the response moved to $.result",
        ),
        (
            |v| *v = v.to_string().into(),
            "the response changed from object to JSON in a string",
        ),
        (
            |v| *v = json!({"error": {"code": v["quantity"]}}),
            "the response was replaced by an error",
        ),
    ];
    for (edit, told) in cases {
        Tool::used_to(item)
            .answers(8, item_with(edit))
            .assert_told(Warning, &[told]);
    }
}

#[test]
fn what_is_not_json_is_named() {
    for (text, name) in [
        ("<!DOCTYPE html><title>Sign in</title>", "an HTML page"),
        ("{\"sku\": \"A-", "invalid JSON"),
        ("", "an empty body"),
        ("Service busy", "plain text"),
    ] {
        let told = format!("the response was replaced by {name}");
        Tool::used_to(item)
            .calls(5, |_| json!({"text": text}))
            .assert_told(Warning, &[&told]);
    }
}

#[test]
fn an_mcp_result_that_leaves_its_text_has_moved() {
    let in_text =
        |random: &mut Rng| json!({"content": [{"type": "text", "text": item(random).to_string()}]});
    let structured = |random: &mut Rng| json!({"content": [], "structuredContent": item(random)});
    Tool::used_to(in_text).answers(8, structured).assert_told(
        Warning,
        &["$.content[].text(json) moved to $.structuredContent"],
    );
}

#[test]
fn additions_and_filled_nulls_are_info_and_are_adopted_after_a_day() {
    let new = item_with(|v| (v["note"], v["rank"]) = ("ok".into(), 1.into()));
    let mut tool = Tool::used_to(item_with(|v| v["note"] = Value::Null));
    tool.answers(10, &new).assert_told(
        Info,
        &["$.note was always null and is now string", "$.rank is new"],
    );
    tool.gap = DAY / 40;
    tool.answers(60, &new);
    assert_eq!(
        tool.story(),
        [(EventKind::Opened, Info), (EventKind::Resolved, Info)]
    );
}

#[test]
fn keys_that_keep_changing_are_a_map_whose_records_are_still_watched() {
    let packages = |field: &'static str| {
        move |random: &mut Rng| {
            let entry = |random: &mut Rng| {
                (
                    word(random),
                    json!({"size": random.u32(100..900), field: true}),
                )
            };
            json!({"packages": Value::from_iter((0..3).map(|_| entry(random)))})
        }
    };
    let mut tool = Tool::used_to(packages("signed"));
    tool.answers(50, packages("signed"));
    assert_eq!(tool.events, []);
    let paths = tool.engine.detail(&tool.key, tool.now).unwrap().paths;
    assert_eq!(paths.len(), 5, "no key is kept: {paths:?}");
    tool.answers(8, packages("is_signed")).assert_told(
        Warning,
        &["$.packages.*.signed was renamed to $.packages.*.is_signed"],
    );
}

fn blocks(images: f64, image_has_url: bool) -> impl Fn(&mut Rng) -> Value {
    move |random| {
        let block = |random: &mut Rng| match random.f64() < images {
            true if image_has_url => {
                json!({"type": "image", "url": word(random), "width": random.u32(100..900)})
            }
            true => json!({"type": "image", "width": random.u32(100..900)}),
            false => json!({"type": "text", "text": word(random)}),
        };
        json!({"content": [block(random), block(random)]})
    }
}

#[test]
fn a_shift_in_the_mix_of_records_is_no_drift() {
    for (before, after) in [(0.01, 0.9), (0.3, 1.0), (0.5, 0.0)] {
        Tool::used_to(blocks(before, true))
            .answers(150, blocks(after, true))
            .assert_quiet();
    }
}

#[test]
fn a_field_lost_from_one_kind_of_record_is_drift() {
    Tool::used_to(blocks(0.3, true))
        .answers(100, blocks(0.3, false))
        .assert_told(Warning, &["$.content[].url is missing"]);
}

#[test]
fn settings_ignore_a_path_or_make_it_optional_or_required() {
    let paths = vec!["$.price".parse().unwrap()];
    let usual = ToolSettings::default;
    for settings in [
        ToolSettings {
            ignore: paths.clone(),
            ..usual()
        },
        ToolSettings {
            optional: paths.clone(),
            ..usual()
        },
    ] {
        Tool::with(settings)
            .having_seen(item)
            .answers(30, without("price"))
            .assert_quiet();
    }
    let mut tool = Tool::with(ToolSettings {
        required: paths,
        ..usual()
    });
    tool.answers(3, item)
        .answers(5, without("price"))
        .assert_told(Warning, &["$.price is missing"]);

    Tool::with(ToolSettings {
        required: vec!["$.cost".parse().unwrap()],
        ..usual()
    })
    .answers(5, item)
    .assert_told(Warning, &["$.cost is missing"]);
    Tool::with(ToolSettings {
        min_changed: 1,
        ..usual()
    })
    .having_seen(item)
    .answers(1, without("price"))
    .assert_told(Warning, &["$.price is missing"]);

    let mut tool = Tool::with(ToolSettings {
        min_changed: 12,
        ..usual()
    })
    .having_seen(item);
    tool.answers(11, without("price")).assert_quiet();
    tool.answers(1, without("price"))
        .assert_told(Warning, &["$.price is missing"]);
}

#[test]
fn a_lone_field_is_not_mistaken_for_its_namesake_further_down() {
    let under = |name: &'static str| move |random: &mut Rng| json!({name: {"id": word(random), "owner": {"data": word(random)}}});
    Tool::used_to(under("data"))
        .answers(8, under("result"))
        .assert_told(Warning, &["$.data was renamed to $.result"]);
}
