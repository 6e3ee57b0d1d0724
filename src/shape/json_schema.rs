//! Reads the parts of a JSON Schema that describe a shape.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// References may form a cycle.
const MOST_HOPS: usize = 4;

pub(crate) type Schema = Map<String, Value>;

/// One spelling for what generators spell in many: references followed, a choice between plain
/// types or null folded into `type`, `const` as an `enum`, and lists in order.
pub(crate) fn plain(schema: &Value, root: &Value) -> Schema {
    resolve(schema, root, 0)
}

fn resolve(schema: &Value, root: &Value, hops: usize) -> Schema {
    let mut own = schema.as_object().cloned().unwrap_or_default();
    let pointer = own.get("$ref").and_then(|r| r.as_str()?.strip_prefix('#'));
    if let Some(target) = pointer
        .and_then(|at| root.pointer(at))
        .filter(|_| hops < MOST_HOPS)
    {
        own.remove("$ref");
        own = resolve(target, root, hops + 1)
            .into_iter()
            .chain(own)
            .collect();
    }
    if let Some(choices) = own
        .get("anyOf")
        .and_then(Value::as_array)
        .filter(|_| hops < MOST_HOPS)
    {
        let choices = choices.iter().map(|one| resolve(one, root, hops + 1));
        if let Some(folded) = fold(choices.collect()) {
            own.remove("anyOf");
            own = folded.into_iter().chain(own).collect();
        }
    }
    if let Some(only) = own.remove("const") {
        own.insert("enum".into(), vec![only].into());
    }
    for keyword in ["type", "enum"] {
        if let Some(value) = own.get_mut(keyword) {
            let mut list = value.as_array().cloned().unwrap_or(vec![value.clone()]);
            list.sort_by_key(Value::to_string);
            *value = list.into();
        }
    }
    own
}

/// The choices as one schema, if all have a type and at most one says more.
fn fold(mut choices: Vec<Schema>) -> Option<Schema> {
    let types = choices
        .iter_mut()
        .map(|one| one.remove("type")?.as_array().cloned());
    let types = types.collect::<Option<Vec<_>>>()?.concat();
    choices.retain(|rest| !rest.is_empty());
    let mut folded = choices.pop().unwrap_or_default();
    folded.insert("type".into(), types.into());
    choices.is_empty().then_some(folded)
}

pub(crate) fn part<'a>(schema: &'a Schema, keyword: &str) -> &'a Value {
    schema.get(keyword).unwrap_or(&Value::Null)
}

pub(crate) fn required(schema: &Schema) -> BTreeSet<&str> {
    let names = part(schema, "required").as_array().into_iter().flatten();
    names.filter_map(Value::as_str).collect()
}
