//! The fields that a recording has, and what the sweep found out about each.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::chaos::tape::Take;
use crate::shape::{Path, Step, Type, is_data_key, json_inside};

/// From the least to the most worrying.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Dependence {
    /// The budget ran out first, or no rerun received the field.
    Untested,
    Unaffected,
    FailedLoudly,
    /// The agent's result changed, and nothing complained.
    SilentlyWrong,
}

impl fmt::Display for Dependence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Untested => "untested",
            Self::Unaffected => "unaffected",
            Self::FailedLoudly => "failed loudly",
            Self::SilentlyWrong => "silently wrong",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SweptField")]
pub(crate) struct Finding {
    pub tool: String,
    pub path: Path,
    pub verdict: Dependence,
    /// What was done to the field, and what followed.
    pub how: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FieldMap {
    /// How often the command ran, clean runs included.
    pub runs: usize,
    /// By tool and path.
    pub fields: Vec<Finding>,
}

/// What a whole sweep comes to, with the number of fields that it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SweepVerdict {
    NoneSilent,
    Untested(usize),
    SilentlyWrong(usize),
}

impl FieldMap {
    pub(crate) fn verdict(&self) -> SweepVerdict {
        match [Dependence::SilentlyWrong, Dependence::Untested].map(|it| self.count(it)) {
            [0, 0] => SweepVerdict::NoneSilent,
            [0, untested] => SweepVerdict::Untested(untested),
            [wrong, _] => SweepVerdict::SilentlyWrong(wrong),
        }
    }

    pub(crate) fn count(&self, verdict: Dependence) -> usize {
        self.fields
            .iter()
            .filter(|it| it.verdict == verdict)
            .count()
    }
}

/// A tool's name and a path in its responses.
pub(crate) type Place = (String, Path);

#[derive(Default)]
pub(crate) struct Field {
    pub types: BTreeSet<Type>,
    /// Whether it ever held something other than `false`, 0, "" or null.
    has_substance: bool,
}

impl Field {
    /// Another value, if all that it held is what an adapter would default to.
    pub(crate) fn unlike_a_default(&self) -> Option<Value> {
        match self.types.first().filter(|_| !self.has_substance)? {
            Type::Bool => Some(json!(true)),
            Type::Number => Some(json!(1)),
            Type::String => Some(json!("x")),
            _ => None,
        }
    }
}

/// Every named field of every successful response, parents before their children.
pub(crate) fn of(takes: &[Take]) -> BTreeMap<Place, Field> {
    let mut fields = BTreeMap::new();
    for take in takes {
        let Some(Ok(output)) = take.output().map(|it| serde_json::from_str(&it)) else {
            continue;
        };
        walk(&output, &Path::root(), &mut |path, value| {
            let field: &mut Field = fields
                .entry((take.request.tool.clone(), path.clone()))
                .or_default();
            field.types.insert(Type::of(value));
            field.has_substance |=
                !(value.is_null() || value == false || value == "" || value.as_f64() == Some(0.0));
        });
    }
    fields
}

fn walk(value: &Value, path: &Path, found: &mut impl FnMut(&Path, &Value)) {
    if matches!(path.steps().last(), Some(Step::Key(_))) {
        found(path, value);
    }
    match value {
        Value::Object(members) => {
            for (key, member) in members {
                let step = if is_data_key(key) {
                    Step::AnyKey
                } else {
                    Step::Key(key.as_str().into())
                };
                walk(member, &path.join(step), found);
            }
        }
        Value::Array(items) => items
            .iter()
            .for_each(|it| walk(it, &path.join(Step::Each), found)),
        Value::String(text) => json_inside(text)
            .iter()
            .for_each(|it| walk(it, &path.join(Step::Inside), found)),
        _ => {}
    }
}
