//! The result of `tools/call`, and the one body that each way of reading it gives.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Outline;
use crate::ingest::Answer;
use crate::shape::Type;

/// Its parts stay as they stand in the message.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallResult<'a> {
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    is_error: Option<bool>,
    result_type: Option<&'a str>,
    task: Option<IgnoredAny>,
}

/// The part of a tool's results that is watched. Stores hold these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// The text. Several blocks of JSON are the items of a list, and the first stands for them all.
    Text,
    /// The `content` list, even when it has one block.
    Blocks,
    /// `structuredContent`, of a tool that sends text beside it.
    Structured,
    /// `structuredContent`, of a tool that sends no text, and so has none to lose.
    StructuredOnly,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

impl Reading {
    /// `structuredContent`, else the only text block, else the `content` list.
    pub(crate) fn usual_for(result: &CallResult) -> Self {
        match (result.structured_content, &result.blocks()[..]) {
            (Some(_), _) if result.has_only_structure() => Self::StructuredOnly,
            (Some(_), _) => Self::Structured,
            (None, [Some(_)]) => Self::Text,
            (None, _) => Self::Blocks,
        }
    }

    /// The reading under which a tool's first result looks like its baseline, so that what was
    /// learned or written down before goes on holding.
    pub(crate) fn settle(first: &CallResult, baseline: Option<&Outline>) -> Self {
        let usual = Self::usual_for(first);
        let Some(baseline) = baseline else {
            return usual;
        };
        let fits = |&reading: &Self| baseline.fits(&Outline::of_body(&first.body(reading)));
        let fitting = [usual, Self::Text, Self::Blocks].into_iter().find(fits);
        // The first result may itself be broken. The next ones must still find their baseline.
        fitting.unwrap_or(match baseline.root {
            _ if baseline.is_list_of_blocks() => Self::Blocks,
            Type::Object if usual == Self::StructuredOnly => usual,
            Type::Object => Self::Structured,
            _ => Self::Text,
        })
    }
}

impl<'a> CallResult<'a> {
    /// `None` unless `json` is an object whose known members have MCP's types.
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        let object = Some(json).filter(|it| it.trim_ascii_start().starts_with(b"{"))?;
        serde_json::from_str(str::from_utf8(object).ok()?).ok()
    }

    /// A result that is only a list of content blocks.
    pub(crate) fn of_blocks(content: &'a RawValue) -> Self {
        Self {
            content: Some(content),
            ..Self::default()
        }
    }

    pub fn is_error(&self) -> bool {
        self.is_error == Some(true)
    }

    /// The server wants more input first, or has started a task.
    fn is_unfinished(&self) -> bool {
        self.task.is_some() || self.result_type.is_some_and(|it| it != "complete")
    }

    /// Whether it is a success that holds anything.
    pub(super) fn has_output(&self) -> bool {
        let holds_any = self.structured_content.is_some() || !self.blocks().is_empty();
        holds_any && !self.is_error() && !self.is_unfinished()
    }

    pub(crate) fn read(&self, reading: Reading) -> Answer<'a> {
        match () {
            () if self.is_error() => Answer::Failed,
            () if self.is_unfinished() => Answer::Nothing,
            () => Answer::Body(match self.body(reading) {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            }),
        }
    }

    /// The answer under [`Reading::usual_for`], if the result holds one. It may or may not be JSON.
    pub fn output(&self) -> Option<Cow<'a, str>> {
        let is_absent = self.structured_content.or(self.content).is_none();
        let is_output = !(is_absent || self.is_error() || self.is_unfinished());
        is_output.then(|| self.body(Reading::usual_for(self)))
    }

    /// The other reading that loses nothing of [`Self::output`]: one block as a list of one, or
    /// the text where `structuredContent` only repeats it under one key.
    pub(crate) fn equivalent(&self) -> Option<Reading> {
        let [Some(text)] = self.blocks()[..] else {
            return None;
        };
        let Some(structured) = self.structured_content else {
            return Some(Reading::Blocks);
        };
        let repeated = unquoted(only_member(structured)?)?;
        (Some(repeated) == unquoted(text)).then_some(Reading::Text)
    }

    pub(crate) fn body(&self, reading: Reading) -> Cow<'a, str> {
        match (reading, self.structured_content) {
            (Reading::StructuredOnly, Some(structured)) => structured.get().into(),
            // Many clients show a model only the text, so its loss must change the shape.
            (_, Some(structured)) if self.has_only_structure() => {
                format!(r#"{{"structuredContent":{structured}}}"#).into()
            }
            (Reading::Structured, Some(structured)) => structured.get().into(),
            (Reading::Blocks, _) => self.list(),
            _ => self.text().unwrap_or_else(|| self.list()),
        }
    }

    fn list(&self) -> Cow<'a, str> {
        // Beside `structuredContent`, a Python server writes a list of no items as one block.
        if matches!(self.blocks()[..], [Some(text)] if text.get() == r#""[]""#)
            && self.structured_content.is_some()
        {
            return "[]".into();
        }
        self.content.unwrap_or(RawValue::NULL).get().into()
    }

    fn text(&self) -> Option<Cow<'a, str>> {
        let mut texts = self.blocks().into_iter().flatten().filter_map(unquoted);
        let mut all = texts.next()?;
        let mut others = texts.peekable();
        if others.peek().is_some() && serde_json::from_str::<IgnoredAny>(&all).is_err() {
            others.for_each(|text| all.extend(["\n", &text]));
        }
        Some(all.into())
    }

    /// Each block's text, still quoted, if it has any.
    fn blocks(&self) -> Vec<Option<&'a RawValue>> {
        let list = self.content.map(|it| serde_json::from_str(it.get()));
        let blocks: Vec<Block> = list.and_then(Result::ok).unwrap_or_default();
        let text = |block: Block<'a>| block.text.filter(|it| it.get().starts_with('"'));
        blocks.into_iter().map(text).collect()
    }

    /// Whether `structuredContent` says something and no text does. A Python server that returns an
    /// empty list or `None` sends no block either, beside `{"result": []}`.
    fn has_only_structure(&self) -> bool {
        let is_empty = |json: &RawValue| {
            let mut bytes = json
                .get()
                .bytes()
                .filter(|byte| !byte.is_ascii_whitespace());
            let start: Vec<u8> = bytes.by_ref().take(5).collect();
            matches!(&start[..], b"[]" | b"{}" | b"\"\"" | b"null")
        };
        self.structured_content.is_some_and(|structured| {
            self.blocks().into_iter().flatten().all(is_empty)
                && !is_empty(structured)
                && !only_member(structured).is_some_and(is_empty)
        })
    }
}

fn unquoted(string: &RawValue) -> Option<String> {
    // Half of a surrogate pair is no Rust text. It stays escaped, which keeps the rest readable.
    let raw = string.get().strip_prefix('"')?.strip_suffix('"')?;
    Some(serde_json::from_str(string.get()).unwrap_or_else(|_| raw.into()))
}

fn only_member(object: &RawValue) -> Option<&RawValue> {
    let members: indexmap::IndexMap<Cow<str>, &RawValue> =
        serde_json::from_str(object.get()).ok()?;
    members
        .values()
        .next()
        .copied()
        .filter(|_| members.len() == 1)
}
