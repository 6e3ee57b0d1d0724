//! Triggers and resolves PagerDuty alerts through the Events API v2, one for each group of incidents.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Attempt, Flaw, Habits, Retry, Sink, http};
use crate::alert::Message;
use crate::alert::wording::clip;
use crate::incident::Severity;
use crate::yaml::Secret;

const LONGEST_SUMMARY: usize = 1024;
const LEAST_RETRY: Duration = Duration::from_secs(30);

/// A PagerDuty service.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PagerDuty {
    /// The key of the service's Events API v2 integration.
    routing_key: Secret,
    /// Accounts in the EU use https://events.eu.pagerduty.com/v2/enqueue.
    #[serde(default = "events_api")]
    #[schemars(with = "Option<Secret>")]
    url: Secret,
}

fn events_api() -> Secret {
    "https://events.pagerduty.com/v2/enqueue".into()
}

impl PagerDuty {
    fn body(&self, message: &Message) -> Value {
        let (event, wording) = message.page();
        let mut body = json!({
            "routing_key": self.routing_key.current(),
            "dedup_key": format!("shapewatch-{}", message.first().page),
            "event_action": "resolve",
        });
        if let Some(severity) = wording.severity {
            let links = wording.link.iter();
            body["event_action"] = json!("trigger");
            body["links"] = links
                .map(|link| json!({"href": link, "text": "Open in shapewatch"}))
                .collect();
            body["payload"] = json!({
                "summary": clip(&wording.headline(), LONGEST_SUMMARY),
                "source": event.tool,
                "group": event.env,
                "class": event.title,
                "severity": severity,
                "timestamp": event.at,
                "custom_details": {"alert": wording.to_string()},
            });
        }
        body
    }
}

impl Sink for PagerDuty {
    fn kind(&self) -> &'static str {
        "pagerduty"
    }

    fn address(&self) -> &Secret {
        &self.routing_key
    }

    fn check(&self) -> Result<(), Flaw> {
        if self.routing_key.expose().trim().is_empty() {
            let fix = "copy the key of the service's Events API v2 integration";
            return Err(Flaw::new("routing_key", "is empty", fix));
        }
        http::url(&self.url).map(drop)
    }

    fn habits(&self) -> Habits {
        Habits {
            min_severity: Severity::Critical,
            groups: true,
            keeps_open: true,
            pace: Duration::from_millis(500),
            ..Habits::default()
        }
    }

    fn send<'a>(&'a self, message: &'a Message) -> Attempt<'a> {
        Box::pin(async move {
            let request = http::post(http::url(&self.url)?)?.json(&self.body(message));
            let sent = http::send(request, message.at, |status| match status {
                400 => Retry::Never,
                _ => Retry::Sink(LEAST_RETRY),
            });
            sent.await.map_err(|mut failure| {
                if let Retry::Sink(wait) = &mut failure.retry {
                    *wait = LEAST_RETRY.max(*wait);
                }
                failure
            })
        })
    }
}
