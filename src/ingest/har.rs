//! Reads the HTTP exchanges in a HAR file, as browsers and debugging proxies save them.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::moment;
use crate::shape::time::Timestamp;

/// One request and its response. A body is `None` where the file left it out or cut it short.
pub(crate) struct Exchange {
    pub at: Timestamp,
    pub latency_ms: Option<f64>,
    pub request: http::Request<Vec<u8>>,
    pub response: http::Response<Option<Vec<u8>>>,
    /// The response is still packed as its `Content-Encoding` says.
    pub is_packed: bool,
}

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow)]
    log: Log<'a>,
}

#[derive(Deserialize)]
struct Log<'a> {
    #[serde(borrow)]
    entries: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    started_date_time: Value,
    #[serde(default)]
    time: Value,
    request: Request,
    response: Option<Response>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    method: String,
    url: String,
    headers: Option<Vec<Header>>,
    post_data: Option<Content>,
}

#[derive(Deserialize)]
struct Response {
    status: Value,
    headers: Option<Vec<Header>>,
    content: Option<Content>,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    #[serde(default)]
    size: Value,
    mime_type: Option<String>,
    text: Option<String>,
    encoding: Option<String>,
    /// Older versions of Polly.JS mark hexadecimal so.
    #[serde(default, rename = "_isBinary")]
    is_binary: Value,
}

/// One item for each entry: `None` for what was no HTTP request, or was never answered.
pub(crate) fn exchanges(file: &str) -> Result<impl Iterator<Item = Result<Option<Exchange>>>> {
    let File { log } = parse(file)?;
    Ok((log.entries.into_iter()).map(|entry| parse::<Entry>(entry.get())?.exchange()))
}

/// serde's message for a value of the wrong type quotes it, and here it may be a response's.
fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| match error.to_string() {
        message if !error.is_data() => anyhow!("invalid JSON: {message}"),
        message => match message.split_once(" at line ") {
            Some((missing, _)) if missing.starts_with("missing field") => anyhow!("{missing}"),
            _ => anyhow!("a field has another type than HAR gives it"),
        },
    })
}

impl Entry {
    fn exchange(self) -> Result<Option<Exchange>> {
        let url = url::Url::parse(&self.request.url).context("`url` is not a whole URL")?;
        let answered = self.response.and_then(|response| {
            let status = http::StatusCode::from_u16(number(&response.status)? as u16).ok()?;
            Some((
                status,
                response.headers,
                response.content.unwrap_or_default(),
            ))
        });
        let Some((status, headers, content)) =
            answered.filter(|_| url.scheme().starts_with("http"))
        else {
            return Ok(None);
        };
        let at = match &self.started_date_time {
            Value::String(text) => moment::from_text(text, true),
            other => moment::from_number(other.as_f64().unwrap_or(f64::NAN)),
        };
        let at = at.map_err(|problem| anyhow!(problem.replace("`at`", "`startedDateTime`")))?;

        let sent = self.request.post_data.unwrap_or_default().bytes()?;
        let mut request = http::Request::new(sent.unwrap_or_default());
        *request.method_mut() = (self.request.method.trim().to_ascii_uppercase().parse())
            .context("`method` is no HTTP method")?;
        *request.uri_mut() = uri(&url).context("`url` cannot be requested")?;
        *request.headers_mut() = header_map(self.request.headers);

        let mut headers = header_map(headers);
        if let Some(Ok(media_type)) = content
            .mime_type
            .as_deref()
            .filter(|it| it.contains('/'))
            .map(str::parse)
        {
            headers.insert(CONTENT_TYPE, media_type);
        }
        // HAR holds a body unpacked, whatever its headers say. Only Polly.JS's chunks are not.
        let chunks = content.chunks();
        let is_packed = chunks.is_some();
        let body = chunks.map_or_else(|| content.whole(), |bytes| Ok(Some(bytes)))?;
        let mut response = http::Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        let latency_ms = number(&self.time).filter(|&time| time >= 0.0);
        Ok(Some(Exchange {
            at,
            latency_ms,
            request,
            response,
            is_packed,
        }))
    }
}

impl Content {
    /// Polly.JS writes a packed body as a JSON array of its chunks, each encoded by itself.
    fn chunks(&self) -> Option<Vec<u8>> {
        let decode: fn(&str) -> Option<Vec<u8>> = match () {
            () if self.is_base64() => |chunk| BASE64_STANDARD.decode(chunk).ok(),
            () if self.is_binary == true => |chunk| {
                let byte = |at| u8::from_str_radix(chunk.get(at..at + 2)?, 16).ok();
                (0..chunk.len()).step_by(2).map(byte).collect()
            },
            () => return None,
        };
        let chunks: Vec<String> = serde_json::from_str(self.text.as_ref()?).ok()?;
        let chunks: Option<Vec<_>> = chunks.iter().map(|chunk| decode(chunk)).collect();
        Some(chunks?.concat())
    }

    fn is_base64(&self) -> bool {
        (self.encoding.as_ref()).is_some_and(|it| it.eq_ignore_ascii_case("base64"))
    }

    /// `None` for a body that is shorter than its `size`: browsers save only so much of each.
    /// JSON that ends properly was not cut, and only had another encoding on the wire.
    fn whole(mut self) -> Result<Option<Vec<u8>>> {
        let size = number(&self.size).unwrap_or_default();
        if self.is_base64()
            && let Some(text) = &mut self.text
            && ((text.len() / 4 * 3 + 3) as f64) < size
        {
            // The cut may have fallen inside a group of four characters.
            text.retain(|c| !c.is_ascii_whitespace());
            text.truncate(text.floor_char_boundary(text.len() / 4 * 4));
        }
        let is_whole = |bytes: &Vec<u8>| {
            bytes.len() as f64 >= size
                || serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok()
        };
        Ok(self.bytes()?.filter(is_whole))
    }

    fn bytes(self) -> Result<Option<Vec<u8>>> {
        let is_base64 = self.is_base64();
        let Some(text) = self
            .text
            .filter(|text| !text.is_empty() || number(&self.size).is_none_or(|size| size <= 0.0))
        else {
            return Ok(None);
        };
        if !is_base64 {
            return Ok(Some(text.into_bytes()));
        }
        let unbroken: String = text.split_ascii_whitespace().collect();
        let bytes = BASE64_STANDARD.decode(unbroken).ok();
        bytes
            .context("`text` is not the base64 that `encoding` says")
            .map(Some)
    }
}

/// Some tools quote their numbers.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// Browsers leave a few characters in a URL that a request line cannot hold.
fn uri(url: &url::Url) -> Result<http::Uri, http::Error> {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::CONTROLS.add(b'`').add(b'\\').add(b'^');
    let target = &url[url::Position::BeforePath..url::Position::AfterQuery];
    let target: Cow<str> = percent_encoding::utf8_percent_encode(target, ESCAPED).into();
    http::Uri::builder()
        .scheme(url.scheme())
        .authority(&url[url::Position::BeforeHost..url::Position::AfterPort])
        .path_and_query(&*target)
        .build()
}

/// Leaves out what is no header, such as HTTP/2's `:path`.
fn header_map(headers: Option<Vec<Header>>) -> http::HeaderMap {
    let valid = |header: Header| Some((header.name.parse().ok()?, header.value?.parse().ok()?));
    // A `HeaderMap` panics far above this many.
    let headers = headers.into_iter().flatten().take(1000);
    headers
        .filter_map(valid)
        .collect::<Vec<(http::HeaderName, _)>>()
        .into_iter()
        .collect()
}
