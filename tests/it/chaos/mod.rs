//! `shapewatch chaos`, through the real binary.

mod experiments;
mod files;
mod outcomes;
mod runs;
mod scoring;
mod targets;

use axum::Json;
use serde_json::{Value, json};

use crate::support::{Folder, Process, Receiver, client};

fn item() -> Value {
    json!({"sku": "A-104", "available": true, "quantity": 7, "updated_at": "2026-07-20T03:12:07Z"})
}

async fn inventory() -> Receiver {
    let api = Receiver::start().await;
    api.answer(|_| Json(item()));
    api
}

/// One scenario for each fault, which takes the calls that its `match` names.
fn scenarios(target: &str, faults: &[(&str, &str)]) -> String {
    let line = |(place, (rule, fault)): (usize, &(&str, &str))| {
        format!(
            "- {{name: s{place}, summary: x, target: {target}, match: {{{rule}}}, fault: {fault}}}\n"
        )
    };
    format!(
        "scenarios:\n{}",
        faults.iter().enumerate().map(line).collect::<String>()
    )
}

/// A running `chaos serve`.
struct Served {
    url: String,
    process: Process,
    folder: Folder,
}

impl Served {
    async fn start(application: &str, scenarios: &str) -> Self {
        Self::start_in(Folder::new(), application, scenarios).await
    }

    async fn start_in(folder: Folder, application: &str, scenarios: &str) -> Self {
        folder.write(".agentbreak/application.yaml", application);
        folder.write(".agentbreak/scenarios.yaml", scenarios);
        let mut process = folder.spawn(&[
            "chaos",
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--seed",
            "7",
            "-l",
            "first",
        ]);
        let url = process.logged("chaos proxy at ").await;
        Self {
            url,
            process,
            folder,
        }
    }

    fn request(&self, path: &str, body: &Value) -> reqwest::RequestBuilder {
        client().post(format!("{}{path}", self.url)).json(body)
    }

    async fn post(&self, path: &str, body: &Value) -> reqwest::Response {
        self.request(path, body).send().await.unwrap()
    }

    async fn reply(&self, path: &str, body: &Value) -> Value {
        self.post(path, body).await.json().await.unwrap()
    }

    async fn get(&self, route: &str) -> Value {
        let response = client()
            .get(format!("{}/_agentbreak/{route}", self.url))
            .send()
            .await;
        response.unwrap().json().await.unwrap()
    }

    /// The status of one chat request.
    async fn chat(&self, task: usize) -> u16 {
        let body =
            json!({"model": "m", "messages": [{"role": "user", "content": task.to_string()}]});
        self.post("/v1/chat/completions", &body)
            .await
            .status()
            .as_u16()
    }
}

/// Asserts that `found` has each member of `wanted`.
#[track_caller]
fn has(found: &Value, wanted: Value) {
    for (name, value) in wanted.as_object().unwrap() {
        assert_eq!(&found[name], value, "`{name}` in {found:#}");
    }
}
