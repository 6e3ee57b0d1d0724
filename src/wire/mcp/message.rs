//! JSON-RPC messages as they are on the wire. Their parts stay unparsed until someone asks.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::io::AsyncRead;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

/// The most bytes that one message may have.
pub const MAX_MESSAGE: usize = 64 << 20;

/// A request (`method` and `id`), a notification (`method` alone) or a reply.
#[derive(Clone, Debug, Deserialize)]
pub struct Message<'a> {
    pub id: Option<Value>,
    pub method: Option<String>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    pub error: Option<RpcError>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RpcError {
    pub code: i64,
    /// The server's own words, which may quote arguments: not for logs or alerts.
    pub message: String,
}

impl<'a> Message<'a> {
    /// `None` for anything but a JSON object, such as a log line on the wrong stream.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let is_object = bytes.trim_ascii_start().starts_with(b"{");
        is_object.then(|| serde_json::from_slice(bytes).ok())?
    }

    pub fn request(id: impl Serialize, method: &str, params: &Value) -> Value {
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    }

    pub fn reply(id: &Value, result: &Value) -> Value {
        json!({"jsonrpc": "2.0", "id": id, "result": result})
    }

    pub fn refusal(id: &Value, code: i64, message: &str) -> Value {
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
