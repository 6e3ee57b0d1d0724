//! Looks into an MCP message in passing, without copying it or building a tree.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::wire::mcp::{CallResult, Output};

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
    result: Option<CallResult<'a>>,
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

impl<'a> Message<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        serde_json::from_str(std::str::from_utf8(bytes).ok()?).ok()
    }

    /// `None` unless this is a reply.
    pub fn output(&self) -> Option<Output<'a>> {
        (self.result.as_ref().map(CallResult::output)).or(self.error.map(|_| Output::Failed))
    }
}
