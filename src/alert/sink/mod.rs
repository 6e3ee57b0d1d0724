//! The services that alerts go to, one file each.
//!
//! A sink lays out a message and makes one attempt. The queue owns order and retries.

mod alertmanager;
mod discord;
mod email;
mod http;
mod pagerduty;
mod slack;
mod webhook;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Message;
use crate::incident::Severity;
use crate::yaml::Secret;

pub(crate) use alertmanager::Alertmanager;
pub(crate) use discord::Discord;
pub(crate) use email::Email;
pub(crate) use pagerduty::PagerDuty;
pub(crate) use slack::Slack;
pub(crate) use webhook::Webhook;
pub use webhook::signature;

/// No attempt lasts longer.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) type Attempt<'a> = BoxFuture<'a, Result<(), Failure>>;

pub trait Sink: Debug + Send + Sync {
    /// Its key in a definition.
    fn kind(&self) -> &'static str;
    /// The setting that says where alerts go.
    fn address(&self) -> &Secret;
    /// Finds a mistake in its settings. Most have only an HTTP address to check.
    fn check(&self) -> Result<(), Flaw> {
        http::url(self.address()).map(drop)
    }
    fn habits(&self) -> Habits;
    fn send<'a>(&'a self, message: &'a Message) -> Attempt<'a>;

    /// If its recipients can fail one by one: each one's name, and a sink for it alone.
    fn recipients(&self) -> Vec<(String, Arc<dyn Sink>)> {
        Vec::new()
    }
}

/// How a service wants to be treated.
#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    pub min_severity: Severity,
    /// People read it, so many alerts at once should be one message.
    pub digests: bool,
    /// It wakes people, so the incidents of one group share a page.
    pub groups: bool,
    /// It keeps an alert open until it is resolved, and reminds people by itself.
    pub keeps_open: bool,
    /// The least time between two messages.
    pub pace: Duration,
    /// It forgets an open alert that is not repeated this often.
    pub refresh_every: Option<Duration>,
}

/// A mistake in a sink's settings. It never quotes them.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("`{key}` {problem}")]
pub struct Flaw {
    pub key: &'static str,
    pub problem: &'static str,
    pub fix: &'static str,
}

/// A failed attempt. Its cause holds no secret, such as the service's address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub cause: String,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The service is down or busy: send it nothing for a while, and for at least this long.
    Sink(Duration),
    /// It refused this message and may take others. Try this one again later.
    Message,
    Never,
}

impl Flaw {
    fn new(key: &'static str, problem: &'static str, fix: &'static str) -> Self {
        Self { key, problem, fix }
    }
}

impl Failure {
    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            retry: Retry::Sink(Duration::ZERO),
        }
    }
}

/// A setting that is read from a file can go bad after it was checked.
impl From<Flaw> for Failure {
    fn from(flaw: Flaw) -> Self {
        Self::unavailable(flaw)
    }
}

/// As many whole lines as fit in `bytes`, and a mark if some did not.
fn fit(lines: impl IntoIterator<Item = String>, bytes: usize) -> String {
    let mut text = String::new();
    for line in lines {
        if text.len() + line.len() + "\n…".len() > bytes {
            return text + "…";
        }
        text += &(line + "\n");
    }
    text.trim_end().into()
}

/// A fenced block of at most `bytes`, which no line can close. There is none without lines.
fn code_block(language: &str, lines: impl Iterator<Item = String>, bytes: usize) -> Option<String> {
    let room = bytes - "```\n\n```".len() - language.len();
    let text = fit(lines.map(|line| line.replace('`', "ˋ")), room);
    (!text.is_empty()).then(|| format!("```{language}\n{text}\n```"))
}
