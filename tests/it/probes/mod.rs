//! Probes: schedules, assertions, credentials, MCP, the commands, and life in the daemon.

mod assertions;
mod auth;
mod commands;
mod daemon;
mod declarations;
mod mcp;
mod schedule;
mod scheduler;
mod sdks;

use std::sync::Arc;

use serde_json::Value;
use shapewatch::probe::{self, Effort, Probe, ProbeRun};
use shapewatch::yaml::{ConfigErrors, Loader};

use crate::support::{Folder, Receiver};

/// The probes in `yaml`, where `${URL}` is `url` and `${SECRET}` is a word never to be shown.
fn try_load(yaml: &str, url: &str) -> Result<Vec<Arc<Probe>>, ConfigErrors> {
    let folder = Folder::new();
    folder.write("probe.yaml", yaml);
    let mut loader = Loader::new()
        .with_variable("URL", url)
        .with_variable("SECRET", SECRET);
    let probes = probe::load(&mut loader, folder.path(), "production");
    loader.finish(probes)
}

const SECRET: &str = "hunter2";

/// One probe of the tool `t`, whose other keys are in `yaml`.
fn load(yaml: &str, url: &str) -> Arc<Probe> {
    let loaded = try_load(&format!("name: p\ntool: t\n{yaml}"), url);
    loaded.unwrap_or_else(|errors| panic!("{errors}")).remove(0)
}

async fn run(probe: &Probe) -> ProbeRun {
    probe.run(Effort::Usual, None).await
}

async fn api(response: Value) -> Receiver {
    let api = Receiver::start().await;
    api.answer(move |_| axum::Json(response.clone()));
    api
}
