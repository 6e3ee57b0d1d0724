//! Equality, order and time among JSON values.

use std::cmp::Ordering;

use serde_json::Value;

use crate::shape::time::Timestamp;

/// Equality as JSON means it: 1 is 1.0.
pub(crate) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(_), _) => compare(a, b) == Some(Ordering::Equal),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let agrees = |(key, a): (&String, _)| b.get(key).is_some_and(|b| same(a, b));
            a.len() == b.len() && a.iter().all(agrees)
        }
        _ => a == b,
    }
}

/// Numbers with numbers and timestamps with timestamps; nothing else has an order.
pub(crate) fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => a.as_f64()?.partial_cmp(&b.as_f64()?),
        },
        (Value::String(_), Value::String(_)) => Some(time_of(a)?.cmp(&time_of(b)?)),
        _ => None,
    }
}

/// RFC 3339 (UTC if it has no zone), a date, an HTTP date, or Unix seconds or milliseconds.
pub(crate) fn time_of(value: &Value) -> Option<Timestamp> {
    if let Some(number) = value.as_f64() {
        let millis = if number < 1e11 { number * 1e3 } else { number };
        return Some(Timestamp::from_millis(millis as i64));
    }
    let text = value.as_str()?;
    let mut completed = ["", "Z", "T00:00:00Z"].into_iter();
    let rfc3339 = completed.find_map(|end| format!("{text}{end}").parse().ok());
    rfc3339.or_else(|| Some(chrono::DateTime::parse_from_rfc2822(text).ok()?.into()))
}
