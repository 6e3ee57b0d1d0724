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

/// A tool, the changes that a decision covers, and its incident if one is still open.
type Outcome = (ToolKey, Vec<Change>, Option<Event>);

impl Daemon {
    /// Decides about several tools in one transaction. Those to which the decision does not apply
    /// are left out, and it is an error if that leaves none.
    pub(crate) async fn decide(
        &self,
        keys: Vec<ToolKey>,
        by: Option<String>,
        decision: impl Fn(&mut Engine, &ToolKey, &str, Timestamp) -> Result<Decided, DecisionError>
        + Send
        + 'static,
    ) -> Result<Vec<Outcome>, DaemonError> {
        let by = decider(by)?;
        let decided = self.change(move |engine, now| {
            let (mut outcomes, mut events, mut refusal) = (Vec::new(), Vec::new(), None);
            for key in &keys {
                match decision(engine, key, &by, now) {
                    Ok(decided) => {
                        outcomes.push((key.clone(), decided.changes, engine.incident(key, now)));
                        events.extend(decided.events);
                    }
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
            match refusal.filter(|_| outcomes.is_empty()) {
                Some(error) => Err(DaemonError::conflict(error).into()),
                None => Ok((outcomes, events)),
            }
        });
        Ok(decided.await?)
    }
}
