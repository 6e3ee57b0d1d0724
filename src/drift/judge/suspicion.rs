//! Which symptoms a trait could be the start of.
//!
//! Values vary for many good reasons, so among them a symptom needs a convention to break: one
//! date format, a small vocabulary, one scale, a time that follows the clock.

use std::ops::RangeInclusive;

use super::response::Response;
use super::verdict::Judge;
use crate::drift::Ratio;
use crate::drift::count::{is_exact_length, is_tag};
use crate::drift::symptom::Symptom;
use crate::drift::thresholds::{CONSISTENT, EXCEPTIONS, FRESH, LEAST_BASELINE, STRAY, VOCABULARY};
use crate::drift::traits::{Answer, Format, NumberStyle, Order, Structure, Trait, age_limit};
use crate::shape::text::Form;
use crate::shape::{Link, NodeId, Type};

/// What [`Symptom::Stuck`] holds for the number zero.
const ZERO: u16 = 1;

impl Judge<'_> {
    /// The symptoms that a `response` with this trait shows, and that could be news.
    pub(crate) fn suspicions(
        &self,
        node: NodeId,
        class: Trait,
        response: &Response,
    ) -> Vec<Symptom> {
        let mut found = Vec::new();
        match class {
            Trait::Structure(structure) => self.of_structure(node, structure, &mut found),
            Trait::Number(bits) if bits != NumberStyle::Zero.bit() => {
                use NumberStyle::{Fraction, Negative, Past31Bits, Past53Bits};
                let styles = [Past53Bits, Past31Bits, Negative, Fraction].into_iter();
                found.extend(styles.map(|it| Symptom::Number(it, bits & it.bit() != 0)));
                // A number that merely got smaller is a matter of magnitude.
                found.retain(|it| !matches!(it, Symptom::Number(Past31Bits | Past53Bits, false)));
            }
            Trait::Length(length @ 1..) => {
                let longer = self
                    .history
                    .baseline(node)
                    .filter(|(it, _)| matches!(*it, Trait::Length(it) if it > length));
                let is_limit = length >= 3 && is_exact_length(length) && longer.count() >= 2;
                found.extend(is_limit.then_some(Symptom::Capped(length)));
                let usual = self.convention(node, |class| match class {
                    Trait::Length(length @ 1..) => Some(length),
                    _ => None,
                });
                let usual =
                    usual.filter(|&usual| usual != length && usual > 1 && is_exact_length(usual));
                found.extend(usual.map(Symptom::Resized));
            }
            // A tag that stops varying is a shift in the mix of records.
            Trait::Repeated(_) | Trait::Uniform(_) if is_tag(&self.history.tree, node) => {}
            Trait::Repeated(true) => {
                found.push(Symptom::Stuck(response.word_at(node).unwrap_or(0)))
            }
            class => found.extend(self.of_value(node, class)),
        }
        found
    }

    fn of_structure(&self, node: NodeId, structure: Structure, found: &mut Vec<Symptom>) {
        let history = self.history;
        let link = history.tree.link(node);
        let has_had = |is_so: &dyn Fn(Structure) -> bool| {
            history.count(
                node,
                |class| matches!(class, Trait::Structure(it) if is_so(it)),
            ) > 0
        };
        let mut add = |symptom, is_so: bool| found.extend(is_so.then_some(symptom));
        add(Symptom::Failing, structure.has(Structure::FAILED));
        let is_lacking = !structure.is_present() || structure.has(Structure::PARTIAL);
        add(
            Symptom::Missing,
            is_lacking && !matches!(link, None | Some(Link::AnyKey)),
        );
        if !structure.is_present() {
            return add(
                Symptom::AllMissing,
                has_had(&|it| it.has(Structure::PARTIAL)),
            );
        }
        add(Symptom::Appeared, !matches!(link, None | Some(Link::Each)));
        add(Symptom::Filled, structure.types.has_other_than(Type::Null));
        let is_map = history.tree.child(node, Link::AnyKey).is_some();
        add(
            Symptom::NoEntries,
            is_map && structure.has(Structure::NO_KEYS),
        );
        if let Some(kind) = structure.text_kind() {
            return add(Symptom::Text(kind), true);
        }
        structure
            .types
            .iter()
            .for_each(|kind| add(Symptom::Type(kind), true));
        let is_mixed =
            |it: Structure| it.types.contains(Type::Null) && it.types.has_other_than(Type::Null);
        add(
            Symptom::AllNull,
            !structure.types.has_other_than(Type::Null) && has_had(&is_mixed),
        );
    }

    fn of_value(&self, node: NodeId, class: Trait) -> Option<Symptom> {
        match class {
            Trait::Format(Format::Empty) => Some(Symptom::Format(Format::Empty)),
            Trait::Format(new) => {
                let is_structured = |class| match class {
                    Trait::Format(format) if format != Format::Empty => {
                        Some(format.is_structured())
                    }
                    _ => None,
                };
                let is_other_case = matches!(
                    (self.usual_format(node), new),
                    (Some(Format::LowerCase), Format::UpperCase)
                        | (Some(Format::UpperCase), Format::LowerCase)
                );
                let is_news = self.commonest(node, 1.0 - EXCEPTIONS, is_structured) == Some(true)
                    || is_other_case && self.vocabulary(node).is_none();
                is_news.then_some(Symptom::Format(new))
            }
            Trait::Respelled => self.vocabulary(node).map(|_| Symptom::Respelled),
            Trait::Word { meaning, .. } => {
                // A word is news only if the old ones have each come often enough to be all there were.
                let (words, count) = self.vocabulary(node)?;
                (count >= LEAST_BASELINE * words as u64).then_some(Symptom::NewWord(meaning))
            }
            // A gap lies between, which a counter that grows never leaps.
            Trait::Magnitude(size) => match self.usual_range(node, magnitude_of, 0.0)? {
                usual if size > usual.end() + 1 => Some(Symptom::Larger(usual.end() + 2)),
                usual if size < usual.start() - 1 => Some(Symptom::Smaller(usual.start() - 2)),
                _ => None,
            },
            Trait::Age(age) => match self.usual_age(node)? {
                usual if age > *usual.end() => Some(Symptom::Older(usual.end() + 1)),
                usual if age < (usual.start() - 1).min(-1) => {
                    Some(Symptom::Ahead((usual.start() - 2).min(-2)))
                }
                _ => None,
            },
            Trait::Order(order) => {
                let usual = self.convention(node, |class| match class {
                    Trait::Order(order) => Some(order),
                    _ => None,
                });
                usual
                    .filter(|&usual| usual != order && usual != Order::Mixed)
                    .map(Symptom::OutOfOrder)
            }
            Trait::Cut(true) => Some(Symptom::Cut),
            Trait::Label { id, had: false } => Some(Symptom::MissingLabel(id)),
            Trait::ReadsLikeError(true) => Some(Symptom::ReadsLikeError),
            Trait::Wrapped(true) => Some(Symptom::Wrapped),
            Trait::Form(form) => {
                let usual = self.convention(node, |it| {
                    if let Trait::Form(form) = it {
                        Some(form)
                    } else {
                        None
                    }
                });
                // Prose is the lack of a form, and whatever is said can happen to have one.
                usual
                    .filter(|&usual| usual != form && usual != Form::Prose)
                    .map(Symptom::OtherForm)
            }
            Trait::TextLength(length) => {
                let length_of = |it| {
                    if let Trait::TextLength(length) = it {
                        Some(length)
                    } else {
                        None
                    }
                };
                let shortest = *self.usual_range(node, length_of, 0.0)?.start();
                (length < shortest - 1).then_some(Symptom::Shorter(shortest - 2))
            }
            Trait::Uniform(true) => Some(Symptom::Collapsed),
            Trait::InKind { kind, had: false } => Some(Symptom::MissingInKind(kind)),
            Trait::Answer(Answer::Echo | Answer::Same) => Some(Symptom::OneAnswer),
            Trait::Frozen(true) => Some(Symptom::Frozen),
            _ => None,
        }
    }

    /// How often the symptom showed in the baseline, the baseline file included.
    pub(crate) fn baseline(&self, node: NodeId, symptom: Symptom) -> Ratio {
        let prior = self.expected.prior(&self.history.tree, node, symptom);
        match symptom {
            _ if self.is_strict => prior,
            Symptom::Stuck(word @ 1..) => self.staying_rate(node, word),
            _ => self.history.measure(node, symptom) + prior,
        }
    }

    /// How often a sample with this word is followed by another. `false` may be rare although
    /// most samples repeat the one before, since most are `true`.
    fn staying_rate(&self, node: NodeId, word: u16) -> Ratio {
        let repeats = self.history.measure(node, Symptom::Stuck(0));
        let samples = self.history.count(node, |class| {
            matches!(
                class,
                Trait::Word { .. } | Trait::ManyWords | Trait::Number(_)
            )
        });
        let words = self.history.baseline(node).filter_map(|(class, count)| {
            // Where 1 stands for true, it repeats by chance as a word does.
            let one = (class == Trait::Number(NumberStyle::One.bit())).then_some(0);
            Some((
                word_of(class).or(one)?,
                count as f64 / samples.max(1) as f64,
            ))
        });
        let (own, by_chance) = words.fold((0.0, 0.0), |(own, sum), (other, share)| {
            (
                own + if other == word { share } else { 0.0 },
                sum + share * share,
            )
        });
        let stickiness = ((repeats.rate() - by_chance) / (1.0 - by_chance + f64::EPSILON)).max(0.0);
        let stays = own + stickiness * (1.0 - own);
        Ratio {
            count: (stays.min(1.0) * repeats.of as f64).ceil() as u64,
            of: repeats.of,
        }
    }

    /// The class that nearly all of the baseline falls in, among those that `class_of` picks.
    fn convention<T: Copy + PartialEq>(
        &self,
        node: NodeId,
        class_of: impl Fn(Trait) -> Option<T>,
    ) -> Option<T> {
        self.commonest(node, CONSISTENT, class_of)
    }

    /// The commonest class, if it has this `share` or more.
    fn commonest<T: Copy + PartialEq>(
        &self,
        node: NodeId,
        share: f64,
        class_of: impl Fn(Trait) -> Option<T>,
    ) -> Option<T> {
        let counted = || {
            self.history
                .baseline(node)
                .filter_map(|(it, count)| Some((class_of(it)?, count)))
        };
        let (usual, _) = counted().max_by_key(|&(_, count)| count)?;
        let sum = |only_usual: bool| {
            counted()
                .filter(|it| !only_usual || it.0 == usual)
                .map(|it| it.1)
                .sum::<u64>()
        };
        (sum(true) as f64 >= share * sum(false) as f64).then_some(usual)
    }

    pub(super) fn usual_format(&self, node: NodeId) -> Option<Format> {
        self.convention(node, |class| match class {
            Trait::Format(format) if format != Format::Empty => Some(format),
            _ => None,
        })
    }

    /// How many words the path holds and how often they came, if they are few and nearly all of
    /// its strings.
    fn vocabulary(&self, node: NodeId) -> Option<(usize, u64)> {
        let (mut words, mut in_words, mut strings) = (0, 0, 0);
        for (class, count) in self.history.baseline(node) {
            match class {
                Trait::ManyWords => return None,
                Trait::Word { .. } => (words, in_words) = (words + 1, in_words + count),
                Trait::Format(format) if format != Format::Empty => strings += count,
                _ => {}
            }
        }
        let is_closed = (1..=VOCABULARY).contains(&words) && in_words * 10 >= strings * 9;
        (is_closed && strings > 0).then_some((words, in_words))
    }

    /// The unbroken range of classes around the commonest, each with more than `least` of them.
    pub(super) fn usual_range(
        &self,
        node: NodeId,
        class_of: fn(Trait) -> Option<i8>,
        least: f64,
    ) -> Option<RangeInclusive<i8>> {
        let counted = || {
            self.history
                .baseline(node)
                .filter_map(|(it, count)| Some((class_of(it)?, count)))
        };
        let least = least * counted().map(|(_, count)| count).sum::<u64>() as f64;
        let is_usual =
            |class: &i8| counted().any(|(it, count)| it == *class && count as f64 > least);
        let (commonest, _) = counted().max_by_key(|&(_, count)| count)?;
        let lowest = (i8::MIN..=commonest).rev().take_while(is_usual).last()?;
        Some(lowest..=(commonest..i8::MAX).take_while(is_usual).last()?)
    }

    /// The ages that a time has, if it follows the clock: it has stayed young for far longer than
    /// a fixed time could.
    pub(super) fn usual_age(&self, node: NodeId) -> Option<RangeInclusive<i8>> {
        let age_of = |class| {
            if let Trait::Age(age) = class {
                Some(age)
            } else {
                None
            }
        };
        let usual = self.usual_range(node, age_of, STRAY)?;
        let oldest = age_limit(*usual.end()).max(age_limit(*usual.start()));
        let known = self.now.since(self.history.born(node)).as_secs_f64();
        (oldest <= FRESH.as_secs_f64() && known >= 10.0 * oldest).then_some(usual)
    }
}

pub(crate) fn magnitude_of(class: Trait) -> Option<i8> {
    if let Trait::Magnitude(size) = class {
        Some(size)
    } else {
        None
    }
}

pub(super) fn word_of(class: Trait) -> Option<u16> {
    match class {
        Trait::Word { meaning, .. } => Some(meaning),
        Trait::Number(bits) if bits == NumberStyle::Zero.bit() => Some(ZERO),
        _ => None,
    }
}
