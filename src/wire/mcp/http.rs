//! Streamable HTTP: one message in each POST, answered with JSON or with an event stream.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::Response;
use serde_json::Value;
use url::Url;

use super::MAX_MESSAGE;
use super::client::{Error, Incoming};
use crate::wire::auth::Sender;
use crate::wire::packing::Packing;
use crate::wire::{net, sse};

const SESSION: &str = "mcp-session-id";

pub(crate) struct Connection {
    url: Url,
    sender: Arc<Sender>,
    /// The session and the version, once they are known.
    standing: HeaderMap,
}

impl Connection {
    pub(crate) fn new(url: Url, sender: Arc<Sender>) -> Self {
        let either = HeaderValue::from_static("application/json, text/event-stream");
        Self {
            url,
            sender,
            standing: HeaderMap::from_iter([(ACCEPT, either)]),
        }
    }

    pub(crate) fn set_version(&mut self, version: &str) {
        if let Ok(version) = version.try_into() {
            self.standing.insert("mcp-protocol-version", version);
        }
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::new(self.url.clone(), self.sender.clone());
    }

    pub(crate) fn has_session(&self) -> bool {
        self.standing.contains_key(SESSION)
    }

    pub(crate) async fn notify(&self, message: &Value) -> Result<(), Error> {
        let sent = self.send(Method::POST, HeaderMap::new(), Some(message));
        match sent.await?.status() {
            status if status.is_success() => Ok(()),
            status => Err(Error::Status(status)),
        }
    }

    pub(crate) async fn request(
        &mut self,
        request: &Value,
        headers: HeaderMap,
    ) -> Result<Value, Error> {
        let response = self.send(Method::POST, headers, Some(request)).await?;
        let status = response.status();
        if let Some(session) = response.headers().get(SESSION)
            && request["method"] == "initialize"
        {
            self.standing.insert(SESSION, session.clone());
        }
        let kind = response.headers().get(CONTENT_TYPE);
        if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            return self.reply_in_stream(response, &request["id"]).await;
        }
        let body = net::body(response, MAX_MESSAGE).await?;
        match (Incoming::read(&body, &request["id"]), status.as_u16()) {
            (Incoming::Reply(reply), 200..300 | 400) => reply,
            (_, 200..300) => Err(anyhow!("the server's answer is no MCP reply").into()),
            _ => Err(Error::Status(status)),
        }
    }

    /// A legacy server may end a stream early, and expects to be asked for the rest.
    async fn reply_in_stream(&self, mut response: Response, id: &Value) -> Result<Value, Error> {
        let (mut last_event, mut pause) = (None, 1000);
        loop {
            // A packed stream is read to its end, which comes after the reply.
            if Packing::of(response.headers()).is_some() {
                response = http::Response::new(net::body(response, MAX_MESSAGE).await?).into();
            }
            let mut reader = sse::Reader::default();
            while let Ok(Some(chunk)) = response.chunk().await {
                for event in reader.push(&chunk).map_err(anyhow::Error::new)? {
                    match Incoming::read(event.data.as_bytes(), id) {
                        Incoming::Reply(reply) => return reply,
                        Incoming::Asked(answer) => self.notify(&answer).await?,
                        Incoming::Other => {}
                    }
                    last_event = event.id.or(last_event);
                    pause = event.retry.unwrap_or(pause);
                }
            }
            let resume = last_event.as_deref().and_then(|id| id.try_into().ok());
            let resume = resume.context("the server's stream ended before its reply")?;
            let mut headers = HeaderMap::new();
            headers.insert("last-event-id", resume);
            tokio::time::sleep(Duration::from_millis(pause.max(50))).await;
            response = self.send(Method::GET, headers, None).await?;
            if !response.status().is_success() {
                return Err(Error::Status(response.status()));
            }
        }
    }

    async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        message: Option<&Value>,
    ) -> anyhow::Result<Response> {
        let build = |client: &reqwest::Client| {
            let request = client.request(method.clone(), self.url.clone());
            let request = request.headers(self.standing.clone());
            match message {
                Some(message) => request.headers(headers.clone()).json(message),
                None => request.headers(headers.clone()),
            }
        };
        self.sender.send(build).await
    }

    pub(crate) async fn close(self) {
        if self.has_session() {
            let ending = self.send(Method::DELETE, HeaderMap::new(), None);
            let _ = tokio::time::timeout(Duration::from_secs(2), ending).await;
        }
    }
}
