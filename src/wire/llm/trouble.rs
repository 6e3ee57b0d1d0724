//! How a provider is behaving right now, so that a run that stands still can say why.

use std::sync::{Arc, Weak};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Failure;

/// A shorter wait for an answer is not worth a word.
const NOTABLE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trouble {
    /// Requests that the provider failed, those that were then tried again included.
    pub failed_requests: usize,
    pub last_error: Option<String>,
    /// What the run is waiting for at this moment.
    pub waiting: Option<String>,
}

impl Trouble {
    /// That of two providers.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            failed_requests: self.failed_requests + other.failed_requests,
            last_error: self.last_error.or(other.last_error),
            waiting: self.waiting.or(other.waiting),
        }
    }

    /// In one sentence, if there is any.
    pub(crate) fn words(&self) -> Option<String> {
        let failed = (self.last_error.as_ref()).map(|last| {
            format!(
                "failed requests: {}, the last because {last}",
                self.failed_requests
            )
        });
        let parts: Vec<_> = self.waiting.iter().cloned().chain(failed).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

/// From the least to the most telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wait {
    /// For the answer to a request that was sent then.
    Answer(std::cmp::Reverse<Instant>),
    /// For a rate limit that ends then.
    Limit(Instant),
}

#[derive(Default)]
pub(super) struct Watch {
    failures: Trouble,
    waits: Vec<Weak<Wait>>,
}

impl Watch {
    /// The wait lasts until what this returns is dropped.
    pub(super) fn begin(&mut self, wait: Wait) -> Arc<Wait> {
        let wait = Arc::new(wait);
        self.waits.retain(|it| it.strong_count() > 0);
        self.waits.push(Arc::downgrade(&wait));
        wait
    }

    pub(super) fn note(&mut self, failure: &Failure) {
        if *failure != Failure::BadToolCall {
            self.failures.failed_requests += 1;
            self.failures.last_error = Some(failure.to_string());
        }
    }

    pub(super) fn trouble(&self, now: Instant) -> Trouble {
        let longest = self.waits.iter().filter_map(Weak::upgrade).max();
        let waiting = longest.and_then(|wait| match *wait {
            Wait::Limit(end) => Some(format!(
                "waiting {} s more for the provider's rate limit",
                (end - now).as_secs() + 1
            )),
            Wait::Answer(sent) => (now - sent.0 >= NOTABLE).then(|| {
                format!(
                    "waiting for the provider, with no answer for {} s",
                    (now - sent.0).as_secs()
                )
            }),
        });
        Trouble {
            waiting,
            ..self.failures.clone()
        }
    }
}
