//! Fires and ends alerts in Prometheus Alertmanager.
//!
//! Labels are an alert's identity, so a change of severity ends one alert and fires another.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Attempt, Flaw, Habits, Retry, Sink, http};
use crate::alert::{Alert, Message, Wording};
use crate::shape::time::{MINUTE, Timestamp};
use crate::yaml::Secret;

const API: &str = "/api/v2/alerts";
/// How long an alert fires without being repeated: long enough to restart a daemon.
const LIFE: Duration = Duration::from_secs(15 * 60);

/// A Prometheus Alertmanager.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Alertmanager {
    /// Its base address, as in http://alertmanager:9093.
    url: Secret,
    /// Added to every alert, for Alertmanager's own routing.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// Sent with each request.
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
}

impl Alertmanager {
    fn alerts(&self, alert: &Alert, message: &Message) -> Vec<Value> {
        let event = &alert.event;
        let wording = Wording::of_alert(alert, message.dashboard.as_deref());
        let describe = |severity, ends: Timestamp| {
            let mut labels = json!(self.labels);
            labels["alertname"] = json!("ShapewatchIncident");
            labels["incident"] = json!(event.id);
            labels["tool"] = json!(event.tool);
            labels["env"] = json!(event.env);
            labels["severity"] = json!(severity);
            if event.drill {
                labels["drill"] = json!("true");
            }
            json!({
                "labels": labels,
                "annotations": {"group": event.group_name(), "summary": wording.headline(), "description": wording.to_string()},
                "startsAt": event.first_seen.min(ends),
                "endsAt": ends,
                "generatorURL": wording.link,
            })
        };
        let previous = alert.previous.unwrap_or(event.severity);
        let ended = (wording.severity != Some(previous)).then(|| describe(previous, message.at));
        let firing = wording.severity.map(|now| describe(now, message.at + LIFE));
        ended.into_iter().chain(firing).collect()
    }
}

impl Sink for Alertmanager {
    fn kind(&self) -> &'static str {
        "alertmanager"
    }

    fn address(&self) -> &Secret {
        &self.url
    }

    fn check(&self) -> Result<(), Flaw> {
        let is_name = |name: &String| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if !self.labels.keys().all(is_name) {
            let fix = "use letters, digits and `_`, and start with no digit";
            return Err(Flaw::new("labels", "holds an invalid name", fix));
        }
        http::url(&self.url)?;
        http::headers(&self.headers).map(drop)
    }

    fn habits(&self) -> Habits {
        Habits {
            keeps_open: true,
            refresh_every: Some(MINUTE),
            ..Habits::default()
        }
    }

    fn send<'a>(&'a self, message: &'a Message) -> Attempt<'a> {
        Box::pin(async move {
            let mut url = http::url(&self.url)?;
            let base = url.path().trim_end_matches('/').trim_end_matches(API);
            url.set_path(&format!("{base}{API}"));
            let alerts = message.alerts.iter();
            let alerts = alerts.flat_map(|alert| self.alerts(alert, message));
            let request = http::post(url)?
                .headers(http::headers(&self.headers)?)
                .json(&Vec::from_iter(alerts));
            http::send(request, message.at, |status| match status {
                400 | 422 => Retry::Never,
                _ => Retry::Sink(Duration::ZERO),
            })
            .await
        })
    }
}
