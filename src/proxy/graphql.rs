//! Tells a GraphQL request from any other that has a `query`, and names its operation.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::ingest::arguments::Arguments;

const MAX_NAME: usize = 100;

/// An operation at the start of the document or after another definition: its name, or else its
/// first field.
static OPERATION: LazyLock<Regex> = LazyLock::new(|| {
    let (name, gap) = ("[_A-Za-z][_0-9A-Za-z]*", r"(?-u:\s|,)");
    let named = format!(r"(?:query|mutation|subscription){gap}+({name}){gap}*[({{@]");
    let unnamed =
        format!(r"(query|mutation|subscription)?{gap}*(?:\([^)]*\){gap}*)?\{{{gap}*({name})");
    Regex::new(&format!(r"(?:^|\}}){gap}*(?:{named}|{unnamed})")).expect("a valid pattern")
});

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Request {
    query: Option<String>,
    operation_name: Option<String>,
    variables: Option<Box<RawValue>>,
    #[serde(rename = "extensions")]
    _extensions: Option<IgnoredAny>,
}

/// The operation's name and arguments, from a POST's body or a GET's query string.
pub(super) fn recognise(path: &str, query: &str, body: &[u8]) -> Option<(String, Arguments)> {
    let expected = || path.to_ascii_lowercase().contains("graphql");
    let request = match body.trim_ascii_start().first() {
        Some(b'{') => serde_json::from_slice(body).ok()?,
        None if !query.is_empty() && expected() => from_query(query),
        _ => return None,
    };
    let document = request.query.unwrap_or_default();
    let name = match request.operation_name.filter(|name| !name.is_empty()) {
        Some(name) => name,
        None => operation(&document)?,
    };
    let plain = name
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b"_ ".contains(&b));
    let variables = request.variables.as_ref().map_or("", |it| it.get());
    // Another selection of fields is another kind of request; another literal is not.
    let arguments = Arguments::default()
        .with(&selection(&document), document.as_bytes())
        .with_body(variables.as_bytes());
    (plain && name.len() <= MAX_NAME).then_some((name, arguments))
}

fn from_query(query: &str) -> Request {
    let mut request = Request::default();
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        match &*name {
            "query" => request.query = Some(value.into()),
            "operationName" => request.operation_name = Some(value.into()),
            "variables" => request.variables = RawValue::from_string(value.into()).ok(),
            _ => {}
        }
    }
    request
}

fn operation(document: &str) -> Option<String> {
    let code = document
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let code = code.collect::<Vec<_>>().join("\n");
    let starts = ["{", "query", "mutation", "subscription", "fragment"];
    let opens = starts
        .iter()
        .any(|start| code.trim_start().starts_with(start));
    let found = OPERATION
        .captures(&code)
        .filter(|_| opens && code.trim_end().ends_with('}'))?;
    Some(match found.get(1) {
        Some(name) => name.as_str().to_owned(),
        None => format!(
            "{} {}",
            found.get(2).map_or("query", |it| it.as_str()),
            &found[3]
        ),
    })
}

/// The document without its spacing and without what stands in parentheses.
fn selection(document: &str) -> String {
    let outside = document.split(['(', ')']).step_by(2);
    outside.flat_map(str::split_whitespace).collect()
}

/// GraphQL reports failures under 200, and nulls the fields that they touched.
pub(super) fn failed(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Reply {
        errors: Vec<IgnoredAny>,
    }
    memchr::memmem::find(body, br#""errors""#).is_some()
        && serde_json::from_slice::<Reply>(body).is_ok_and(|reply| !reply.errors.is_empty())
}
