//! Writes one value another way, keeping as much of its meaning as a provider would.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde_json::{Value, json};

use super::{DateFormat, Json};
use crate::shape::Type;

pub(crate) fn retype(old: &Json, to: Option<Type>) -> Option<Json> {
    let was = old.kind();
    let to = to.unwrap_or(match was {
        Type::String => Type::Number,
        _ => Type::String,
    });
    let text = old.string().unwrap_or_else(|| old.to_string());
    let truth = !matches!(&*text, "" | "0" | "false");
    // A string that spells the wanted type becomes just that: "12" becomes 12.
    let spelled = Json::parse(&text).filter(|it| it.kind() == to);
    let new = match to {
        _ if was == to || was == Type::Null => return None,
        _ if spelled.is_some() => return spelled,
        Type::Array => return Some(Json::Array(vec![old.clone()])),
        Type::Object => return Some(Json::Object([("value".into(), old.clone())].into())),
        Type::String | Type::Text => json!(text),
        Type::Number => json!(u8::from(truth)),
        Type::Bool => json!(truth),
        Type::Null => Value::Null,
    };
    Some(new.into())
}

pub(crate) fn shorten(mut old: Json, length: Option<usize>) -> Option<Json> {
    let keep = |had: usize| Some(length.unwrap_or(had / 2)).filter(|&keep| keep < had);
    if let Some(text) = old.string() {
        let start: String = text.chars().take(keep(text.chars().count())?).collect();
        return Some(json!(start).into());
    }
    if let Some(members) = old.members() {
        members.truncate(keep(members.len())?);
    } else {
        let items = old.items()?;
        items.truncate(keep(items.len())?);
    }
    Some(old)
}

pub(crate) fn scale(old: &Json, factor: f64) -> Option<Json> {
    // Fifteen digits hide binary rounding: 19.99 times 100 is 1999.
    let scaled: f64 = format!("{:.14e}", old.number()? * factor).parse().ok()?;
    Json::parse(&scaled.to_string())
}

/// `in_stock` becomes `IN_STOCK`, and a word with no small letters gets them.
pub(crate) fn respell(word: &str) -> String {
    match word.chars().any(char::is_lowercase) {
        true => word.to_uppercase(),
        false => word.to_lowercase(),
    }
}

const PATTERNS: [(DateFormat, &str); 8] = [
    (DateFormat::Rfc3339, "%Y-%m-%dT%H:%M:%S%.fZ"),
    (DateFormat::Offset, "%Y-%m-%dT%H:%M:%S%.f+00:00"),
    (DateFormat::NoZone, "%Y-%m-%dT%H:%M:%S%.f"),
    (DateFormat::Spaced, "%Y-%m-%d %H:%M:%S"),
    (DateFormat::Date, "%Y-%m-%d"),
    (DateFormat::Us, "%m/%d/%Y"),
    (DateFormat::European, "%d/%m/%Y"),
    (DateFormat::Http, "%a, %d %b %Y %H:%M:%S GMT"),
];

/// Without a format, an American date becomes ISO and every other becomes American.
pub(crate) fn redate(old: &Json, format: Option<DateFormat>) -> Option<Json> {
    let (time, was) = read_date(old)?;
    let format = format.unwrap_or(match was {
        DateFormat::Us => DateFormat::Date,
        _ => DateFormat::Us,
    });
    let new = match PATTERNS.iter().find(|(known, _)| *known == format) {
        Some((_, pattern)) => json!(time.format(pattern).to_string()),
        None if format == DateFormat::Epoch => json!(time.and_utc().timestamp()),
        None => json!(time.and_utc().timestamp_millis()),
    };
    Some(new.into())
}

fn read_date(value: &Json) -> Option<(NaiveDateTime, DateFormat)> {
    if let Some(number) = value.number() {
        // As seconds, 1e11 is the year 5138.
        let millis = if number < 1e11 { number * 1e3 } else { number };
        let time = DateTime::from_timestamp_millis(millis as i64)?;
        return Some((time.naive_utc(), DateFormat::Epoch));
    }
    let text = value.string()?;
    if let Ok(time) = DateTime::parse_from_rfc3339(&text) {
        return Some((time.naive_utc(), DateFormat::Rfc3339));
    }
    PATTERNS.iter().find_map(|(format, pattern)| {
        let day = || NaiveDate::parse_from_str(&text, pattern);
        let time = NaiveDateTime::parse_from_str(&text, pattern)
            .or_else(|_| day().map(|day| day.and_time(NaiveTime::MIN)));
        Some((time.ok()?, *format))
    })
}
