//! The fields that a recording has, and what the sweep found out about each.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::chaos::Outcome;
use crate::chaos::tape::Take;
use crate::shape::{Path, Step, Type, is_data_key, json_inside};

/// From the least to the most worrying.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Dependence {
    /// The budget ran out first, or no rerun could show what the field does.
    Untested,
    Unaffected,
    FailedLoudly,
    /// The agent's result changed, and nothing complained.
    SilentlyWrong,
}

impl Dependence {
    /// Its place in a list, where what is unknown comes before what is known to be safe.
    pub(super) fn rank(self) -> u8 {
        match self {
            Self::SilentlyWrong => 0,
            Self::Untested => 1,
            Self::FailedLoudly => 2,
            Self::Unaffected => 3,
        }
    }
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FieldMap {
    /// FAIL if a field is silently wrong, else INCONCLUSIVE if one is untested, else PASS.
    #[serde(default)]
    pub outcome: Outcome,
    /// What the outcome rests on.
    #[serde(default)]
    pub reason: String,
    /// How often the command ran, clean runs included.
    pub runs: usize,
    /// By tool and path.
    pub fields: Vec<Finding>,
}

impl FieldMap {
    pub(crate) fn new(runs: usize, mut fields: Vec<Finding>) -> Self {
        fields.sort_by(|a, b| (&a.tool, &a.path).cmp(&(&b.tool, &b.path)));
        let worst = fields
            .iter()
            .map(|it| it.verdict)
            .min_by_key(|it| it.rank());
        let count = fields.iter().filter(|it| Some(it.verdict) == worst).count();
        let all = fields.len();
        let (outcome, reason) = match worst {
            Some(Dependence::SilentlyWrong) => (
                Outcome::Fail,
                format!("silently wrong on {count} of {all} fields"),
            ),
            Some(Dependence::Untested) => (
                Outcome::Inconclusive,
                format!("{count} of {all} fields are untested"),
            ),
            Some(_) => (
                Outcome::Pass,
                format!("silently wrong on 0 of {all} fields"),
            ),
            None => (Outcome::Inconclusive, "there was no field to break".into()),
        };
        Self {
            outcome,
            reason,
            runs,
            fields,
        }
    }

    pub(crate) fn worst_first(&self) -> Vec<&Finding> {
        let mut fields: Vec<_> = self.fields.iter().collect();
        fields.sort_by_key(|it| it.verdict.rank());
        fields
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
    /// Whether it ever held something that is not [blank](is_blank).
    has_substance: bool,
    was_false: bool,
}

impl Field {
    /// Other values, if all that it held is what an adapter might default to.
    pub(crate) fn unlike_a_default(&self) -> Vec<Value> {
        let known = self.types.iter().find(|it| **it != Type::Null);
        match (known, self.has_substance) {
            (Some(Type::Bool), true) if !self.was_false => vec![json!(false)],
            (_, true) => Vec::new(),
            (Some(Type::Bool), _) => vec![json!(true)],
            (Some(Type::Number), _) => vec![json!(1)],
            (Some(Type::String | Type::Text), _) => vec![json!("x")],
            // Nothing shows what these hold when they hold something.
            (Some(Type::Array), _) => vec![json!(["x"]), json!([{"x": "x"}]), json!([1])],
            (Some(Type::Object), _) => vec![json!({"x": 1})],
            (Some(Type::Null) | None, _) => vec![json!("x"), json!(true), json!({"x": 1})],
        }
    }
}

/// `false`, 0, "", null, `{}`, or a list with nothing else in it.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(members) => members.is_empty(),
        _ => value.is_null() || value == false || value == "" || value.as_f64() == Some(0.0),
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
            field.has_substance |= !is_blank(value);
            field.was_false |= value == false;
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
