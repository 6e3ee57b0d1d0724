//! The shape that a JSON Schema describes, as a baseline's fields. Limits on values are left out.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::drift::Field;
use crate::shape::json_schema::{Schema, part, plain, required};
use crate::shape::{Path, Step, Type};

/// References can fan out without end.
const MOST_PARTS: usize = 100_000;
const MOST_DEPTH: usize = 100;

type Fields = BTreeMap<Path, Field>;

pub fn from_schema(schema: &Value) -> Result<Fields> {
    let mut reader = Reader {
        root: schema,
        open: Vec::new(),
        parts: 0,
    };
    let fields = reader.fields(schema, &Path::root())?;
    ensure!(
        fields[&Path::root()].types != any_type(),
        "it describes no shape\n  fix: give a JSON Schema with `type` or `properties`"
    );
    Ok(fields)
}

struct Reader<'a> {
    root: &'a Value,
    /// The properties, if any, of each schema on the way here.
    open: Vec<Option<Value>>,
    parts: usize,
}

impl Reader<'_> {
    fn fields(&mut self, schema: &Value, path: &Path) -> Result<Fields> {
        self.parts += 1;
        ensure!(
            self.parts <= MOST_PARTS && self.open.len() <= MOST_DEPTH,
            "it has over {MOST_PARTS} parts or {MOST_DEPTH} levels\n  fix: import a smaller schema"
        );
        let own = self.merged(schema)?;
        let fewest = own.get("minItems").map_or(Some(0.0), Value::as_f64);
        let fewest = fewest.with_context(|| format!("`minItems` at {path} is no number"))?;
        let field = Field {
            types: types(&own),
            may_be_missing: false,
            may_be_empty: fewest < 1.0,
        };
        let mut fields = Fields::from([(path.clone(), field)]);
        // A schema that holds itself is followed once.
        let identity = own.get("properties").cloned();
        if identity.is_none() || !self.open.contains(&identity) {
            self.open.push(identity);
            self.add_parts(&own, path, &mut fields)?;
            self.open.pop();
        }
        for field in fields.values_mut() {
            field.may_be_empty &= field.types.contains(&Type::Array);
        }
        Ok(fields)
    }

    fn add_parts(&mut self, own: &Schema, path: &Path, fields: &mut Fields) -> Result<()> {
        let choices = ["anyOf", "oneOf"].map(|keyword| part(own, keyword).as_array());
        let mut either = None;
        for choice in choices.into_iter().flatten().flatten() {
            let choice = self.fields(choice, path)?;
            either = Some(either.into_iter().fold(choice, union));
        }
        // Choices that only add demands to a typed schema say nothing of its type.
        let typed = fields
            .remove(path)
            .filter(|field| either.is_none() || field.types != any_type());
        fields.extend(
            either
                .into_iter()
                .flatten()
                .chain(typed.map(|field| (path.clone(), field))),
        );
        let needed = required(own);
        for (name, schema) in part(own, "properties").as_object().into_iter().flatten() {
            let child = path.join(Step::Key(name.as_str().into()));
            fields.extend(self.fields(schema, &child)?);
            let is_optional = !needed.contains(name.as_str());
            fields.entry(child).or_default().may_be_missing = is_optional;
        }
        let holders = [
            ("items", Step::Each),
            ("additionalProperties", Step::AnyKey),
            ("contentSchema", Step::Inside),
        ];
        for (keyword, step) in holders {
            if part(own, keyword)
                .as_object()
                .is_some_and(|schema| !schema.is_empty())
            {
                fields.extend(self.fields(part(own, keyword), &path.join(step))?);
            }
        }
        Ok(())
    }

    /// The schema with the parts of its `allOf` in it.
    fn merged(&self, schema: &Value) -> Result<Schema> {
        let (mut all, mut waiting) = (Schema::new(), vec![schema.clone()]);
        for _ in 0..MOST_DEPTH {
            let Some(next) = waiting.pop() else {
                return Ok(all);
            };
            for (keyword, value) in plain(&next, self.root) {
                match (keyword.as_str(), all.get_mut(&keyword), value) {
                    ("$ref", _, target) => bail!(
                        "the reference {target} leads nowhere\n  fix: bundle the schema into one file"
                    ),
                    ("allOf", _, Value::Array(parts)) => waiting.extend(parts),
                    ("properties", Some(Value::Object(old)), Value::Object(more)) => {
                        old.extend(more)
                    }
                    ("required", Some(Value::Array(old)), Value::Array(more)) => old.extend(more),
                    (_, _, value) => drop(all.entry(&keyword).or_insert(value)),
                }
            }
        }
        bail!("an `allOf` has over {MOST_DEPTH} parts, or holds itself\n  fix: flatten it")
    }
}

/// What either allows. A field is optional if the other side has its object and lacks it.
fn union(a: Fields, b: Fields) -> Fields {
    let mut both = Fields::new();
    for (own, other) in [(&a, &b), (&b, &a)] {
        for (path, field) in own {
            let holder = path.parent().and_then(|parent| other.get(&parent));
            let is_lacked = matches!(path.steps().last(), Some(Step::Key(_)))
                && holder.is_some_and(|holder| holder.types.contains(&Type::Object))
                && !other.contains_key(path);
            let merged = both.entry(path.clone()).or_default();
            merged.types.extend(&field.types);
            merged.may_be_missing |= field.may_be_missing || is_lacked;
            merged.may_be_empty |= field.may_be_empty;
        }
    }
    both
}

fn types(schema: &Schema) -> BTreeSet<Type> {
    let listed = |keyword| part(schema, keyword).as_array().into_iter().flatten();
    let named = listed("type").filter_map(|name| match name.as_str()? {
        "boolean" => Some(Type::Bool),
        "integer" => Some(Type::Number),
        name => Type::named(name),
    });
    let mut types: BTreeSet<_> = named.chain(listed("enum").map(Type::of)).collect();
    if types.is_empty() {
        types = match (schema.get("properties"), schema.get("items")) {
            (Some(_), _) => [Type::Object].into(),
            (_, Some(_)) => [Type::Array].into(),
            _ => any_type(),
        };
    }
    // OpenAPI 3.0 says it this way.
    types.extend((*part(schema, "nullable") == true).then_some(Type::Null));
    types
}

fn any_type() -> BTreeSet<Type> {
    Type::ALL
        .into_iter()
        .filter(|kind| *kind != Type::Text)
        .collect()
}
