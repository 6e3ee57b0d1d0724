//! The things that are counted: a path and one fact about it, at most once per response.

use serde::{Deserialize, Serialize};

use crate::shape::{NodeId, Type};

pub type FeatureId = u32;

/// One fact about a path. None holds a value: every `u32` that stands for one is a keyed hash.
///
/// Stores hold these by position, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mark {
    // Counted for every response.
    Present,
    /// Some objects had the field and others lacked it.
    Partial,
    Type(Type),

    // Facts about the whole call, kept at the root.
    Failed,
    /// The call succeeded, but its response was not captured.
    Unseen,
    /// The response had too many paths to follow.
    Truncated,
    Text(TextKind),
    /// The first bytes of the fingerprint. As a `u64` they would make every mark a third larger.
    Shape([u8; 8]),
    RequestKind(u32),
    /// Byte for byte the response before it.
    Echo,
    /// Its values were looked at.
    Sampled,

    // Counted for sampled responses.
    Format(Format),
    /// A short word: a hash that ignores case and separators, and one that does not.
    Word {
        meaning: u32,
        spelling: u32,
    },
    /// More words than a vocabulary has.
    ManyWords,
    /// Twice the base-ten logarithm of the typical number, rounded down.
    Magnitude(i8),
    /// The longest list's length, exact where a limit might stand.
    Length(u32),
    /// The value differs from the one sampled before.
    Varied,
    /// It is the same, and has been for a few samples.
    Repeated,
    /// It has been the same for many.
    Stuck,
    /// A list had records with this tag.
    Kind(u32),
    /// Every record with this tag had the field.
    InKind(u32),
}

/// What a response that is not JSON looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TextKind {
    Plain,
    Blank,
    Html,
    BrokenJson,
}

/// How a string is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Format {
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
pub enum Zone {
    Unstated,
    Z,
    /// Any offset: which one changes with the seasons.
    Offset,
}

impl TextKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain text",
            Self::Blank => "an empty body",
            Self::Html => "an HTML page",
            Self::BrokenJson => "invalid JSON",
        }
    }
}

impl Format {
    pub fn name(self) -> &'static str {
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
    pub fn is_structured(self) -> bool {
        !matches!(
            self,
            Self::Other | Self::Empty | Self::LowerCase | Self::UpperCase
        )
    }
}

/// Numbers features in the order that they first appear, which keeps [`super::Counts`] short.
#[derive(Clone, Debug, Default)]
pub struct Features {
    list: Vec<(NodeId, Mark)>,
    by_node: Vec<Vec<(Mark, FeatureId)>>,
}

impl Features {
    pub fn list(&self) -> &[(NodeId, Mark)] {
        &self.list
    }

    pub fn at(&self, node: NodeId) -> &[(Mark, FeatureId)] {
        self.by_node.get(node as usize).map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub fn find(&self, node: NodeId, mark: Mark) -> Option<FeatureId> {
        self.at(node)
            .iter()
            .find(|(known, _)| *known == mark)
            .map(|&(_, id)| id)
    }

    #[inline]
    pub fn intern(&mut self, node: NodeId, mark: Mark) -> FeatureId {
        self.find(node, mark)
            .unwrap_or_else(|| self.add(node, mark))
    }

    #[cold]
    fn add(&mut self, node: NodeId, mark: Mark) -> FeatureId {
        let id = self.list.len() as FeatureId;
        push_sparingly(&mut self.list, (node, mark));
        if self.by_node.len() <= node as usize {
            self.by_node.resize_with(node as usize + 1, Vec::new);
        }
        push_sparingly(&mut self.by_node[node as usize], (mark, id));
        id
    }
}

/// Grows by an eighth instead of doubling, since these lists are most of a wide tool's memory.
fn push_sparingly<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(2 + list.len() / 8);
    }
    list.push(item);
}
