//! Alerts: their definitions, wording, timing, sinks and delivery.

mod definitions;
mod queue;
mod sinks;
mod wording;

use shapewatch::alert::{self, Alert, Message, Route};
use shapewatch::config::{ConfigErrors, Loader};
use shapewatch::drift::{Change, ChangeKind};
use shapewatch::incident::{Event, EventKind, Severity};
use shapewatch::time::Timestamp;

use crate::support::Folder;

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
        at: shapewatch::clock::now(),
        dashboard: Some("https://watch.example.com/".into()),
    }
}
