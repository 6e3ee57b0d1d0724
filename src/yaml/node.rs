//! A YAML document as a tree that remembers its lines and how each scalar was written.

use std::cell::Cell;
use std::fmt;
use std::path::Path;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::Origin;
use super::variables::{Variables, hide_braces, restore_braces};

pub struct Node {
    pub line: usize,
    pub content: Content,
    /// Its mistake is reported, and reading now goes on without it.
    pub dropped: Cell<bool>,
}

pub enum Content {
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    /// A scalar whose variables could not be expanded, and why.
    Unexpanded(String),
}

pub struct Scalar {
    /// As written, so that the password `007` and the version `1.10` survive.
    pub text: String,
    /// As YAML reads it where no type is asked for.
    pub value: Value,
    /// The text before expansion, if it had variables: all that a message may quote of it.
    pub template: Option<String>,
}

/// The documents of a file, or the line and cause of its syntax error.
pub(crate) fn parse(yaml: &str, variables: &Variables) -> Result<Vec<Node>, (usize, String)> {
    let source = hide_braces(yaml);
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        reject_unsupported_tags: true,
        // A snippet would show the neighbouring lines, secrets and all.
        with_snippet: false,
    };
    match serde_saphyr::from_str_multiple_with_options::<Spanned<Raw>, Vec<_>>(&source, options) {
        Ok(documents) => Ok(documents
            .into_iter()
            .map(|raw| Node::new(raw, &source, Some(variables)))
            .collect()),
        Err(error) => {
            let line = error.location().map_or(1, |at| at.line() as usize);
            let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            Err((line, restore_braces(&cause)))
        }
    }
}

impl Node {
    /// Keys get no `variables`: they stay as written.
    fn new(raw: Spanned<Raw>, source: &str, variables: Option<&Variables>) -> Self {
        let child = |raw| Self::new(raw, source, variables);
        let content = match raw.value {
            Raw::List(items) => Content::List(items.into_iter().map(child).collect()),
            Raw::Map(entries) => Content::Map(
                entries
                    .into_iter()
                    .map(|(key, value)| (Self::new(key, source, None), child(value)))
                    .collect(),
            ),
            Raw::Scalar(Value::String(text)) => string(restore_braces(&text), variables),
            Raw::Scalar(value) => {
                let span = raw.defined.span();
                let bytes = span.byte_offset().zip(span.byte_len());
                let text = bytes.and_then(|(at, len)| source.get(at as usize..(at + len) as usize));
                Content::Scalar(Scalar {
                    text: text.map_or_else(|| value.to_string(), str::to_owned),
                    value,
                    template: None,
                })
            }
        };
        Self {
            line: (raw.referenced.line() as usize).max(1),
            content,
            dropped: Cell::new(false),
        }
    }

    pub(crate) fn scalar(&self) -> Option<&Scalar> {
        match &self.content {
            Content::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub fn text(&self) -> &str {
        self.scalar().map_or("", |scalar| &scalar.text)
    }

    pub fn is_null(&self) -> bool {
        self.scalar().is_some_and(|scalar| scalar.value.is_null())
    }

    /// This node and every value below it.
    pub(crate) fn descendants(&self) -> Vec<&Self> {
        let children: Vec<_> = match &self.content {
            Content::List(items) => items.iter().collect(),
            Content::Map(entries) => entries.iter().map(|(_, value)| value).collect(),
            _ => Vec::new(),
        };
        let below = children.into_iter().flat_map(Self::descendants);
        [self].into_iter().chain(below).collect()
    }

    pub(crate) fn origin(&self, file: &Path) -> Origin {
        let mut keys = Vec::new();
        self.key_lines("", &mut keys);
        let nodes = self.descendants();
        let scalars = nodes.iter().filter_map(|node| node.scalar());
        let expanded = scalars.filter_map(|s| Some((s.text.as_str().into(), s.template.clone()?)));
        let names = keys.iter().map(|(name, _)| name.as_str());
        let words: Vec<_> = names.chain(nodes.iter().map(|node| node.text())).collect();
        Origin {
            file: file.into(),
            line: self.line,
            digest: blake3::hash(words.join("\0").as_bytes()).into(),
            expanded: expanded.collect(),
            keys,
        }
    }

    /// Adds the line of every key and list item below, named as in `steps.0.name`.
    fn key_lines(&self, prefix: &str, lines: &mut Vec<(String, usize)>) {
        let mut add = |name: &dyn fmt::Display, line, node: &Self| {
            lines.push((format!("{prefix}{name}"), line));
            node.key_lines(&format!("{prefix}{name}."), lines);
        };
        match &self.content {
            Content::List(items) => (0..).zip(items).for_each(|(i, x)| add(&i, x.line, x)),
            Content::Map(entries) => entries.iter().for_each(|(k, v)| add(&k.text(), k.line, v)),
            _ => {}
        }
    }
}

fn string(written: String, variables: Option<&Variables>) -> Content {
    let (text, template) = match variables.filter(|_| written.contains("${")) {
        None => (written, None),
        Some(variables) => match variables.expand(&written) {
            Ok(text) => (text, Some(written)),
            Err(why) => return Content::Unexpanded(why),
        },
    };
    Content::Scalar(Scalar {
        value: text.as_str().into(),
        text,
        template,
    })
}

enum Raw {
    Scalar(Value),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<Raw>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $kind) -> Result<Raw, E> {
            Ok(Raw::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: de::Error>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Raw, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Raw, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Raw::Map)
    }
}
