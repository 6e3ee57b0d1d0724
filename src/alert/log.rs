//! Every alert goes to the log, so the daemon is useful with no sink.

use super::Wording;
use crate::incident::{Event, Severity};

/// One line, at the level of its severity. Routing and silences do not apply.
pub(crate) fn log(event: &Event) {
    let wording = Wording::of(event);
    let text = format!("{} {}", wording.subject, wording.body().join("; "));
    let (incident, event) = (&event.id, event.event);
    match wording.severity {
        None | Some(Severity::Info) => tracing::info!(incident, %event, "{text}"),
        Some(Severity::Warning) => tracing::warn!(incident, %event, "{text}"),
        Some(Severity::Critical) => tracing::error!(incident, %event, "{text}"),
    }
}
