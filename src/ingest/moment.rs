//! The ways in which people write the time of a call.

use chrono::{DateTime, NaiveDateTime};

use crate::shape::time::Timestamp;

const WITH_ZONE: [&str; 6] = [
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M%#z",
    "%Y-%m-%d %H:%M:%S%.f %#z",
    "%Y%m%dT%H%M%S%.f%#z",
    // A web server's log, and JavaScript's `Date`.
    "%d/%b/%Y:%H:%M:%S %z",
    "%a %b %d %Y %H:%M:%S GMT%z",
];
const WITHOUT_ZONE: [&str; 5] = [
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M",
    "%Y/%m/%d %H:%M:%S%.f",
];
/// As the `date` command prints it.
const IN_UTC: &str = "%a %b %e %H:%M:%S UTC %Y";

const UNREADABLE: &str = "`at` is no time that can be read: write it as in 2026-07-20T03:12:07Z, or as seconds since 1970";
const NO_ZONE: &str = "`at` has no time zone: end it in Z or in an offset such as +02:00";

/// A time with no zone is taken as UTC only if `any_zone_will_do`: in a recording, where times
/// are compared with each other and not with the clock.
#[inline]
pub fn from_text(text: &str, any_zone_will_do: bool) -> Result<Timestamp, &'static str> {
    text.parse()
        .or_else(|_| from_other_spelling(text.trim(), any_zone_will_do))
}

#[cold]
fn from_other_spelling(text: &str, any_zone_will_do: bool) -> Result<Timestamp, &'static str> {
    if let Ok(number) = text.parse() {
        return from_number(number);
    }
    // Go, Java and JavaScript name the zone after its offset.
    let is_named_zone = |rest: &str| {
        rest.is_empty()
            || rest.starts_with(['[', ' ']) && !rest.contains(|c: char| c.is_ascii_digit())
    };
    let zoned = WITH_ZONE.iter().find_map(|format| {
        let (time, rest) = DateTime::parse_and_remainder(text, format).ok()?;
        is_named_zone(rest).then_some(time)
    });
    if let Some(time) = zoned.or_else(|| DateTime::parse_from_rfc2822(text).ok()) {
        return Ok(time.into());
    }
    if let Ok(time) = NaiveDateTime::parse_from_str(text, IN_UTC) {
        return Ok(time.and_utc().into());
    }
    let in_utc = text
        .strip_suffix("UTC")
        .or_else(|| text.strip_suffix("GMT"));
    let clock = in_utc.unwrap_or(text).trim_end().replace(',', ".");
    let time = WITHOUT_ZONE
        .iter()
        .find_map(|format| NaiveDateTime::parse_from_str(&clock, format).ok())
        .ok_or(UNREADABLE)?;
    (in_utc.is_some() || any_zone_will_do)
        .then(|| time.and_utc().into())
        .ok_or(NO_ZONE)
}

/// Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by their size.
pub(crate) fn from_number(number: f64) -> Result<Timestamp, &'static str> {
    let millis = match number {
        0.0..1e11 => number * 1e3,
        // Not 20260720031207, which is a date.
        1e11..1e13 => number,
        1e14..1e17 => number / 1e3,
        1e17..1e20 => number / 1e6,
        _ => return Err(UNREADABLE),
    };
    Ok(Timestamp::from_millis(millis.round() as i64))
}
