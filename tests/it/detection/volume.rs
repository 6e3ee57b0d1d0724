//! From ten calls a day to ten thousand a second, and changes that take days.

use EventKind::{Opened, Resolved};
use Severity::{Info, Warning};
use shapewatch::drift::{Observation, Reply};
use shapewatch::shape::time::{HOUR, MINUTE};

use super::*;

#[test]
fn ten_calls_a_day_alert_by_the_fifth_changed_one() {
    let mut tool = Tool::new();
    tool.gap = DAY / 10;
    tool.answers(70, item)
        .answers(4, without("price"))
        .assert_quiet();
    tool.answers(1, without("price"))
        .assert_told(Warning, &["$.price is missing"]);
}

#[test]
fn at_ten_thousand_calls_a_second_an_oddity_never_alerts_and_a_small_rollout_does() {
    let flood = |tool: &mut Tool, seconds, share| {
        for _ in 0..seconds {
            tool.now = tool.now + SECOND;
            for _ in 0..10_000 {
                let body: &[u8] = if tool.random.f64() < share {
                    b"{}"
                } else {
                    b"{\"a\":1}"
                };
                let call = Observation {
                    tool: "t",
                    reply: Reply::Bytes(body),
                    ..Observation::default()
                };
                tool.counter.count(&call, tool.now).unwrap();
            }
            tool.judge();
        }
    };
    let mut tool = Tool::new();
    flood(&mut tool, 30, 0.0001);
    assert_eq!(tool.events, []);
    flood(&mut tool, 2, 0.01);
    assert_eq!(tool.story(), [(Opened, Warning)]);
}

#[test]
fn a_rollout_that_creeps_over_three_days_is_caught_and_stays_open() {
    let mut tool = Tool::used_to(item);
    tool.gap = 3 * MINUTE;
    for hour in 0..72 {
        tool.answers(20, mixed(f64::from(hour) / 72.0, without("price")));
        assert!(
            hour < 14 || tool.open().is_some(),
            "not open in hour {hour}"
        );
    }
    tool.assert_told(Warning, &["$.price is missing"]);
}

#[test]
fn a_total_change_is_still_open_on_day_ten_against_its_first_baseline() {
    let mut tool = Tool::used_to(item);
    tool.gap = HOUR / 4;
    tool.answers(960, enveloped);
    assert_eq!(tool.story(), [(Opened, Warning)]);
    assert_eq!(tool.open().unwrap().baseline_share, 1.0);
}

fn nights(probe: ProbeOutcome) -> Tool {
    let mut tool = Tool::used_to(item);
    for _ in 0..5 {
        tool.gap = MINUTE;
        tool.answers(20, without("price"))
            .probe(probe)
            .probe(ProbeOutcome::Passed);
        tool.gap = 10 * MINUTE;
        tool.answers(142, item);
    }
    tool
}

#[test]
fn a_variant_that_comes_every_night_is_learned_on_the_third() {
    let tool = nights(ProbeOutcome::Passed);
    assert_eq!(
        tool.story(),
        [Warning, Warning, Warning, Info, Info]
            .map(|it| [(Opened, it), (Resolved, it)])
            .concat()
    );
    assert!(
        tool.events[5]
            .resolution
            .as_ref()
            .unwrap()
            .contains("learned")
    );
}

#[test]
fn it_is_not_learned_if_a_probe_failed_with_it() {
    let tool = nights(ProbeOutcome::Failed);
    assert_eq!(
        tool.events
            .iter()
            .filter(|event| event.event == Opened)
            .count(),
        5
    );
}

#[test]
fn what_is_stored_levels_off_after_a_week() {
    let mut tool = Tool::new();
    tool.gap = HOUR / 4;
    let mut size_after = |days: usize| {
        tool.calls(96 * days, |random| json!({"latency_ms": random.u32(50..500), "body": mixed(0.3, without("tags"))(random)}));
        tool.engine.snapshot(&tool.key).unwrap().0.len()
    };
    let (second_week, month) = (size_after(10), size_after(20));
    assert!(
        month * 10 <= second_week * 11,
        "{second_week} grew to {month}"
    );
    assert!((650..=730).contains(&tool.engine.summaries(tool.now)[0].calls));
}

#[test]
fn what_was_sometimes_absent_and_is_now_always_gone_is_a_change() {
    let empty = item_with(|v| v["tags"] = json!([]));
    let mut tool = Tool::used_to(mixed(0.4, &empty));
    tool.answers(300, mixed(0.6, &empty)).assert_quiet();
    tool.answers(130, &empty)
        .assert_told(Warning, &["$.tags is empty"]);
}

#[test]
fn a_creep_from_a_known_rate_is_caught_too() {
    let mut tool = Tool::used_to(mixed(0.1, without("price")));
    tool.gap = 2 * MINUTE;
    for hour in 0..=72 {
        tool.answers(
            30,
            mixed(0.1 + 0.9 * f64::from(hour) / 72.0, without("price")),
        );
    }
    tool.assert_told(Warning, &["$.price is missing"]);
}
