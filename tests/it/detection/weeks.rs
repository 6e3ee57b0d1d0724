//! What takes days or weeks: trials, habits, slow rollouts, long incidents and weekends.

use shapewatch::shape::time::{HOUR, MINUTE, WEEK};

use super::traffic::*;
use super::*;

#[test]
fn a_rollout_pages_as_one_move_although_its_trials_had_become_a_habit() {
    for callers in ALL_CALLERS {
        let mut traffic = Traffic::used_to(callers, parcel);
        for _ in 0..4 {
            traffic.tool.gap = 20 * SECOND;
            traffic.run(20 * MINUTE, either(0.3, wrapped_parcel, parcel));
            traffic.run(HOUR, parcel).tool.gap = 10 * MINUTE;
            traffic.run(23 * HOUR, parcel).assert_open(&[]);
        }
        assert_eq!(traffic.tool.events.last().unwrap().severity, Severity::Info);
        traffic.tool.gap = 20 * SECOND;
        traffic.run(HOUR, wrapped_parcel).assert_paged(&["moved $"]);
    }
}

#[test]
fn a_habit_that_lasts_for_good_pages_at_twice_its_length() {
    let mut traffic = Traffic::used_to(Callers::Unknown, parcel);
    for _ in 0..3 {
        traffic.run(HOUR, feeless(1.0)).run(23 * HOUR, parcel);
    }
    traffic.tool.events.clear();
    traffic.run(90 * MINUTE, feeless(1.0)).assert_quiet();
    traffic
        .run(HOUR, feeless(1.0))
        .assert_paged(&["removed $.fee"]);
}

#[test]
fn a_field_that_came_during_an_incident_is_missed_when_it_goes() {
    let with_depot = |asked: &mut Asked| {
        let mut parcel = feeless(1.0)(asked);
        parcel["depot"] = asked.random.u32(10..99).into();
        parcel
    };
    for callers in ALL_CALLERS {
        Traffic::used_to(callers, parcel)
            .run(DAY, feeless(1.0))
            .run(3 * DAY, with_depot)
            .assert_paged(&["removed $.fee"])
            .run(6 * HOUR, feeless(1.0))
            .assert_paged(&["removed $.depot", "removed $.fee"]);
    }
}

#[test]
fn a_creep_over_three_weeks_does_not_age_into_the_baseline() {
    for usual in [0.0, 0.1] {
        let mut traffic = Traffic::used_to(Callers::Unknown, feeless(usual));
        for day in 1..=21 {
            traffic.run(DAY, feeless(usual + (1.0 - usual) * f64::from(day) / 21.0));
        }
        traffic.assert_paged(&["removed $.fee"]);
    }
}

#[test]
fn a_symptom_that_the_baseline_has_pages_when_it_spreads_and_resolves_at_its_old_rate() {
    for (usual, new) in [(0.02, 0.6), (0.3, 1.0), (0.7, 1.0)] {
        for callers in ALL_CALLERS {
            Traffic::used_to(callers, feeless(usual))
                .run(12 * HOUR, feeless(new))
                .assert_paged(&["removed $.fee"])
                .run(12 * HOUR, feeless(usual))
                .assert_open(&[]);
        }
    }
}

#[test]
fn a_rollback_after_ten_days_resolves_and_is_no_new_change() {
    let in_cents = parcel_with("fee", |asked| asked.random.u32(1000..3000));
    let changes: [(&dyn Answers, &str); 2] =
        [(&wrapped_parcel, "moved $"), (&in_cents, "rescaled $.fee")];
    for (changed, change) in changes {
        let mut traffic = Traffic::used_to(Callers::Among(150), parcel);
        traffic.tool.gap = 20 * MINUTE;
        traffic.run(10 * DAY, changed).assert_paged(&[change]);
        traffic.run(2 * DAY, parcel).assert_open(&[]);
        let story = traffic.tool.story();
        let opened = story.iter().filter(|it| it.0 == EventKind::Opened);
        assert_eq!(opened.count(), 1, "{story:?}");
    }
}

#[test]
fn a_list_that_is_empty_at_weekends_pages_no_more_in_the_fourth_week() {
    let pickups = |count: usize| {
        move |asked: &mut Asked| {
            let pickups = Vec::from_iter((0..count).map(|_| parcel(asked)));
            json!({"pickups": pickups, "took": asked.random.u32(100..900)})
        }
    };
    let mut traffic = Traffic::new(Callers::Among(1));
    traffic.tool.gap = 30 * MINUTE;
    for week in 1..=5 {
        traffic.run(5 * DAY, pickups(3));
        if week == 4 {
            traffic.tool.events.clear();
        }
        traffic.run(2 * DAY, pickups(0));
    }
    traffic.assert_quiet();
}

#[test]
fn a_weekend_without_calls_is_silence_only_once_but_a_weekday_always_is() {
    let mut traffic = Traffic::new(Callers::Unknown);
    traffic.tool.gap = 3 * MINUTE;
    traffic.run(5 * DAY, parcel).tool.wait(2 * DAY);
    traffic.run(5 * DAY, parcel).tool.events.clear();
    traffic.tool.wait(2 * DAY);
    traffic.run(2 * DAY, parcel).assert_quiet();
    assert_eq!(traffic.tool.now, START + 2 * WEEK + 2 * DAY);
    traffic.tool.wait(2 * HOUR);
    traffic.assert_paged(&["silent $"]);
}
