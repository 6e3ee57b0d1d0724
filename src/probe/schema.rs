//! Checks a response against a JSON Schema, and words the result without the response's values.

use std::path::PathBuf;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::paths::LocationSegment;
use jsonschema::{ValidationError, Validator};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::shape::{Path, Step, Type};
use crate::yaml::{mistake, read_text};

/// A JSON Schema file, named from the working directory. It may refer only to itself.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "PathBuf")]
#[schemars(with = "String", rename = "SchemaFile")]
pub(crate) struct Schema(Validator);

impl TryFrom<PathBuf> for Schema {
    type Error = String;

    fn try_from(file: PathBuf) -> Result<Self, String> {
        let read = || Self::new(&serde_json::from_str(&read_text(&file)?)?);
        read().map_err(|why: anyhow::Error| {
            mistake(
                format!("{} is no usable JSON Schema: {why}", file.display()),
                "name a JSON file, from the working directory, whose every `$ref` is inside it",
            )
        })
    }
}

impl Schema {
    pub(crate) fn new(schema: &Value) -> anyhow::Result<Self> {
        let validator = jsonschema::validator_for(schema);
        validator.map(Self).map_err(|why| anyhow::anyhow!("{why}"))
    }

    /// `whose` says where the schema is from, as in "the schema".
    pub(crate) fn failures(&self, value: &Value, whose: &str) -> Vec<String> {
        let each = self.0.iter_errors(value).take(1000);
        let distinct: indexmap::IndexSet<_> = each.map(|error| word(&error, whose)).collect();
        distinct.into_iter().collect()
    }
}

fn word(error: &ValidationError, whose: &str) -> String {
    let (path, found) = (path_of(error), Type::of(error.instance()));
    match error.kind() {
        Kind::Required { property } => {
            let path = path.join(Step::Key(property.as_str().unwrap_or_default().into()));
            format!("{path}: expected by {whose}, but it is missing")
        }
        Kind::Type { .. } => {
            let sentence = error.masked().to_string().replace('"', "");
            let types = sentence.splitn(6, ' ').last().unwrap_or_default();
            format!("{path}: expected {types} by {whose}, found {found}")
        }
        kind => {
            let keyword = kind.keyword();
            format!("{path}: expected to meet `{keyword}` in {whose}, found {found}")
        }
    }
}

/// A key that the schema does not name may be data, and is written `.*`.
fn path_of(error: &ValidationError) -> Path {
    let named: Vec<_> = error
        .evaluation_path()
        .iter()
        .map(|s| s.to_string())
        .collect();
    let is_named = |key: &str| named.windows(2).any(|pair| pair == ["properties", key]);
    let step = |segment: LocationSegment| match segment {
        _ if is_named(&segment.to_string()) => Step::Key(segment.to_string().into()),
        LocationSegment::Index(_) => Step::Each,
        LocationSegment::Property(_) => Step::AnyKey,
    };
    error.instance_path().iter().map(step).collect()
}
