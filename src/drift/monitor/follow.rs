//! Starts a spell for each symptom that a response newly shows, steps those that are under way,
//! and has the ones that grew judged.

use super::overrides::Override;
use super::{Closed, Known, Monitor};
use crate::drift::Ratio;
use crate::drift::history::{Attention, structure_at};
use crate::drift::judge::{Level, Reason, Response, Spell, Subject};
use crate::drift::symptom::{Nature, Symptom};
use crate::drift::thresholds::{CONTRACT_WEIGHT, LEAST_BASELINE, MOST_FLIPS, RARE};
use crate::drift::traits::{Answer, Trait};
use crate::shape::time::WEEK;
use crate::shape::{Link, NodeId, Type};

/// The baseline is reviewed each time that the calls have grown by an eighth, within these bounds.
const CALLS_BETWEEN_REVIEWS: (u64, u64) = (8, 4096);
const MAX_SPELLS: usize = 20_000;
pub(super) const MAX_AGENTS: usize = 10;
pub(super) const MAX_TRACES: usize = 5;

impl Monitor {
    /// Counts and judges a call. Says whether a change opened, and notes in `closed` if one ended.
    #[inline]
    pub(super) fn follow(
        &mut self,
        place: usize,
        response: &mut Response,
        answer: Answer,
        closed: &mut Option<Closed>,
    ) -> bool {
        if response.serial >= self.review.next_at_call {
            self.review_baseline();
        }
        self.apply_overrides(place, response);
        let shown_changes = self.open.shown_by(&self.known.history.tree, response);
        self.start_spells(place, response, &shown_changes);
        self.count(place, response, &shown_changes);
        if self.known.spells.is_empty() {
            return false;
        }
        let (grown, ended) = self.step_spells(response, answer, &shown_changes);
        for subject in ended {
            *closed = (*closed).max(self.end(subject));
        }
        self.judge_spells(grown, response)
    }

    #[inline]
    pub(super) fn count(&mut self, place: usize, response: &Response, shown_changes: &[Subject]) {
        let history = &mut self.known.history;
        history.count_call(place, response.at);
        for &(node, class) in response.traits {
            if self.open.has_changed_values(node, class, shown_changes) {
                continue;
            }
            let fact = history.fact(node, class, response.shape);
            history.add(fact, 1);
        }
    }

    fn review_baseline(&mut self) {
        let Known {
            history,
            calls,
            clock,
            ..
        } = &mut self.known;
        history.flush();
        history.forget_before_birth(*clock);
        let is_irregular = |&node: &NodeId| {
            let is_shown = |symptom: Symptom| {
                (f64::MIN_POSITIVE..=symptom.most_usual())
                    .contains(&history.measure(node, symptom).rate())
            };
            is_shown(Symptom::Missing) || Type::ALL.into_iter().map(Symptom::Type).any(is_shown)
        };
        let varies = |&node: &NodeId| {
            history
                .baseline(node)
                .filter(|(it, _)| matches!(it, Trait::Structure(_)))
                .nth(1)
                .is_some()
        };
        let (least, most) = CALLS_BETWEEN_REVIEWS;
        self.review.next_at_call = *calls + (*calls / 8).clamp(least, most);
        self.review.irregular_paths = history.nodes().filter(varies).filter(is_irregular).count();
        self.review.number += 1;
        self.review.attention.clear();
        self.review.echo_rate = self.judge().echo_rate();
    }

    #[inline]
    fn start_spells(&mut self, place: usize, response: &Response, shown_changes: &[Subject]) {
        let is_looked_at = response.is_sampled || !response.is_answered();
        let least = if is_looked_at {
            Attention::Samples
        } else {
            Attention::Always
        };
        let (attention, review) = self.known.history.variant_at(place).attention;
        if attention >= least || review != self.review.number {
            self.known.history.flush();
            let mut most = Attention::Never;
            for node in self.known.history.nodes() {
                if let Some(found) = structure_at(&self.known.history.tree, response.shape, node) {
                    most = most.max(self.suspect(
                        node,
                        Trait::Structure(found),
                        least,
                        response,
                        shown_changes,
                    ));
                }
            }
            self.known.history.variant_at(place).attention = (most, self.review.number);
        }
        for &(node, class) in response.traits {
            self.suspect(node, class, least, response, shown_changes);
        }
        if response
            .earlier
            .is_some_and(|earlier| earlier.variant != response.variant)
        {
            self.note_flips(response);
        }
    }

    /// Starts the spells that a trait could be the start of, and says what attention it needs.
    #[inline]
    fn suspect(
        &mut self,
        node: NodeId,
        class: Trait,
        least: Attention,
        response: &Response,
        shown_changes: &[Subject],
    ) -> Attention {
        let Some(fact) = self.known.history.fact(node, class, response.shape) else {
            return Attention::Never;
        };
        let known = self
            .review
            .attention
            .get(fact as usize)
            .copied()
            .unwrap_or_default();
        if known < least {
            return known;
        }
        let symptoms = self.judge().suspicions(node, class, response);
        let attention = symptoms
            .into_iter()
            .map(|it| self.start(Subject::new(node, it), least, response, shown_changes));
        let mut attention = attention.max().unwrap_or(Attention::Never);
        // Which word repeats is no part of the trait, and one may be common and another rare.
        if class == Trait::Repeated(true)
            && self
                .known
                .history
                .count(node, |it| it == Trait::Repeated(false))
                > 0
        {
            attention = Attention::Samples;
        }
        let list = &mut self.review.attention;
        list.resize(list.len().max(fact as usize + 1), Attention::Always);
        list[fact as usize] = attention;
        attention
    }

    fn start(
        &mut self,
        subject: Subject,
        least: Attention,
        response: &Response,
        shown_changes: &[Subject],
    ) -> Attention {
        let Subject { node, symptom, .. } = subject;
        let by_rate = |before: Ratio| {
            if before.rate() > RARE {
                Attention::Samples
            } else {
                Attention::Always
            }
        };
        if let Some(spell) = self.spell_like(subject) {
            return if spell.level == Level::Quiet {
                by_rate(spell.before)
            } else {
                Attention::Never
            };
        }
        let before = match self.overrides.get(node, symptom) {
            None => self.judge().baseline(node, symptom),
            Some(Override::AllowedWith(other)) if !response.has(other) => Ratio {
                count: 0,
                of: CONTRACT_WEIGHT,
            },
            Some(Override::AllowedWith(_)) => return Attention::Samples,
            Some(Override::Allowed | Override::Forbidden(_)) => return Attention::Never,
        };
        let most_usual = if self.is_strict {
            0.0
        } else {
            symptom.most_usual()
        };
        if before.rate() > most_usual || self.is_strict && before.of == 0 {
            return Attention::Never;
        }
        if self.open.explains(subject, shown_changes) {
            return Attention::Samples;
        }
        if before.of >= LEAST_BASELINE && by_rate(before) >= least {
            self.add_spell(subject, before, response);
        }
        by_rate(before)
    }

    /// The spell of the symptom, or of the same one with another limit.
    fn spell_like(&self, subject: Subject) -> Option<&Spell> {
        let at_node = self
            .known
            .spells
            .range(Subject::new(subject.node, Symptom::Missing)..);
        let mut at_node = at_node.take_while(|(other, _)| other.node == subject.node);
        let is_like = |other: &Subject| {
            other.request == 0 && other.symptom.family() == subject.symptom.family()
        };
        at_node
            .find(|(other, _)| is_like(other))
            .map(|(_, spell)| spell.as_ref())
    }

    pub(super) fn add_spell(&mut self, subject: Subject, before: Ratio, response: &Response) {
        let Known {
            spells, requests, ..
        } = &mut self.known;
        let repeats = requests.repeats - u64::from(response.earlier.is_some());
        if spells.len() < MAX_SPELLS {
            spells
                .entry(subject)
                .or_insert_with(|| Spell::new(before, response, repeats).into());
        }
    }

    /// A known request has an answer of another shape. Where some requests always have a symptom
    /// and the others never do, this one is followed by itself.
    fn note_flips(&mut self, response: &Response) {
        let Known {
            history,
            requests,
            habits,
            ..
        } = &mut self.known;
        let Some(earlier) = response
            .earlier
            .filter(|_| requests.len() > 1 && response.is_answered())
        else {
            return;
        };
        let Some(old) = history.variant(earlier.variant) else {
            return requests.restart_count(response.request);
        };
        let mut gained = Vec::new();
        for node in history
            .nodes()
            .filter(|&it| old.paths.get(it as usize) != response.shape.get(it as usize))
        {
            let found =
                [&old.paths[..], response.shape].map(|it| structure_at(&history.tree, it, node));
            let [Some(was), Some(is)] = found else {
                continue;
            };
            let types = was.types.union(is.types).iter().map(Symptom::Type);
            let can_be_missing = !matches!(history.tree.link(node), None | Some(Link::AnyKey));
            for symptom in types.chain(can_be_missing.then_some(Symptom::Missing)) {
                let shown = [was, is].map(|it| symptom.shown_by(Trait::Structure(it)));
                if matches!(shown, [Some(was), Some(is)] if was != is) {
                    let flips = &mut habits.entry(node, symptom, response.at).flips;
                    if *flips < MOST_FLIPS {
                        *flips += 1;
                        requests.restart_count(response.request);
                        gained.extend((shown[1] == Some(true)).then_some((node, symptom)));
                    }
                }
            }
        }
        let before = Ratio {
            count: 0,
            of: earlier.calls.into(),
        };
        for (node, symptom) in gained.into_iter().filter(|_| before.of >= LEAST_BASELINE) {
            self.known.history.flush();
            let usual = self.judge().baseline(node, symptom);
            if usual.count > 0
                && usual.rate() <= symptom.most_usual()
                && self.overrides.get(node, symptom).is_none()
            {
                self.add_spell(
                    Subject {
                        node,
                        symptom,
                        request: response.request,
                    },
                    before,
                    response,
                );
            }
        }
    }

    /// Returns the spells that are due to be judged, and those that are over.
    fn step_spells(
        &mut self,
        response: &Response,
        answer: Answer,
        shown_changes: &[Subject],
    ) -> (Vec<Subject>, Vec<Subject>) {
        let Known {
            history, spells, ..
        } = &mut self.known;
        let (mut grown, mut ended) = (Vec::new(), Vec::new());
        for (&subject, spell) in spells {
            let Subject {
                node,
                symptom,
                request,
            } = subject;
            let is_looked_at = symptom == Symptom::Failing
                || response.is_sampled
                || response.is_answered() && !symptom.needs_sample() && !spell.needs_only_samples();
            if !is_looked_at || request != 0 && request != response.request {
                continue;
            }
            let shown = match response.shows(&history.tree, node, symptom) {
                // An echo says nothing of whether values still vary.
                None if answer == Answer::Echo && symptom.needs_sample() => continue,
                Some(true) if self.overrides.excuses(subject, response) => Some(false),
                Some(true) if self.open.explains(subject, shown_changes) => continue,
                shown => shown,
            };
            if shown == Some(true) {
                let weight = spell.note_requester(
                    symptom,
                    response,
                    response.has_flipped(history, node, symptom),
                );
                spell.note_shown(symptom, response, weight, &self.settings);
                spell.note_caller(response);
                let can_worsen = match spell.level {
                    Level::Quiet => true,
                    Level::Info => symptom.nature() != Nature::Addition,
                    Level::Warning => false,
                };
                grown.extend(
                    (can_worsen && spell.totals.shown.count >= spell.judged_at).then_some(subject),
                );
            } else if spell.note_unchanged(symptom, shown.is_some(), response.at, &self.settings)
                && !self.is_strict
            {
                ended.push(subject);
            }
        }
        (grown, ended)
    }

    fn judge_spells(&mut self, mut grown: Vec<Subject>, response: &Response) -> bool {
        let least = if self.is_strict {
            1
        } else {
            self.settings.min_changed.into()
        };
        grown.retain(|it| {
            self.known
                .spells
                .get(it)
                .is_some_and(|spell| spell.totals.shown.count >= least)
        });
        if grown.is_empty() {
            return false;
        }
        self.known.history.flush();
        // A loss comes first and accounts for what arrived with it, and a cause before its effects.
        let tree = &self.known.history.tree;
        grown.sort_by_cached_key(|it| {
            let (is_addition, is_of_whole) = (
                it.symptom.nature() == Nature::Addition,
                it.symptom >= Symptom::OneAnswer,
            );
            (
                is_addition,
                it.symptom.needs_sample(),
                is_of_whole,
                it.request,
                tree.lineage(it.node).count(),
            )
        });
        let mut shown_changes = Vec::new();
        for subject in grown {
            let Some(spell) = self
                .known
                .spells
                .get(&subject)
                .filter(|_| !self.open.explains(subject, &shown_changes))
            else {
                continue;
            };
            let (reason, start) = match self.overrides.get(subject.node, subject.symptom) {
                Some(Override::Forbidden(_))
                    if spell.matters(subject.symptom, spell.evidence().since, &self.settings) =>
                {
                    (Reason::Forbidden, 0)
                }
                _ => self.judge().verdict(subject, spell, response),
            };
            let Some(spell) = self.known.spells.get_mut(&subject) else {
                continue;
            };
            // A long spell is judged each time that it has grown by a thirty-second.
            spell.judged_at = spell.totals.shown.count + spell.totals.shown.count / 32;
            if reason.level() == spell.level {
                spell.reason = reason;
            } else if reason.level() > spell.level {
                spell.begin_at(start);
                if self.open_change(subject, reason, response) {
                    shown_changes
                        .insert(shown_changes.partition_point(|it| *it < subject), subject);
                }
            }
        }
        if !shown_changes.is_empty() {
            self.finish_opening();
        }
        !shown_changes.is_empty()
    }

    /// Drops the quiet spells whose requests have stopped coming.
    pub(super) fn forget_stalled_spells(&mut self) {
        let now = self.known.clock;
        self.known.spells.retain(|subject, spell| {
            spell.level > Level::Quiet || subject.request == 0 || spell.start().at + WEEK > now
        });
    }
}

impl Spell {
    fn note_caller(&mut self, response: &Response) {
        // Most spells of a common symptom end after a response or two.
        if self.before.rate() > RARE && self.totals.shown.count < 3 {
            return;
        }
        let lists = [
            (response.agent, &mut self.agents, MAX_AGENTS),
            (response.trace_id, &mut self.trace_ids, MAX_TRACES),
        ];
        for (name, names, most) in lists {
            let name = name
                .filter(|_| names.len() < most)
                .map(|name| name.replace(char::is_control, ""));
            names.extend(name.filter(|name| !names.contains(name)));
        }
    }
}
