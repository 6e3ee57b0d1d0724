//! Has the tool done this before? A year's memory of the spells that ended by themselves.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::reason::{Level, Reason};
use super::spell::{Extent, Runs, Spell, Subject};
use crate::drift::symptom::{Nature, Symptom};
use crate::drift::thresholds::{DAYS_TO_HABIT, HABIT_MARGIN, HABIT_MEMORY, RARE};
use crate::shape::time::{DAY, HOUR, Timestamp};
use crate::shape::{NodeId, ROOT};

/// A spell of fewer responses could excuse nothing that pages.
const LEAST_WORTH_KEEPING: u64 = 3;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Habits {
    known: BTreeMap<(NodeId, Symptom), Box<Habit>>,
    /// The runs of all rare symptoms, which say what to expect of one that is new.
    rare_runs: Runs,
    /// Objects whose keys have given way to others when callers asked for other things.
    callers_parts: BTreeSet<NodeId>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Habit {
    /// When a spell of it last ended.
    pub last: Timestamp,
    /// Of the spells that make the habit, the widest and the longest.
    extents: [Extent; 2],
    /// The same for spells that paged, until they have come on enough days.
    paged: Option<Box<Paged>>,
    runs: Runs,
    /// How often a request that was answered without it was then answered with it.
    pub flips: u8,
}

#[derive(Default, Serialize, Deserialize)]
struct Paged {
    extents: [Extent; 2],
    days: u8,
    last_start: Timestamp,
    probe_failed: bool,
}

fn widen([widest, longest]: &mut [Extent; 2], new: Extent) {
    if new.share > widest.share {
        *widest = new;
    }
    if (new.seconds, new.count) > (longest.seconds, longest.count) {
        *longest = new;
    }
}

impl Habit {
    /// The earlier spell that excuses this one.
    pub(crate) fn excuse(&self, spell: Extent) -> Option<Extent> {
        let within = |now: f64, usual: f64| now <= HABIT_MARGIN * usual;
        self.extents.into_iter().find(|usual| {
            within(spell.share.into(), usual.share.into())
                && (within(spell.count as f64, usual.count as f64)
                    || within(spell.seconds.into(), usual.seconds.into()))
        })
    }

    pub(crate) fn longest(&self) -> Option<Extent> {
        Some(self.extents[1]).filter(|longest| longest.count > 0)
    }

    /// The separate days on which it paged, while those are too few to make a habit.
    pub(crate) fn days_paged(&self) -> u8 {
        self.paged.as_ref().map_or(0, |paged| paged.days)
    }
}

/// Errors and a response that is not what the tool answers are never a habit.
fn can_be_a_habit(node: NodeId, symptom: Symptom) -> bool {
    symptom.nature() != Nature::Traffic && !(node == ROOT && matches!(symptom, Symptom::Text(_)))
}

impl Habits {
    pub(crate) fn get(&self, node: NodeId, symptom: Symptom) -> Option<&Habit> {
        self.known.get(&(node, symptom.family())).map(Box::as_ref)
    }

    pub(crate) fn entry(&mut self, node: NodeId, symptom: Symptom, now: Timestamp) -> &mut Habit {
        let habit = self.known.entry((node, symptom.family())).or_default();
        habit.last = now;
        habit
    }

    pub(crate) fn is_callers_part(&self, object: NodeId) -> bool {
        self.callers_parts.contains(&object)
    }

    pub(crate) fn add_callers_part(&mut self, object: NodeId) {
        self.callers_parts.insert(object);
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (NodeId, Symptom)> {
        self.known.keys().copied()
    }

    /// The symptoms at `node` that have had a notable spell.
    pub(crate) fn at(&self, node: NodeId) -> impl Iterator<Item = Symptom> {
        let here = self
            .known
            .range((node, Symptom::Missing)..)
            .take_while(move |(key, _)| key.0 == node);
        here.filter(|(_, it)| it.longest().is_some() || it.days_paged() > 0)
            .map(|(key, _)| key.1)
    }

    /// What one response that shows the symptom is worth as evidence, from 0 to 1.
    pub(crate) fn weight(&self, node: NodeId, symptom: Symptom, rate: f64) -> Option<f64> {
        self.get(node, symptom)?.runs.weight(rate)
    }

    /// The same for a symptom that has had no spell yet.
    pub(crate) fn weight_of_new(&self) -> f64 {
        self.rare_runs.weight(RARE).unwrap_or(1.0)
    }

    /// Remembers how the symptom comes in runs, unless it paged or a habit excused it.
    pub(crate) fn remember_runs(
        &mut self,
        Subject { node, symptom, .. }: Subject,
        spell: &Spell,
        now: Timestamp,
    ) {
        if spell.has_paged
            || matches!(spell.reason, Reason::Habit(_))
            || symptom.nature() == Nature::Sameness
        {
            return;
        }
        if spell.level == Level::Quiet && spell.before.rate() <= RARE && !symptom.needs_sample() {
            self.rare_runs.add(spell.runs);
        }
        if symptom.nature() != Nature::Addition {
            self.entry(node, symptom, now).runs.add(spell.runs);
        }
    }

    /// Remembers a spell that ended by itself. Says whether it completed a habit.
    pub(crate) fn remember(
        &mut self,
        subject: Subject,
        spell: &Spell,
        is_replaced: bool,
        now: Timestamp,
    ) -> bool {
        let Subject { node, symptom, .. } = subject;
        self.remember_runs(subject, spell, now);
        if spell.peak.count < LEAST_WORTH_KEEPING && !spell.has_paged {
            return false;
        }
        let habit = self.entry(node, symptom, now);
        if is_replaced || !can_be_a_habit(node, symptom) {
            return false;
        }
        if !spell.has_paged {
            if !matches!(spell.reason, Reason::Habit(_)) {
                widen(&mut habit.extents, spell.peak);
            }
            return false;
        }
        let paged = habit.paged.get_or_insert_default();
        let start = spell.start().at;
        // Either side of midnight is not two days.
        let is_new_day = start.floor(DAY) != paged.last_start.floor(DAY)
            && start.since(paged.last_start) >= 12 * HOUR;
        let had_habit = paged.days >= DAYS_TO_HABIT;
        if is_new_day {
            (paged.days, paged.last_start) = (paged.days.saturating_add(1), start);
        }
        paged.probe_failed |= spell.probe_failed;
        widen(&mut paged.extents, spell.peak);
        let is_habit = paged.days >= DAYS_TO_HABIT && !paged.probe_failed;
        if is_habit {
            paged
                .extents
                .into_iter()
                .for_each(|extent| widen(&mut habit.extents, extent));
        }
        is_habit && !had_habit
    }

    /// Makes a habit of what an earlier release had learned to be normal.
    pub(crate) fn assume(
        &mut self,
        node: NodeId,
        symptom: Symptom,
        extent: Extent,
        now: Timestamp,
    ) {
        widen(&mut self.entry(node, symptom, now).extents, extent);
    }

    pub(crate) fn forget_old(&mut self, now: Timestamp) {
        self.known
            .retain(|_, habit| habit.last + HABIT_MEMORY > now);
    }

    pub(crate) fn renumber(&mut self, nodes: &[Option<NodeId>]) {
        let known = std::mem::take(&mut self.known).into_iter();
        let moved = |((node, symptom), habit): ((NodeId, _), _)| {
            Some(((nodes[node as usize]?, symptom), habit))
        };
        self.known = known.filter_map(moved).collect();
        self.callers_parts = self
            .callers_parts
            .iter()
            .filter_map(|&it| nodes[it as usize])
            .collect();
    }
}
