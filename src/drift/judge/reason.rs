//! Every verdict's reason: which question settled it, and how to say that.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spell::Extent;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Quiet,
    Info,
    Warning,
}

/// Stores hold these by position, so a new one goes at the end.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Reason {
    #[default]
    TooFew,
    SmallRise,
    Chance,
    OtherEntries,
    MixOfRecords,
    MixOfRequests,

    Addition,
    Habit(Extent),
    NewRequestsOnly,
    NewRequestKind,
    CallersChoice,
    MapEntry,
    ValuesMove,

    SameRequest,
    ManyRequests,
    NoRequests,
    Convention,
    Collapse,
    Errors,
    Probed,
    Forbidden,
    Contract,
    Earlier,

    Withdrawn,
}

impl Reason {
    pub(crate) fn level(self) -> Level {
        use Reason::*;
        match self {
            TooFew | SmallRise | Chance | OtherEntries | MixOfRecords | MixOfRequests
            | Withdrawn => Level::Quiet,
            Addition | Habit(_) | NewRequestsOnly | NewRequestKind | CallersChoice | MapEntry
            | ValuesMove => Level::Info,
            SameRequest | ManyRequests | NoRequests | Convention | Collapse | Errors | Probed
            | Forbidden | Contract | Earlier => Level::Warning,
        }
    }

    /// The question that settles it.
    pub(crate) fn question(self) -> &'static str {
        use Reason::*;
        match self {
            TooFew | SmallRise | Chance | Errors | Earlier => "chance",
            Habit(_) | OtherEntries | Withdrawn => "habit",
            Forbidden | Contract | Probed => "rule",
            _ => "provider",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooFew => "Too few independent responses have shown it",
            Self::SmallRise => "The rise is too small to matter",
            Self::Chance => "Chance could explain it",
            Self::OtherEntries => "Other entries of the same map show this all the time",
            Self::MixOfRecords => "The list holds other kinds of record, and no kind lost the field",
            Self::MixOfRequests => "Callers ask more often for what was always answered this way",
            Self::Withdrawn => "The field was less than a day old, so the tool answers as it did before",
            Self::Addition => "It only adds to what callers get",
            Self::Habit(usual) => return write!(f, "The tool has done this before: {usual}"),
            Self::NewRequestsOnly => "Only new requests show it, and known ones keep their answers",
            Self::NewRequestKind => "Only requests with new argument names show it",
            Self::CallersChoice => {
                "This part differs from request to request, and no known request has a new answer"
            }
            Self::MapEntry => "Entries of this map come and go",
            Self::ValuesMove => {
                "Values move by themselves: too few requests show it, and it is no known change of convention"
            }
            Self::SameRequest => "A request that was made before now has another answer",
            Self::ManyRequests => "Many different requests show it",
            Self::NoRequests => "Many different responses show it, and calls carry no `request` to say more",
            Self::Convention => "One convention has given way to another",
            Self::Collapse => "What always varied has collapsed to one value",
            Self::Errors => "Far more calls fail",
            Self::Probed => "A probe requires this path",
            Self::Forbidden => "The path is `required`, or this side of a change was retired",
            Self::Contract => "It breaks the baseline file",
            Self::Earlier => "It was found to be a change earlier, and has not ended",
        })
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = humantime::format_duration(self.length());
        write!(f, "{} responses over {length}", self.count)
    }
}
