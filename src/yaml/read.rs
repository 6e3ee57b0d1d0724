//! Reads a tree as a serde type, blaming each mistake on a line and quoting no value.
//!
//! Serde stops at the first mistake. To find the next, the entry at fault is dropped and the
//! tree is read again; complaints that only follow from a dropped entry are marked as echoes.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, Expected, IntoDeserializer, Unexpected, Visitor};

use super::error::FIX;
use super::node::{Content, Node};
use super::variables::conceal;

#[derive(Debug, Default, thiserror::Error)]
#[error("{problem}")]
pub struct Mistake {
    pub problem: String,
    pub fix: Option<String>,
    pub line: Option<usize>,
    /// The innermost key that it lies under.
    pub key: Option<String>,
    pub unknown_key: bool,
    pub echo: bool,
    /// An entry was dropped for it, so reading again gets further.
    pub dropped: bool,
    missing: Option<&'static str>,
}

impl Mistake {
    fn new(problem: String, fix: String) -> Self {
        Self {
            problem,
            fix: Some(fix),
            ..Self::default()
        }
    }

    fn at(mut self, node: &Node) -> Self {
        if self.line.is_some() {
            return self;
        }
        self.line = Some(node.line);
        let below = node.descendants();
        self.echo = match (self.missing, &node.content) {
            (Some(name), Content::Map(entries)) => entries
                .iter()
                .any(|(key, value)| value.dropped.get() && resembles(key.text(), name)),
            _ => below.iter().any(|node| node.dropped.get()),
        };
        for scalar in below.iter().filter_map(|node| node.scalar()) {
            if let Some(template) = &scalar.template {
                self.problem = conceal(&self.problem, &scalar.text, template);
                self.fix = self.fix.map(|fix| conceal(&fix, &scalar.text, template));
            }
        }
        self
    }

    fn dropping(mut self, node: &Node, key: Option<&Node>) -> Self {
        if !std::mem::replace(&mut self.dropped, true) {
            node.dropped.set(true);
        }
        self.key = self.key.or(key.map(|key| key.text().into()));
        self
    }
}

/// Whether `typed` is `name` with a slip or two.
fn resembles(typed: &str, name: &str) -> bool {
    let typed = typed.to_lowercase().replace('-', "_");
    let start = typed.bytes().zip(name.bytes()).take_while(|(a, b)| a == b);
    let end = typed.bytes().rev().zip(name.bytes().rev());
    let shared = start.count() + end.take_while(|(a, b)| a == b).count();
    shared > 0 && shared + 2 >= typed.len().max(name.len())
}

fn choose(typed: &str, names: &[&str]) -> String {
    match names.iter().find(|name| resembles(typed, name)) {
        Some(name) if typed.len() > 2 => format!("did you mean `{name}`?"),
        _ if names.is_empty() => "remove it".into(),
        _ => format!("use one of: {}", names.join(", ")),
    }
}

fn expectation(expected: &dyn Expected) -> String {
    let text = expected.to_string();
    match text.as_str() {
        "a sequence" => "a list, as in `[a, b]`",
        "a boolean" => "true or false",
        "f32" | "f64" => "a number",
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" | "u64" | "usize" => "a whole number, 0 or more",
        "i32" | "i64" => "a whole number",
        "a duration" => "a duration, as in `30s` or `5m`",
        text if text.starts_with("a nonzero") => "a whole number, 1 or more",
        text if text == "a map" || text.starts_with("struct ") => "`key: value` pairs",
        text => text,
    }
    .into()
}

impl de::Error for Mistake {
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        match message.split_once(FIX) {
            Some((problem, fix)) => Self::new(problem.into(), fix.into()),
            None => Self {
                problem: message,
                ..Self::default()
            },
        }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "true or false",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "this number",
            Unexpected::Unit => "an empty value",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a mapping",
            _ => "this text",
        };
        let fix = format!("write {}", expectation(expected));
        Self::new(format!("{found} does not fit here"), fix)
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::new(
            format!("`{word}` is not a choice here"),
            choose(word, known),
        )
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self {
            unknown_key: true,
            ..Self::new(format!("unknown key `{key}`"), choose(key, known))
        }
    }

    fn missing_field(key: &'static str) -> Self {
        Self {
            missing: Some(key),
            ..Self::new(format!("`{key}` is missing"), format!("add `{key}: ...`"))
        }
    }
}

pub(crate) fn read<'de, S: DeserializeSeed<'de>>(
    seed: S,
    node: &Node,
) -> Result<S::Value, Mistake> {
    seed.deserialize(node).map_err(|mistake| mistake.at(node))
}

/// A scalar is whatever type is asked of it, so `port: ${PORT}` is a number.
macro_rules! read_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
            let text = self.text().trim();
            match (text.parse(), text.parse::<f64>()) {
                (Ok(whole), _) => visitor.visit_u64(whole),
                _ if self.scalar().is_some_and(|s| s.value.is_number()) => self.deserialize_any(visitor),
                (_, Ok(number)) if number.is_finite() => match text.parse() {
                    Ok(whole) => visitor.visit_i64(whole),
                    Err(_) => visitor.visit_f64(number),
                },
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match &self.content {
            Content::List(items) => visitor.visit_seq(Items(items.iter())),
            Content::Map(entries) => visitor.visit_map(Entries::new(entries)),
            Content::Unexpanded(why) => Err(de::Error::custom(why)),
            Content::Scalar(scalar) => match &scalar.value {
                serde_json::Value::Null => visitor.visit_unit(),
                serde_json::Value::Bool(truth) => visitor.visit_bool(*truth),
                serde_json::Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                    (Some(whole), _) => visitor.visit_u64(whole),
                    (_, Some(whole)) => visitor.visit_i64(whole),
                    _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
                },
                _ => visitor.visit_str(&scalar.text),
            },
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.scalar() {
            Some(scalar) if !self.is_null() => visitor.visit_str(&scalar.text),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.text().to_lowercase().as_str() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            _ => self.deserialize_any(visitor),
        }
    }

    read_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    read_numbers!(deserialize_i32 deserialize_i64 deserialize_f32 deserialize_f64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.is_null() {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        }
    }

    // A key whose entries are all commented out is left with a null: an empty list or map.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.is_null() {
            true => visitor.visit_seq(Items([].iter())),
            false => self.deserialize_any(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match &self.content {
            // Serde would fill a struct from a list by position.
            Content::List(_) => Err(de::Error::invalid_type(Unexpected::Seq, &visitor)),
            _ if self.is_null() => visitor.visit_map(Entries::new(&[])),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        match (name, self.scalar()) {
            (super::secret::NAME, Some(_)) => self.deserialize_str(visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        match &self.content {
            Content::Scalar(scalar) => {
                let typed = scalar.text.as_str();
                let choice = choices.iter().find(|it| it.eq_ignore_ascii_case(typed));
                visitor.visit_enum(choice.copied().unwrap_or(typed).into_deserializer())
            }
            Content::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Entries::new(entries)))
            }
            Content::Unexpanded(_) => self.deserialize_any(visitor),
            _ => Err(Mistake::new(
                "this takes exactly one choice".into(),
                choose("", choices),
            )),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { i8 i16 char bytes byte_buf unit unit_struct tuple tuple_struct }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Mistake;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mistake> {
        let item = self.0.find(|item| !item.dropped.get());
        item.map(|item| read(seed, item).map_err(|mistake| mistake.dropping(item, None)))
            .transpose()
    }
}

struct Entries<'a> {
    rest: std::slice::Iter<'a, (Node, Node)>,
    current: Option<&'a (Node, Node)>,
}

impl<'a> Entries<'a> {
    fn new(entries: &'a [(Node, Node)]) -> Self {
        Self {
            rest: entries.iter(),
            current: None,
        }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Mistake;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mistake> {
        self.current = self.rest.find(|(_, value)| !value.dropped.get());
        self.current
            .map(|(key, value)| read(seed, key).map_err(|mistake| mistake.dropping(value, None)))
            .transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mistake> {
        let (key, value) = self.current.expect("serde reads a key before its value");
        read(seed, value).map_err(|mistake| mistake.dropping(value, Some(key)))
    }
}
