//! Looks into an MCP message in passing, without copying it or building a tree.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub(super) struct Message<'a> {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
    pub id: Option<Value>,
    #[serde(borrow, default)]
    pub method: Cow<'a, str>,
    #[serde(borrow)]
    pub params: Option<Params<'a>>,
    #[serde(borrow)]
    result: Option<ToolResult<'a>>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
pub(super) struct Params<'a> {
    pub name: Option<String>,
    pub uri: Option<String>,
    #[serde(borrow)]
    pub arguments: Option<&'a RawValue>,
    #[serde(rename = "_meta")]
    pub meta: Option<Meta>,
}

#[derive(Deserialize)]
pub(super) struct Meta {
    pub traceparent: Option<String>,
    #[serde(rename = "shapewatch/probe")]
    pub probe: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult<'a> {
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    is_error: Option<bool>,
    result_type: Option<&'a str>,
    task: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct TextBlock<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

/// What a tool answered.
#[derive(Clone, Copy)]
pub(super) enum Output<'a> {
    Json(&'a RawValue),
    /// A JSON string, still quoted, whose content is the response.
    Text(&'a RawValue),
    Failed,
    /// The server wants more input first, or will answer later.
    Unfinished,
}

impl<'a> Message<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        serde_json::from_str(std::str::from_utf8(bytes).ok()?).ok()
    }

    /// Structured content if there is any, else the only block's text, else all the blocks.
    /// `None` unless this is a reply.
    pub fn output(&self) -> Option<Output<'a>> {
        let Some(result) = &self.result else {
            return self.error.map(|_| Output::Failed);
        };
        if result.is_error == Some(true) {
            return Some(Output::Failed);
        }
        if result.task.is_some() || result.result_type.is_some_and(|it| it != "complete") {
            return Some(Output::Unfinished);
        }
        let content = result.content.unwrap_or(RawValue::NULL);
        let only_text = || {
            let [block]: [TextBlock; 1] = serde_json::from_str(content.get()).ok()?;
            block
                .text
                .get()
                .starts_with('"')
                .then_some(Output::Text(block.text))
        };
        let found = result
            .structured_content
            .map(Output::Json)
            .or_else(only_text);
        Some(found.unwrap_or(Output::Json(content)))
    }
}
