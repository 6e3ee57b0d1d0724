//! What the requests say about whose doing a change is.

use shapewatch::shape::time::HOUR;

use super::traffic::*;
use super::*;

#[test]
fn one_request_that_loses_what_a_few_others_never_had_pages() {
    let unweighed = |things: u32| {
        parcel_with("grams", move |asked| {
            (asked.about >= things).then(|| asked.random.u32(100..900))
        })
    };
    let mut traffic = Traffic::used_to(Callers::Among(15), unweighed(2));
    traffic
        .run(DAY, unweighed(3))
        .assert_paged(&["nulled $.grams"]);
}

#[test]
fn a_cursor_that_only_some_pages_had_is_missed_when_none_has_it() {
    let page = |chance: f64| {
        let with_cursor = parcel_with("cursor", |asked| format!("c/{}", asked.random.u64(..)));
        either(chance, with_cursor, parcel)
    };
    Traffic::used_to(Callers::NeverRepeating, page(0.35))
        .run(12 * HOUR, page(0.0))
        .assert_paged(&["removed $.cursor"]);
}

#[test]
fn a_refusal_in_place_of_some_results_pages() {
    let refusal = |_: &mut Asked| json!({"result": {"error": "slow down", "retry_in": 30}});
    Traffic::used_to(Callers::NeverRepeating, wrapped_parcel)
        .run(8 * HOUR, either(0.2, refusal, wrapped_parcel))
        .assert_paged(&["replaced $.result"]);
}

#[test]
fn rows_that_follow_the_query_are_the_callers_choice() {
    let tables = [
        ["driver", "licence", "shift"],
        ["van", "plate", "mileage"],
        ["depot", "town", "docks"],
    ];
    let rows = |columns: [&'static str; 3]| {
        move |asked: &mut Asked| {
            let mut row = || Value::from_iter(columns.map(|it| (it, asked.random.u32(100..900))));
            json!({"rows": [row(), row()], "truncated": false})
        }
    };
    let mut traffic = Traffic::new(Callers::NeverRepeating);
    for table in [0, 1, 0, 2, 2, 1, 0] {
        traffic.run(7 * HOUR, rows(tables[table]));
    }
    traffic.assert_quiet();
}

#[test]
fn so_is_what_a_file_holds() {
    let file = |is_json: bool| {
        move |asked: &mut Asked| {
            const KEYS: [&str; 7] = ["name", "port", "tags", "mode", "size", "home", "user"];
            let keys = (0..3).map(|step| KEYS[(asked.about as usize + 2 * step) % KEYS.len()]);
            let content = Value::from_iter(keys.map(|key| (key, asked.about))).to_string();
            let notes = format!("Notes on job {}.", asked.about);
            json!({"content": if is_json { content } else { notes }})
        }
    };
    Traffic::used_to(Callers::NeverRepeating, file(true))
        .run(DAY, file(false))
        .assert_quiet();
}

#[test]
fn the_same_calls_give_the_same_events_after_requests_were_evicted() {
    let events = || {
        let mut traffic = Traffic::new(Callers::Among(6000));
        traffic.tool.gap = 30 * SECOND;
        traffic.run(2 * DAY, parcel).run(HOUR, feeless(0.1));
        traffic.assert_paged(&["removed $.fee"]);
        traffic.tool.events
    };
    assert_eq!(events(), events());
}
