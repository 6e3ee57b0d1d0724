//! The types, limits and patterns in a rule, checked when the file is loaded.

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::shape::{Path, Type};
use crate::yaml::mistake;

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value", extend("type" = ["string", "array"]))]
pub(crate) struct Types(pub Vec<String>);

/// `string | null`, or `[string, null]` as JSON Schema has it.
impl TryFrom<Value> for Types {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const MORE: [&str; 3] = ["integer", "any", "missing"];
        let listed = value.as_array().cloned().unwrap_or(vec![value]);
        let text = Vec::from_iter(listed.iter().map(written)).join("|");
        let words = text.split('|').map(|word| match word.trim() {
            "boolean" => Ok("bool".to_owned()),
            word if Type::named(word).is_some() || MORE.contains(&word) => Ok(word.into()),
            word => {
                let known = [&Type::ALL.map(Type::name)[..], &MORE].concat().join(", ");
                let fix = format!("use {known}, joined by `|`; a value goes in `{{equals: ...}}`");
                Err(mistake(format!("`{word}` is no type"), fix))
            }
        });
        words.collect::<Result<_, _>>().map(Self)
    }
}

impl Types {
    pub(crate) fn has(&self, word: &str) -> bool {
        self.0.iter().any(|own| own == word)
    }

    pub(crate) fn allow(&self, value: &Value, found: Type) -> bool {
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        self.has(found.name()) || self.has("any") || is_whole && self.has("integer")
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value", extend("type" = ["number", "string"]))]
pub(crate) enum Bound {
    Number(Value),
    Field(Path),
}

impl TryFrom<Value> for Bound {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = written(&value);
        let number = text.parse().map(|n| Self::Number(Value::Number(n)));
        let bound = number.ok().or(text.parse().ok().map(Self::Field));
        bound.ok_or_else(|| {
            mistake(
                "this is no limit",
                "write a number, or a path as in `$.total`",
            )
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Pattern(pub Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Regex::new(&text).map(Self).map_err(|error| {
            let error = error.to_string();
            let cause = error.rsplit("error: ").next().unwrap_or_default();
            let fix = "write a regular expression in single quotes, without look-around";
            mistake(format!("this is no pattern: {cause}"), fix)
        })
    }
}

fn written(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}
