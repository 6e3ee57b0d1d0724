//! The top of a response's shape: enough to tell which part of a result a baseline describes.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::drift::{Contract, PathView};
use crate::shape::{Path, Step, Type};

pub(crate) struct Outline {
    pub(super) root: Type,
    /// The keys of the root object, or of the root list's elements.
    keys: BTreeSet<String>,
}

impl Outline {
    fn new<'a>(root: Type, paths: impl Iterator<Item = &'a Path>) -> Self {
        let key = |path: &Path| match (root, path.steps()) {
            (Type::Object, [Step::Key(key)]) | (Type::Array, [Step::Each, Step::Key(key)]) => {
                Some(key.to_string())
            }
            _ => None,
        };
        let keys = paths.filter_map(key).collect();
        Self { root, keys }
    }

    /// Where a file allows a list among other things, the list is taken: it loses no block.
    pub(crate) fn of_contract(contract: &Contract) -> Self {
        let types = contract.fields.get(&Path::root()).map(|it| &it.types);
        let types = types.into_iter().flatten().copied();
        let root = types.max_by_key(|&it| (it == Type::Array, it == Type::Object));
        Self::new(root.unwrap_or(Type::Object), contract.fields.keys())
    }

    /// Of what was learned, the commonest form. `None` if no response is known.
    pub(crate) fn of_history(paths: &[PathView]) -> Option<Self> {
        let root = paths.iter().find(|it| it.path.steps().is_empty())?;
        let (&root, _) = root.types.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        Some(Self::new(root, paths.iter().map(|it| &it.path)))
    }

    pub(super) fn of_body(body: &str) -> Self {
        let value = serde_json::from_str(body);
        let (root, holders) = match &value {
            Ok(object @ Value::Object(_)) => (Type::Object, std::slice::from_ref(object)),
            Ok(Value::Array(items)) => (Type::Array, &items[..]),
            _ => (Type::Text, &[][..]),
        };
        let keys = holders.iter().filter_map(Value::as_object);
        let keys = keys.flat_map(|it| it.keys().cloned()).collect();
        Self { root, keys }
    }

    /// Whether both are objects or both lists, with a key in common where both have keys, or
    /// neither is either.
    pub(super) fn fits(&self, body: &Self) -> bool {
        let has_keys = !self.keys.is_empty() && !body.keys.is_empty();
        match self.root {
            Type::Object | Type::Array => {
                self.root == body.root && !(has_keys && self.keys.is_disjoint(&body.keys))
            }
            _ => body.root == Type::Text,
        }
    }

    pub(super) fn is_list_of_blocks(&self) -> bool {
        self.root == Type::Array && self.keys.contains("type") && self.keys.contains("text")
    }
}
