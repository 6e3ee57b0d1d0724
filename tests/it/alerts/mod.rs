//! Alerts: their definitions, wording, timing, sinks and delivery.

mod definitions;
mod delivery;
mod groups;
mod queue;
mod services;
mod sinks;
mod wording;

use serde_json::{Value, json};
use shapewatch::alert::{self, Alert, Message, Route};
use shapewatch::drift::{Change, ChangeKind};
use shapewatch::incident::{Event, EventKind, Severity};
use shapewatch::shape::time::{HOUR, Timestamp};
use shapewatch::yaml::{ConfigErrors, Loader};

use crate::support::{Daemon, Folder, wait_for};

/// 2026-07-20 03:12:07 UTC
const START: Timestamp = Timestamp::from_secs(1_784_517_127);

fn routes(yaml: &str) -> Result<Vec<Route>, ConfigErrors> {
    let folder = Folder::new();
    folder.write("on-call.yaml", yaml);
    let mut loader = Loader::new();
    let routes = alert::load(&mut loader, folder.path());
    loader.finish(routes)
}

/// The route of a definition that has these keys and a name.
fn route(keys: &str) -> Route {
    routes(&format!("{{name: sink, {keys}}}"))
        .unwrap()
        .remove(0)
}

fn removed(path: &str) -> Change {
    Change::new(ChangeKind::Removed, path.parse().unwrap())
}

fn opened(tool: &str) -> Event {
    Event {
        id: blake3::hash(tool.as_bytes()).to_hex()[..16].into(),
        sequence: 1,
        tool: tool.into(),
        env: "production".into(),
        at: START,
        first_seen: START,
        title: "new response variant".into(),
        status: "success".into(),
        changes: vec![removed("$.sku")],
        diff: vec!["-$.sku:string".into()],
        ..Event::default()
    }
}

/// The event that follows `event` in its incident.
fn then(event: &Event, kind: EventKind, severity: Severity) -> Event {
    Event {
        event: kind,
        severity,
        sequence: event.sequence + 1,
        ..event.clone()
    }
}

fn message(alerts: impl IntoIterator<Item = impl Into<Alert>>) -> Message {
    Message {
        alerts: alerts.into_iter().map(Into::into).collect(),
        at: shapewatch::wire::clock::now(),
        dashboard: Some("https://watch.example.com/".into()),
    }
}

/// A baseline, from some hours ago.
pub fn healthy_calls(tool: &str) -> Vec<Value> {
    let at = shapewatch::wire::clock::now() - 3 * HOUR;
    vec![json!({"tool": tool, "at": at, "body": {"sku": "A-104", "quantity": 3}}); 200]
}

pub fn changed_calls(tool: &str) -> Vec<Value> {
    vec![json!({"tool": tool, "body": {"sku": "A-104"}}); 20]
}

/// Takes `$.quantity` out of a tool's responses, and returns the incident.
pub async fn break_tool(daemon: &Daemon, tool: &str) -> Value {
    daemon.send(healthy_calls(tool)).await;
    daemon.send(changed_calls(tool)).await;
    wait_for("an incident", async || {
        let open = daemon.get("/v1/incidents").await;
        open.as_array()?
            .iter()
            .find(|event| event["tool"] == tool)
            .cloned()
    })
    .await
}
