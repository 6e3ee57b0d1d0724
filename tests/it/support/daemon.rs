//! A real daemon on a free port.

use nix::sys::signal::Signal;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::{Folder, Process, client, wait_for};

pub struct Daemon {
    /// `http://127.0.0.1:PORT`
    pub url: String,
    pub process: Process,
    client: reqwest::Client,
}

impl Folder {
    /// Runs `serve` with `args`, and waits until it listens. Its data stays in the folder.
    pub async fn serve(&self, args: &[&str]) -> Daemon {
        Daemon::of(self.spawn(&[&["serve", "--listen", "127.0.0.1:0"], args].concat())).await
    }

    /// The same for a daemon that cannot start monitoring.
    pub async fn serve_in_vain(&self, args: &[&str]) -> Daemon {
        let mut process = self.spawn(&[&["serve", "--listen", "127.0.0.1:0"], args].concat());
        Daemon {
            url: format!("http://{}", process.logged("; status at ").await),
            process,
            client: client(),
        }
    }
}

impl Daemon {
    pub async fn of(mut process: Process) -> Self {
        Self {
            url: process.logged("API and dashboard at ").await,
            process,
            client: client(),
        }
    }

    /// Where its first proxy listens.
    pub async fn proxy_url(&mut self) -> String {
        let rest = self.process.logged("proxy at ").await;
        rest.split(' ').next().unwrap().into()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    /// The body of a GET that must succeed.
    pub async fn text(&self, path: &str) -> String {
        succeed(self.request(Method::GET, path)).await
    }

    pub async fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path).await).unwrap()
    }

    /// The reply to a POST that must succeed.
    pub async fn post(&self, path: &str, body: &Value) -> Value {
        let reply = succeed(self.request(Method::POST, path).json(body)).await;
        serde_json::from_str(&reply).unwrap()
    }

    /// Sends observations, which must all be accepted.
    pub async fn send(&self, calls: impl IntoIterator<Item = Value>) {
        let reply = self.post("/v1/calls", &calls.into_iter().collect()).await;
        assert_eq!(reply["rejected"], serde_json::json!([]));
    }

    /// Waits for an open incident of this severity.
    pub async fn incident(&self, severity: &str) -> Value {
        wait_for(&format!("an incident of severity {severity}"), async || {
            let open = self.get("/v1/incidents").await;
            let mut open = open.as_array().unwrap().iter();
            open.find(|event| event["severity"] == severity).cloned()
        })
        .await
    }

    /// Ends it with SIGKILL.
    pub async fn kill(mut self) {
        self.process.stop(Signal::SIGKILL).await;
    }

    /// Ends it with SIGTERM, and returns its log.
    pub async fn stop(mut self) -> String {
        assert_eq!(self.process.stop(Signal::SIGTERM).await, Some(0));
        self.process.log()
    }
}

async fn succeed(request: RequestBuilder) -> String {
    let response = request.send().await.unwrap();
    let (status, url) = (response.status(), response.url().clone());
    let body = response.text().await.unwrap();
    assert!(status.is_success(), "{url} answered {status}: {body}");
    body
}
