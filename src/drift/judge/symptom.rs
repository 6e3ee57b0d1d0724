//! The ways in which one path can differ, and how often each did in some counts.

use serde::{Deserialize, Serialize};

use super::odds::USUAL;
use crate::drift::Ratio;
use crate::drift::count::is_exact_length;
use crate::drift::history::{History, Source};
use crate::drift::tally::{Format, Mark, TextKind};
use crate::shape::{Link, NodeId, Path, ROOT, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    /// Of a field, some holder lacked it. Of elements or entries, there were none.
    Missing,
    /// Some record with this tag lacked the field.
    MissingInKind(u32),
    Appeared,
    Type(Type),
    /// It was something other than null.
    Filled,
    Text(TextKind),
    Format(Format),
    /// A word came in another spelling than it first had.
    Respelled,
    /// A word with this meaning came.
    Word(u32),
    /// A word with this spelling came.
    Spelling(u32),
    /// The magnitude was this or more.
    Above(i8),
    /// The magnitude was this or less.
    Below(i8),
    Stuck,
    /// A list reached this length and went no further.
    Capped(u32),
    Shape([u8; 8]),
    Failing,
    Silent,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symptom {
    pub path: Path,
    pub sign: Sign,
}

impl Symptom {
    /// Whether both are one matter.
    pub fn is_like(&self, other: &Self) -> bool {
        self.path == other.path && self.sign.family() == other.sign.family()
    }
}

impl Sign {
    /// Signs that differ only in a threshold are one matter, and stand for each other.
    pub fn family(self) -> Self {
        match self {
            Self::Above(_) | Self::Below(_) => Self::Above(0),
            Self::Capped(_) => Self::Capped(0),
            sign => sign,
        }
    }

    /// Whether it is counted in sampled responses only.
    pub fn is_sampled(self) -> bool {
        !(self.is_structural() || self.is_about_traffic())
    }

    pub fn is_structural(self) -> bool {
        matches!(
            self,
            Self::Missing
                | Self::Appeared
                | Self::Type(_)
                | Self::Filled
                | Self::Text(_)
                | Self::Shape(_)
        )
    }

    /// Whether it is about calls rather than about what they answer.
    pub fn is_about_traffic(self) -> bool {
        matches!(self, Self::Failing | Self::Silent)
    }

    /// Whether it only ever adds to what callers get.
    pub fn is_additive(self) -> bool {
        matches!(self, Self::Appeared | Self::Filled | Self::Word(_))
    }

    /// The signs at `node` that are worth measuring: what `recent` responses had there, and
    /// most `older` ones did not.
    pub fn candidates(
        history: &History,
        older: &[u64],
        recent: &[u64],
        node: NodeId,
        signs: &mut Vec<Self>,
    ) {
        signs.clear();
        let link = history.tree.link(node);
        signs.push(if link.is_some() {
            Self::Missing
        } else {
            Self::Failing
        });
        let has_words = history.count(older, node, Mark::ManyWords) == 0;
        let holders = history.holders(older, node);
        let samples = if history.map_entry_above(node).is_some() {
            holders
        } else {
            history.count(older, ROOT, Mark::Sampled)
        };
        for &(mark, id) in history.features.at(node) {
            let is_usual = |of: u64| Source::get(older, id) as f64 > USUAL * of as f64;
            if Source::get(recent, id) == 0 {
                continue;
            }
            match mark {
                Mark::Present | Mark::Type(_) if is_usual(holders) => continue,
                Mark::Format(_) | Mark::Magnitude(_) | Mark::Length(_) | Mark::Stuck
                    if is_usual(samples) =>
                {
                    continue;
                }
                Mark::Word { .. } if !has_words => continue,
                _ => {}
            }
            match mark {
                Mark::Present if !matches!(link, None | Some(Link::Each)) => {
                    signs.push(Self::Appeared)
                }
                Mark::Type(Type::Text) => {}
                Mark::Type(kind) => signs.push(Self::Type(kind)),
                Mark::Text(kind) => signs.push(Self::Text(kind)),
                Mark::Format(format) => signs.push(Self::Format(format)),
                Mark::Word { meaning, .. } => signs.push(Self::Word(meaning)),
                Mark::Magnitude(magnitude) => {
                    signs.extend([Self::Above(magnitude), Self::Below(magnitude)])
                }
                Mark::Length(length) if length >= 3 && is_exact_length(length) => {
                    signs.push(Self::Capped(length))
                }
                Mark::Stuck => signs.push(Self::Stuck),
                _ => {}
            }
        }
        if signs.iter().any(|sign| matches!(sign, Self::Word(_))) {
            signs.push(Self::Respelled);
        }
        if history
            .features
            .find(node, Mark::Type(Type::Null))
            .is_some()
        {
            signs.push(Self::Filled);
        }
        if matches!(link, Some(Link::Key(_)))
            && history.tree.link(history.tree.parent(node)) == Some(Link::Each)
        {
            signs.extend(history.marks(recent, history.tree.parent(node)).filter_map(
                |(mark, _)| match mark {
                    Mark::Kind(kind)
                        if history.features.find(node, Mark::InKind(kind)).is_some() =>
                    {
                        Some(Self::MissingInKind(kind))
                    }
                    _ => None,
                },
            ));
        }
    }
}

/// A symptom, ready to be measured in one history.
#[derive(Clone, Copy)]
pub struct Gauge<'a> {
    pub history: &'a History,
    pub node: NodeId,
    pub sign: Sign,
    /// A missing field does not count where this one stands in for it.
    pub unless: Option<NodeId>,
}

impl<'a> Gauge<'a> {
    pub fn new(history: &'a History, node: NodeId, sign: Sign) -> Self {
        Self {
            history,
            node,
            sign,
            unless: None,
        }
    }

    /// `None` if the history no longer knows the path.
    pub fn of(history: &'a History, symptom: &Symptom) -> Option<Self> {
        history
            .tree
            .find(&symptom.path)
            .map(|node| Self::new(history, node, symptom.sign))
    }

    pub fn symptom(self) -> Symptom {
        Symptom {
            path: self.history.tree.path(self.node),
            sign: self.sign,
        }
    }

    /// The gauge for the baseline. A neighbouring magnitude there shows that numbers only grew.
    pub fn for_baseline(self) -> Self {
        let sign = match self.sign {
            Sign::Above(magnitude) => Sign::Above(magnitude.saturating_sub(1)),
            Sign::Below(magnitude) => Sign::Below(magnitude.saturating_add(1)),
            sign => sign,
        };
        Self { sign, ..self }
    }

    pub fn shows(self, source: impl Source) -> bool {
        self.measure(source).count > 0
    }

    /// The responses that showed it, of those that had the chance.
    pub fn measure(self, source: impl Source) -> Ratio {
        let (count, of) = self.count(source);
        let (count, of) = (count, of.max(count));
        // A learned map's entries were counted one by one, so scale them back to responses.
        let Some(entry) = self
            .history
            .map_entry_above(self.node)
            .filter(|_| count > 0 || of > 0)
        else {
            return Ratio { count, of };
        };
        let (entries, maps) = (
            self.history.count(source, entry, Mark::Present),
            self.history.holders(source, entry),
        );
        if entries <= maps || (entry == self.node && matches!(self.sign, Sign::Missing)) {
            return Ratio { count, of };
        }
        Ratio {
            count: (count * maps).div_ceil(entries),
            of: (of * maps).div_ceil(entries),
        }
    }

    fn count(self, source: impl Source) -> (u64, u64) {
        let Self { history, node, .. } = self;
        let here = |mark| history.count(source, node, mark);
        let sum = |wanted: &dyn Fn(Mark) -> bool| -> u64 {
            history
                .features
                .at(node)
                .iter()
                .filter(|(mark, _)| wanted(*mark))
                .map(|&(_, id)| source.get(id))
                .sum()
        };
        let strings = || sum(&|mark| matches!(mark, Mark::Format(_)));
        let numbers = || sum(&|mark| matches!(mark, Mark::Magnitude(_)));
        let not_null = || here(Mark::Present).saturating_sub(here(Mark::Type(Type::Null)));
        match self.sign {
            Sign::Missing => {
                let holders = history.holders(source, node);
                let partly = if history.tree.key(node).is_some() {
                    here(Mark::Partial)
                } else {
                    0
                };
                let stand_ins = self
                    .unless
                    .map_or(0, |other| history.count(source, other, Mark::Present));
                (
                    (holders + partly)
                        .saturating_sub(here(Mark::Present) + stand_ins)
                        .min(holders),
                    holders,
                )
            }
            Sign::MissingInKind(kind) => {
                let records = history.count(source, history.tree.parent(node), Mark::Kind(kind));
                (records.saturating_sub(here(Mark::InKind(kind))), records)
            }
            Sign::Appeared => (here(Mark::Present), history.holders(source, node)),
            Sign::Type(Type::Null) => (here(Mark::Type(Type::Null)), here(Mark::Present)),
            Sign::Type(kind) => (
                here(Mark::Type(kind)),
                not_null().max(
                    sum(&|mark| matches!(mark, Mark::Type(kind) if kind != Type::Null))
                        .min(here(Mark::Present)),
                ),
            ),
            Sign::Filled => (
                sum(&|mark| matches!(mark, Mark::Type(kind) if kind != Type::Null))
                    .min(here(Mark::Present)),
                here(Mark::Present),
            ),
            Sign::Text(kind) => (here(Mark::Text(kind)), here(Mark::Present)),
            Sign::Format(format) => (here(Mark::Format(format)), strings()),
            Sign::Respelled => (
                sum(&|mark| self.is_second_spelling(mark)).min(strings()),
                strings(),
            ),
            Sign::Word(wanted) => (
                sum(&|mark| matches!(mark, Mark::Word { meaning, .. } if meaning == wanted)),
                strings(),
            ),
            Sign::Spelling(wanted) => (
                sum(&|mark| matches!(mark, Mark::Word { spelling, .. } if spelling == wanted)),
                strings(),
            ),
            Sign::Above(least) => (
                sum(&|mark| matches!(mark, Mark::Magnitude(size) if size >= least)),
                numbers(),
            ),
            Sign::Below(most) => (
                sum(&|mark| matches!(mark, Mark::Magnitude(size) if size <= most)),
                numbers(),
            ),
            Sign::Stuck => (here(Mark::Stuck), here(Mark::Stuck) + here(Mark::Varied)),
            Sign::Capped(cap) => (
                here(Mark::Length(cap)),
                sum(&|mark| matches!(mark, Mark::Length(length) if length >= cap)),
            ),
            Sign::Shape(prefix) => (
                history.count(source, ROOT, Mark::Shape(prefix)),
                history.responses(source),
            ),
            Sign::Failing => (
                here(Mark::Failed),
                [Mark::Present, Mark::Failed, Mark::Unseen, Mark::Truncated]
                    .map(here)
                    .iter()
                    .sum(),
            ),
            Sign::Silent => (0, 0),
        }
    }

    /// Features are listed in the order that they first appeared.
    pub fn first_spelling(self, wanted: u32) -> Option<u32> {
        self.history
            .features
            .at(self.node)
            .iter()
            .find_map(|&(mark, _)| match mark {
                Mark::Word { meaning, spelling } if meaning == wanted => Some(spelling),
                _ => None,
            })
    }

    fn is_second_spelling(self, mark: Mark) -> bool {
        matches!(mark, Mark::Word { meaning, spelling } if self.first_spelling(meaning) != Some(spelling))
    }
}
