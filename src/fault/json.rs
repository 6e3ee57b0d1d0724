//! JSON that is opened only along the paths that are edited.
//!
//! Everything else keeps its bytes, so key order and the spelling of numbers survive a fault.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::shape::{Step, Type};

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Json {
    Raw(Box<RawValue>),
    Object(IndexMap<String, Json>),
    Array(Vec<Json>),
}

impl Json {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self::Raw)
    }

    pub(crate) fn kind(&self) -> Type {
        match self {
            Self::Object(_) => Type::Object,
            Self::Array(_) => Type::Array,
            Self::Raw(raw) => match raw.get().as_bytes().first() {
                Some(b'{') => Type::Object,
                Some(b'[') => Type::Array,
                Some(b'"') => Type::String,
                Some(b't' | b'f') => Type::Bool,
                Some(b'n') => Type::Null,
                _ => Type::Number,
            },
        }
    }

    pub(crate) fn string(&self) -> Option<String> {
        serde_json::from_str(self.raw()?).ok()
    }

    pub(crate) fn number(&self) -> Option<f64> {
        self.raw()?.parse().ok()
    }

    fn raw(&self) -> Option<&str> {
        match self {
            Self::Raw(raw) => Some(raw.get()),
            _ => None,
        }
    }

    pub(crate) fn members(&mut self) -> Option<&mut IndexMap<String, Self>> {
        if let Some(Ok(members)) = self.raw().map(serde_json::from_str::<IndexMap<_, _>>) {
            let members = members.into_iter().map(|(key, raw)| (key, Self::Raw(raw)));
            *self = Self::Object(members.collect());
        }
        match self {
            Self::Object(members) => Some(members),
            _ => None,
        }
    }

    pub(crate) fn items(&mut self) -> Option<&mut Vec<Self>> {
        if let Some(Ok(items)) = self.raw().map(serde_json::from_str::<Vec<_>>) {
            *self = Self::Array(items.into_iter().map(Self::Raw).collect());
        }
        match self {
            Self::Array(items) => Some(items),
            _ => None,
        }
    }

    /// Takes the value out, and leaves null.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Value::Null.into())
    }

    /// Calls `change` on all that `steps` lead to. Both return whether anything changed.
    pub(crate) fn edit(
        &mut self,
        steps: &[Step],
        change: &mut dyn FnMut(&mut Self) -> bool,
    ) -> bool {
        let Some((step, rest)) = steps.split_first() else {
            return change(self);
        };
        let mut below = |child: &mut Self| child.edit(rest, change);
        let changed = match step {
            Step::Key(key) => self.members().and_then(|it| it.get_mut(&**key)).map(below),
            Step::Index(index) => self.items().and_then(|it| it.get_mut(*index)).map(below),
            Step::AnyKey => (self.members()).and_then(|it| it.values_mut().map(below).max()),
            Step::Each => self.items().and_then(|it| it.iter_mut().map(below).max()),
            Step::Inside => {
                let inner = self.string().and_then(|text| Self::parse(&text));
                let edited = inner.and_then(|mut inner| below(&mut inner).then_some(inner));
                edited.map(|inner| self.set(Value::from(inner.to_string()).into()))
            }
        };
        changed.unwrap_or(false)
    }

    /// Becomes `new`, and says whether that is a change.
    pub(crate) fn set(&mut self, new: Self) -> bool {
        let differs = self.to_string() != new.to_string();
        *self = new;
        differs
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::Raw(to_raw_value(&value).unwrap_or_default())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).or(Err(fmt::Error))?)
    }
}
