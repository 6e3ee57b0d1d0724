//! The ways in which a path can differ from its baseline. Each is a question about a trait, so
//! one response and a week of counts are measured by the same rule.

use serde::{Deserialize, Serialize};

use super::thresholds::{EXCEPTIONS, NORMAL, PASSING_LABEL, STRAY};
use super::traits::{Answer, Format, LabelId, NumberStyle, Order, Structure, TextKind, Trait};
use crate::shape::Type;
use crate::shape::text::Form;

/// Stores hold these by position, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Symptom {
    /// Some object lacked the field. Of elements, every list was empty.
    Missing,
    /// Every object lacked a field that a few have always lacked.
    AllMissing,
    /// A map had no entries.
    NoEntries,
    Appeared,
    /// Some value had this type.
    Type(Type),
    /// Every value was null, as a few have always been.
    AllNull,
    /// Some value was not null.
    Filled,
    /// The response was not JSON.
    Text(TextKind),
    /// The response's fingerprint starts with these bytes.
    Shape([u8; 8]),
    Failing,
    Silent,

    /// Some record with this tag lacked the field.
    MissingInKind(u16),
    Format(Format),
    /// A word came in another spelling than it first had.
    Respelled,
    /// A word with this spelling came.
    Spelling(u16),
    /// A word with this meaning came.
    NewWord(u16),
    /// The magnitude was this or more.
    Larger(i8),
    /// The magnitude was this or less.
    Smaller(i8),
    /// Whether the numbers had this style.
    Number(NumberStyle, bool),
    /// The newest time had this class of age or more.
    Older(i8),
    /// The newest time had this class of age or less, which lies in the future.
    Ahead(i8),
    /// The value stayed the same. The number says which: its hash if it is a word, else 0.
    Stuck(u16),
    /// Many records all held one value.
    Collapsed,
    /// The records were not in this order.
    OutOfOrder(Order),
    /// A list reached this length and went no further.
    Capped(u16),
    /// A list had another length than this.
    Resized(u16),
    /// A text stopped at the length that others just did.
    Cut,
    /// A text lacked this label.
    MissingLabel(LabelId),
    /// A text had another form than this.
    OtherForm(Form),
    ReadsLikeError,
    /// A text's class of length was this or less.
    Shorter(i8),
    /// Different strings had the same prefix and suffix.
    Wrapped,
    /// The response equalled the one before it.
    OneAnswer,
    /// The response equalled the last one to the same request.
    Frozen,
}

/// What a symptom says about a tool, which decides what could explain it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Nature {
    /// Something that callers read is gone or has another type.
    Structure,
    Values,
    /// Something that varied no longer does. Only an unbroken run of it is news.
    Sameness,
    /// Calls fail, or do not come.
    Traffic,
    /// It only adds to what callers get.
    Addition,
}

impl Symptom {
    /// Whether a path with this trait shows the symptom. `None` if the trait says nothing of it.
    #[inline]
    pub(crate) fn shown_by(self, class: Trait) -> Option<bool> {
        Some(match (self, class) {
            (_, Trait::Structure(structure)) => return self.shown_by_structure(structure),
            (Self::MissingInKind(wanted), Trait::InKind { kind, had }) if kind == wanted => !had,
            (Self::Format(wanted), Trait::Format(format)) => format == wanted,
            (Self::Respelled, Trait::Word { .. }) => false,
            (Self::Respelled, Trait::Respelled) => true,
            (Self::Spelling(wanted), Trait::Word { spelling, .. }) => spelling == wanted,
            (Self::NewWord(wanted), Trait::Word { meaning, .. }) => meaning == wanted,
            (Self::Larger(least), Trait::Magnitude(size)) => size >= least,
            (Self::Smaller(most), Trait::Magnitude(size)) => size <= most,
            (Self::Number(style, wanted), Trait::Number(bits))
                if bits != NumberStyle::Zero.bit() =>
            {
                (bits & style.bit() != 0) == wanted
            }
            (Self::Older(least), Trait::Age(age)) => age >= least,
            (Self::Ahead(most), Trait::Age(age)) => age <= most,
            (Self::Stuck(_), Trait::Repeated(is_so))
            | (Self::Collapsed, Trait::Uniform(is_so))
            | (Self::Frozen, Trait::Frozen(is_so)) => is_so,
            (Self::OutOfOrder(usual), Trait::Order(order)) => order != usual,
            (Self::Capped(cap), Trait::Length(length)) if length >= cap => length == cap,
            (Self::Resized(usual), Trait::Length(length @ 1..)) => length != usual,
            (Self::Cut, Trait::Cut(is_so))
            | (Self::ReadsLikeError, Trait::ReadsLikeError(is_so))
            | (Self::Wrapped, Trait::Wrapped(is_so)) => is_so,
            (Self::MissingLabel(wanted), Trait::Label { id, had }) if id == wanted => !had,
            (Self::OtherForm(usual), Trait::Form(form)) => form != usual,
            (Self::Shorter(most), Trait::TextLength(length)) => length <= most,
            (Self::OneAnswer, Trait::Answer(answer)) => answer != Answer::Different,
            _ => return None,
        })
    }

    #[inline]
    fn shown_by_structure(self, found: Structure) -> Option<bool> {
        let (types, is_present) = (found.types, found.is_present());
        Some(match self {
            Self::Missing => !is_present || found.has(Structure::PARTIAL),
            Self::AllMissing => !is_present,
            Self::Appeared => is_present,
            Self::Failing => found.has(Structure::FAILED),
            _ if !is_present => return None,
            Self::NoEntries if types.contains(Type::Object) => found.has(Structure::NO_KEYS),
            Self::Type(Type::Null) => types.contains(Type::Null),
            // A path that was always null has no type to change from.
            Self::Type(kind) if types.has_other_than(Type::Null) => types.contains(kind),
            Self::AllNull => !types.has_other_than(Type::Null),
            Self::Filled => types.has_other_than(Type::Null),
            Self::Text(kind) => found.text_kind() == Some(kind),
            Self::Shape(_) => false,
            _ => return None,
        })
    }

    pub(crate) fn nature(self) -> Nature {
        match self {
            Self::Failing | Self::Silent => Nature::Traffic,
            Self::Appeared | Self::Filled | Self::NewWord(_) => Nature::Addition,
            Self::Stuck(_)
            | Self::Collapsed
            | Self::Capped(_)
            | Self::Cut
            | Self::Wrapped
            | Self::OneAnswer
            | Self::Frozen => Nature::Sameness,
            Self::MissingInKind(_) => Nature::Structure,
            _ if self.needs_sample() => Nature::Values,
            _ => Nature::Structure,
        }
    }

    /// Whether only sampled responses can show it.
    #[inline]
    pub(crate) fn needs_sample(self) -> bool {
        self > Self::Silent
    }

    pub(crate) fn is_label(self) -> bool {
        matches!(self, Self::MissingLabel(_))
    }

    pub(crate) fn is_loss(self) -> bool {
        matches!(self, Self::Missing | Self::AllMissing)
    }

    /// The highest rate in the baseline at which the symptom can still be news.
    pub(crate) fn most_usual(self) -> f64 {
        match self {
            Self::Format(Format::Empty) => NORMAL,
            Self::MissingLabel(_) => PASSING_LABEL,
            Self::Format(_) | Self::Respelled | Self::Larger(_) | Self::Smaller(_) => EXCEPTIONS,
            Self::Appeared
            | Self::Filled
            | Self::NewWord(_)
            | Self::Number(..)
            | Self::Collapsed
            | Self::OutOfOrder(_)
            | Self::OtherForm(_)
            | Self::Shorter(_)
            | Self::Wrapped
            | Self::Resized(_) => STRAY,
            _ => NORMAL,
        }
    }

    /// The symptom that a decision about this one is kept under.
    pub(crate) fn matter(self) -> Self {
        match self {
            Self::AllMissing | Self::MissingInKind(_) => Self::Missing,
            Self::AllNull => Self::Type(Type::Null),
            Self::Stuck(_) | Self::Collapsed => Self::Stuck(0),
            Self::Number(style, _) => Self::Number(style, true),
            Self::OutOfOrder(_) => Self::OutOfOrder(Order::Mixed),
            Self::Resized(_) => Self::Resized(0),
            symptom => symptom.family(),
        }
    }

    /// The symptom without its limit, for matters that are the same wherever the limit lay.
    pub(crate) fn family(self) -> Self {
        match self {
            Self::Larger(_) => Self::Larger(0),
            Self::Smaller(_) => Self::Smaller(0),
            Self::Shorter(_) => Self::Shorter(0),
            Self::Older(_) => Self::Older(0),
            Self::Ahead(_) => Self::Ahead(0),
            symptom => symptom,
        }
    }
}
