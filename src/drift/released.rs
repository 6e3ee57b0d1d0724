//! What release 0.1 stored, format 1, as far as it is still read. Nothing here may change.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Change;
use super::symptom::Symptom;
use super::traits::{Format, TextKind};
use crate::shape::time::Timestamp;
use crate::shape::{NodeId, Path, Paths, ROOT, Type};

/// One tool's history, or its part of a journal row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReleasedTallies {
    pub paths: Paths,
    pub features: Vec<(NodeId, Mark)>,
    /// Objects that were learned to be maps. What lies in them was counted entry by entry.
    pub maps: Vec<NodeId>,
    pub spans: Vec<Span>,
    /// Each shape's fingerprint, and its features as bits.
    pub variants: Vec<([u8; 32], Vec<u64>)>,
    samples: Vec<Sample>,
    /// Keyed hashes of requests, each with when it was first made.
    pub requests: Vec<(u32, Timestamp)>,
}

type Sample = (
    Timestamp,
    bool,
    Vec<u64>,
    u32,
    Option<u32>,
    Option<String>,
    Option<String>,
);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Mark {
    Present,
    Partial,
    Type(Type),
    Failed,
    Unseen,
    Truncated,
    Text(TextKind),
    Shape([u8; 8]),
    RequestKind(u32),
    Echo,
    Sampled,
    Format(Format),
    Word { meaning: u32, spelling: u32 },
    ManyWords,
    Magnitude(i8),
    Length(u32),
    Varied,
    Repeated,
    Stuck,
    Kind(u32),
    InKind(u32),
}

/// The calls of one stretch of time, summed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Span {
    pub start: Position,
    pub last: Timestamp,
    pub calls: u32,
    pub longest_gap: u32,
    starts_unusual: bool,
    /// Each entry's count holds from its feature up to the next entry's.
    counts: Vec<(u32, u32)>,
    pub latencies: super::latency::Latencies,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    pub at: Timestamp,
    serial: u64,
}

impl Span {
    pub(crate) fn count(&self, feature: usize) -> u64 {
        let after = self
            .counts
            .partition_point(|&(start, _)| start as usize <= feature);
        after
            .checked_sub(1)
            .map_or(0, |step| self.counts[step].1.into())
    }
}

impl ReleasedTallies {
    pub(crate) fn calls_and_failures(&self) -> (u64, u64) {
        let failed = self
            .features
            .iter()
            .position(|&it| it == (ROOT, Mark::Failed));
        self.spans.iter().fold((0, 0), |(calls, failures), span| {
            (
                calls + u64::from(span.calls),
                failures + failed.map_or(0, |it| span.count(it)),
            )
        })
    }
}

/// The open changes and the decisions, from a tool's JSON record.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ReleasedMemory {
    pub(super) findings: Vec<Finding>,
    pub(super) told: Vec<Told>,
    pub(super) open: Option<Episode>,
    pub(super) episodes: Vec<Episode>,
    pub(super) learned: Vec<Signed>,
    pub(super) rules: Vec<Rule>,
    pub(super) agents: Vec<String>,
    pub(super) trace_ids: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Finding {
    pub symptom: Signed,
    pub start: Position,
    pub change: Change,
}

#[derive(Deserialize)]
pub(crate) struct Told {
    pub change: Change,
    pub symptoms: Vec<Signed>,
}

#[derive(Deserialize)]
pub(crate) struct Episode {
    pub time: Range<Position>,
    pub symptoms: Vec<Signed>,
    pub probe_failed: bool,
}

#[derive(Deserialize)]
pub(crate) struct Rule {
    pub change: Change,
    pub at: Timestamp,
    pub by: String,
    pub retired: Option<Position>,
    pub new_side: Vec<Signed>,
    pub old_side: Vec<Signed>,
    pub findings: Vec<Finding>,
}

#[derive(PartialEq, Deserialize)]
pub(crate) struct Signed {
    pub path: Path,
    sign: Sign,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sign {
    Missing,
    MissingInKind(u32),
    Appeared,
    Type(Type),
    Filled,
    Text(TextKind),
    Format(Format),
    Respelled,
    Word(u32),
    Spelling(u32),
    Above(i8),
    Below(i8),
    Stuck,
    Capped(u32),
    Shape([u8; 8]),
    Failing,
    Silent,
}

impl Signed {
    /// Hashes of words are now the low half of what they were.
    pub(crate) fn symptom(&self) -> Symptom {
        match self.sign {
            Sign::Missing => Symptom::Missing,
            Sign::MissingInKind(kind) => Symptom::MissingInKind(kind as u16),
            Sign::Appeared => Symptom::Appeared,
            Sign::Type(kind) => Symptom::Type(kind),
            Sign::Filled => Symptom::Filled,
            Sign::Text(kind) => Symptom::Text(kind),
            Sign::Format(format) => Symptom::Format(format),
            Sign::Respelled => Symptom::Respelled,
            Sign::Word(meaning) => Symptom::NewWord(meaning as u16),
            Sign::Spelling(spelling) => Symptom::Spelling(spelling as u16),
            Sign::Above(least) => Symptom::Larger(least),
            Sign::Below(most) => Symptom::Smaller(most),
            Sign::Stuck => Symptom::Stuck(0),
            Sign::Capped(length) => Symptom::Capped(length as u16),
            Sign::Shape(prefix) => Symptom::Shape(prefix),
            Sign::Failing => Symptom::Failing,
            Sign::Silent => Symptom::Silent,
        }
    }
}
