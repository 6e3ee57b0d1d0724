//! Sorts a provider's refusals by what a client should do about them.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::items;
use crate::wire::{clock, net};

/// How long a key rests after a 429 that names no delay: a minute's quota, and a margin.
const REST: Duration = Duration::from_secs(65);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The provider's own words are left out, since they quote parts of the key.
    #[error("the provider does not accept the key")]
    BadKey,
    #[error("the key is valid but has no quota or balance left")]
    NoQuota,
    #[error("the provider has limited or disabled the key's account")]
    Disabled,
    #[error("the provider's rate limit asks for a wait of {} s", .0.as_secs())]
    RateLimited(Duration),
    /// Nothing will work: the model is unknown or forbidden, or the address is wrong.
    #[error("{0}")]
    Misdirected(String),
    /// This one request will not work.
    #[error("{0}")]
    Refused(String),
    /// A limit or a filter ended the reply, with the provider's word for it.
    #[error("the provider cut the reply short: {0}")]
    CutOff(String),
    /// Another try may work.
    #[error("{0}")]
    Unavailable(String),
    /// The only failure that is the model's own.
    #[error("the model wrote a tool call that the provider could not read")]
    BadToolCall,
}

impl Failure {
    pub(super) fn of(status: StatusCode, headers: &HeaderMap, body: &Value) -> Self {
        let error = &body["error"];
        let message = error["message"]
            .as_str()
            .or(error.as_str())
            .unwrap_or_default();
        let says = |code: &str| {
            let mut reasons = items(&error["details"]).map(|detail| &detail["reason"]);
            error["code"] == code || error["type"] == code || reasons.any(|it| it == code)
        };
        let words = format!("the provider answered {status}: {message}");
        let words = words.trim_end_matches([':', ' ']).to_owned();
        match status.as_u16() {
            _ if says("insufficient_quota") || message.contains("credit balance") => Self::NoQuota,
            _ if says("API_KEY_INVALID") => Self::BadKey,
            _ if says("tool_use_failed") => Self::BadToolCall,
            401 => Self::BadKey,
            402 => Self::NoQuota,
            429 => Self::RateLimited(delay(headers, error).unwrap_or(REST)),
            // Responses can fail under a 200.
            200 if says("rate_limit_exceeded") => {
                Self::RateLimited(delay(headers, error).unwrap_or(REST))
            }
            300..=399 | 403..=405 => Self::Misdirected(words),
            408 | 409 | 500.. | ..=299 => Self::Unavailable(words),
            _ => Self::Refused(words),
        }
    }

    /// Passes what it quotes of the provider through `edit`.
    pub(super) fn reworded(mut self, edit: impl FnOnce(&str) -> String) -> Self {
        if let Self::Misdirected(words)
        | Self::Refused(words)
        | Self::CutOff(words)
        | Self::Unavailable(words) = &mut self
        {
            *words = edit(words);
        }
        self
    }

    /// Whether its key will never work again.
    pub(super) fn ends_key(&self) -> bool {
        matches!(self, Self::BadKey | Self::NoQuota | Self::Disabled)
    }

    /// Whether every later request would fail too.
    pub(crate) fn is_lasting(&self) -> bool {
        self.ends_key() || matches!(self, Self::RateLimited(_) | Self::Misdirected(_))
    }
}

fn delay(headers: &HeaderMap, error: &Value) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let in_body = items(&error["details"]).find_map(|detail| detail["retryDelay"].as_str());
    (header("retry-after-ms")
        .and_then(seconds)
        .map(|millis| millis / 1000))
    .or_else(|| net::retry_after(headers, clock::now()))
    .or_else(|| seconds(in_body?.trim_end_matches('s')))
}
