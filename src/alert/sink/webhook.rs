//! Posts each event as JSON, signed as Standard Webhooks describes.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::{Attempt, Flaw, Habits, Retry, Sink, http};
use crate::alert::Message;
use crate::incident::Event;
use crate::yaml::Secret;

/// Any HTTP endpoint. The body is one event.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Webhook {
    url: Secret,
    /// Signs each request: `whsec_` and a key in base64, or any other text as the key itself.
    secret: Option<Secret>,
    /// Sent with each request.
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    event: &'a Event,
    reminder: u32,
    summary: String,
    url: Option<String>,
}

/// The `webhook-signature` header for a body that is sent at `timestamp`, in Unix seconds.
pub fn signature(secret: &str, id: &str, timestamp: i64, body: &[u8]) -> Result<String, Flaw> {
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD_NO_PAD
            .decode(encoded.trim_end_matches('='))
            .ok(),
        None => Some(secret.into()),
    };
    let key = key.filter(|key| !key.is_empty());
    let mac = key.and_then(|key| Hmac::<Sha256>::new_from_slice(&key).ok());
    let fix = "write `whsec_` and the output of `openssl rand -base64 24`";
    let mut mac = mac.ok_or(Flaw::new("secret", "is empty or not valid base64", fix))?;
    mac.update(format!("{id}.{timestamp}.").as_bytes());
    mac.update(body);
    Ok(format!(
        "v1,{}",
        BASE64_STANDARD.encode(mac.finalize().into_bytes())
    ))
}

impl Sink for Webhook {
    fn kind(&self) -> &'static str {
        "webhook"
    }

    fn address(&self) -> &Secret {
        &self.url
    }

    fn check(&self) -> Result<(), Flaw> {
        http::url(&self.url)?;
        http::headers(&self.headers)?;
        let mut secrets = self.secret.iter();
        secrets.try_for_each(|secret| signature(secret.expose(), "", 0, b"").map(drop))
    }

    fn habits(&self) -> Habits {
        Habits::default()
    }

    fn send<'a>(&'a self, message: &'a Message) -> Attempt<'a> {
        Box::pin(async move {
            let (alert, wording) = (message.first(), message.wording());
            let body = Body {
                event: &alert.event,
                reminder: alert.reminder,
                summary: wording.headline(),
                url: wording.link,
            };
            let body = serde_json::to_vec(&body).expect("an event is JSON");
            let (id, timestamp) = (message.id(), message.at.secs());
            let mut request = http::post(http::url(&self.url)?)?
                .header("content-type", "application/json")
                .headers(http::headers(&self.headers)?)
                .header("webhook-id", &id)
                .header("webhook-timestamp", timestamp);
            if let Some(secret) = &self.secret {
                let signature = signature(&secret.current(), &id, timestamp, &body)?;
                request = request.header("webhook-signature", signature);
            }
            http::send(request.body(body), message.at, |status| match status {
                410 => http::GONE,
                _ => Retry::Message,
            })
            .await
        })
    }
}
