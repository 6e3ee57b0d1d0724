//! What people decided about changes: accepted, so either side may come, or retired.

use serde::{Deserialize, Serialize};

use super::open::Open;
use super::{Monitor, Named};
use crate::drift::history::{Transfer, Variant, Which};
use crate::drift::judge::{Response, Subject};
use crate::drift::symptom::{Nature, Symptom};
use crate::drift::traits::{Structure, Trait};
use crate::drift::{Change, ChangeKind, Ratio};
use crate::shape::time::Timestamp;
use crate::shape::{Path, Type};

/// The responses without an old side after which it has stopped coming.
const ENOUGH_TO_RETIRE: u64 = 50;

/// An accepted change.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub change: Change,
    pub at: Timestamp,
    pub by: String,
    /// Its old side is forbidden.
    pub is_retired: bool,
    pub old_last_seen: Option<Timestamp>,
    pub(super) responses_without_old_side: u64,
    /// The first is the main one.
    pub(super) new_side: Vec<Named>,
    /// What only a response from before the change shows.
    pub(super) old_side: Vec<Named>,
    /// What it closed, for an undo to open again.
    pub(super) closed: Vec<Open>,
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

impl Rule {
    pub(super) fn new(change: Change, by: &str, at: Timestamp) -> Self {
        Self {
            change: Change {
                evidence: None,
                ..change
            },
            at,
            by: by.into(),
            is_retired: false,
            old_last_seen: None,
            responses_without_old_side: 0,
            new_side: Vec::new(),
            old_side: Vec::new(),
            closed: Vec::new(),
        }
    }

    /// For a move, the old and the new field: a response must have one or the other.
    pub(super) fn places(&self) -> Option<(&Named, &Named)> {
        let lost = self.new_side.iter().find(|it| it.symptom.is_loss());
        let came = self
            .new_side
            .iter()
            .find(|it| it.symptom == Symptom::Appeared);
        self.change.to.as_ref().and(lost.zip(came))
    }

    /// The change that the return of the old side would be.
    fn reversed(&self) -> Change {
        let old = self.change.clone();
        match (old.kind, old.to.clone()) {
            _ if self.new_side.is_empty() => old,
            (_, Some(to)) => Change {
                path: to,
                to: Some(old.path.clone()),
                ..old
            },
            (ChangeKind::Added, _) => Change {
                kind: ChangeKind::Removed,
                ..old
            },
            (ChangeKind::Removed, _) => Change {
                kind: ChangeKind::Added,
                ..old
            },
            _ => Change {
                was: old.now.clone(),
                now: old.was.clone(),
                ..old
            },
        }
    }
}

impl Monitor {
    pub(crate) fn rules(&self) -> &[Rule] {
        &self.findings.rules
    }

    /// Closes the open changes that `is_wanted` picks, and allows them from now on.
    pub(crate) fn accept(&mut self, is_wanted: impl Fn(&Change) -> bool, by: &str, now: Timestamp) {
        self.known.first_calls.is_over |= self
            .failing_from_the_start()
            .is_some_and(|it| is_wanted(&it));
        self.findings.open = self.open_with_evidence().collect();
        let first_new = self.findings.rules.len();
        let mut transfers = Vec::new();
        for (main, open) in self.take_open(|_, open| is_wanted(&open.change)) {
            let spell = self.known.spells.remove(&main);
            let new_side = Vec::from_iter([&open.main].into_iter().chain(&open.includes).cloned());
            let transfer = |it: Subject, which| Transfer {
                node: it.node,
                symptom: it.symptom,
                which,
            };
            let subjects = new_side.iter().filter_map(|it| self.subject_of(it));
            transfers.extend(subjects.map(|it| transfer(it, Which::Accepted)));
            if main.symptom.nature() == Nature::Traffic {
                // Failures and silence get no lasting rule: what happens now becomes the baseline.
                transfers
                    .extend(spell.map(|it| transfer(main, Which::Outdated(it.before.others()))));
                self.findings.is_silence_accepted |= main.symptom == Symptom::Silent;
                continue;
            }
            let old_side = self.old_side(main, &open);
            let rules = &mut self.findings.rules;
            let same = (first_new..rules.len()).find(|&it| rules[it].change.is_same(&open.change));
            rules.extend(
                same.is_none()
                    .then(|| Rule::new(open.change.clone(), by, now)),
            );
            let place = same.unwrap_or(rules.len() - 1);
            let rule = &mut rules[place];
            rule.old_last_seen = spell
                .map(|it| it.last_unchanged)
                .filter(|_| !old_side.is_empty());
            rule.new_side.extend(new_side);
            rule.old_side.extend(old_side);
            rule.closed.push(open);
        }
        self.known.history.transfer(&transfers);
        self.index();
        self.summarize();
    }

    /// Takes back the rules that `is_wanted` picks, and opens their changes again.
    pub(crate) fn unaccept(&mut self, is_wanted: impl Fn(&Rule) -> bool, now: Timestamp) {
        let undone = Vec::from_iter(self.findings.rules.extract_if(.., |rule| is_wanted(rule)));
        // The return of a retired side is a change only while its rule stands.
        let old_sides = Vec::from_iter(undone.iter().flat_map(|rule| &rule.old_side));
        let mut transfers = Vec::new();
        for (main, open) in self.take_open(|_, open| old_sides.contains(&&open.main)) {
            self.known.spells.remove(&main);
            // What it kept out of the baseline is usual again.
            let included = open.includes.iter().filter_map(|it| self.subject_of(it));
            transfers.extend(included.chain([main]).map(|it| Transfer {
                node: it.node,
                symptom: it.symptom,
                which: Which::Accepted,
            }));
        }
        for open in undone.iter().flat_map(|rule| &rule.closed) {
            let evidence = open.change.evidence.unwrap_or_default();
            let all = Ratio {
                count: u64::MAX,
                of: u64::MAX,
            };
            let which = Which::Changed(if evidence.before.count == 0 {
                all
            } else {
                evidence.since
            });
            for named in [&open.main].into_iter().chain(&open.includes) {
                let node = self
                    .known
                    .history
                    .intern(&named.path, now)
                    .filter(|_| open.change.breaking);
                transfers.extend(node.map(|node| Transfer {
                    node,
                    symptom: named.symptom,
                    which,
                }));
            }
            self.findings.open.push(Open {
                opened: now,
                ..open.clone()
            });
        }
        self.known.history.transfer(&transfers);
        self.index();
        self.summarize();
    }

    /// Forbids the old side of every accepted change, or of those that one shape has.
    pub(crate) fn retire(
        &mut self,
        fingerprint: Option<&str>,
        by: &str,
        now: Timestamp,
    ) -> Result<Vec<Change>, RuleError> {
        let shape = fingerprint.map(|it| self.shape_with(it)).transpose()?;
        let tree = &self.known.history.tree;
        let is_in_shape = |old: &Named| {
            shape.as_ref().is_none_or(|(_, shape)| {
                let response = Response {
                    shape,
                    ..Response::default()
                };
                tree.find(&old.path)
                    .and_then(|node| response.shows(tree, node, old.symptom))
                    == Some(true)
            })
        };
        let mut changes = Vec::new();
        for rule in &mut self.findings.rules {
            if !rule.is_retired && rule.old_side.iter().any(is_in_shape) {
                rule.is_retired = true;
                changes.push(rule.change.clone());
            }
        }
        if changes.is_empty() {
            let (prefix, _) = shape.ok_or(RuleError::NothingToRetire)?;
            let change = Change {
                now: Some(format!(
                    "the retired shape {:016x}",
                    u64::from_be_bytes(prefix)
                )),
                ..Change::new(ChangeKind::Replaced, Path::root())
            };
            changes.push(change.clone());
            self.findings.rules.push(Rule {
                is_retired: true,
                old_side: vec![Named {
                    path: Path::root(),
                    symptom: Symptom::Shape(prefix),
                }],
                ..Rule::new(change, by, now)
            });
        }
        self.index();
        Ok(changes)
    }

    /// A whole fingerprint needs no history: its shape may have expired long ago.
    fn shape_with(&self, fingerprint: &str) -> Result<([u8; 8], Vec<Structure>), RuleError> {
        let prefix = fingerprint.to_ascii_lowercase();
        let start = |hash: blake3::Hash| std::array::from_fn(|i| hash.as_bytes()[i]);
        let history = &self.known.history;
        let shapes = history
            .variants()
            .iter()
            .filter(|variant| variant.is_response());
        let shapes = shapes.map(|it| (it.shape(&history.tree).fingerprint(), it));
        let mut matching = shapes.filter(|(hash, _)| hash.to_hex().starts_with(&prefix));
        match (matching.next(), blake3::Hash::from_hex(&prefix)) {
            (Some((hash, _)), _) if matching.any(|(other, _)| other != hash) => {
                Err(RuleError::AmbiguousFingerprint(prefix.clone()))
            }
            (Some((hash, variant)), _) => Ok((start(hash), variant.paths.to_vec())),
            (None, Ok(hash)) => Ok((start(hash), Vec::new())),
            (None, Err(_)) => Err(RuleError::UnknownFingerprint(prefix.clone())),
        }
    }

    /// Empty where both sides are there to stay, as with a field that is now sometimes null.
    fn old_side(&self, Subject { node, symptom, .. }: Subject, open: &Open) -> Vec<Named> {
        let history = &self.known.history;
        let is_respelled = |meaning, spelling| {
            history.all_seen(node).any(|(class, _)| {
                matches!(class, Trait::Word { meaning: same, spelling: other } if same == meaning && other != spelling)
            })
        };
        let earlier = |(class, _)| match (symptom, class) {
            (Symptom::Type(new), Trait::Structure(old)) => {
                let types = old
                    .types
                    .iter()
                    .filter(|&old| old != new && old != Type::Null);
                types.map(Symptom::Type).collect()
            }
            (Symptom::Format(new), Trait::Format(old)) if old != new && old.is_structured() => {
                vec![Symptom::Format(old)]
            }
            (Symptom::Respelled, Trait::Word { meaning, spelling })
                if is_respelled(meaning, spelling)
                    && history.first_spelling(node, meaning) == Some(spelling) =>
            {
                vec![Symptom::Spelling(spelling)]
            }
            _ => Vec::new(),
        };
        let mut symptoms = match symptom {
            _ if matches!(
                open.change.kind,
                ChangeKind::Replaced | ChangeKind::Emptied | ChangeKind::Nulled
            ) =>
            {
                Vec::new()
            }
            Symptom::Missing | Symptom::AllMissing => vec![Symptom::Appeared],
            Symptom::Appeared => vec![Symptom::Missing],
            Symptom::Larger(least) => vec![Symptom::Smaller(least.saturating_sub(2))],
            Symptom::Smaller(most) => vec![Symptom::Larger(most.saturating_add(2))],
            _ => history.baseline(node).flat_map(earlier).collect(),
        };
        symptoms.sort_unstable();
        symptoms.dedup();
        symptoms
            .into_iter()
            .map(|old| self.named(node, old))
            .collect()
    }

    /// Whether the rule's old side has stopped coming, while responses have not.
    pub(super) fn can_be_retired(&self, rule: &Rule) -> bool {
        !rule.is_retired
            && rule.change.breaking
            && !rule.old_side.is_empty()
            && rule.responses_without_old_side >= ENOUGH_TO_RETIRE
            && self
                .known
                .clock
                .since(rule.old_last_seen.unwrap_or(rule.at))
                >= self.settings.window
    }

    pub(super) fn is_retired(&self, variant: &Variant, fingerprint: blake3::Hash) -> bool {
        let response = Response {
            shape: &variant.paths,
            fingerprint: fingerprint.as_bytes().first_chunk().copied(),
            ..Response::default()
        };
        let old_sides = self.rules().iter().flat_map(|rule| &rule.old_side);
        old_sides.filter_map(|old| self.subject_of(old)).any(|it| {
            response.shows(&self.known.history.tree, it.node, it.symptom) == Some(true)
                && self.return_of_retired(it).is_some()
        })
    }

    /// Whether an open change is the return of what was retired.
    pub(crate) fn is_retired_back(&self) -> bool {
        let mut open = self.open.mains.iter();
        open.any(|&main| self.return_of_retired(main).is_some())
    }

    /// The change that it is if the symptom is a retired side's.
    pub(super) fn return_of_retired(&self, subject: Subject) -> Option<Change> {
        let named = self.named(subject.node, subject.symptom);
        let speaks_of_it =
            |rule: &&Rule| rule.old_side.contains(&named) || rule.new_side.contains(&named);
        let newest = self.findings.rules.iter().rev().find(speaks_of_it)?;
        (newest.is_retired && newest.old_side.contains(&named)).then(|| newest.reversed())
    }
}
