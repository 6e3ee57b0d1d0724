//! A baseline that people can read, review and keep in git: `baselines/TOOL.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shape::text::Label;
use crate::shape::{Path, Step, Type};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    pub tool: String,
    /// The environment that it holds in. Without one it holds in all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub env: Option<String>,
    /// Every known path and what may be found there.
    pub fields: BTreeMap<Path, Field>,
    /// The labels that the text at each of these paths must have, as in `heading Page state`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<Path, BTreeSet<Label>>,
}

/// What one path may be, as in `string | null | missing` or `array | empty`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Field {
    pub types: BTreeSet<Type>,
    /// The object that holds it may lack it.
    pub may_be_missing: bool,
    /// As a list, it may have no elements.
    pub may_be_empty: bool,
}

impl Contract {
    /// The objects for which it lists `.*` and no key.
    pub(super) fn maps(&self) -> Vec<Path> {
        let mut has_only_data = BTreeMap::new();
        for steps in self.fields.keys().map(Path::steps) {
            for (depth, step) in steps.iter().enumerate() {
                if matches!(step, Step::AnyKey | Step::Key(_)) {
                    *has_only_data.entry(&steps[..depth]).or_insert(true) &= *step == Step::AnyKey;
                }
            }
        }
        let maps = has_only_data.into_iter().filter(|&(_, is_map)| is_map);
        maps.map(|(steps, _)| steps.iter().cloned().collect())
            .collect()
    }

    /// Allows what `fields` allow as well.
    pub fn widen(&mut self, fields: impl IntoIterator<Item = (Path, Field)>) {
        for (path, other) in fields {
            let is_new_key = matches!(path.steps().last(), Some(Step::Key(_)))
                && path
                    .parent()
                    .is_some_and(|parent| self.fields.contains_key(&parent));
            let field = self.fields.entry(path).or_insert(Field {
                may_be_missing: is_new_key,
                ..Field::default()
            });
            field.types.extend(other.types);
            field.may_be_missing |= other.may_be_missing;
            field.may_be_empty |= other.may_be_empty;
        }
    }
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut field = Self::default();
        for word in text.split('|').map(str::trim) {
            match (word, Type::named(word)) {
                (_, Some(kind)) => field.types.extend([kind]),
                ("missing", _) => field.may_be_missing = true,
                ("empty", _) => field.may_be_empty = true,
                _ => {
                    let types = Type::ALL.map(Type::name).join(", ");
                    return Err(format!(
                        "unknown type {word:?}: use {types}, missing or empty, joined by `|`"
                    ));
                }
            }
        }
        if field.types.is_empty() {
            return Err(format!(
                "{text:?} names no type: write it as in `string | missing`"
            ));
        }
        Ok(field)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words: Vec<_> = self.types.iter().map(|kind| kind.name()).collect();
        words.extend(self.may_be_empty.then_some("empty"));
        words.extend(self.may_be_missing.then_some("missing"));
        f.write_str(&words.join(" | "))
    }
}

impl From<Field> for String {
    fn from(field: Field) -> Self {
        field.to_string()
    }
}
