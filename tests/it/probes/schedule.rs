//! Schedules mean what crontab means. croner is the second opinion.

use std::time::Duration;

use shapewatch::probe::{Crontab, Schedule};
use shapewatch::shape::time::Timestamp;

use crate::support::rounds;

fn crontab(text: &str) -> Result<Crontab, String> {
    text.to_owned().try_into()
}

#[test]
fn schedules_have_crontabs_meaning() {
    // A Monday.
    let now: Timestamp = "2026-07-20T03:12:07Z".parse().unwrap();
    let cases = [
        ("*/5 * * * *", "2026-07-20T03:15:00Z"),
        ("0 0 * * 0", "2026-07-26T00:00:00Z"),
        ("0 0 * * 7", "2026-07-26T00:00:00Z"),
        ("0 0 * * SAT-sun", "2026-07-25T00:00:00Z"),
        ("0 0 1 * 3", "2026-07-22T00:00:00Z"),
        ("0 0 21 * 5", "2026-07-21T00:00:00Z"),
        ("0 0 30 feb 1", "2027-02-01T00:00:00Z"),
        // A day field that starts with `*` narrows the other, as crontab(5) has it.
        ("0 0 */2 * 3", "2026-07-29T00:00:00Z"),
        ("0 0 29 2 *", "2028-02-29T00:00:00Z"),
        ("@daily", "2026-07-21T00:00:00Z"),
    ];
    for (text, next) in cases {
        assert_eq!(
            crontab(text).unwrap().after(now),
            next.parse().ok(),
            "{text}"
        );
    }
    let mistakes = [
        "* * * *",
        "0 * * * * *",
        "60 * * * *",
        "*/0 * * * *",
        "*/90 * * * *",
        "5-1 * * * *",
        "0 0 30 2 *",
        "0 0 * * 8",
    ];
    for text in mistakes {
        assert!(crontab(text).unwrap_err().contains("fix: "), "{text}");
    }
}

#[test]
fn intervals_keep_their_rhythm_however_long_a_run_takes() {
    let every = Schedule::Every(Duration::from_secs(30));
    let at = Timestamp::from_secs;
    for (now, next) in [(100, 130), (107, 130), (130, 160), (195, 220)] {
        assert_eq!(every.next(at(100), at(now)), Some(at(next)));
    }
}

fn field(random: &mut fastrand::Rng, first: u32, last: u32, is_day: bool) -> String {
    let mut part = || {
        let from = random.u32(first..=last);
        let (to, step) = (random.u32(from..=last), random.u32(1..=last / 2));
        match random.u8(0..3) {
            0 => format!("{from}"),
            1 => format!("{from}-{to}"),
            _ => format!("{from}-{to}/{step}"),
        }
    };
    let (one, two) = (part(), part());
    match random.u8(0..5) {
        0 => "*".into(),
        // croner departs from crontab(5) for `*/2` in a day field.
        1 if !is_day => format!("*/{}", random.u32(1..=last)),
        2 => format!("{one},{two}"),
        _ => one,
    }
}

#[test]
fn random_schedules_agree_with_croner() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds(500) {
        let limits = [
            (0, 59, false),
            (0, 23, false),
            (1, 31, true),
            (1, 12, false),
            (0, 7, true),
        ];
        let fields = limits.map(|(first, last, is_day)| field(&mut random, first, last, is_day));
        let text = fields.join(" ");
        let now = Timestamp::from_secs(random.i64(1_700_000_000..2_000_000_000));
        let theirs: croner::Cron = text.parse().unwrap();
        let theirs = theirs.find_next_occurrence(&now.to_datetime(), false).ok();
        let ours = crontab(&text).ok().and_then(|crontab| crontab.after(now));
        assert_eq!(ours, theirs.map(Timestamp::from), "{text} after {now}");
    }
}

#[test]
fn any_text_is_a_schedule_that_comes_or_a_mistake_with_a_fix() {
    let mut random = fastrand::Rng::with_seed(2);
    let pieces = [
        "*",
        "*",
        "1",
        "7",
        "0",
        "31",
        "/",
        "-",
        ",",
        "sun",
        "feb",
        "é",
        "4294967295",
    ];
    for _ in 0..rounds(2000) {
        let mut field = || -> String {
            let length = [1, 1, 1, 3, 4][random.usize(..5)];
            (0..length).flat_map(|_| random.choice(pieces)).collect()
        };
        let text = [(); 5].map(|()| field()).join(" ");
        let now = Timestamp::from_millis(1_800_000_000_500);
        match crontab(&text) {
            Ok(crontab) => assert!(crontab.after(now) > Some(now), "{text}"),
            Err(mistake) => assert!(mistake.contains("fix: "), "{text}"),
        }
    }
}
