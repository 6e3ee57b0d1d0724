//! Tallies that carry their own paths, so that they can be stored, sent and merged anywhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{FeatureId, FeatureSet, Mark, Span};
use crate::drift::ToolKey;
use crate::shape::time::{MINUTE, Timestamp};
use crate::shape::{NodeId, Paths, ROOT};

/// What the feature ids of some tallies stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dictionary {
    pub paths: Paths,
    pub features: Vec<(NodeId, Mark)>,
    /// Objects that were learned to be maps.
    pub maps: Vec<NodeId>,
}

/// One tool's tallies.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tallies {
    pub dictionary: Arc<Dictionary>,
    pub spans: Vec<Span>,
    pub variants: Vec<Variant>,
    pub witnesses: Vec<Witness>,
    /// Keyed hashes of sampled requests, each with a time that it was made.
    pub requests: Vec<(u32, Timestamp)>,
}

/// One exact shape. Its responses are counted under [`Mark::Shape`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variant {
    pub fingerprint: [u8; 32],
    pub features: FeatureSet,
}

/// One unusual or sampled call. Sums cannot tell which facts came together, or from whom.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Witness {
    pub at: Timestamp,
    pub unusual: bool,
    pub features: FeatureSet,
    /// Keyed hashes of the response's bytes and of the request.
    pub content: u32,
    pub request: Option<u32>,
    pub agent: Option<Box<str>>,
    pub trace_id: Option<Box<str>>,
}

impl Variant {
    pub fn mark_for(fingerprint: &[u8; 32]) -> Mark {
        Mark::Shape(std::array::from_fn(|i| fingerprint[i]))
    }

    pub fn hex(&self) -> String {
        blake3::Hash::from_bytes(self.fingerprint).to_string()
    }
}

impl Tallies {
    pub fn has_surprises(&self) -> bool {
        self.witnesses.iter().any(|witness| witness.unusual)
    }

    fn calls_and_failures(&self) -> (u64, u64) {
        let failed = self
            .dictionary
            .features
            .iter()
            .position(|&feature| feature == (ROOT, Mark::Failed));
        let failures = |span: &Span| failed.map_or(0, |id| span.counts.get(id as FeatureId));
        self.spans.iter().fold((0, 0), |sum, span| {
            (sum.0 + u64::from(span.calls), sum.1 + failures(span))
        })
    }

    fn absorb(&mut self, other: Self) {
        for span in other.spans {
            match self.spans.last_mut() {
                Some(last) if !span.starts_unusual && last.can_absorb(&span, MINUTE) => {
                    last.absorb(&span)
                }
                _ => self.spans.push(span),
            }
        }
        for variant in other.variants {
            if self
                .variants
                .iter()
                .all(|known| known.fingerprint != variant.fingerprint)
            {
                self.variants.push(variant);
            }
        }
        self.witnesses.extend(other.witnesses);
        self.requests.extend(other.requests);
    }
}

/// What a batch of calls adds to the tallies.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delta(BTreeMap<ToolKey, Vec<Tallies>>);

impl Delta {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each tool with its calls and, of those, its failed calls.
    pub fn totals(&self) -> impl Iterator<Item = (&ToolKey, u64, u64)> {
        self.tools().map(|(key, parts)| {
            let parts = parts.iter().map(Tallies::calls_and_failures);
            parts.fold((key, 0, 0), |sum, part| {
                (key, sum.1 + part.0, sum.2 + part.1)
            })
        })
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = (&ToolKey, &[Tallies])> {
        self.0.iter().map(|(key, parts)| (key, parts.as_slice()))
    }

    pub(crate) fn push(&mut self, key: ToolKey, tallies: Tallies) {
        let parts = self.0.entry(key).or_default();
        match parts
            .iter_mut()
            .rev()
            .take(8)
            .find(|part| part.dictionary == tallies.dictionary)
        {
            Some(part) => part.absorb(tallies),
            None => parts.push(tallies),
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (key, parts) in other.0 {
            parts
                .into_iter()
                .for_each(|tallies| self.push(key.clone(), tallies));
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DamagedError> {
        decode(bytes)
    }
}

/// Stored tallies start with this. Any change to their layout needs a new one, and a migration.
const FORMAT: u8 = 1;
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

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_extend(value, vec![FORMAT]).expect("tallies are plain data");
    let checksum = blake3::hash(&bytes);
    bytes.extend(&checksum.as_bytes()[..CHECKSUM_BYTES]);
    bytes
}

/// Checks the checksum first, since ids in tallies are used as indexes.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DamagedError> {
    let (content, checksum) = bytes
        .split_last_chunk::<CHECKSUM_BYTES>()
        .ok_or(DamagedError::Tallies)?;
    match content {
        _ if !blake3::hash(content).as_bytes().starts_with(checksum) => Err(DamagedError::Tallies),
        [FORMAT, value @ ..] => postcard::from_bytes(value).map_err(|_| DamagedError::Tallies),
        [format, ..] => Err(DamagedError::Newer(*format)),
        [] => Err(DamagedError::Tallies),
    }
}
