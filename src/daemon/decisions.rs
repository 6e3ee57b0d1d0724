//! Carries out and stores what a person decides about a change.

use super::{Daemon, DaemonError};
use crate::drift::{Change, ToolKey};
use crate::incident::{Decided, DecisionError, Engine, Event};
use crate::shape::time::Timestamp;

const LONGEST_NAME: usize = 200;

/// The name to record for a request's `by`.
pub(crate) fn decider(by: Option<String>) -> Result<String, DaemonError> {
    let by = by.filter(|by| !by.is_empty()).unwrap_or("someone".into());
    if by.len() > LONGEST_NAME || by.contains(char::is_control) {
        let problem = format!("`by` must be one line of at most {LONGEST_NAME} bytes");
        return Err(DaemonError::invalid(problem));
    }
    Ok(by)
}

impl Daemon {
    /// Returns the changes that the decision covers, and the tool's incident if one is still open.
    pub(crate) async fn decide(
        &self,
        key: &ToolKey,
        by: Option<String>,
        decision: impl Fn(&mut Engine, &ToolKey, &str, Timestamp) -> Result<Decided, DecisionError>
        + Send
        + 'static,
    ) -> Result<(Vec<Change>, Option<Event>), DaemonError> {
        let (key, by) = (key.clone(), decider(by)?);
        let decided = self.change(move |engine, now| {
            let decided = decision(engine, &key, &by, now).map_err(DaemonError::conflict)?;
            Ok((
                (decided.changes, engine.incident(&key, now)),
                decided.events,
            ))
        });
        Ok(decided.await?)
    }
}
