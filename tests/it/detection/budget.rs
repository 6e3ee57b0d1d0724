//! Steady tools stay within the budget of one false page in 1,000 weeks, whatever their width.
//!
//! The usual sizes catch a budget that is far off. `SHAPEWATCH_ROUNDS` sets the number of tools.

use shapewatch::incident::Replay;
use shapewatch::ingest::calls::Reader;

use super::steady::{Pace, SteadyTool};
use super::*;
use crate::support::rounds;

const WEEKS_PER_FALSE_PAGE: usize = 1000;

#[track_caller]
fn assert_within_budget(fields: usize, pace: Pace, tools: usize, days: usize) {
    let mut pages = Vec::new();
    for seed in 0..tools as u64 {
        let mut tool = SteadyTool::new(fields, pace, seed);
        let (mut replay, mut counter) = Replay::new(Arc::default());
        for _ in 0..days {
            let follow = |counter: &mut Counter| replay.follow(counter);
            Reader::default().read(tool.day().as_bytes(), true, &mut counter, START, follow);
        }
        replay.catch_up(&mut counter);
        let summary = replay.engine().summaries(replay.now()).remove(0);
        assert_eq!(summary.notes, [""; 0], "every path is judged");
        assert_eq!(replay.learning().count(), 0);
        // Without requests, the first long burst looks like a change. The budget holds after it.
        let from = match pace {
            Pace::Bursts {
                with_requests: false,
            } => START + 7 * DAY,
            _ => START,
        };
        let is_page = |event: &Event| {
            event.severity > Severity::Info
                && event.at >= from
                && matches!(event.event, EventKind::Opened | EventKind::Escalated)
        };
        let events = replay.take_events().into_iter().filter(is_page);
        pages.extend(events.map(|event| format!("seed {seed}: {}", event.changes[0])));
    }
    assert!(
        pages.len() <= tools * days / 7 / WEEKS_PER_FALSE_PAGE,
        "{pace:?}: {pages:#?}"
    );
}

#[test]
fn five_fields_with_independent_calls() {
    assert_within_budget(5, Pace::Independent, rounds(15), 21);
}

#[test]
fn five_fields_with_bursts() {
    for with_requests in [true, false] {
        assert_within_budget(5, Pace::Bursts { with_requests }, rounds(8), 21);
    }
}

#[test]
fn five_thousand_fields_with_independent_calls() {
    assert_within_budget(5000, Pace::Independent, rounds(1), 2);
}

#[test]
fn five_thousand_fields_with_bursts() {
    let with_requests = true;
    assert_within_budget(5000, Pace::Bursts { with_requests }, rounds(1), 2);
}
