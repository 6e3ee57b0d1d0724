//! Says what is watched, what is under suspicion, and what it would take to alert.

use std::collections::BTreeSet;
use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Monitor;
use super::overrides::Override;
use super::silence::in_words;
use crate::drift::Ratio;
use crate::drift::judge::{Level, Reason, Response, Spell, Subject};
use crate::drift::symptom::{Nature, Symptom};
use crate::drift::thresholds::{DAYS_TO_HABIT, LEAST_BASELINE, SEVERAL_REQUESTS};
use crate::drift::traits::{Answer, Format, NumberStyle, Order, Structure, Trait};
use crate::shape::text::Form;
use crate::shape::time::Timestamp;
use crate::shape::{NodeId, Path, ROOT, Type};

/// The verdict on one symptom at one path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub path: Path,
    pub symptom: String,
    pub verdict: Level,
    /// Why, in sentences that quote the figures below.
    pub reason: String,
    /// What settled it: `chance`, `habit`, `provider` or `rule`.
    pub question: String,
    /// The responses of the baseline that showed it, of those that had the chance.
    pub before: Ratio,
    /// The same since it came under suspicion, and when that was. Absent while it is only watched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Ratio>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_seen: Option<Timestamp>,
    /// How likely chance is to give these figures, and what that must get below.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chance: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chance_limit: Option<f64>,
    /// The share of responses that must show it, and how many in a row would be enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needed_share: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needed_in_a_row: Option<u64>,
}

impl Monitor {
    /// The changes, then the suspicions, then all else that is watched at or below `within`.
    pub(crate) fn explain(&self, within: &Path) -> Vec<Explanation> {
        let history = &self.known.history;
        let is_wanted = |node| {
            history
                .tree
                .lineage(node)
                .any(|it| within.covers(&history.tree.path(it)))
        };
        let wanted = BTreeSet::from_iter(
            history
                .nodes()
                .filter(|&it| within.steps().is_empty() || is_wanted(it)),
        );
        let mut told = BTreeSet::new();
        let mut rows = Vec::new();
        for (&subject, spell) in self
            .known
            .spells
            .iter()
            .filter(|(it, _)| wanted.contains(&it.node))
        {
            told.insert((subject.node, subject.symptom.family()));
            rows.push(self.explain_spell(subject, spell));
        }
        for open in &self.findings.open {
            let verdict = if open.change.breaking {
                Level::Warning
            } else {
                Level::Info
            };
            let own = (open.main.symptom == Symptom::Silent).then_some(&open.main);
            for it in open
                .includes
                .iter()
                .chain(own)
                .filter_map(|it| self.subject_of(it))
            {
                if wanted.contains(&it.node) && told.insert((it.node, it.symptom.family())) {
                    let reason = format!("It is part of an open change: {}.", open.change);
                    let row = self.row(it, verdict, "chance", reason);
                    rows.push(Explanation {
                        first_seen: Some(open.began),
                        ..row
                    });
                }
            }
        }
        for &node in &wanted {
            let symptoms = self
                .watched_symptoms(node)
                .into_iter()
                .filter(|it| told.insert((node, it.family())));
            rows.extend(symptoms.filter_map(|it| self.explain_watched(Subject::new(node, it))));
        }
        // A path can be stuck on each of its words, and the rows for those read alike.
        let mut named = BTreeSet::new();
        rows.retain(|row| {
            named.insert((row.path.clone(), row.symptom.clone())) || row.first_seen.is_some()
        });
        rows.sort_by(|a, b| {
            (b.verdict, b.since.is_some(), &a.path).cmp(&(a.verdict, a.since.is_some(), &b.path))
        });
        rows
    }

    fn row(
        &self,
        Subject { node, symptom, .. }: Subject,
        verdict: Level,
        question: &str,
        reason: String,
    ) -> Explanation {
        Explanation {
            path: self.known.history.tree.path(node),
            symptom: self.judge().name(node, symptom),
            verdict,
            reason,
            question: question.into(),
            before: self.judge().baseline(node, symptom),
            since: None,
            first_seen: None,
            chance: None,
            chance_limit: None,
            needed_share: None,
            needed_in_a_row: None,
        }
    }

    fn explain_spell(&self, subject: Subject, spell: &Spell) -> Explanation {
        let test = self.judge().test(subject, spell, spell.before);
        let reason = match test {
            _ if spell.level > Level::Quiet => spell.reason,
            Ok(test) if test.chance > test.limit => Reason::Chance,
            Ok(_) => spell.reason,
            Err(reason) => reason,
        };
        let evidence = spell.evidence();
        let whose = if subject.request == 0 {
            ""
        } else {
            " to one request"
        };
        let mut row = Explanation {
            before: evidence.before,
            since: Some(evidence.since),
            first_seen: Some(spell.start().at),
            chance: test.ok().map(|test| test.chance),
            chance_limit: test.ok().map(|test| test.limit),
            ..self.row(
                subject,
                spell.level,
                reason.question(),
                format!("{reason}. Responses{whose}: {evidence}."),
            )
        };
        let independent = spell.since(spell.start()).independent;
        if independent < evidence.since.count {
            _ = write!(
                row.reason,
                " Without callers' repeats they count as {independent}."
            );
        }
        if let Ok(test) = test {
            _ = write!(
                row.reason,
                " The chance of that is {:.0e}, and the limit {:.0e}.",
                test.chance.max(1e-99),
                test.limit
            );
        }
        match reason {
            Reason::Habit(_) => row.reason += " It pages at twice that share or length.",
            Reason::TooFew | Reason::SmallRise | Reason::Chance => {
                self.add_what_it_takes(subject, &mut row)
            }
            _ => {}
        }
        row
    }

    /// What the traits that a provider could give a path would be symptoms of.
    fn watched_symptoms(&self, node: NodeId) -> Vec<Symptom> {
        let (judge, history) = (self.judge(), &self.known.history);
        let typed = |kind: Type| {
            Trait::Structure(Structure {
                types: kind.into(),
                flags: 0,
            })
        };
        let other = if history.with_type(node, Type::String) > 0 {
            Type::Number
        } else {
            Type::String
        };
        let (failed, no_keys) = (
            Structure::flagged(Structure::FAILED),
            Structure {
                types: Type::Object.into(),
                flags: Structure::NO_KEYS,
            },
        );
        let whole = [
            Trait::Structure(failed),
            typed(Type::Text),
            Trait::Answer(Answer::Same),
            Trait::Frozen(true),
        ];
        let traits = [
            Structure::ABSENT,
            typed(Type::Null),
            typed(other),
            Trait::Structure(no_keys),
            Trait::Format(Format::Empty),
            Trait::Format(Format::Other),
            Trait::Respelled,
            Trait::Magnitude(i8::MAX),
            Trait::Magnitude(i8::MIN),
            Trait::Number(NumberStyle::Negative.bit() | NumberStyle::Fraction.bit()),
            Trait::Age(i8::MAX),
            Trait::Order(Order::Mixed),
            Trait::Length(u16::MAX),
            Trait::Repeated(true),
            Trait::Form(Form::Prose),
            Trait::TextLength(i8::MIN + 2),
            Trait::ReadsLikeError(true),
            Trait::Cut(true),
            Trait::Wrapped(true),
        ];
        let traits = traits
            .into_iter()
            .chain(whole.into_iter().filter(|_| node == ROOT));
        let traits = traits.chain(
            history
                .labels(node)
                .map(|id| Trait::Label { id, had: false }),
        );
        let symptoms = traits.flat_map(|class| judge.suspicions(node, class, &Response::default()));
        let is_breaking =
            |it: &Symptom| it.nature() != Nature::Addition && *it != Symptom::Type(Type::Object);
        let silence = (node == ROOT).then_some(Symptom::Silent);
        symptoms
            .filter(is_breaking)
            .chain(silence)
            .chain(self.known.habits.at(node))
            .collect()
    }

    /// `None` if the path has never had the chance to show the symptom.
    fn explain_watched(&self, subject: Subject) -> Option<Explanation> {
        let Subject { node, symptom, .. } = subject;
        let quiet =
            |question, reason: &str| self.row(subject, Level::Quiet, question, reason.into());
        if symptom == Symptom::Silent {
            return Some(quiet("habit", &match self.silence_limit().map(in_words) {
                Some(limit) => format!("It would take {limit} without a call, in hours that usually have calls."),
                None => "Not judged: that takes `alert_on_silence` and a day with a call every five minutes.".into(),
            }));
        }
        let least = self.settings.min_changed;
        let mut row = quiet("chance", "");
        let Ratio { count, of } = row.before;
        row.reason = match self.overrides.get(node, symptom) {
            Some(Override::Allowed) => {
                return Some(quiet("rule", "It is `optional`, or was accepted."));
            }
            Some(Override::AllowedWith(other)) => {
                let other = self.known.history.tree.path(other);
                return Some(quiet(
                    "rule",
                    &format!(
                        "A move was accepted, so it is allowed in responses that have {other}."
                    ),
                ));
            }
            Some(Override::Forbidden(_)) => {
                return Some(quiet(
                    "rule",
                    &format!("{}. {least} such responses would alert.", Reason::Forbidden),
                ));
            }
            None if of == 0 => return None,
            None if of < LEAST_BASELINE => format!(
                "Not judged yet: the baseline has {of} of the {LEAST_BASELINE} responses that it needs."
            ),
            None if row.before.rate() > symptom.most_usual() => {
                format!("Not followed: it is normal here, in {count} of {of} responses.")
            }
            None => {
                row.reason = format!(
                    "It is not showing now. The baseline has it in {count} of {of} responses."
                );
                self.add_what_it_takes(subject, &mut row);
                return Some(row);
            }
        };
        Some(row)
    }

    fn add_what_it_takes(&self, subject: Subject, row: &mut Explanation) {
        let (share, in_a_row) = self.judge().needed(subject, row.before);
        (row.needed_share, row.needed_in_a_row) = (Some(share), in_a_row);
        let words = &mut row.reason;
        match in_a_row {
            Some(count) => _ = write!(words, " It would take {count} in a row"),
            None => *words += " It would take a longer baseline",
        }
        if subject.symptom == Symptom::Stuck(0) {
            *words += " (fewer of a rare word, or of a rare zero)";
        }
        if share < 1.0 {
            _ = write!(
                words,
                ", or more at a share of {:.1}% or above",
                100.0 * share
            );
        }
        if matches!(subject.symptom.nature(), Nature::Values | Nature::Sameness) {
            _ = write!(
                words,
                ". It pages if {SEVERAL_REQUESTS} different requests show it, or if it is a known change of convention"
            );
        }
        words.push('.');
        let Some(habit) = self.known.habits.get(subject.node, subject.symptom) else {
            return;
        };
        match (habit.longest(), habit.days_paged()) {
            (Some(longest), _) => {
                _ = write!(
                    words,
                    " A habit keeps it at info for up to twice {longest}."
                )
            }
            (None, days @ 1..) => {
                _ = write!(
                    words,
                    " It paged and ended by itself on {days} of the {DAYS_TO_HABIT} days that make a habit, last at {}.",
                    habit.last
                );
            }
            (None, 0) => {}
        }
    }
}
