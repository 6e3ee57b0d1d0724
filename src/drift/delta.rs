//! What counters hand over: one small record for each call, in order.
//!
//! A batch names only the paths that its calls had, and depends on no other batch. So batches
//! from many daemons merge by being read one after another, and a lost one costs only its calls.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::released::ReleasedTallies;
use super::traits::{LabelId, Structure, Trait};
use super::{DataPlaces, ToolKey};
use crate::shape::text::Label;
use crate::shape::time::Timestamp;
use crate::shape::{NodeId, Paths, route};

/// One tool's calls, as one counter saw them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub paths: Paths,
    /// What the counter calls each of `paths`, in ascending order. Shapes and details use these.
    pub ids: Vec<NodeId>,
    /// Each shape lists the root first, and a parent before its children.
    pub shapes: Vec<Vec<(NodeId, Structure)>>,
    pub calls: Vec<Call>,
    /// An encoded [`Detail`] for each call that has one.
    pub details: Vec<u8>,
    /// How long after its own time the last call arrived, in seconds.
    pub lag: u32,
    /// Set if the tool is named after its route.
    pub route: Option<DataPlaces>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub at: Timestamp,
    pub latency_ms: Option<f32>,
    /// Its place in [`Batch::shapes`].
    pub shape: u32,
    /// Keyed hashes of the response's bytes, the request and its argument names. 0 is unknown.
    pub content: u32,
    pub request: u32,
    pub request_kind: u16,
    pub is_sampled: bool,
    pub has_detail: bool,
    /// It arrived long after its own time.
    pub is_late: bool,
}

/// What is known of a sampled or unusual call beyond its shape.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Detail<'a, Traits = Vec<(NodeId, Trait)>> {
    /// The labels whose names may now be kept.
    pub names: Vec<(LabelId, Label)>,
    pub agent: Option<&'a str>,
    pub trace_id: Option<&'a str>,
    /// A failed call's status or exception class.
    pub error: Option<&'a str>,
    pub traits: Traits,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Part {
    Calls(Batch),
    /// Sums that release 0.1 left in a journal.
    Released(ReleasedTallies),
}

/// What some calls add to what is known of their tools.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delta(BTreeMap<ToolKey, Vec<Part>>);

/// A row of the journal ends with the tool that brings it to this many paths.
const PATHS_PER_ROW: usize = 20_000;
/// Reading one call may wake a large history, so a row names only a hundred tools.
const LEAST_PATHS: usize = PATHS_PER_ROW / 100;

impl Part {
    fn weight(&self) -> usize {
        match self {
            Self::Calls(batch) => batch.ids.len().max(LEAST_PATHS),
            Self::Released(_) => PATHS_PER_ROW,
        }
    }

    pub(crate) fn route(&self, key: &ToolKey) -> Option<DataPlaces> {
        match self {
            Self::Calls(batch) => batch.route,
            Self::Released(_) => route::could_have_named(&key.tool).then_some(0),
        }
    }

    fn calls_and_failures(&self) -> (u64, u64) {
        match self {
            Self::Calls(batch) => {
                let root = |call: &Call| batch.shapes[call.shape as usize][0].1;
                let failed = (batch.calls.iter()).filter(|call| root(call).has(Structure::FAILED));
                (batch.calls.len() as u64, failed.count() as u64)
            }
            Self::Released(tallies) => tallies.calls_and_failures(),
        }
    }
}

impl Delta {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each tool with its calls and, of those, its failed calls.
    pub fn totals(&self) -> impl Iterator<Item = (&ToolKey, u64, u64)> {
        self.tools().map(|(key, parts)| {
            let parts = parts.iter().map(Part::calls_and_failures);
            parts.fold((key, 0, 0), |sum, part| {
                (key, sum.1 + part.0, sum.2 + part.1)
            })
        })
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = (&ToolKey, &[Part])> {
        self.0.iter().map(|(key, parts)| (key, parts.as_slice()))
    }

    pub(super) fn push(&mut self, key: ToolKey, part: Part) {
        self.0.entry(key).or_default().push(part);
    }

    /// Adds calls that came after these.
    pub fn merge(&mut self, later: Self) {
        for (key, parts) in later.0 {
            self.0.entry(key).or_default().extend(parts);
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    /// Encodes it as several deltas, so that a reader can pause between them.
    pub(crate) fn encode_in_rows(&self) -> impl Iterator<Item = Vec<u8>> {
        let mut tools = self.0.iter().peekable();
        std::iter::from_fn(move || {
            tools.peek()?;
            let (mut row, mut paths) = (BTreeMap::new(), 0);
            while let Some((key, parts)) = tools.next_if(|_| paths < PATHS_PER_ROW) {
                paths += parts.iter().map(Part::weight).sum::<usize>();
                row.insert(key, parts);
            }
            Some(encode(&row))
        })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DamagedError> {
        Ok(match decode::<Self, BTreeMap<ToolKey, Vec<_>>>(bytes)? {
            Stored::Current(delta) => delta,
            Stored::Released(tools) => {
                let as_parts = |(key, tallies): (_, Vec<_>)| {
                    (key, tallies.into_iter().map(Part::Released).collect())
                };
                Self(tools.into_iter().map(as_parts).collect())
            }
        })
    }
}

/// Deltas and histories start with this. A change to their layout needs a new one, and a reader
/// for the old in `released`.
const FORMAT: u8 = 2;
const RELEASED_FORMAT: u8 = 1;
const CHECKSUM_BYTES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum DamagedError {
    #[error("stored tallies have format {0}, which a newer shapewatch wrote")]
    Newer(u8),
    #[error("stored tallies are damaged")]
    Tallies,
    #[error("a stored incident is damaged: {0}")]
    Record(#[from] serde_json::Error),
}

pub(crate) enum Stored<Current, Released> {
    Current(Current),
    Released(Released),
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_extend(value, vec![FORMAT]).expect("tallies are plain data");
    let checksum = blake3::hash(&bytes);
    bytes.extend(&checksum.as_bytes()[..CHECKSUM_BYTES]);
    bytes
}

/// Checks the checksum first, since the numbers inside are used as indexes.
pub(crate) fn decode<Current: DeserializeOwned, Released: DeserializeOwned>(
    bytes: &[u8],
) -> Result<Stored<Current, Released>, DamagedError> {
    let (content, checksum) = bytes
        .split_last_chunk::<CHECKSUM_BYTES>()
        .ok_or(DamagedError::Tallies)?;
    let decoded = match content {
        _ if !blake3::hash(content).as_bytes().starts_with(checksum) => None,
        [FORMAT, value @ ..] => postcard::from_bytes(value).map(Stored::Current).ok(),
        [RELEASED_FORMAT, value @ ..] => postcard::from_bytes(value).map(Stored::Released).ok(),
        [format, ..] => return Err(DamagedError::Newer(*format)),
        [] => None,
    };
    decoded.ok_or(DamagedError::Tallies)
}
