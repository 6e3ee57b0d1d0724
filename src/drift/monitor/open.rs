//! The open changes: how one opens, what it keeps out of the baseline, and how it ends.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::overrides::Override;
use super::{Known, Monitor, Named, Turn};
use crate::drift::history::{Aside, Transfer, Which};
use crate::drift::judge::{Level, Reason, Response, Spell, Start, Subject};
use crate::drift::symptom::{Nature, Symptom};
use crate::drift::thresholds::{ADOPT_AFTER, EXCEPTIONS, NORMAL, STRAY};
use crate::drift::traits::Trait;
use crate::drift::{Change, ChangeKind, Ratio};
use crate::shape::time::Timestamp;
use crate::shape::{NodeId, Paths, ROOT};

/// Past this many open changes no info is added, and past twice as many nothing is.
const MAX_OPEN: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Open {
    pub change: Change,
    /// The symptom whose spell decides how long it lasts.
    pub main: Named,
    #[serde(default)]
    pub request: u32,
    /// Other symptoms that it accounts for.
    pub includes: Vec<Named>,
    pub began: Timestamp,
    pub opened: Timestamp,
}

/// Why the last open change went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Closed {
    /// Its path turned out to be a key of a map.
    Folded,
    Adopted,
    Stopped,
    Learned,
}

/// The open changes by node.
#[derive(Default)]
pub(crate) struct Index {
    /// The main symptom of each, in the order of `Findings::open`.
    pub mains: Vec<Subject>,
    /// Those of them that paged or would have, and so are kept out of the baseline.
    grave: BTreeSet<Subject>,
    /// The main symptom that accounts for each other one.
    included: BTreeMap<(NodeId, Symptom), Subject>,
    next_adoption: Option<Timestamp>,
    /// What the changes that one response opened take out of the baseline.
    transfers: Vec<Transfer>,
}

impl Index {
    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.included.keys().map(|&(node, _)| node)
    }

    /// The main symptoms that a response shows, in order.
    #[inline]
    pub(crate) fn shown_by(&self, tree: &Paths, response: &Response) -> Vec<Subject> {
        let is_shown = |it: &Subject| {
            response.shows(tree, it.node, it.symptom) == Some(true)
                && [0, response.request].contains(&it.request)
        };
        let mut shown = Vec::from_iter(self.mains.iter().copied().filter(is_shown));
        shown.sort_unstable();
        shown
    }

    /// Whether a trait is a side effect of a grave change to its path's values, as whole numbers
    /// are of dollars that became cents. It must not be learned.
    #[inline]
    pub(crate) fn has_changed_values(&self, node: NodeId, class: Trait, shown: &[Subject]) -> bool {
        let here = shown[shown.partition_point(|it| it.node < node)..].iter();
        here.take_while(|it| it.node == node).any(|it| {
            (it.symptom.nature() == Nature::Values || matches!(it.symptom, Symptom::Stuck(_)))
                && !it.symptom.is_label()
                && it.symptom.shown_by(class).is_none()
                && self.grave.contains(it)
        })
    }

    /// Whether one of the `shown` changes accounts for the symptom. A grave one also accounts for
    /// whatever happens to the values at its path, and for the response's sameness.
    #[inline]
    pub(crate) fn explains(&self, subject: Subject, shown: &[Subject]) -> bool {
        if shown.is_empty() || shown.binary_search(&subject).is_ok() {
            return false;
        }
        let is_of_whole = subject.node == ROOT && subject.symptom.nature() == Nature::Sameness;
        let is_effect = subject.symptom.needs_sample() || subject.request != 0;
        let is_cause = |it: &Subject| {
            !(it.symptom.is_label() && subject.symptom.is_label())
                && (is_of_whole || it.node == subject.node && it.request == 0)
                && self.grave.contains(it)
        };
        let main = self.included.get(&(subject.node, subject.symptom.family()));
        // What excuses a change does not excuse one answer to everything.
        let main =
            main.filter(|it| subject.symptom != Symptom::OneAnswer || self.grave.contains(it));
        main.is_some_and(|main| shown.binary_search(main).is_ok())
            || is_effect && shown.iter().any(is_cause)
    }
}

impl Open {
    fn order(&self) -> impl Ord + use<> {
        (
            !self.change.breaking,
            self.change.kind,
            self.change.path.clone(),
        )
    }
}

fn is_grave(spell: &Spell) -> bool {
    spell.level == Level::Warning || matches!(spell.reason, Reason::Habit(_))
}

/// Setting aside only the responses that show a common symptom would make it look rare.
fn is_common(spell: &Spell) -> bool {
    spell.before.rate() > STRAY
}

impl Monitor {
    /// The open changes, the gravest first.
    pub(crate) fn changes(&self) -> Vec<Change> {
        let mut changes = Vec::from_iter(self.failing_from_the_start());
        for open in self.open_with_evidence() {
            let mut alike = changes
                .iter()
                .rev()
                .take_while(|it| it.path == open.change.path);
            if !alike.any(|it| it.is_same(&open.change)) {
                changes.push(open.change);
            }
        }
        changes
    }

    /// Each open change with the evidence of this moment.
    pub(super) fn open_with_evidence(&self) -> impl Iterator<Item = Open> {
        self.findings
            .open
            .iter()
            .zip(&self.open.mains)
            .map(|(open, main)| {
                let mut open = open.clone();
                open.change.evidence = self.known.spells.get(main).map(|spell| spell.evidence());
                open
            })
    }

    /// What a probe fails with never becomes a habit.
    pub(crate) fn set_probe_failing(&mut self, is_failing: bool) {
        self.is_probe_failing = is_failing;
        for main in &self.open.mains {
            self.known
                .spells
                .entry(*main)
                .and_modify(|it| it.probe_failed |= is_failing);
        }
    }

    /// Opens a spell as a change, or makes it a graver one. [`Self::finish_opening`] must follow.
    pub(super) fn open_change(
        &mut self,
        subject: Subject,
        reason: Reason,
        response: &Response,
    ) -> bool {
        let is_warning = reason.level() == Level::Warning;
        if self.findings.open.len() >= MAX_OPEN * (1 + usize::from(is_warning)) {
            return false;
        }
        let spells = &self.known.spells;
        let mut story = self.judge().story(subject, &spells[&subject], response);
        // What an open change accounts for has no spell of its own, and could not be joined again.
        let mut open = self.open.mains.iter().zip(&self.findings.open);
        if let Some((_, open)) =
            open.find(|(main, it)| **main == subject && !it.includes.is_empty())
        {
            let included = open.includes.iter().filter_map(|it| self.subject_of(it));
            story
                .includes
                .extend(included.map(|it| (it.node, it.symptom)));
            story.change = open.change.clone();
        }
        story.change = self.return_of_retired(subject).unwrap_or(story.change);
        story.change.breaking = is_warning;
        // Whatever else the same responses show at this path is the same change.
        let at_node = spells.range(Subject::new(subject.node, Symptom::Missing)..);
        let at_node = at_node.take_while(|(other, _)| other.node == subject.node);
        let count = spells[&subject].evidence().since.count;
        // A new word excuses a constant that became another, but not the end of all variety.
        let repeats = self.known.history.measure(subject.node, Symptom::Stuck(0));
        let is_graver = |other: Symptom| {
            other <= subject.symptom
                || subject.symptom.nature() == Nature::Addition
                    && other.nature() == Nature::Sameness
                    && repeats.rate() <= NORMAL
        };
        let same = at_node.filter(|&(&other, it)| {
            other != subject
                && other.request == 0
                && it.is_showing
                && it.evidence().since.count <= 2 * count
                && other.symptom.nature() != Nature::Traffic
                && (is_warning || !is_graver(other.symptom))
        });
        story
            .includes
            .extend(same.map(|(other, _)| (other.node, other.symptom)));
        let level_of =
            |&(node, symptom): &_| spells.get(&Subject::new(node, symptom)).map(|it| it.level);
        story
            .includes
            .retain(|other| level_of(other) != Some(Level::Warning));
        let is_forbidden = |(node, symptom)| {
            matches!(
                self.overrides.get(node, symptom),
                Some(Override::Forbidden(_))
            )
        };
        story.includes.retain(|&other| !is_forbidden(other));
        story.includes.sort_unstable();
        story.includes.dedup();

        let included = Vec::from_iter(
            story
                .includes
                .iter()
                .map(|&(node, it)| Subject::new(node, it)),
        );
        let Some(spell) = self.known.spells.get_mut(&subject) else {
            return false;
        };
        let was_grave = is_grave(spell);
        (spell.level, spell.reason) = (reason.level(), reason);
        spell.has_paged |= is_warning;
        spell.probe_failed |= self.is_probe_failing;
        let began = spell.start().at;
        story.change.evidence = Some(spell.evidence());
        if is_grave(spell) {
            self.open.grave.insert(subject);
            let moved = included
                .iter()
                .chain([&subject])
                .filter(|_| !was_grave && subject.request == 0);
            let since = spell.evidence().since;
            let which = Which::Changed(if is_common(spell) {
                since
            } else {
                Ratio { count, of: count }
            });
            self.open.transfers.extend(moved.map(|it| Transfer {
                node: it.node,
                symptom: it.symptom,
                which,
            }));
        }
        let tree = &self.known.history.tree;
        if matches!(reason, Reason::CallersChoice)
            && subject.symptom.is_loss()
            && tree.key(subject.node).is_some()
        {
            self.known
                .habits
                .add_callers_part(tree.parent(subject.node));
        }
        for other in &included {
            self.known.spells.remove(other);
            self.open
                .included
                .insert((other.node, other.symptom.family()), subject);
        }
        self.take_open(|main, _| *main == subject || included.binary_search(main).is_ok());
        self.open.mains.push(subject);
        self.findings.open.push(Open {
            change: story.change,
            main: self.named(subject.node, subject.symptom),
            request: subject.request,
            includes: included
                .iter()
                .map(|it| self.named(it.node, it.symptom))
                .collect(),
            began,
            opened: response.at,
        });
        true
    }

    pub(super) fn finish_opening(&mut self) {
        self.known
            .history
            .transfer(&std::mem::take(&mut self.open.transfers));
        self.index_open();
    }

    /// Removes the open changes that `is_wanted` picks, and leaves their spells.
    pub(super) fn take_open(
        &mut self,
        is_wanted: impl Fn(&Subject, &Open) -> bool,
    ) -> Vec<(Subject, Open)> {
        if !self
            .open
            .mains
            .iter()
            .zip(&self.findings.open)
            .any(|(main, open)| is_wanted(main, open))
        {
            return Vec::new();
        }
        let all = self.open.mains.drain(..).zip(self.findings.open.drain(..));
        let (taken, kept): (Vec<_>, Vec<_>) = all.partition(|(main, open)| is_wanted(main, open));
        (self.open.mains, self.findings.open) = kept.into_iter().unzip();
        taken
    }

    /// Ends a spell that has stopped by itself, and its change if it has one.
    pub(super) fn end(&mut self, subject: Subject) -> Option<Closed> {
        let spell = self.known.spells.remove(&subject)?;
        let open = (spell.level > Level::Quiet).then(|| self.take_open(|main, _| *main == subject));
        let open = open.unwrap_or_default().pop().map(|(_, open)| open);
        let is_replaced = open
            .as_ref()
            .is_some_and(|open| open.change.kind == ChangeKind::Replaced);
        let included = open.iter().flat_map(|open| &open.includes);
        let included = Vec::from_iter(included.filter_map(|it| self.subject_of(it)));
        let Known { habits, clock, .. } = &mut self.known;
        let mut is_learned = false;
        for subject in included
            .into_iter()
            .chain([subject])
            .filter(|_| subject.request == 0)
        {
            is_learned |= habits.remember(subject, &spell, is_replaced, *clock);
        }
        open?;
        self.index_open();
        Some(if is_learned {
            Closed::Learned
        } else {
            Closed::Stopped
        })
    }

    /// Makes the info changes whose time has come by `now` part of the baseline.
    #[inline]
    pub(crate) fn adopt(&mut self, now: Timestamp) -> Option<Turn> {
        let at = self.open.next_adoption.filter(|&at| at <= now)?;
        let grave = self.open.grave.clone();
        let adopted = self.take_open(|main, open| {
            !grave.contains(main) && !open.change.breaking && open.opened + ADOPT_AFTER <= at
        });
        let mut transfers = Vec::new();
        for (main, open) in adopted {
            let spell = self.known.spells.remove(&main).unwrap_or_default();
            self.known.habits.remember_runs(main, &spell, at);
            let which = Which::Outdated(spell.before.others());
            let all = open
                .includes
                .iter()
                .filter_map(|it| self.subject_of(it))
                .chain([main]);
            let has_new_normal =
                |it: &Subject| ![STRAY, EXCEPTIONS].contains(&it.symptom.most_usual());
            transfers.extend(all.filter(has_new_normal).map(|it| Transfer {
                node: it.node,
                symptom: it.symptom,
                which,
            }));
        }
        self.known.history.transfer(&transfers);
        self.index_open();
        self.summarize();
        Some(Turn {
            at,
            closed: Some(Closed::Adopted),
        })
    }

    pub(super) fn subject_of(&self, named: &Named) -> Option<Subject> {
        Some(Subject::new(
            self.known.history.tree.find(&named.path)?,
            named.symptom,
        ))
    }

    /// Brings the index, the spells and what is set aside in line with the open changes.
    pub(super) fn index_open(&mut self) {
        let mut all = std::mem::take(&mut self.findings.open);
        all.sort_by_cached_key(Open::order);
        let mut index = Index::default();
        let mut aside = Vec::new();
        for open in all {
            // Its path may since have been ignored, folded into a map, or made optional.
            let Some(main) = self.subject_of(&open.main) else {
                continue;
            };
            let main = Subject {
                request: open.request,
                ..main
            };
            if self.overrides.allows(main) {
                self.known.spells.remove(&main);
                continue;
            }
            let included =
                Vec::from_iter(open.includes.iter().filter_map(|it| self.subject_of(it)));
            index.included.extend(
                included
                    .iter()
                    .map(|it| ((it.node, it.symptom.family()), main)),
            );
            if main.symptom != Symptom::Silent && is_grave(self.spell_of(main, &open)) {
                index.grave.insert(main);
                let is_frozen = is_common(&self.known.spells[&main]);
                let all = included.iter().chain([&main]).filter(|_| main.request == 0);
                aside.extend(all.map(|it| Aside {
                    symptom: (it.node, it.symptom),
                    part_of: (main.node, main.symptom),
                    is_frozen,
                }));
            } else if !open.change.breaking {
                let at = open.opened + ADOPT_AFTER;
                index.next_adoption = Some(index.next_adoption.map_or(at, |next| next.min(at)));
            }
            index.mains.push(main);
            self.findings.open.push(open);
        }
        self.open = index;
        self.known.history.keep_aside(aside);
        self.review_soon();
    }

    /// The spell of an open change. One that was opened again has only its evidence to go on.
    fn spell_of(&mut self, main: Subject, open: &Open) -> &Spell {
        let Known {
            spells,
            calls,
            responses,
            clock,
            ..
        } = &mut self.known;
        let spell = spells.entry(main).or_default();
        if spell.level == Level::Quiet {
            let evidence = open.change.evidence.unwrap_or_default();
            let start = Start {
                at: open.began,
                serial: calls.saturating_sub(evidence.since.of),
                responses_before: responses.saturating_sub(evidence.since.of),
                ..Start::default()
            };
            **spell = Spell::resumed(evidence, start, *clock, &self.settings);
            spell.has_paged = open.change.breaking;
            spell.reason = match main.symptom.nature() {
                _ if open.change.breaking => Reason::Earlier,
                Nature::Addition => Reason::Addition,
                _ => Reason::NewRequestsOnly,
            };
            spell.level = spell.reason.level();
        }
        spell
    }

    /// The paths whose old counts an open change must keep.
    pub(super) fn pinned(&self) -> Vec<NodeId> {
        let is_grave = |(_, main): &(_, &Subject)| self.open.grave.contains(main);
        let included = self
            .open
            .included
            .iter()
            .filter(is_grave)
            .map(|(&(node, _), _)| node);
        self.open
            .grave
            .iter()
            .map(|main| main.node)
            .chain(included)
            .collect()
    }
}
