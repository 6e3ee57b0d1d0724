//! People accept a change, take that back, or retire its old side.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::lifecycle::Cause;
use super::tool::Tool;
use super::view::acceptance_id;
use super::{Decision, Engine, Event};
use crate::drift::{Change, RuleError, ToolKey};
use crate::shape::Path;
use crate::shape::time::Timestamp;

const MAX_DECISIONS: usize = 100;
const CHANGES_NAMED: usize = 5;

/// What a person points at.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Pick {
    /// Whatever is at this path when the decision arrives.
    Path(Path),
    /// Exactly the open change, or the acceptance, that a page showed.
    Id(String),
}

impl FromStr for Pick {
    type Err = <Path as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hash = text.strip_prefix("change-").and_then(|it| it.get(..12));
        match hash.is_some_and(|it| it.bytes().all(|digit| digit.is_ascii_hexdigit())) {
            true => Ok(Self::Id(text.into())),
            false => text.parse().map(Self::Path),
        }
    }
}

impl TryFrom<String> for Pick {
    type Error = <Self as FromStr>::Err;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Pick> for String {
    fn from(pick: Pick) -> Self {
        match pick {
            Pick::Path(path) => path.to_string(),
            Pick::Id(id) => id,
        }
    }
}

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
    #[error("that change has ended, or someone has already decided about it: look at it again")]
    Overtaken,
    #[error(transparent)]
    Rule(#[from] RuleError),
}

impl Engine {
    /// Allows the open changes that `only` picks, or all if it is empty.
    pub fn accept(
        &mut self,
        key: &ToolKey,
        only: &[Pick],
        by: &str,
        now: Timestamp,
        dry_run: bool,
    ) -> Result<Decided, DecisionError> {
        self.decide(key, by, now, (!dry_run).then_some("accepted"), |tool| {
            let nothing = match tool.record.incident {
                Some(_) => DecisionError::OnlyProbes,
                None => DecisionError::NothingOpen,
            };
            let open = tool.changes().into_iter().map(|it| (it.id(), it));
            let picked = chosen(open.collect(), only)?.ok_or_else(|| nothing(key.clone()))?;
            let changes = Vec::from_iter(picked.into_iter().map(|(_, change)| change));
            if !dry_run {
                let declared = tool
                    .record
                    .probes
                    .changes()
                    .into_iter()
                    .filter(|change| changes.contains(change));
                tool.record.probes.allow(declared, by, now);
                tool.monitor.accept(
                    |change| changes.iter().any(|it| it.is_same(change)),
                    by,
                    now,
                );
            }
            Ok(changes)
        })
    }

    /// Takes back the accepted changes that `only` picks, or those accepted last.
    pub fn unaccept(
        &mut self,
        key: &ToolKey,
        only: &[Pick],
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
                .map(|rule| (rule.id(), rule.change))
                .collect();
            let picked = chosen(candidates, only)?
                .ok_or_else(|| DecisionError::NothingAccepted(key.clone()))?;
            let (ids, changes): (Vec<_>, _) = picked.into_iter().unzip();
            if !dry_run {
                let is_picked = |change: &Change, at| ids.contains(&acceptance_id(change, at));
                (tool.record.probes.allowed).retain(|rule| !is_picked(&rule.change, rule.at));
                (tool.monitor).unaccept(|rule| is_picked(&rule.change, rule.at), now);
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
        let mut events =
            Vec::from_iter(tool.settle(Cause::Accepted { by }, &self.settings.secret, now));
        self.group(&mut events);
        Ok(Decided { changes, events })
    }
}

/// A change, after the id that picks it.
type Named = (String, Change);

/// The changes that `only` picks, or all if it is empty. `None` if there are none.
fn chosen(mut changes: Vec<Named>, only: &[Pick]) -> Result<Option<Vec<Named>>, DecisionError> {
    let picks = |pick: &Pick, (id, change): &Named| match pick {
        Pick::Path(path) => change.path == *path || change.to.as_ref() == Some(path),
        Pick::Id(wanted) => wanted == id,
    };
    match only
        .iter()
        .find(|pick| !changes.iter().any(|it| picks(pick, it)))
    {
        Some(Pick::Id(_)) => Err(DecisionError::Overtaken),
        _ if changes.is_empty() => Ok(None),
        Some(Pick::Path(path)) => Err(DecisionError::UnknownPath {
            path: path.clone(),
            known: Vec::from_iter(changes.iter().map(|(_, it)| it.path.to_string())).join(", "),
        }),
        None => {
            changes.retain(|it| only.is_empty() || only.iter().any(|pick| picks(pick, it)));
            Ok(Some(changes))
        }
    }
}
