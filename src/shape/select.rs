//! Follows a path through a parsed response, for probes to read what it names.

use std::borrow::Cow;

use serde_json::Value;

use super::{Path, Step, Type};

/// Where a path broke off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// How many of its steps could be followed.
    pub depth: usize,
    /// What they led to, which lacks the next step.
    pub found: Type,
}

impl Path {
    /// What the path names in `value`, once for each element or map value on the way.
    /// An empty list yields nothing: it says nothing about its elements.
    pub fn select<'a>(&self, value: &'a Value) -> Vec<Result<Cow<'a, Value>, Gap>> {
        select(self.steps(), 0, value)
    }
}

/// The object or array that a string holds.
pub(crate) fn json_inside(text: &str) -> Option<Value> {
    let opens = text.trim_start().starts_with(['{', '[']);
    opens.then(|| serde_json::from_str(text).ok())?
}

fn select<'a>(steps: &[Step], depth: usize, value: &'a Value) -> Vec<Result<Cow<'a, Value>, Gap>> {
    let Some(step) = steps.get(depth) else {
        return vec![Ok(Cow::Borrowed(value))];
    };
    let below = |child| select(steps, depth + 1, child);
    let hits = match (step, value) {
        (Step::Key(key), Value::Object(fields)) => fields.get(&**key).map(below),
        (Step::Index(index), Value::Array(items)) => items.get(*index).map(below),
        (Step::AnyKey, Value::Object(fields)) => Some(fields.values().flat_map(below).collect()),
        (Step::Each, Value::Array(items)) => Some(items.iter().flat_map(below).collect()),
        (Step::Inside, Value::String(text)) => json_inside(text).map(|inner| {
            let hits = select(steps, depth + 1, &inner).into_iter();
            hits.map(|hit| hit.map(|found| Cow::Owned(found.into_owned())))
                .collect()
        }),
        _ => None,
    };
    let found = Type::of(value);
    hits.unwrap_or_else(|| vec![Err(Gap { depth, found })])
}
