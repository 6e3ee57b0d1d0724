//! Finds what a tool answered inside the result of `tools/call`.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

#[derive(Debug, PartialEq)]
pub enum Payload<'a> {
    /// `structuredContent`, else the text of the only block, else the `content` list. It may or
    /// may not be JSON.
    Output(Cow<'a, str>),
    /// The tool said `isError`.
    Failed,
    /// Not the tool's output: the server wants input first, started a task, or sent no content.
    Absent,
}

/// The same, still as it stands in the message.
#[derive(Clone, Copy)]
pub(crate) enum Output<'a> {
    Json(&'a RawValue),
    /// A JSON string, still quoted, whose content is the response.
    Text(&'a RawValue),
    Failed,
    /// The server wants more input first, or will answer later.
    Unfinished,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallResult<'a> {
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

impl<'a> CallResult<'a> {
    /// A result without any content gives null.
    pub(crate) fn output(&self) -> Output<'a> {
        let content = self.content.unwrap_or(RawValue::NULL);
        match self.structured_content {
            _ if self.is_error == Some(true) => Output::Failed,
            _ if self.task.is_some() || self.result_type.is_some_and(|it| it != "complete") => {
                Output::Unfinished
            }
            Some(structured) => Output::Json(structured),
            None => match serde_json::from_str::<[_; 1]>(content.get()) {
                Ok([TextBlock { text }]) if text.get().starts_with('"') => Output::Text(text),
                _ => Output::Json(content),
            },
        }
    }
}

/// Reads the JSON of a `result`, building no tree.
pub fn payload(result: &str) -> Payload<'_> {
    match serde_json::from_str::<CallResult>(result).map(|it| it.output()) {
        Ok(Output::Json(json)) if json.get() != "null" => Payload::Output(json.get().into()),
        Ok(Output::Text(text)) => {
            Payload::Output(serde_json::from_str(text.get()).unwrap_or(text.get().into()))
        }
        Ok(Output::Failed) => Payload::Failed,
        _ => Payload::Absent,
    }
}
