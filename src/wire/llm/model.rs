//! Asks a model for its next turn, on any provider. Keys go into requests and nowhere else.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use url::Url;

use super::keys::without_key;
use super::trouble::{Wait, Watch};
use super::{Api, Conversation, Failure, Message, Provider, Rotation, Trouble, Turn, Usage};
use crate::wire::net;

const TIMEOUT: Duration = Duration::from_secs(300);
const LONGEST_QUOTE: usize = 350;
const MAX_REPLY: usize = 16 << 20;
/// The longest that one request waits for rate limits, and how often each key may meet one.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_LIMITED: usize = 30;
const RETRY_GAPS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

pub struct Model {
    provider: Provider,
    name: String,
    api: Api,
    base: Url,
    keys: Vec<String>,
    rotation: Mutex<Rotation>,
    watch: Mutex<Watch>,
    client: reqwest::Client,
}

impl Model {
    /// With the keys, and the base URL unless one is given, from the provider's usual variables.
    pub(crate) fn from_env(
        provider: Provider,
        name: &str,
        base_url: Option<&str>,
        api: Option<Api>,
    ) -> Result<Self> {
        let base_url = base_url
            .map(str::to_owned)
            .or_else(|| provider.url_from_env());
        Self::new(provider, name, base_url.as_deref(), api, provider.keys())
    }

    /// A server at a base URL of its own may do without keys.
    pub fn new(
        provider: Provider,
        name: &str,
        base_url: Option<&str>,
        api: Option<Api>,
        keys: Vec<String>,
    ) -> Result<Self> {
        let variable = provider.key_variable();
        ensure!(
            base_url.is_some() || !keys.is_empty(),
            "there is no key for {provider}\n  fix: set {variable}, or name a local server with --base-url"
        );
        ensure!(
            keys.iter()
                .all(|key| key.bytes().all(|byte| byte.is_ascii_graphic())),
            "{variable} holds a character that no key has\n  fix: paste the key again"
        );
        let base = provider.base(base_url)?;
        let mut client = net::client()
            .timeout(TIMEOUT)
            .connect_timeout(Duration::from_secs(10));
        if net::is_loopback(base.host_str().unwrap_or_default()) {
            client = client.no_proxy();
        }
        Ok(Self {
            provider,
            name: name.into(),
            api: api.unwrap_or(provider.api(base_url)),
            rotation: Mutex::new(Rotation::new(keys.len().max(1), Instant::now())),
            watch: Mutex::default(),
            client: client.build()?,
            base,
            keys,
        })
    }

    pub(crate) fn trouble(&self) -> Trouble {
        self.watch.lock().trouble(Instant::now())
    }

    /// What the model or its provider wrote, as it may be kept: either may repeat a key.
    pub(crate) fn without_keys(&self, text: &str) -> String {
        (self.keys.iter()).fold(text.into(), |text, key| without_key(&text, key))
    }

    /// Waits out rate limits, moves on from a dead key, and tries again after a passing failure.
    /// Adds to `usage` what each reply cost, whole or not.
    pub(crate) async fn complete(
        &self,
        conversation: &Conversation,
        usage: &mut Usage,
    ) -> Result<Turn, Failure> {
        let body = self.api.request(&self.name, conversation);
        let (started, mut gaps, mut limited) = (Instant::now(), RETRY_GAPS.into_iter(), 0);
        loop {
            let (key, wait) = self.rotation.lock().take(Instant::now())?;
            if !wait.is_zero() {
                if started.elapsed() + wait > PATIENCE {
                    return Err(Failure::RateLimited(wait));
                }
                let _waiting = self.watch.lock().begin(Wait::Limit(Instant::now() + wait));
                sleep(wait).await;
            }
            let failure = match self.ask(key, &body, usage).await {
                Ok(turn) => return Ok(turn),
                Err(failure) => failure,
            };
            self.watch.lock().note(&failure);
            self.rotation.lock().report(key, &failure, Instant::now());
            match failure {
                _ if failure.ends_key() => {}
                Failure::RateLimited(_) if limited < MAX_LIMITED * self.keys.len().max(1) => {
                    limited += 1
                }
                Failure::Unavailable(_) => sleep(gaps.next().ok_or(failure)?).await,
                _ => return Err(failure),
            }
        }
    }

    /// Makes one call with each key: a tiny completion, or without a model's name a listing of
    /// models, which is free but shows nothing about quota.
    pub async fn check_keys(&self) -> Vec<Result<(), Failure>> {
        let messages = vec![Message::User("Reply with the word: ok".into())];
        let body = self.api.request(
            &self.name,
            &Conversation {
                messages,
                ..Conversation::default()
            },
        );
        let checks = (0..self.keys.len().max(1)).map(async |key| match &*self.name {
            "" => match self
                .send(key, self.client.get(self.url(&["models"])))
                .await?
            {
                Value::Object(_) | Value::Array(_) => Ok(()),
                _ => Err(self.unknown_format()),
            },
            _ => self.ask(key, &body, &mut Usage::default()).await.map(drop),
        });
        futures_util::future::join_all(checks).await
    }

    async fn ask(&self, key: usize, body: &Value, usage: &mut Usage) -> Result<Turn, Failure> {
        let method = format!(
            "{}:generateContent",
            self.name.trim_start_matches("models/")
        );
        let url = self.url(&match self.api {
            Api::Chat => vec!["chat", "completions"],
            Api::Responses => vec!["responses"],
            Api::Anthropic => vec!["messages"],
            Api::Interactions => vec!["interactions"],
            Api::Gemini => vec!["models", &method],
        });
        let reply = self.send(key, self.client.post(url).json(body)).await?;
        let turn = self.api.read_reply(&reply);
        *usage += turn.as_ref().map(|it| it.usage).unwrap_or_default();
        if let Some(failure) = self.api.format().unfinished(&reply) {
            return Err(self.quotable(failure));
        }
        turn.ok_or_else(|| self.unknown_format())
    }

    fn unknown_format(&self) -> Failure {
        Failure::Unavailable(format!("the reply is not in {}'s format", self.provider))
    }

    fn quotable(&self, failure: Failure) -> Failure {
        failure.reworded(|words| {
            let words = self.without_keys(words).replace(char::is_control, " ");
            words.chars().take(LONGEST_QUOTE).collect()
        })
    }

    async fn send(&self, key: usize, request: RequestBuilder) -> Result<Value, Failure> {
        let key = self.keys.get(key).map(String::as_str);
        let broken = |cause: String| {
            let server = self.base.origin().ascii_serialization();
            Failure::Unavailable(format!("no answer from {server}: {cause}"))
        };
        let _waiting = self
            .watch
            .lock()
            .begin(Wait::Answer(Reverse(Instant::now())));
        let sent = self.provider.authorize(request, key).send().await;
        let response = sent.map_err(|error| match error.is_timeout() && !error.is_connect() {
            // The model may be writing without end, and would do so again.
            true => Failure::Refused(format!(
                "the provider gave no answer within {} s",
                TIMEOUT.as_secs()
            )),
            false => broken(net::describe(error)),
        })?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = (net::body(response, MAX_REPLY).await).map_err(|it| broken(it.to_string()))?;
        let body: Value = serde_json::from_str(&String::from_utf8_lossy(&body)).unwrap_or_default();
        if status.is_success() && body["error"].is_null() {
            return Ok(body);
        }
        Err(self.quotable(Failure::of(status, &headers, &body)))
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}
