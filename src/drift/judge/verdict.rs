//! Asks the three questions of a spell, and answers with the reason that settled it.

use super::chance::{self, Weighted};
use super::expected::Expected;
use super::habit::Habits;
use super::reason::{Level, Reason};
use super::response::Response;
use super::spell::{Spell, Spells, Subject, least_rate};
use crate::drift::history::{History, Labels, Requests};
use crate::drift::symptom::{Nature, Symptom};
use crate::drift::thresholds::{LEAST_SHARES, STRAY};
use crate::drift::traits::{Answer, Trait};
use crate::drift::{ChangeKind, Ratio, ToolSettings};
use crate::shape::time::Timestamp;
use crate::shape::{Path, ROOT};

/// All that a verdict may depend on.
pub(crate) struct Judge<'a> {
    pub history: &'a History,
    pub spells: &'a Spells,
    pub habits: &'a Habits,
    pub requests: &'a Requests,
    pub labels: &'a Labels,
    pub expected: &'a Expected,
    pub settings: &'a ToolSettings,
    /// The paths that the tool's probes require.
    pub probed: &'a [Path],
    /// Only the baseline file counts, and one response that breaks it is a change.
    pub is_strict: bool,
    /// The paths whose presence or type varies.
    pub irregular_paths: usize,
    pub now: Timestamp,
}

/// The figures of the first question.
#[derive(Clone, Copy)]
pub(crate) struct Test {
    /// The place of the likeliest start among the spell's.
    pub start: usize,
    pub chance: f64,
    pub limit: f64,
}

impl Judge<'_> {
    /// The reason for the verdict on a spell that `response` shows, and where the change began.
    pub(crate) fn verdict(
        &self,
        subject: Subject,
        spell: &Spell,
        response: &Response,
    ) -> (Reason, usize) {
        if self.is_strict {
            let is_addition = subject.symptom.nature() == Nature::Addition;
            return (
                if is_addition {
                    Reason::Addition
                } else {
                    Reason::Contract
                },
                0,
            );
        }
        let test = match self.test(subject, spell, spell.before) {
            Ok(test) if test.chance <= test.limit => test,
            Ok(_) => return (Reason::Chance, 0),
            Err(reason) => return (reason, 0),
        };
        let reason = self.cause(subject, spell, response);
        if reason.level() < Level::Warning {
            return (reason, test.start);
        }
        let extent = spell.extent(spell.starts[test.start]);
        let nodes = std::iter::once(subject.node).chain(self.twins(subject.node));
        let mut habits = nodes.filter_map(|node| self.habits.get(node, subject.symptom));
        let excuse = habits.find_map(|habit| habit.excuse(extent));
        let is_replaced =
            || self.story(subject, spell, response).change.kind == ChangeKind::Replaced;
        let excuse = excuse.filter(|_| !spell.probe_failed && !is_replaced());
        (excuse.map_or(reason, Reason::Habit), test.start)
    }

    /// Is it more than chance? Tries each start of the spell against the rate `before`.
    pub(crate) fn test(
        &self,
        subject: Subject,
        spell: &Spell,
        before: Ratio,
    ) -> Result<Test, Reason> {
        let least = self.least_responses(subject.symptom);
        if spell.since(spell.start()).independent < least {
            return Err(Reason::TooFew);
        }
        let least_rate = least_rate(subject.symptom, before.rate(), self.settings);
        let (weight, usual_weight) = self.weights(subject, before, Some(spell));
        let mut tests = spell
            .starts
            .iter()
            .enumerate()
            .filter_map(|(place, &start)| {
                let since = spell.since(start);
                if since.independent < least || since.shown.rate() < least_rate {
                    return None;
                }
                let between = start.earlier.minus(spell.start().earlier).shown;
                let before = Weighted::of(before + between, usual_weight);
                let count = since.independent as f64 * weight;
                let of = count + since.shown.others() as f64 * usual_weight;
                let chance = chance::by_chance(before, Weighted { count, of });
                let limit = chance::limit(self.shares(subject), before, self.settings.min_changed);
                Some((
                    Test {
                        start: place,
                        chance,
                        limit,
                    },
                    since.shown.rate(),
                ))
            });
        let (first, first_rate) = tests.next().ok_or(Reason::SmallRise)?;
        let margin = |(test, _): &(Test, f64)| test.chance / test.limit;
        let (best, rate) = tests.fold((first, first_rate), |best, other| {
            if margin(&other) < margin(&best) {
                other
            } else {
                best
            }
        });
        // The very first response is the start, unless it was a stray long before the rest.
        let is_first = before.count == 0 && 4.0 * first_rate >= rate;
        Ok(Test {
            start: if is_first { first.start } else { best.start },
            ..best
        })
    }

    /// The rate that the symptom must reach, and the responses in a row that would be enough.
    pub(crate) fn needed(&self, subject: Subject, before: Ratio) -> (f64, Option<u64>) {
        let (weight, usual_weight) = self.weights(subject, before, None);
        let weighted = Weighted::of(before, usual_weight);
        let limit = chance::limit(self.shares(subject), weighted, self.settings.min_changed);
        let in_a_row = chance::needed_in_a_row(
            weighted,
            weight,
            limit,
            self.least_responses(subject.symptom),
        );
        (
            least_rate(subject.symptom, before.rate(), self.settings),
            in_a_row,
        )
    }

    pub(crate) fn least_responses(&self, symptom: Symptom) -> u64 {
        let times = match symptom {
            Symptom::Capped(_) => 4,
            _ if matches!(symptom.nature(), Nature::Sameness | Nature::Traffic) => 2,
            _ => 1,
        };
        times * u64::from(self.settings.min_changed.max(1))
    }

    /// Into how many parts the budget is split for this symptom. What never varies cannot raise
    /// a false alarm, and what varies somewhere is likely to hide rare variants elsewhere.
    fn shares(&self, subject: Subject) -> f64 {
        let paths = match subject.symptom.nature() {
            _ if subject.node == ROOT => 0,
            Nature::Values | Nature::Sameness => self.history.nodes().len(),
            _ => self.irregular_paths,
        };
        let requests = if subject.request == 0 {
            1
        } else {
            self.requests.len()
        };
        (LEAST_SHARES + paths as f64) * requests as f64
    }

    /// What a response is worth as evidence, if it shows the symptom and if it is a usual one.
    /// Both are worth less if the symptom comes in runs, and the latter if callers repeat calls.
    fn weights(&self, subject: Subject, before: Ratio, spell: Option<&Spell>) -> (f64, f64) {
        let Subject {
            node,
            symptom,
            request,
        } = subject;
        if request != 0 || symptom.nature() == Nature::Sameness {
            return (1.0, 1.0);
        }
        let earlier = self.habits.weight(node, symptom, before.rate());
        let own = spell
            .and_then(|spell| spell.runs.weight(spell.evidence().since.rate()))
            .unwrap_or(1.0);
        if spell.is_some_and(|spell| spell.requesters.has_flipped) {
            let weight = earlier.unwrap_or(1.0).min(own);
            return (weight, weight);
        }
        let weight = earlier
            .unwrap_or_else(|| self.habits.weight_of_new())
            .min(own);
        (weight, weight * (1.0 - self.echo_rate()))
    }

    /// How often a call merely repeats the one before. A tool that always answers the same says
    /// nothing of that.
    pub(crate) fn echo_rate(&self) -> f64 {
        let answers = self
            .history
            .count(ROOT, |class| matches!(class, Trait::Answer(_)));
        let echoes = self
            .history
            .count(ROOT, |class| class == Trait::Answer(Answer::Echo));
        let is_constant =
            (answers - echoes) as f64 <= 4.0 + STRAY * answers as f64 && echoes * 10 > answers * 8;
        if is_constant {
            0.0
        } else {
            echoes as f64 / (answers + 1) as f64
        }
    }
}
