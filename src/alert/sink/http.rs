//! What the sinks that post over HTTP share.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use http::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response};
use url::Url;

use super::{Failure, Flaw, Retry, TIMEOUT};
use crate::shape::time::{HOUR, Timestamp, WEEK};
use crate::wire::net;
use crate::yaml::Secret;

/// For an address that the service says is gone. Editing `alerts/` or restarting ends it sooner.
pub(crate) const GONE: Retry = Retry::Sink(WEEK);

// Alerts are rare, and an idle connection would be stale by the next one.
static CLIENT: LazyLock<Result<Client, String>> = LazyLock::new(|| {
    let builder = net::client().timeout(TIMEOUT).pool_max_idle_per_host(0);
    builder.build().map_err(net::describe)
});

pub(crate) fn url(address: &Secret) -> Result<Url, Flaw> {
    let fix = "write it as in https://example.com/path";
    net::web_url(&address.current()).ok_or(Flaw::new("url", "is not an HTTP address", fix))
}

pub(crate) fn headers(written: &BTreeMap<String, Secret>) -> Result<HeaderMap, Flaw> {
    let header = |(name, value): (&String, &Secret)| {
        let name = HeaderName::try_from(name).ok()?;
        Some((name, HeaderValue::try_from(value.current()).ok()?))
    };
    let fix = "write names without spaces, and values on one line";
    let headers: Option<_> = written.iter().map(header).collect();
    headers.ok_or(Flaw::new("headers", "holds an invalid header", fix))
}

pub(crate) fn post(url: Url) -> Result<RequestBuilder, Failure> {
    let client = CLIENT.as_ref().map_err(Failure::unavailable)?;
    Ok(client.post(url))
}

/// Sends a request. `refused` says what a status means that is neither success nor "try later".
pub(crate) async fn send(
    request: RequestBuilder,
    now: Timestamp,
    refused: impl Fn(u16) -> Retry,
) -> Result<(), Failure> {
    let unanswered = |error| Failure::unavailable(net::describe(error));
    let mut response = request.send().await.map_err(unanswered)?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    let retry = match status.as_u16() {
        408 | 429 | 500.. => Retry::Sink(wait_asked(&response, &body, now).unwrap_or_default()),
        code => refused(code),
    };
    let mut cause = format!("answered {status}");
    // An error page can quote the secret address, so only a bare code such as Slack's is kept.
    let is_code = body.iter().all(|&c| c.is_ascii_lowercase() || c == b'_');
    if is_code && (1..40).contains(&body.len()) {
        cause += &format!(" ({})", String::from_utf8_lossy(&body));
    }
    if retry == GONE {
        cause += "; alerts wait until its address is corrected";
    }
    Err(Failure { cause, retry })
}

/// From Discord's `retry_after`, or from `Retry-After`.
fn wait_asked(response: &Response, body: &[u8], now: Timestamp) -> Option<Duration> {
    let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let wait = match json["retry_after"].as_f64() {
        Some(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        None => net::retry_after(response.headers(), now),
    };
    Some(wait?.min(HOUR))
}
