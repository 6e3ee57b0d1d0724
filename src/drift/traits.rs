//! The one kind of fact that is counted: a small, closed class that a path falls in.
//!
//! No trait holds a value. Where one stands for a word, it is a keyed hash.

use serde::{Deserialize, Serialize};

use crate::shape::text::{Form, LabelKind};
use crate::shape::{Type, TypeSet};

/// Stores hold these by position, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Trait {
    /// Counted for every call. All others are counted for sampled responses.
    Structure(Structure),

    // Of the whole response, kept at the root.
    Answer(Answer),
    /// Whether it equals the last answer to the same request.
    Frozen(bool),
    RequestKind(u16),

    // Of strings. `true` and `false` count as words.
    Format(Format),
    /// One hash that ignores case and separators, and one that does not.
    Word {
        meaning: u16,
        spelling: u16,
    },
    /// The path has held more words than a vocabulary has.
    ManyWords,
    /// A word came in another spelling than it first had.
    Respelled,

    // Of numbers and times.
    /// Twice the base-ten logarithm of the typical number, rounded down.
    Magnitude(i8),
    /// The [`NumberStyle`]s that the numbers have, as bits.
    Number(u8),
    /// The numbers leapt from the last sample's, and not by a factor between units.
    OddLeap,
    /// How long before the call the newest time lies: see [`age_class`].
    Age(i8),

    // Of any value.
    /// Whether the path has one value, and had it in the sample before.
    Repeated(bool),
    /// Whether the many records that have the path all hold one value there.
    Uniform(bool),
    /// How the values run from one record to the next.
    Order(Order),

    // Of lists.
    /// The longest list's length, exact where a limit might stand.
    Length(u16),
    /// The list had records with this tag, such as a `type` of `image`.
    Kind(u16),
    /// Whether every record with this tag had the field.
    InKind {
        kind: u16,
        had: bool,
    },

    // Of a text answer or a long string.
    Form(Form),
    /// Twice the base-ten logarithm of its length, rounded down.
    TextLength(i8),
    /// Its exact length, which an alert may quote and which is not counted.
    Characters([u16; 2]),
    ReadsLikeError(bool),
    /// Whether it stops at the length that other texts just did, with none longer between.
    Cut(bool),
    /// Whether it had a label that this path's texts keep having.
    Label {
        id: LabelId,
        had: bool,
    },
    /// It had too many labels to follow.
    ManyLabels,
    /// Whether a string starts and ends as the last other one at its path did.
    Wrapped(bool),
}

/// A label's kind, and a keyed hash of its name. A text's first word counts as a label of no kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct LabelId(u16);

impl LabelId {
    const HASH_BITS: u32 = 13;

    pub(crate) fn new(kind: Option<LabelKind>, hash: u16) -> Self {
        let kind = kind.map_or(LabelKind::ALL.len() as u16, |kind| kind as u16);
        Self(kind << Self::HASH_BITS | hash >> (u16::BITS - Self::HASH_BITS))
    }

    pub(crate) fn kind(self) -> Option<LabelKind> {
        LabelKind::ALL
            .get(usize::from(self.0 >> Self::HASH_BITS))
            .copied()
    }
}

impl Trait {
    /// In two halves, which keeps every trait small.
    pub(crate) fn characters(count: usize) -> Self {
        Self::Characters([(count >> 16) as u16, count as u16])
    }

    pub(crate) fn character_count(self) -> Option<u32> {
        match self {
            Self::Characters([high, low]) => Some(u32::from(high) << 16 | u32::from(low)),
            _ => None,
        }
    }

    /// Whether it compares the values at one path, which says nothing once paths are folded.
    pub(crate) fn compares_values(self) -> bool {
        matches!(
            self,
            Self::Repeated(_)
                | Self::Uniform(_)
                | Self::Order(_)
                | Self::Length(_)
                | Self::OddLeap
                | Self::Cut(_)
                | Self::Wrapped(_)
                | Self::Label { .. }
        )
    }
}

/// What a response has at one path. With no type, the path is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Structure {
    pub types: TypeSet,
    pub flags: u8,
}

impl Structure {
    pub(crate) const ABSENT: Trait = Trait::Structure(Self::flagged(0));
    /// Absent from a response that came before the path ever had.
    pub(crate) const NOT_YET: Trait = Trait::Structure(Self::flagged(Self::UNSEEN));

    /// Some objects had the field and others lacked it.
    pub(crate) const PARTIAL: u8 = 1;
    /// No object here had any key.
    pub(crate) const NO_KEYS: u8 = 1 << 1;
    // What a response that is not JSON looks like, if not like plain text.
    pub(crate) const BLANK: u8 = 1 << 2;
    pub(crate) const HTML: u8 = 1 << 3;
    pub(crate) const BROKEN_JSON: u8 = 1 << 4;
    // Why a call has no response to read.
    pub(crate) const FAILED: u8 = 1 << 5;
    pub(crate) const UNSEEN: u8 = 1 << 6;
    pub(crate) const TRUNCATED: u8 = 1 << 7;

    pub(crate) const fn flagged(flags: u8) -> Self {
        Self {
            types: TypeSet::EMPTY,
            flags,
        }
    }

    pub(crate) fn is_present(self) -> bool {
        !self.types.is_empty()
    }

    pub(crate) fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// What the response looks like, if it is not JSON.
    pub(crate) fn text_kind(self) -> Option<TextKind> {
        let is_it = |kind: &TextKind| self.has(kind.flag());
        let kinds = [TextKind::Blank, TextKind::Html, TextKind::BrokenJson];
        (self.types.contains(Type::Text))
            .then(|| kinds.into_iter().find(is_it).unwrap_or(TextKind::Plain))
    }
}

/// How a response compares with the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Answer {
    Different,
    /// The same bytes for the same request, or with no request known.
    Echo,
    /// The same bytes for another request.
    Same,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Order {
    Ascending,
    Descending,
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum NumberStyle {
    Negative,
    Fraction,
    Past31Bits,
    Past53Bits,
    /// Every number at the path was zero.
    Zero,
    /// Every number at the path was 1.
    One,
}

/// What a response that is not JSON looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum TextKind {
    Plain,
    Blank,
    Html,
    BrokenJson,
}

/// How a string is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Format {
    Other,
    Empty,
    LowerCase,
    UpperCase,
    Number,
    Uuid,
    Url,
    Email,
    IsoDate,
    IsoTime {
        spaced: bool,
        zone: Zone,
    },
    /// `2026/07/20`, with or without a time.
    YearFirstDate,
    /// `07/20/2026` or `20.07.2026`, with or without a time.
    YearLastDate,
    /// `Mon, 20 Jul 2026` or `July 20, 2026`.
    WordyDate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Zone {
    Unstated,
    Z,
    /// Any offset: which one changes with the seasons.
    Offset,
}

/// 0 within a minute, and one more for each half power of ten beyond. Negative in the future.
pub(crate) fn age_class(seconds: f64) -> i8 {
    let steps = (2.0 * (seconds.abs() / 60.0).log10() + 1.0).clamp(0.0, 10.0);
    steps.floor().copysign(seconds) as i8
}

/// The age in seconds at which the next [`age_class`] starts.
pub(crate) fn age_limit(class: i8) -> f64 {
    60.0 * 10_f64.powf(f64::from(class.abs()) / 2.0)
}

impl Order {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ascending => "ascending order",
            Self::Descending => "descending order",
            Self::Mixed => "no order",
        }
    }
}

impl NumberStyle {
    pub(crate) fn bit(self) -> u8 {
        1 << self as u8
    }

    pub(crate) fn name(self, has_it: bool) -> &'static str {
        let [without, with] = match self {
            Self::Negative => ["positive numbers", "negative numbers"],
            Self::Fraction => ["whole numbers", "numbers with a fraction"],
            Self::Past31Bits => ["numbers below 2^31", "numbers past 2^31"],
            Self::Past53Bits => ["numbers below 2^53", "numbers past 2^53"],
            Self::Zero => ["other numbers", "zero"],
            Self::One => ["other numbers", "one"],
        };
        if has_it { with } else { without }
    }
}

impl TextKind {
    pub(crate) fn flag(self) -> u8 {
        match self {
            Self::Plain => 0,
            Self::Blank => Structure::BLANK,
            Self::Html => Structure::HTML,
            Self::BrokenJson => Structure::BROKEN_JSON,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain text",
            Self::Blank => "an empty body",
            Self::Html => "an HTML page",
            Self::BrokenJson => "invalid JSON",
        }
    }
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Other => "free text",
            Self::Empty => "an empty string",
            Self::LowerCase => "a lower-case word",
            Self::UpperCase => "an upper-case word",
            Self::Number => "a number in a string",
            Self::Uuid => "a UUID",
            Self::Url => "a URL",
            Self::Email => "an e-mail address",
            Self::IsoDate => "an ISO date",
            Self::IsoTime {
                spaced: false,
                zone: Zone::Z,
            } => "an ISO time ending in Z",
            Self::IsoTime {
                spaced: false,
                zone: Zone::Offset,
            } => "an ISO time with an offset",
            Self::IsoTime {
                spaced: false,
                zone: Zone::Unstated,
            } => "an ISO time with no zone",
            Self::IsoTime {
                spaced: true,
                zone: Zone::Z,
            } => "a date, a space and a time in UTC",
            Self::IsoTime {
                spaced: true,
                zone: Zone::Offset,
            } => "a date, a space and a time with an offset",
            Self::IsoTime {
                spaced: true,
                zone: Zone::Unstated,
            } => "a date, a space and a time with no zone",
            Self::YearFirstDate => "a date with the year first",
            Self::YearLastDate => "a date with the year last",
            Self::WordyDate => "a date with the month's name",
        }
    }

    /// Whether strings written this way follow a convention that a caller would parse.
    pub(crate) fn is_structured(self) -> bool {
        !matches!(
            self,
            Self::Other | Self::Empty | Self::LowerCase | Self::UpperCase
        )
    }
}
