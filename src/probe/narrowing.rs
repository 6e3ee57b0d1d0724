//! How two versions of a tool's JSON Schema differ, and whether that can break a caller.
//!
//! Arguments break callers by allowing less, and results by promising less.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::shape::json_schema::{Schema, part, plain, required};
use crate::shape::{Path, Step};

/// References may form a cycle, and may fan out.
const MOST_DEPTH: usize = 12;
const MOST_VISITS: usize = 20_000;
/// Keywords that describe, and demand nothing.
const NOTES: [&str; 5] = ["description", "title", "default", "examples", "deprecated"];
/// Keywords that are compared by the parts that they hold, or that mean nothing here.
const PARTS: [&str; 8] = [
    "properties",
    "required",
    "items",
    "$defs",
    "definitions",
    "$schema",
    "$id",
    "$comment",
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Arguments,
    Result,
}

pub(crate) struct Difference {
    pub path: Path,
    /// The keyword that differs.
    pub keyword: String,
    /// Words that follow the field's name.
    pub what: String,
    pub breaking: bool,
}

pub(crate) fn differences(old: &Value, new: &Value, side: Side) -> Vec<Difference> {
    let mut walk = Walk {
        roots: [old, new],
        side,
        visits: 0,
        found: Vec::new(),
    };
    if old != new {
        walk.compare(old, new, &Path::root());
    }
    walk.found
}

struct Walk<'a> {
    roots: [&'a Value; 2],
    side: Side,
    visits: usize,
    found: Vec<Difference>,
}

impl Walk<'_> {
    fn compare(&mut self, old: &Value, new: &Value, path: &Path) {
        self.visits += 1;
        if path.steps().len() > MOST_DEPTH || self.visits > MOST_VISITS {
            return;
        }
        let (old, new) = (plain(old, self.roots[0]), plain(new, self.roots[1]));
        for keyword in keys(&old, &new) {
            let (was, now) = (old.get(keyword), new.get(keyword));
            if was != now && !PARTS.contains(&keyword) {
                self.keyword(path, keyword, was, now);
            }
        }
        self.properties(&old, &new, path);
        if old.contains_key("items") || new.contains_key("items") {
            self.compare(
                part(&old, "items"),
                part(&new, "items"),
                &path.join(Step::Each),
            );
        }
    }

    fn keyword(&mut self, path: &Path, keyword: &str, was: Option<&Value>, now: Option<&Value>) {
        let (before, after) = match self.side {
            Side::Arguments => (was, now),
            Side::Result => (now, was),
        };
        let is_note = NOTES.contains(&keyword) || keyword.starts_with("x-");
        let breaking = !is_note && allows_less(keyword, before, after);
        let what = format!("changed `{}` {}", keyword.escape_debug(), from_to(was, now));
        self.add(path, keyword, what, breaking);
    }

    fn properties(&mut self, old: &Schema, new: &Schema, parent: &Path) {
        let none = Map::new();
        let [before, after] =
            [old, new].map(|s| part(s, "properties").as_object().unwrap_or(&none));
        let [needed_before, needed_after] = [old, new].map(required);
        let names = &(&keys(before, after) | &needed_before) | &needed_after;
        let is_argument = self.side == Side::Arguments;
        for name in names {
            let path = parent.join(Step::Key(name.into()));
            let (was, now) = (before.get(name), after.get(name));
            let needed = (needed_before.contains(name), needed_after.contains(name));
            let (keyword, what, breaking) = match (was.is_some(), now.is_some(), needed) {
                (true, false, _) => ("properties", "was removed", true),
                (false, true, (_, true)) => ("required", "is new and required", is_argument),
                (false, true, _) => ("properties", "is new", false),
                (_, _, (false, true)) => ("required", "is now required", is_argument),
                (_, _, (true, false)) => ("required", "is now optional", !is_argument),
                _ => ("", "", false),
            };
            if !what.is_empty() {
                self.add(&path, keyword, what.into(), breaking);
            }
            if let Some((was, now)) = was.zip(now) {
                self.compare(was, now, &path);
            }
        }
    }

    fn add(&mut self, path: &Path, keyword: &str, what: String, breaking: bool) {
        let (path, keyword) = (path.clone(), keyword.into());
        self.found.push(Difference {
            path,
            keyword,
            what,
            breaking,
        });
    }
}

/// Whether a keyword's new value rules out something that its old one allowed. Unsure means yes.
fn allows_less(keyword: &str, before: Option<&Value>, after: Option<&Value>) -> bool {
    let is_open = |value: &&Value| match keyword {
        "uniqueItems" => **value == false,
        _ => **value == true || value.as_object().is_some_and(Map::is_empty),
    };
    let (before, after) = match (
        before.filter(|v| !is_open(v)),
        after.filter(|v| !is_open(v)),
    ) {
        (_, None) => return false,
        (None, _) => return true,
        (Some(before), Some(after)) => (before, after),
    };
    let lower = keyword.starts_with("min") || keyword == "exclusiveMinimum";
    let upper = keyword.starts_with("max") || keyword == "exclusiveMaximum";
    match (keyword, before.as_array().zip(after.as_array())) {
        ("type" | "enum" | "anyOf" | "oneOf", Some((before, after))) => {
            let widened = |one: &Value| one == "integer" && after.contains(&"number".into());
            !before
                .iter()
                .all(|one| after.contains(one) || keyword == "type" && widened(one))
        }
        _ if lower => after.as_f64() > before.as_f64(),
        _ if upper => after.as_f64() < before.as_f64(),
        _ => true,
    }
}

pub(crate) fn keys<'a>(old: &'a Schema, new: &'a Schema) -> BTreeSet<&'a str> {
    old.keys().chain(new.keys()).map(String::as_str).collect()
}

/// Both versions, cut down to where they begin to differ.
pub(crate) fn from_to(was: Option<&Value>, now: Option<&Value>) -> String {
    const CONTEXT: usize = 40;
    const SHOWN: usize = 160;
    let [was, now] = [was, now].map(|value| match value {
        Some(Value::Array(list)) if list.len() == 1 => list[0].to_string(),
        value => value.map_or("nothing".into(), Value::to_string),
    });
    let shared = was.chars().zip(now.chars()).take_while(|(a, b)| a == b);
    let skip = shared.count().saturating_sub(CONTEXT);
    let [was, now] = [was, now].map(|text| {
        let shown: String = text.chars().skip(skip).take(SHOWN).collect();
        let dots = |is_cut| if is_cut { "…" } else { "" };
        let is_longer = text.chars().count() > skip + SHOWN;
        format!(
            "{}{}{}",
            dots(skip > 0),
            shown.replace(char::is_control, " "),
            dots(is_longer)
        )
    });
    format!("from {was} to {now}")
}
