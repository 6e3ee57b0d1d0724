//! The changes that providers make to a response while they keep answering 200.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Json, rewrite};
use crate::shape::{Path, Step, Type};

#[derive(Clone, Debug, PartialEq)]
pub enum Drift {
    /// Edits whatever the path names.
    At(Path, Edit),
    /// The response ends halfway.
    CutOff,
    /// This text comes instead.
    Replace(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Remove,
    /// Gives a field another key, in the same place.
    Rename(String),
    /// Takes a value to another path, making the objects on the way.
    Move(Path),
    /// Puts a value there, whether or not there was one.
    Add(Value),
    /// Overwrites a value that is there.
    Set(Value),
    /// Without a type, strings become numbers and all else becomes a string.
    Retype(Option<Type>),
    /// Wraps a value in an object with this one key.
    Envelope(String),
    /// Keeps this many elements or characters, or else half of them.
    Shorten(Option<usize>),
    Scale(f64),
    Respell,
    Redate(Option<DateFormat>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateFormat {
    /// 2026-07-20T03:12:07Z
    Rfc3339,
    /// 2026-07-20T03:12:07+00:00
    Offset,
    /// 2026-07-20T03:12:07
    NoZone,
    /// 2026-07-20 03:12:07
    Spaced,
    /// 2026-07-20
    Date,
    /// 07/20/2026
    Us,
    /// 20/07/2026
    European,
    /// Mon, 20 Jul 2026 03:12:07 GMT
    Http,
    /// Seconds since 1970, as a number.
    Epoch,
    /// Milliseconds since 1970, as a number.
    EpochMs,
}

impl Drift {
    /// The response after each drift in turn, or `None` if none found anything to change.
    pub fn apply_all(drifts: &[Self], response: &str) -> Option<String> {
        drifts.iter().fold(None, |edited: Option<String>, drift| {
            (drift.apply(edited.as_deref().unwrap_or(response))).or(edited)
        })
    }

    /// The changed response, or `None` if there was nothing to change.
    pub fn apply(&self, response: &str) -> Option<String> {
        match self {
            Self::Replace(text) => (text != response).then(|| text.clone()),
            Self::CutOff if response.is_empty() => None,
            Self::CutOff => Some(
                response
                    .chars()
                    .take(response.chars().count() / 2)
                    .collect(),
            ),
            Self::At(path, edit) => {
                let mut json = Json::parse(response)?;
                edit.at(path.steps(), &mut json).then(|| json.to_string())
            }
        }
    }
}

impl Edit {
    fn at(&self, steps: &[Step], json: &mut Json) -> bool {
        match (self, steps.split_last()) {
            (Self::Remove, Some((last, parent))) => json.edit(parent, &mut |it| remove(it, last)),
            (Self::Rename(to), Some((Step::Key(key), parent))) => {
                json.edit(parent, &mut |it| rename(it, key, to).is_some())
            }
            (Self::Move(to), _) => relocate(json, steps, to.steps()),
            (Self::Add(value), _) => {
                // The lists and maps on the way must exist; the objects below them need not.
                let last_list = steps.iter().rposition(|it| !matches!(it, Step::Key(_)));
                let (holders, keys) = steps.split_at(last_list.map_or(0, |at| at + 1));
                json.edit(holders, &mut |it| put(it, keys, value.clone().into()))
            }
            _ => json.edit(steps, &mut |it| {
                self.replacement(it).is_some_and(|new| it.set(new))
            }),
        }
    }

    fn replacement(&self, old: &Json) -> Option<Json> {
        match self {
            Self::Set(value) => Some(value.clone().into()),
            Self::Retype(to) => rewrite::retype(old, *to),
            Self::Envelope(key) => Some(Json::Object([(key.clone(), old.clone())].into())),
            Self::Shorten(length) => rewrite::shorten(old.clone(), *length),
            Self::Scale(factor) => rewrite::scale(old, *factor),
            Self::Respell => Some(json!(rewrite::respell(&old.string()?)).into()),
            Self::Redate(format) => rewrite::redate(old, *format),
            Self::Remove | Self::Rename(_) | Self::Move(_) | Self::Add(_) => None,
        }
    }
}

fn remove(holder: &mut Json, step: &Step) -> bool {
    let removed = match step {
        Step::Key(key) => (holder.members()).map(|it| it.shift_remove(&**key).is_some()),
        Step::AnyKey => holder.members().map(|it| it.drain(..).count() > 0),
        Step::Each => holder.items().map(|it| it.drain(..).count() > 0),
        Step::Index(at) => (holder.items().filter(|it| *at < it.len()))
            .map(|it| it.remove(*at))
            .map(|_| true),
        Step::Inside => None,
    };
    removed.unwrap_or(false)
}

fn rename(holder: &mut Json, key: &str, to: &str) -> Option<()> {
    let members = holder.members().filter(|_| key != to)?;
    let (index, _, value) = members.shift_remove_full(key)?;
    members.insert_before(index, to.into(), value);
    Some(())
}

/// Moves within each holder that the two paths share, so that each element keeps its own value.
fn relocate(json: &mut Json, from: &[Step], to: &[Step]) -> bool {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    json.edit(&from[..shared], &mut |holder| {
        let mut moved = holder.clone();
        let value = take(&mut moved, &from[shared..]);
        value.is_some_and(|value| put(&mut moved, &to[shared..], value)) && holder.set(moved)
    })
}

fn take(holder: &mut Json, steps: &[Step]) -> Option<Json> {
    match steps {
        [] => Some(holder.take()),
        [Step::Key(key)] => holder.members()?.shift_remove(&**key),
        [Step::Key(key), rest @ ..] => take(holder.members()?.get_mut(&**key)?, rest),
        [Step::Each | Step::Index(0), rest @ ..] => take(holder.items()?.first_mut()?, rest),
        [Step::Inside, rest @ ..] => take(&mut Json::parse(&holder.string()?)?, rest),
        _ => None,
    }
}

fn put(holder: &mut Json, steps: &[Step], value: Json) -> bool {
    let Some((step, rest)) = steps.split_first() else {
        *holder = value;
        return true;
    };
    let mut fresh = Json::from(Value::Null);
    match (step, holder.kind()) {
        (Step::Key(_), Type::Null) => {
            *holder = Json::Object(IndexMap::new());
            put(holder, steps, value)
        }
        (Step::Key(key), _) => holder.members().is_some_and(|members| {
            put(members.entry(key.to_string()).or_insert(fresh), rest, value)
        }),
        (Step::Each, Type::Null) => {
            put(&mut fresh, rest, value) && holder.set(Json::Array(vec![fresh]))
        }
        (Step::Inside, Type::Null) => {
            put(&mut fresh, rest, value) && holder.set(json!(fresh.to_string()).into())
        }
        _ => false,
    }
}
