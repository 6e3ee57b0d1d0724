//! The outcomes that a tool has had: all that a response adds to the shape tallies. Equal shapes
//! can differ in it, by what some holder lacked.

use foldhash::HashMap;

use super::log;
use super::pending::Pending;
use super::surprise::Arrivals;
use crate::drift::tally::{FeatureId, FeatureSet, Variant};

/// The outcomes that are remembered as soon as they appear. Later ones must appear twice, so a
/// tool whose every response differs never pays for a fingerprint.
pub const WELCOME: u8 = 32;
pub const MOST: usize = 256;

pub struct Outcome {
    digest: u64,
    pub features: FeatureSet,
    /// Its fingerprint and that one's feature, which is no surprise for being new.
    shape: Option<(FeatureId, [u8; 32])>,
    pub arrivals: Arrivals,
    /// Its calls in the span being summed.
    uncounted: u32,
    /// The take in which its variant was last described.
    described_in: Option<u64>,
}

#[derive(Default)]
pub struct Outcomes {
    list: Vec<Outcome>,
    index: HashMap<u64, u8>,
    /// Digests that appeared once, each in the slot that its low bits name.
    seen_once: Vec<u64>,
    uncounted: Vec<u8>,
    pub takes: u64,
}

impl Outcome {
    pub fn all_features(&self) -> impl Iterator<Item = FeatureId> {
        self.features.iter().chain(self.shape.map(|(id, _)| id))
    }
}

impl Outcomes {
    #[inline]
    pub fn find(&self, digest: u64) -> Option<u8> {
        self.index.get(&digest).copied()
    }

    #[inline]
    pub fn get(&mut self, place: u8) -> &mut Outcome {
        &mut self.list[usize::from(place)]
    }

    /// A place for a new outcome if it seems worth one: a free one, or one long out of use.
    pub fn make_room(&mut self, digest: u64, call: u64) -> Option<u8> {
        if self.list.len() >= WELCOME.into() {
            self.seen_once.resize(MOST / 2, 0);
            if std::mem::replace(&mut self.seen_once[digest as usize % (MOST / 2)], digest)
                != digest
            {
                return None;
            }
        }
        u8::try_from(self.list.len()).ok().or_else(|| {
            let old = &self.list[call as usize % MOST];
            // By then the log no longer refers to it.
            let is_stale = call - old.arrivals.last > log::MAX_CALLS as u64;
            is_stale.then(|| self.index.remove(&old.digest)).flatten()
        })
    }

    pub fn put(
        &mut self,
        place: u8,
        digest: u64,
        features: FeatureSet,
        shape: Option<(FeatureId, [u8; 32])>,
    ) {
        let outcome = Outcome {
            digest,
            features,
            shape,
            arrivals: Arrivals::default(),
            uncounted: 0,
            described_in: None,
        };
        match self.list.get_mut(usize::from(place)) {
            Some(evicted) => *evicted = outcome,
            None => self.list.push(outcome),
        }
        self.index.insert(digest, place);
    }

    #[inline]
    pub fn count(&mut self, place: u8) {
        if self.get(place).uncounted == 0 {
            self.uncounted.push(place);
        }
        self.get(place).uncounted += 1;
    }

    pub fn move_counts_to(&mut self, pending: &mut Pending) {
        for place in self.uncounted.drain(..) {
            let outcome = &mut self.list[usize::from(place)];
            let count = std::mem::take(&mut outcome.uncounted);
            outcome.all_features().for_each(|id| pending.add(id, count));
            let is_described = outcome.described_in.replace(self.takes) == Some(self.takes);
            if let Some((_, fingerprint)) = outcome.shape.filter(|_| !is_described) {
                let features = pending.set_of(outcome.all_features());
                pending.tallies.variants.push(Variant {
                    fingerprint,
                    features,
                });
            }
        }
    }
}
