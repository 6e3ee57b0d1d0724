//! JSON-RPC messages as they are on the wire. Their parts stay unparsed until someone asks.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::io::AsyncRead;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

/// The most bytes that one message may have.
pub(crate) const MAX_MESSAGE: usize = 64 << 20;

/// A request (`method` and `id`), a notification (`method` alone) or a reply.
#[derive(Clone, Debug, Deserialize)]
pub struct Message<'a, P = &'a RawValue> {
    #[serde(borrow)]
    pub jsonrpc: Option<&'a RawValue>,
    pub id: Option<Value>,
    pub method: Option<String>,
    pub params: Option<P>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

/// A message with a request's parameters read in the same pass, for what watches in passing.
pub(crate) type ToolMessage<'a> = Message<'a, CallParams<'a>>;

#[derive(Default, Deserialize)]
pub(crate) struct CallParams<'a> {
    pub name: Option<String>,
    pub uri: Option<String>,
    #[serde(rename = "taskId")]
    pub task_id: Option<String>,
    pub cursor: Option<String>,
    #[serde(borrow)]
    pub arguments: Option<&'a RawValue>,
    #[serde(rename = "_meta")]
    pub meta: Option<Meta>,
}

#[derive(Deserialize)]
pub(crate) struct Meta {
    pub traceparent: Option<String>,
    #[serde(rename = "shapewatch/probe")]
    pub probe: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RpcError {
    pub code: i64,
    /// The server's own words, which may quote arguments: not for logs or alerts.
    pub message: String,
}

impl<'a, P: Deserialize<'a>> Message<'a, P> {
    fn from_object(bytes: &'a [u8]) -> Option<Self> {
        let object = Some(bytes).filter(|it| it.trim_ascii_start().starts_with(b"{"))?;
        serde_json::from_str(str::from_utf8(object).ok()?).ok()
    }
}

impl<'a> ToolMessage<'a> {
    /// `None` without a `jsonrpc` key, since any JSON may come through a proxy.
    pub fn recognise(bytes: &'a [u8]) -> Option<Self> {
        Self::from_object(bytes).filter(|it| it.jsonrpc.is_some())
    }

    pub fn is_reply(&self) -> bool {
        self.method.is_none() && self.result.or(self.error).is_some()
    }
}

impl<'a> Message<'a> {
    /// `None` for anything but a JSON object, such as a log line on the wrong stream.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        Self::from_object(bytes)
    }

    pub fn request(id: impl Serialize, method: &str, params: &Value) -> Value {
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    }

    pub fn reply(id: &Value, result: &Value) -> Value {
        json!({"jsonrpc": "2.0", "id": id, "result": result})
    }

    pub(crate) fn refusal(id: &Value, code: i64, message: &str) -> Value {
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
    }
}

/// One entry of `tools/list`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tool {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default)]
    pub input_schema: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// `title`, `annotations` and whatever else it declares.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// The stdio framing: a stream of lines without their `\n`. One past [`MAX_MESSAGE`] is an error.
pub fn lines<R: AsyncRead>(input: R) -> FramedRead<R, AnyDelimiterCodec> {
    let newline = || b"\n".to_vec();
    let codec = AnyDelimiterCodec::new_with_max_length(newline(), newline(), MAX_MESSAGE);
    FramedRead::new(input, codec)
}
