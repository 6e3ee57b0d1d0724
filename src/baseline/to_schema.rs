//! A baseline as JSON Schema 2020-12. New fields are allowed, as they are in monitoring.

use serde_json::{Value, json};

use crate::drift::{Contract, Field};
use crate::shape::{Step, Type};

/// Annotations that say whose schema it is, so that importing it needs no flags.
pub(crate) const TOOL_KEY: &str = "x-shapewatch-tool";
pub(crate) const ENV_KEY: &str = "x-shapewatch-env";

pub fn to_schema(contract: &Contract) -> Value {
    let mut root = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": contract.tool,
        TOOL_KEY: contract.tool,
    });
    if let Some(env) = &contract.env {
        root[ENV_KEY] = env.as_str().into();
    }
    for (path, field) in &contract.fields {
        let parent = path.parent().unwrap_or_default();
        let mut schema = parent.steps().iter().fold(&mut root, below);
        if let Some(step) = path.steps().last() {
            if let (Step::Key(key), false) = (step, field.may_be_missing) {
                let mut required = schema["required"].as_array().cloned().unwrap_or_default();
                required.push((**key).into());
                schema["required"] = required.into();
            }
            schema = below(schema, step);
        }
        describe(schema, field);
    }
    root
}

fn below<'a>(schema: &'a mut Value, step: &Step) -> &'a mut Value {
    match step {
        Step::Key(key) => &mut schema["properties"][&**key],
        Step::AnyKey => &mut schema["additionalProperties"],
        Step::Each | Step::Index(_) => &mut schema["items"],
        Step::Inside => {
            schema["contentMediaType"] = "application/json".into();
            &mut schema["contentSchema"]
        }
    }
}

fn describe(schema: &mut Value, field: &Field) {
    let names = field.types.iter().map(|kind| match kind {
        Type::Bool => "boolean",
        Type::Text => "string",
        kind => kind.name(),
    });
    let names: indexmap::IndexSet<_> = names.collect();
    schema["type"] = match names.len() {
        1 => names[0].into(),
        _ => names.into_iter().collect(),
    };
    if field.types.contains(&Type::Array) && !field.may_be_empty {
        schema["minItems"] = 1.into();
    }
}
