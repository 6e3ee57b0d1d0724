//! What one field must be, and which of those demands a value breaks.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::compare::{compare, same, time_of};
use super::operand::{Bound, Pattern, Types};
use crate::shape::text::{Label, Outline};
use crate::shape::time::Timestamp;
use crate::shape::{Path, Type};

/// Types joined by `|`, as in `string | null | missing`, or a mapping of demands.
#[derive(Default, JsonSchema)]
#[schemars(extend("type" = ["string", "object", "null"]), with = "Demands")]
pub(crate) struct Rule(pub Demands);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct Demands {
    /// `object`, `array`, `string`, `number`, `integer`, `bool`, `null`, `text`, `any` or
    /// `missing`, joined by `|`. The default is anything but null.
    #[serde(rename = "type", deserialize_with = "types")]
    types: Option<Types>,
    /// It may be null.
    nullable: bool,
    /// It may be missing.
    optional: bool,
    #[serde(deserialize_with = "even_null")]
    equals: Option<Value>,
    one_of: Option<Vec<Value>>,
    /// At least this number, or the field at this path.
    min: Option<Bound>,
    max: Option<Bound>,
    /// More than this number, or than the field at this path.
    above: Option<Bound>,
    below: Option<Bound>,
    /// A regular expression that the string has a match of.
    pattern: Option<Pattern>,
    /// Labels that the text has, as `shape` prints them: `heading Page state`, `column total`.
    labels: Vec<Label>,
    /// The characters of a string, or the entries of a list or an object.
    length: Option<usize>,
    min_length: Option<usize>,
    max_length: Option<usize>,
    /// It is a timestamp, and no older than this.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    max_age: Option<Duration>,
    /// It equals the field at this path.
    same_as: Option<Path>,
    /// It is true exactly when these fields all pass, and false otherwise.
    true_when: BTreeMap<Path, Rule>,
}

fn even_null<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

/// YAML reads the type `null` as no value at all.
fn types<'de, D: Deserializer<'de>>(words: D) -> Result<Option<Types>, D::Error> {
    let written = Option::deserialize(words)?;
    Ok(written.or(Some(Types(vec!["null".into()]))))
}

/// The rest of the response, as seen from the field that is being checked.
pub(crate) trait Surroundings {
    fn now(&self) -> Timestamp;
    /// What `path` names. In a list that both fields lie in, only the same element counts.
    fn values(&self, path: &Path) -> Vec<Option<Value>>;
}

impl Rule {
    pub(crate) fn may_be_missing(&self) -> bool {
        self.0.optional || self.0.types.as_ref().is_some_and(|t| t.has("missing"))
    }

    pub(crate) fn may_be_null(&self) -> bool {
        let demands = &self.0;
        let mut named = demands.equals.iter().chain(demands.one_of.iter().flatten());
        let typed = |types: &Types| types.has("null") || types.has("any");
        demands.nullable
            || demands
                .types
                .as_ref()
                .map_or(named.any(Value::is_null), typed)
    }

    /// The types that it allows, in words.
    pub(crate) fn kind(&self) -> String {
        let types = self.0.types.as_ref();
        types.map_or("a value".into(), |types| types.0.join(" or "))
    }

    /// The first demand that `value` breaks, in words that follow "expected".
    pub(crate) fn broken(
        &self,
        value: &Value,
        found: Type,
        around: &dyn Surroundings,
    ) -> Option<String> {
        let Self(demands) = self;
        let types = demands.types.as_ref();
        if found == Type::Null {
            return (!self.may_be_null()).then(|| self.kind());
        } else if types.is_some_and(|types| !types.allow(value, found)) {
            return Some(self.kind());
        }
        let broken = demands.broken_value(value);
        let broken = broken.or_else(|| demands.broken_labels(value));
        let broken = broken.or_else(|| demands.broken_range(value, around));
        let broken = broken.or_else(|| demands.broken_length(value));
        let broken = broken.or_else(|| demands.broken_age(value, around.now()));
        broken.or_else(|| demands.broken_relation(value, around))
    }

    fn passes(&self, value: Option<&Value>, around: &dyn Surroundings) -> bool {
        value.map_or(self.may_be_missing(), |value| {
            self.broken(value, Type::of(value), around).is_none()
        })
    }
}

/// Whether a value's order against a limit is the one demanded.
type Fits = fn(Ordering) -> bool;

impl Demands {
    fn broken_value(&self, value: &Value) -> Option<String> {
        let matches = |Pattern(regex): &Pattern| value.as_str().is_some_and(|s| regex.is_match(s));
        match self {
            Self {
                equals: Some(only), ..
            } if !same(only, value) => Some(match Type::of(only) {
                kind if kind == Type::of(value) || kind == Type::Null => only.to_string(),
                kind => format!("the {kind} {only}"),
            }),
            Self {
                one_of: Some(all), ..
            } if !all.iter().any(|one| same(one, value)) => {
                Some(format!("one of {}", Value::from(all.clone())))
            }
            Self {
                pattern: Some(pattern),
                ..
            } if !matches(pattern) => Some(format!("a match of `{}`", pattern.0)),
            _ => None,
        }
    }

    fn broken_labels(&self, value: &Value) -> Option<String> {
        self.labels.first()?;
        let found = Outline::of(value.as_str().unwrap_or_default()).labels;
        let missing = self.labels.iter().find(|label| !found.contains(label))?;
        Some(format!(
            "a text with the {} `{}`",
            missing.kind.name(),
            missing.name
        ))
    }

    fn broken_range(&self, value: &Value, around: &dyn Surroundings) -> Option<String> {
        let bounds: [(_, _, Fits); 4] = [
            (&self.min, "at least", Ordering::is_ge),
            (&self.max, "at most", Ordering::is_le),
            (&self.above, "more than", Ordering::is_gt),
            (&self.below, "less than", Ordering::is_lt),
        ];
        bounds.into_iter().find_map(|(bound, words, fits)| {
            let within = |limit: &Value| compare(value, limit).is_some_and(fits);
            match bound.as_ref()? {
                Bound::Number(limit) => (!within(limit)).then(|| format!("{words} {limit}")),
                Bound::Field(path) => {
                    (!all_at(around, path, within)).then(|| format!("{words} {path}"))
                }
            }
        })
    }

    fn broken_length(&self, value: &Value) -> Option<String> {
        let length = match value {
            Value::String(text) => Some(text.chars().count()),
            Value::Array(items) => Some(items.len()),
            Value::Object(fields) => Some(fields.len()),
            _ => None,
        };
        let limits: [(_, _, Fits); 3] = [
            (self.length, "", Ordering::is_eq),
            (self.min_length, "at least ", Ordering::is_ge),
            (self.max_length, "at most ", Ordering::is_le),
        ];
        limits.into_iter().find_map(|(limit, words, fits)| {
            let limit = limit?;
            let holds = length.is_some_and(|length| fits(length.cmp(&limit)));
            (!holds).then(|| format!("a length of {words}{limit}"))
        })
    }

    fn broken_age(&self, value: &Value, now: Timestamp) -> Option<String> {
        let limit = self.max_age?;
        // A time far in the future is a mistake of unit or zone, and no sign of freshness.
        let fresh = now - limit..=now + limit.max(crate::shape::time::MINUTE);
        let holds = time_of(value).is_some_and(|time| fresh.contains(&time));
        (!holds).then(|| format!("a time in the last {}", humantime::format_duration(limit)))
    }

    fn broken_relation(&self, value: &Value, around: &dyn Surroundings) -> Option<String> {
        if let Some(path) = &self.same_as
            && !all_at(around, path, |other| same(value, other))
        {
            return Some(format!("the same as {path}"));
        }
        let (first, _) = self.true_when.first_key_value()?;
        let failing = self.true_when.iter().find(|(path, rule)| {
            let values = around.values(path);
            !values.iter().all(|v| rule.passes(v.as_ref(), around))
        });
        match (failing, value.as_bool()) {
            (None, Some(true)) | (Some(_), Some(false)) => None,
            (None, _) => Some(format!("true, since {first} meets its condition")),
            (Some((path, _)), _) => Some(format!("false, since {path} misses its condition")),
        }
    }
}

fn all_at(around: &dyn Surroundings, path: &Path, holds: impl Fn(&Value) -> bool) -> bool {
    let values = around.values(path);
    values
        .iter()
        .all(|value| value.as_ref().is_some_and(&holds))
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RuleVisitor)
    }
}

struct RuleVisitor;

impl<'de> Visitor<'de> for RuleVisitor {
    type Value = Rule;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("types, as in `string | null`, or demands, as in `{type: bool, equals: true}`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Rule, E> {
        Ok(Rule(Demands {
            types: Some(Value::from(text).try_into().map_err(E::custom)?),
            ..Demands::default()
        }))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Rule, E> {
        self.visit_str("null")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Rule, A::Error> {
        Demands::deserialize(MapAccessDeserializer::new(map)).map(Rule)
    }
}
