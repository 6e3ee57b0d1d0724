//! Values that break a convention while the structure stays, and values that merely move.

use shapewatch::shape::time::{HOUR, MINUTE};

use super::traffic::*;
use super::*;

/// Nine parcels in ten are deliverable, unless `none` is.
fn deliverable(spellings: &[Value; 2], none: bool) -> impl Answers {
    parcel_with("deliverable", move |asked| {
        spellings[usize::from(!none && asked.about % 10 > 0)].clone()
    })
}

#[test]
fn a_flag_that_is_always_off_pages_however_it_is_written_and_resolves_when_it_varies_again() {
    let spellings = [
        [json!(false), json!(true)],
        [json!(0), json!(1)],
        [json!("no"), json!("yes")],
    ];
    for spellings in &spellings {
        for callers in ALL_CALLERS {
            Traffic::used_to(callers, deliverable(spellings, false))
                .run(6 * HOUR, deliverable(spellings, true))
                .assert_paged(&["stuck $.deliverable"])
                .run(DAY, deliverable(spellings, true))
                .run(6 * HOUR, deliverable(spellings, false))
                .assert_open(&[]);
        }
    }
}

#[test]
fn so_does_one_in_a_list_of_records() {
    let list = |chance: f64| {
        move |asked: &mut Asked| {
            let record = parcel_with("deliverable", |asked| asked.random.f64() < chance);
            json!({"parcels": Vec::from_iter((0..6).map(|_| record(asked)))})
        }
    };
    for callers in ALL_CALLERS {
        Traffic::used_to(callers, list(0.9))
            .run(6 * HOUR, list(0.0))
            .assert_paged(&["stuck $.parcels[].deliverable"]);
    }
}

#[test]
fn so_does_a_new_word_that_replaces_all_others_unless_there_was_only_one() {
    let among = |words: &'static [&'static str]| {
        parcel_with("state", move |it| *it.random.choice(words).unwrap())
    };
    Traffic::used_to(Callers::Among(150), among(&["held", "sent", "lost"]))
        .run(4 * HOUR, among(&["unknown"]))
        .assert_paged(&["stuck $.state"]);
    Traffic::used_to(Callers::Among(150), among(&["beta"]))
        .run(2 * DAY, among(&["stable"]))
        .assert_quiet();
}

#[test]
fn a_few_strays_in_the_baseline_do_not_hide_a_new_format_spelling_or_unit() {
    type Write = fn(u32) -> Value;
    let cases: [(Write, Write, &str); 3] = [
        (
            |day| format!("2025-03-{day}").into(),
            |day| format!("{day}.03.2025").into(),
            "reformatted $.it",
        ),
        (
            |day| ["held", "sent"][day as usize % 2].into(),
            |day| ["HELD", "SENT"][day as usize % 2].into(),
            "respelled $.it",
        ),
        (
            |day| (1_600_000_000 + day).into(),
            |day| (1_600_000_000_000 + u64::from(day)).into(),
            "rescaled $.it",
        ),
    ];
    for (old, new, change) in cases {
        let written = |write: Write| parcel_with("it", move |it| write(it.random.u32(13..29)));
        for callers in ALL_CALLERS {
            let mut traffic = Traffic::new(callers);
            traffic
                .run(3 * DAY, either(0.03, written(new), written(old)))
                .assert_quiet()
                .run(3 * HOUR, written(new))
                .assert_paged(&[change]);
        }
    }
}

/// Callers could have asked for these, so they page only if known requests show them.
#[track_caller]
fn assert_noticed(usual: impl Answers, new: impl Answers, change: &str) {
    for callers in ALL_CALLERS {
        let mut traffic = Traffic::used_to(callers, &usual);
        let severity = traffic.run(3 * HOUR, &new).assert_open(&[change]);
        let expected = match callers {
            Callers::Among(_) => Severity::Warning,
            _ => Severity::Info,
        };
        assert_eq!(severity, Some(expected), "{callers:?}");
    }
}

#[test]
fn ids_that_outgrow_32_bits_or_a_double() {
    for limit in [1_i64 << 31, 1 << 53] {
        let ids = |first| parcel_with("id", move |asked| first + asked.random.i64(0..9000));
        assert_noticed(ids(limit - 9000), ids(limit), "reformatted $.id");
    }
}

#[test]
fn numbers_that_gain_a_sign_or_a_fraction() {
    let signed = parcel_with("grams", |asked| asked.random.i32(-900..-100));
    assert_noticed(parcel, signed, "reformatted $.grams");
    let halves = parcel_with("grams", |it| f64::from(it.random.u32(100..900)) + 0.5);
    assert_noticed(parcel, halves, "reformatted $.grams");
}

#[test]
fn a_list_in_another_order() {
    let scans = |step: i32| {
        parcel_with("scans", move |asked| {
            let middle = asked.random.i32(400..800);
            Vec::from_iter((0..7).map(|place| json!({"number": middle + step * place})))
        })
    };
    assert_noticed(scans(-3), scans(3), "reordered $.scans[].number");
}

#[test]
fn a_list_that_leaves_its_fixed_length_is_info() {
    let vector = |length: usize| {
        parcel_with("vector", move |asked| {
            Vec::from_iter((0..length).map(|_| asked.random.u8(10..)))
        })
    };
    for (old, new) in [(2, 3), (384, 256)] {
        let mut traffic = Traffic::new(Callers::Among(20));
        traffic.run(12 * HOUR, vector(old)).run(HOUR, vector(new));
        assert_eq!(
            traffic.assert_open(&["resized $.vector"]),
            Some(Severity::Info)
        );
    }
}

fn scanned(time: impl Fn(Timestamp) -> Timestamp) -> impl Answers {
    parcel_with("scanned", move |asked| {
        (time(asked.at) - asked.random.u32(..240) * SECOND).to_string()
    })
}

#[test]
fn a_feed_that_stops_moving_is_stale() {
    for callers in ALL_CALLERS {
        let mut traffic = Traffic::used_to(callers, scanned(|now| now));
        let stopped = traffic.tool.now;
        traffic
            .run(3 * HOUR, scanned(|_| stopped))
            .assert_paged(&["stale $.scanned"]);
    }
}

#[test]
fn so_is_one_whose_zone_shifts_either_way() {
    let shifts: [fn(Timestamp) -> Timestamp; 2] = [|now| now + HOUR, |now| now - 5 * HOUR];
    for shift in shifts {
        Traffic::used_to(Callers::Unknown, scanned(|now| now))
            .run(HOUR, scanned(shift))
            .assert_paged(&["stale $.scanned"]);
    }
}

#[test]
fn requests_that_each_keep_one_answer_are_stale() {
    let cached = |asked: &mut Asked| {
        parcel(&mut Asked {
            random: &mut Rng::with_seed(asked.about.into()),
            ..*asked
        })
    };
    Traffic::used_to(Callers::Among(12), parcel)
        .run(8 * HOUR, cached)
        .assert_paged(&["stale $"]);
}

#[test]
fn a_day_of_the_month_that_starts_again_is_no_change_of_unit() {
    for callers in ALL_CALLERS {
        let mut traffic = Traffic::new(callers);
        traffic.tool.gap = 15 * MINUTE;
        for day in (24..=31).chain(1..=2) {
            traffic.run(DAY, parcel_with("day", |_| day));
        }
        traffic.assert_quiet();
    }
}

#[test]
fn nor_is_a_frost() {
    let around = |mean: i32| {
        parcel_with("celsius", move |asked| {
            f64::from(10 * mean + asked.random.i32(-25..25)) / 10.0
        })
    };
    let mut traffic = Traffic::used_to(Callers::Unknown, around(9));
    for mean in [4, 0, 0, -1, -5] {
        traffic.run(6 * HOUR, around(mean));
    }
    traffic.assert_quiet();
}
