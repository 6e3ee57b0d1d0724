//! Wrong clocks, late calls and downtime raise no alarm and wipe no baseline.

use shapewatch::shape::time::{HOUR, WEEK};

use super::*;

#[track_caller]
fn assert_quiet_and_watchful(tool: &mut Tool) {
    assert_eq!(tool.answers(3, item).events, []);
    tool.answers(5, without("price"))
        .assert_told(Severity::Warning, &["$.price is missing"]);
}

fn busy() -> Tool {
    let mut tool = Tool::new();
    tool.gap = 120 * SECOND;
    tool.answers(800, item);
    tool
}

#[test]
fn downtime_or_a_jump_forward() {
    for jump in [3 * HOUR, WEEK + DAY, 500 * WEEK] {
        let mut tool = busy();
        tool.now = tool.now + jump;
        tool.judge();
        assert_quiet_and_watchful(&mut tool);
    }
}

#[test]
fn a_jump_back() {
    for jump in [HOUR, DAY / 2] {
        let mut tool = busy();
        tool.now = tool.now - jump;
        tool.gap = SECOND;
        assert_quiet_and_watchful(&mut tool);
    }
}

#[test]
fn a_jump_forward_that_is_put_right() {
    let mut tool = busy();
    let right = tool.now;
    tool.now = right + 500 * WEEK;
    tool.answers(30, item).now = right;
    assert_quiet_and_watchful(&mut tool);
}

#[test]
fn a_far_future_time_counts_as_now() {
    let mut tool = busy();
    tool.calls(
        30,
        |random| json!({"at": "2099-01-01T00:00:00Z", "body": item(random)}),
    );
    assert_eq!(tool.engine.summaries(tool.now)[0].last_seen, Some(tool.now));
    assert_quiet_and_watchful(&mut tool);
}

#[test]
fn late_calls_open_nothing_by_themselves() {
    let mut tool = busy();
    let late = tool.now - 5 * HOUR;
    tool.calls(
        20,
        |random| json!({"at": late - random.u32(..600) * SECOND, "body": without("tags")(random)}),
    );
    assert_quiet_and_watchful(&mut tool);
}
