//! Checks a response against rules by path. No missing field gets a default.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::rule::{Rule, Surroundings};
use crate::shape::time::Timestamp;
use crate::shape::{Path, Step, Type};

/// What must be found at each path. `$.items[].sku` holds for every element.
#[derive(Default, Deserialize, JsonSchema)]
#[schemars(with = "std::collections::BTreeMap<Path, Rule>")]
pub(crate) struct Fields(IndexMap<Path, Rule>);

/// A response that is ready to be checked.
pub(crate) struct Body {
    /// One that is not JSON is here as a string.
    pub value: Value,
    pub kind: Type,
    pub received: Timestamp,
}

impl Body {
    pub(crate) fn new(bytes: &[u8], received: Timestamp) -> Self {
        let json = serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes));
        Self {
            kind: json.as_ref().map_or(Type::Text, Type::of),
            value: json.unwrap_or_else(|_| String::from_utf8_lossy(bytes).into()),
            received,
        }
    }
}

impl Fields {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The paths that must be there, spelled as shapes spell them.
    pub(crate) fn required_paths(&self) -> BTreeSet<Path> {
        let required = self.0.iter().filter(|(_, rule)| !rule.may_be_missing());
        let in_shape = |step: &Step| match step {
            Step::Index(_) => Step::Each,
            step => step.clone(),
        };
        required
            .map(|(path, _)| path.steps().iter().map(in_shape).collect())
            .collect()
    }

    /// In the order of the rules, and once however many elements fail alike.
    pub(crate) fn failures(&self, body: &Body) -> Vec<String> {
        let mut failures = indexmap::IndexSet::new();
        for (path, rule) in &self.0 {
            let start = Place {
                body,
                path,
                depth: 0,
                value: &body.value,
                parent: None,
            };
            self.check(&start, rule, &mut |failure| {
                failures.insert(format!("{path}: expected {failure}"));
            });
        }
        failures.into_iter().collect()
    }

    fn check(&self, place: &Place, rule: &Rule, fail: &mut dyn FnMut(String)) {
        let Some(step) = place.path.steps().get(place.depth) else {
            if let Some(demand) = rule.broken(place.value, place.kind(), place) {
                fail(format!("{demand}, found {}", place.kind()));
            }
            return;
        };
        for child in Path::root().join(step.clone()).select(place.value) {
            match child {
                Ok(value) => self.check(&place.below(&value), rule, fail),
                Err(_) => self.gap(place, step, rule).into_iter().for_each(&mut *fail),
            }
        }
    }

    /// The failure of a path that cannot take `step`, unless a rule allows what is there instead.
    fn gap(&self, place: &Place, step: &Step, rule: &Rule) -> Option<String> {
        let reached: Path = place.path.steps()[..place.depth].iter().cloned().collect();
        let next = reached.join(step.clone());
        let (expected, found) = (rule.kind(), place.kind());
        let allows = |path, what: fn(&Rule) -> bool| self.0.get(path).is_some_and(what);
        match (step, found) {
            (Step::Key(_), Type::Object) | (Step::Index(_), Type::Array) => {
                let is_allowed = rule.may_be_missing() || allows(&next, Rule::may_be_missing);
                let what = if next == *place.path {
                    "it".into()
                } else {
                    next.to_string()
                };
                (!is_allowed).then(|| format!("{expected}, but {what} is missing"))
            }
            (_, Type::Null) if allows(&reached, Rule::may_be_null) => None,
            _ if place.depth == 0 => Some(format!("{expected}, but the response is {found}")),
            _ => Some(format!("{expected}, but {reached} is {found}")),
        }
    }
}

/// A value on the way along `path`, with the values that led to it.
struct Place<'a> {
    body: &'a Body,
    path: &'a Path,
    depth: usize,
    value: &'a Value,
    parent: Option<&'a Place<'a>>,
}

impl<'a> Place<'a> {
    fn kind(&self) -> Type {
        match self.depth {
            0 => self.body.kind,
            _ => Type::of(self.value),
        }
    }

    fn below(&'a self, value: &'a Value) -> Self {
        Self {
            depth: self.depth + 1,
            value,
            parent: Some(self),
            ..*self
        }
    }
}

impl Surroundings for Place<'_> {
    fn now(&self) -> Timestamp {
        self.body.received
    }

    fn values(&self, other: &Path) -> Vec<Option<Value>> {
        let taken = &self.path.steps()[..self.depth];
        match (other.steps().strip_prefix(taken), self.parent) {
            (Some(rest), _) => {
                let hits = rest.iter().cloned().collect::<Path>().select(self.value);
                let owned = hits.into_iter().map(|hit| Some(hit.ok()?.into_owned()));
                owned.collect()
            }
            (None, parent) => parent.map_or_else(Vec::new, |parent| parent.values(other)),
        }
    }
}
