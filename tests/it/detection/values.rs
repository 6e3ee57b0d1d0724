//! The shape stays, and a convention of the values changes.

use shapewatch::drift::ChangeKind;

use super::*;
use Severity::{Info, Warning};

#[test]
fn a_broken_convention_is_a_warning() {
    type Edit = fn(&mut Value);
    let cases: [(Edit, &str); 6] = [
        (
            |v| v["price"] = (v["price"].as_f64().unwrap() * 100.0).into(),
            "$.price changed from its usual scale to about 100 times larger",
        ),
        (
            |v| v["state"] = v["state"].as_str().unwrap().to_uppercase().into(),
            "$.state spells a known word another way",
        ),
        (
            |v| v["updated_at"] = "07/20/2026 03:12".into(),
            "$.updated_at changed from an ISO time ending in Z to a date with the year last",
        ),
        (
            |v| v["updated_at"] = v["updated_at"].as_str().unwrap().replace('Z', "").into(),
            "$.updated_at changed from an ISO time ending in Z to an ISO time with no zone",
        ),
        (
            |v| v["updated_at"] = "1784517127".into(),
            "$.updated_at changed from an ISO time ending in Z to a number in a string",
        ),
        (|v| v["updated_at"] = "".into(), "$.updated_at is empty"),
    ];
    for (edit, told) in cases {
        Tool::used_to(item)
            .answers(50, item)
            .answers(30, item_with(edit))
            .assert_told(Warning, &[told]);
    }
}

#[test]
fn an_id_that_becomes_a_url_is_a_warning() {
    let uuid = |random: &mut Rng| json!({"id": format!("{:08x}-0b1e-4c6a-9d3f-5e7a1c2b4d6f", random.u32(..))});
    let url = |random: &mut Rng| json!({"id": format!("https://example.com/{}", random.u32(..))});
    Tool::used_to(uuid)
        .answers(30, url)
        .assert_told(Warning, &["$.id changed from a UUID to a URL"]);
}

#[test]
fn seconds_that_become_milliseconds_are_a_warning() {
    let time = |unit: u64| move |random: &mut Rng| json!({"created": random.u64(1_784_000_000..1_785_000_000) * unit});
    Tool::used_to(time(1)).answers(30, time(1000)).assert_told(
        Warning,
        &["$.created changed from its usual scale to about 1000 times larger"],
    );
}

#[test]
fn a_new_word_is_info() {
    let recalled = mixed(0.5, item_with(|v| v["state"] = "recalled".into()));
    Tool::used_to(item)
        .answers(80, recalled)
        .assert_told(Info, &["$.state has a new word"]);
}

#[test]
fn a_varying_field_that_sticks_is_a_warning() {
    let stuck = item_with(|v| v["quantity"] = 0.into());
    Tool::used_to(item).answers(90, stuck).assert_told(
        Warning,
        &["$.quantity used to vary and is stuck on one value"],
    );
    let stuck = item_with(|v| v["available"] = false.into());
    Tool::used_to(item).answers(200, stuck).assert_told(
        Warning,
        &["$.available used to vary and is stuck on one value"],
    );
}

#[test]
fn a_list_that_is_suddenly_capped_is_a_warning() {
    let hits = |cap: usize| move |random: &mut Rng| json!({"hits": Vec::from_iter((0..random.usize(5..60).min(cap)).map(|_| random.u32(100..900)))});
    Tool::used_to(hits(usize::MAX))
        .answers(80, hits(10))
        .assert_told(Warning, &["$.hits now stops at 10 elements"]);
}

#[test]
fn counters_ids_and_times_that_simply_grow_are_no_drift() {
    let mut step = 0_u64;
    let mut growing = |random: &mut Rng| {
        step += 1;
        json!({"id": step, "views": step * step, "at": 1_784_000_000 + 60 * step, "delta": random.i32(-50..50)})
    };
    let mut tool = Tool::used_to(&mut growing);
    assert_eq!(tool.answers(4000, &mut growing).events, []);
}

#[test]
fn values_are_still_watched_when_calls_come_too_fast_to_sample_all() {
    let mut tool = Tool::used_to(item);
    tool.gap = SECOND / 100;
    tool.answers(1000, item).assert_quiet();
    tool.answers(
        300,
        item_with(|v| {
            (v["quantity"], v["price"]) = (0.into(), (v["price"].as_f64().unwrap() * 1e3).into())
        }),
    );
    let kinds = Vec::from_iter(
        tool.open()
            .unwrap()
            .changes
            .iter()
            .map(|change| change.kind),
    );
    assert_eq!(kinds, [ChangeKind::Rescaled, ChangeKind::Stuck]);
    assert!((275..=300).contains(&tool.open().unwrap().changed_calls));
}

#[test]
fn a_caller_that_polls_one_record_at_a_time_is_no_drift() {
    let (mut calls, mut record) = (0, Value::Null);
    let mut polled = |random: &mut Rng| {
        if calls % 25 == 0 {
            record = item_with(|v| {
                v["tags"] = vec![1; v["quantity"].as_u64().unwrap() as usize / 4].into()
            })(random);
        }
        calls += 1;
        record.clone()
    };
    Tool::used_to(&mut polled)
        .answers(1000, &mut polled)
        .assert_quiet();
}

#[test]
fn a_busy_tool_that_is_seldom_sampled_still_shows_a_new_unit_at_once() {
    let mut tool = Tool::new();
    for _ in 0..25_000 {
        let seconds = tool.random.u64(1_784_000_000..1_785_000_000);
        tool.count(json!({"body": seconds}));
    }
    tool.gap = SECOND / 1000;
    tool.judge();
    assert_eq!(
        tool.answers(6, |random| (1000
            * random.u64(1_784_000_000..1_785_000_000))
        .into())
            .loud()
            .len(),
        1
    );
}
