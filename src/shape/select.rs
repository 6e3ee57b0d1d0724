//! Follows a path through a parsed response: probes read what it names, and faults edit it.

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

    /// Calls `change` on everything that the path names, and says how often.
    /// JSON inside a string is written back into it, if it changed.
    pub fn edit(&self, value: &mut Value, mut change: impl FnMut(&mut Value)) -> usize {
        edit(self.steps(), value, &mut change)
    }
}

/// The object or array that a string holds.
pub fn json_inside(text: &str) -> Option<Value> {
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

fn edit(steps: &[Step], value: &mut Value, change: &mut dyn FnMut(&mut Value)) -> usize {
    let Some((step, rest)) = steps.split_first() else {
        change(value);
        return 1;
    };
    let mut below = |child: &mut Value| edit(rest, child, change);
    match (step, value) {
        (Step::Key(key), Value::Object(fields)) => fields.get_mut(&**key).map_or(0, below),
        (Step::Index(index), Value::Array(items)) => items.get_mut(*index).map_or(0, below),
        (Step::AnyKey, Value::Object(fields)) => fields.values_mut().map(below).sum(),
        (Step::Each, Value::Array(items)) => items.iter_mut().map(below).sum(),
        (Step::Inside, Value::String(text)) => json_inside(text).map_or(0, |before| {
            let mut after = before.clone();
            let count = below(&mut after);
            if after != before {
                *text = after.to_string();
            }
            count
        }),
        _ => 0,
    }
}
