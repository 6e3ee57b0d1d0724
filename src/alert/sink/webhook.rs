//! Posts each event as JSON, signed as Standard Webhooks describes.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose::NO_PAD};
use base64::prelude::BASE64_STANDARD;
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
    /// Signs each request: a key in base64, usually after `whsec_`.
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
    let sign = |key: &Vec<u8>| {
        let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("a key has any length");
        mac.update(format!("{id}.{timestamp}.").as_bytes());
        mac.update(body);
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    };
    let fix = "write `whsec_` and the output of `openssl rand -base64 24`";
    let keys = keys(secret).ok_or(Flaw::new("secret", "is empty or not valid base64", fix))?;
    Ok(Vec::from_iter(keys.iter().map(sign)).join(" "))
}

/// Every key that a receiver may take `secret` for. A verifier needs only one signature to match.
fn keys(secret: &str) -> Option<Vec<Vec<u8>>> {
    const BASE64: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        NO_PAD.with_decode_allow_trailing_bits(true),
    );
    let decode = |text: &str| BASE64.decode(text).ok().filter(|key| !key.is_empty());
    if let Some(encoded) = secret.strip_prefix("whsec_") {
        return Some(vec![decode(encoded.trim_end_matches('='))?]);
    }
    // The standard's libraries read base64 with or without the prefix, and Python's skips any other
    // characters. A verifier that is written by hand takes the text itself.
    let is_stray = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"+/".contains(c);
    Some(vec![decode(&secret.replace(is_stray, ""))?, secret.into()])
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
