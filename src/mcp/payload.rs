//! Finds what a tool answered inside the result of `tools/call`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallResult<'a> {
    is_error: Option<bool>,
    result_type: Option<String>,
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct TextBlock<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

/// Reads the JSON of a `result`, building no tree.
pub fn payload(result: &str) -> Payload<'_> {
    let Ok(result) = serde_json::from_str::<CallResult>(result) else {
        return Payload::Absent;
    };
    match (result.structured_content, result.content) {
        _ if result.is_error == Some(true) => Payload::Failed,
        _ if result.result_type.is_some_and(|kind| kind != "complete") => Payload::Absent,
        (Some(structured), _) => Payload::Output(structured.get().into()),
        (None, Some(content)) => {
            Payload::Output(match serde_json::from_str::<[_; 1]>(content.get()) {
                Ok([TextBlock { text }]) => text,
                Err(_) => content.get().into(),
            })
        }
        (None, None) => Payload::Absent,
    }
}

/// Calls `change` on `structuredContent` and on the JSON in each text block, since a client may
/// read either. Returns how many there were.
pub fn edit_payload(result: &mut Value, mut change: impl FnMut(&mut Value)) -> usize {
    let places = ["$.structuredContent", "$.content[].text(json)"];
    let paths = places.iter().flat_map(|text| text.parse());
    paths
        .map(|path: crate::shape::Path| path.edit(result, &mut change))
        .sum()
}
