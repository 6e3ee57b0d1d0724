//! What people decided about changes: accepted, so either side may come, or retired.

use serde::{Deserialize, Serialize};

use super::Monitor;
use crate::drift::judge::{Finding, Gauge, Sign, Symptom, Told};
use crate::drift::tally::{Mark, Position, Variant};
use crate::drift::{Change, ChangeKind};
use crate::shape::time::Timestamp;
use crate::shape::{Path, Type};

/// An accepted change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub change: Change,
    pub at: Timestamp,
    pub by: String,
    /// From here on its old side is forbidden.
    pub retired: Option<Position>,
    pub(super) new_side: Vec<Symptom>,
    /// What only a response from before the change shows.
    pub(super) old_side: Vec<Symptom>,
    /// What it closed, for an undo to open again.
    findings: Vec<Finding>,
}

#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error(
        "no accepted change has an old side to retire (a field that is now null or empty at times has none): \
         run `accept` first, or give the old shape's fingerprint"
    )]
    NothingToRetire,
    #[error(
        "no shape of this tool has a fingerprint that starts with {0:?}: `shape --json FILE` prints one"
    )]
    UnknownFingerprint(String),
    #[error("several shapes have a fingerprint that starts with {0:?}: give more of it")]
    AmbiguousFingerprint(String),
}

impl Monitor {
    pub fn rules(&self) -> &[Rule] {
        &self.memory.rules
    }

    /// Closes the open changes that `is_wanted` picks, and allows them from now on.
    pub fn accept(&mut self, is_wanted: impl Fn(&Change) -> bool, by: &str, now: Timestamp) {
        let after_all = self.position_after_all(now);
        let accepted: Vec<_> = self
            .memory
            .told
            .iter()
            .filter(|told| is_wanted(&told.change))
            .cloned()
            .collect();
        for told in accepted {
            let findings: Vec<_> = self
                .memory
                .findings
                .extract_if(.., |finding| told.symptoms.contains(&finding.symptom))
                .collect();
            if told
                .symptoms
                .iter()
                .any(|symptom| symptom.sign.is_about_traffic())
            {
                // Failures and silence get no lasting rule: what happened so far becomes baseline.
                self.memory.floors.extend(
                    told.symptoms
                        .into_iter()
                        .map(|symptom| (symptom, after_all)),
                );
                continue;
            }
            let start = findings
                .iter()
                .map(|finding| finding.start)
                .min()
                .unwrap_or(after_all);
            let old_side = self.old_side(&told, start, now);
            let change = Change {
                evidence: None,
                ..told.change
            };
            self.memory.rules.push(Rule {
                change,
                at: now,
                by: by.into(),
                retired: None,
                new_side: told.symptoms,
                old_side,
                findings,
            });
        }
        if !self
            .memory
            .findings
            .iter()
            .any(|finding| finding.change.breaking)
        {
            self.memory.open = None;
        }
        self.retell(now);
    }

    /// Takes back the rules that `is_wanted` picks, and opens their changes again.
    pub fn unaccept(&mut self, is_wanted: impl Fn(&Rule) -> bool, now: Timestamp) {
        let undone: Vec<_> = self
            .memory
            .rules
            .extract_if(.., |rule| is_wanted(rule))
            .collect();
        self.open_findings(undone.into_iter().flat_map(|rule| rule.findings).collect());
        self.retell(now);
    }

    /// Forbids the old side of every accepted change, or of those that one shape has.
    pub fn retire(
        &mut self,
        fingerprint: Option<&str>,
        by: &str,
        now: Timestamp,
    ) -> Result<Vec<Change>, RuleError> {
        let retired = Some(self.position_after_all(now));
        let shape = fingerprint
            .map(|fingerprint| self.shape_with(fingerprint))
            .transpose()?;
        let history = &self.history;
        let has_old_side = |rule: &Rule| {
            let shows = |gauge: Gauge| {
                shape
                    .as_ref()
                    .is_none_or(|variant| gauge.shows(&variant.features))
            };
            rule.old_side
                .iter()
                .any(|old| Gauge::of(history, old).map_or(shape.is_none(), shows))
        };
        let mut changes = Vec::new();
        for rule in self
            .memory
            .rules
            .iter_mut()
            .filter(|rule| rule.retired.is_none() && has_old_side(rule))
        {
            rule.retired = retired;
            changes.push(rule.change.clone());
        }
        if changes.is_empty() {
            let Some(Mark::Shape(prefix)) =
                shape.map(|variant| Variant::mark_for(&variant.fingerprint))
            else {
                return Err(RuleError::NothingToRetire);
            };
            let change = Change {
                now: Some(format!(
                    "the retired shape {:016x}",
                    u64::from_be_bytes(prefix)
                )),
                ..Change::new(ChangeKind::Replaced, Path::root())
            };
            let old_side = vec![Symptom {
                path: Path::root(),
                sign: Sign::Shape(prefix),
            }];
            changes.push(change.clone());
            self.memory.rules.push(Rule {
                change,
                at: now,
                by: by.into(),
                retired,
                new_side: Vec::new(),
                old_side,
                findings: Vec::new(),
            });
        }
        Ok(changes)
    }

    /// A whole fingerprint needs no history: its shape may have expired long ago.
    fn shape_with(&self, fingerprint: &str) -> Result<Variant, RuleError> {
        let prefix = fingerprint.to_ascii_lowercase();
        let mut matching = self
            .history
            .variants
            .iter()
            .filter(|variant| variant.hex().starts_with(&prefix));
        match (
            matching.next(),
            matching.next(),
            blake3::Hash::from_hex(&prefix),
        ) {
            (Some(variant), None, _) => Ok(variant.clone()),
            (Some(_), Some(_), _) => Err(RuleError::AmbiguousFingerprint(prefix)),
            (None, _, Ok(hash)) => Ok(Variant {
                fingerprint: *hash.as_bytes(),
                features: Default::default(),
            }),
            (None, _, Err(_)) => Err(RuleError::UnknownFingerprint(prefix)),
        }
    }

    /// Empty where both sides are there to stay, as with a field that is now sometimes null.
    fn old_side(&self, told: &Told, start: Position, now: Timestamp) -> Vec<Symptom> {
        let main = &told.symptoms[0];
        let Some(gauge) = Gauge::of(&self.history, main) else {
            return Vec::new();
        };
        let split = self.period(now).split(start);
        let earlier = self
            .history
            .marks(&split.before, gauge.node)
            .map(|(mark, _)| mark);
        let is_respelled = |meaning, spelling| {
            let mut since = self.history.marks(&split.since, gauge.node);
            since.any(|(mark, _)| matches!(mark, Mark::Word { meaning: same, spelling: other } if same == meaning && other != spelling))
        };
        let signs: Vec<_> = match main.sign {
            _ if matches!(
                told.change.kind,
                ChangeKind::Replaced | ChangeKind::Emptied | ChangeKind::Nulled
            ) =>
            {
                Vec::new()
            }
            Sign::Missing => vec![Sign::Appeared],
            Sign::Appeared => vec![Sign::Missing],
            Sign::Above(least) => vec![Sign::Below(least.saturating_sub(2))],
            Sign::Below(most) => vec![Sign::Above(most.saturating_add(2))],
            new => earlier
                .filter_map(|mark| match (new, mark) {
                    (Sign::Type(new), Mark::Type(old)) if old != new && old != Type::Null => {
                        Some(Sign::Type(old))
                    }
                    (Sign::Format(new), Mark::Format(old)) if old != new && old.is_structured() => {
                        Some(Sign::Format(old))
                    }
                    (Sign::Respelled, Mark::Word { meaning, spelling })
                        if is_respelled(meaning, spelling) =>
                    {
                        Some(Sign::Spelling(spelling))
                    }
                    _ => None,
                })
                .collect(),
        };
        signs
            .into_iter()
            .map(|sign| Symptom {
                path: main.path.clone(),
                sign,
            })
            .collect()
    }

    /// When a response last had the rule's old side.
    pub fn old_last_seen(&self, rule: &Rule) -> Option<Timestamp> {
        let gauges: Vec<_> = rule
            .old_side
            .iter()
            .filter_map(|old| Gauge::of(&self.history, old))
            .collect();
        self.history
            .spans
            .iter()
            .filter(|&span| gauges.iter().any(|gauge| gauge.shows(span)))
            .map(|span| span.last)
            .max()
    }

    /// Whether the rule's old side has stopped coming, while responses have not.
    pub fn can_be_retired(&self, rule: &Rule) -> bool {
        let last_seen = self.old_last_seen(rule).unwrap_or(rule.at);
        let later = || {
            self.history
                .spans
                .iter()
                .filter(|span| span.start.at > last_seen)
        };
        let responses: u64 = later().map(|span| self.history.responses(span)).sum();
        let lasted = later()
            .map(|span| span.last.since(last_seen))
            .max()
            .unwrap_or_default();
        rule.retired.is_none()
            && rule.change.breaking
            && !rule.old_side.is_empty()
            && responses >= 50
            && lasted >= self.settings.window
    }

    /// The symptoms of the warning that was accepted or ended last.
    pub(super) fn last_ended(&self) -> Vec<Symptom> {
        let episode = self.memory.episodes.last();
        let newest = self
            .memory
            .rules
            .last()
            .filter(|rule| episode.is_none_or(|episode| episode.time.end.at < rule.at));
        match newest {
            Some(newest) => self
                .memory
                .rules
                .iter()
                .filter(|rule| rule.at == newest.at)
                .filter_map(|rule| rule.new_side.first())
                .cloned()
                .collect(),
            None => episode
                .map(|episode| episode.symptoms.clone())
                .unwrap_or_default(),
        }
    }
}
