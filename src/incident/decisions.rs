//! People accept a change, take that back, or retire its old side.

use super::lifecycle::Cause;
use super::tool::Tool;
use super::{Decision, Engine, Event};
use crate::drift::{Change, RuleError, ToolKey};
use crate::shape::Path;
use crate::shape::time::Timestamp;

const MAX_DECISIONS: usize = 100;
const CHANGES_NAMED: usize = 5;

#[derive(Debug)]
pub struct Decided {
    /// The changes that the decision covers.
    pub changes: Vec<Change>,
    pub events: Vec<Event>,
}

#[derive(Debug, thiserror::Error)]
pub enum DecisionError {
    #[error("nothing is known of {0}")]
    UnknownTool(ToolKey),
    #[error("{0} has no open change to accept")]
    NothingOpen(ToolKey),
    #[error(
        "{0} has no changed responses to accept, only a failing probe: fix the tool, or the probe's expectation"
    )]
    OnlyProbes(ToolKey),
    #[error("{0} has no accepted change to take back")]
    NothingAccepted(ToolKey),
    #[error("there is no such change at {path}; these paths have one: {known}")]
    UnknownPath { path: Path, known: String },
    #[error(transparent)]
    Rule(#[from] RuleError),
}

impl Engine {
    /// Allows the open changes at the paths in `only`, or all if it is empty.
    pub fn accept(
        &mut self,
        key: &ToolKey,
        only: &[Path],
        by: &str,
        now: Timestamp,
        dry_run: bool,
    ) -> Result<Decided, DecisionError> {
        self.decide(key, by, now, (!dry_run).then_some("accepted"), |tool| {
            let nothing = match tool.record.incident {
                Some(_) => DecisionError::OnlyProbes,
                None => DecisionError::NothingOpen,
            };
            let changes = chosen(tool.changes(), only)?.ok_or_else(|| nothing(key.clone()))?;
            if !dry_run {
                let declared = tool
                    .record
                    .probes
                    .changes()
                    .into_iter()
                    .filter(|change| changes.contains(change));
                tool.record.probes.allow(declared, by, now);
                tool.monitor
                    .accept(|change| changes.contains(change), by, now);
            }
            Ok(changes)
        })
    }

    /// Takes back the accepted changes at the paths in `only`, or those accepted last.
    pub fn unaccept(
        &mut self,
        key: &ToolKey,
        only: &[Path],
        by: &str,
        now: Timestamp,
        dry_run: bool,
    ) -> Result<Decided, DecisionError> {
        self.decide(key, by, now, (!dry_run).then_some("took back"), |tool| {
            let accepted = tool.accepted();
            let from = accepted
                .iter()
                .map(|rule| rule.at)
                .max()
                .filter(|_| only.is_empty())
                .unwrap_or_default();
            let candidates = accepted
                .into_iter()
                .filter(|rule| rule.at >= from)
                .map(|rule| rule.change)
                .collect();
            let changes = chosen(candidates, only)?
                .ok_or_else(|| DecisionError::NothingAccepted(key.clone()))?;
            if !dry_run {
                tool.record
                    .probes
                    .allowed
                    .retain(|rule| rule.at < from || !changes.contains(&rule.change));
                tool.monitor.unaccept(
                    |rule| rule.at >= from && changes.contains(&rule.change),
                    now,
                );
            }
            Ok(changes)
        })
    }

    /// Forbids the old side of every accepted change, or of those that one shape has.
    pub fn retire(
        &mut self,
        key: &ToolKey,
        fingerprint: Option<&str>,
        by: &str,
        now: Timestamp,
    ) -> Result<Decided, DecisionError> {
        self.decide(key, by, now, Some("retired the old side of"), |tool| {
            let mut changes = Vec::new();
            for rule in tool
                .record
                .probes
                .allowed
                .iter_mut()
                .filter(|rule| fingerprint.is_none() && rule.change.breaking && !rule.retired)
            {
                rule.retired = true;
                changes.push(rule.change.clone());
            }
            match tool.monitor.retire(fingerprint, by, now) {
                Err(error) if changes.is_empty() => Err(error.into()),
                retired => Ok([retired.unwrap_or_default(), changes].concat()),
            }
        })
    }

    /// Without a `verb` nothing was done, so nothing is recorded.
    fn decide(
        &mut self,
        key: &ToolKey,
        by: &str,
        now: Timestamp,
        verb: Option<&str>,
        decision: impl FnOnce(&mut Tool) -> Result<Vec<Change>, DecisionError>,
    ) -> Result<Decided, DecisionError> {
        let tool = self
            .tools
            .get_mut(key)
            .ok_or_else(|| DecisionError::UnknownTool(key.clone()))?;
        let changes = decision(tool)?;
        let Some(verb) = verb else {
            return Ok(Decided {
                changes,
                events: Vec::new(),
            });
        };
        tool.unsaved.history = true;
        let mut named: Vec<_> = changes
            .iter()
            .take(CHANGES_NAMED)
            .map(Change::to_string)
            .collect();
        named.extend(
            (changes.len() > CHANGES_NAMED)
                .then(|| format!("and {} more", changes.len() - CHANGES_NAMED)),
        );
        let decisions = &mut tool.record.decisions;
        decisions.push(Decision {
            at: now,
            by: by.into(),
            what: format!("{verb}: {}", named.join("; ")),
        });
        decisions.drain(..decisions.len().saturating_sub(MAX_DECISIONS));
        let events =
            Vec::from_iter(tool.settle(Cause::Accepted { by }, &self.settings.secret, now));
        Ok(Decided { changes, events })
    }
}

/// The changes whose old or new path is in `only`, or all if it is empty. `None` if there are none.
fn chosen(mut changes: Vec<Change>, only: &[Path]) -> Result<Option<Vec<Change>>, DecisionError> {
    let is_at =
        |change: &Change, path: &Path| change.path == *path || change.to.as_ref() == Some(path);
    if changes.is_empty() {
        return Ok(None);
    }
    if let Some(path) = only
        .iter()
        .find(|path| !changes.iter().any(|change| is_at(change, path)))
    {
        let known = Vec::from_iter(changes.iter().map(|change| change.path.to_string())).join(", ");
        return Err(DecisionError::UnknownPath {
            path: path.clone(),
            known,
        });
    }
    changes.retain(|change| only.is_empty() || only.iter().any(|path| is_at(change, path)));
    Ok(Some(changes))
}
