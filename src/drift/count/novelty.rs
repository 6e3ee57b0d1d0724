//! Notices unusual responses as they are counted, with no baseline to consult.
//!
//! It decides nothing. It only marks where detail is worth keeping: an exact time, a witness,
//! more sampling, and a prompt look by the judge.

use crate::drift::tally::{FeatureId, Features, Mark};
use crate::shape::{Link, NodeId, Type, Walker};

/// A fact is unusual the first so many times.
pub const UNUSUAL_UNTIL: u32 = 32;

/// How unusual a response is, by the rarest facts in it.
#[derive(Clone, Copy, Default)]
pub struct Surprise {
    pub unusual: bool,
    /// It may be the start of a change.
    pub starts: bool,
    /// It may complete the evidence for one.
    pub decisive: bool,
    /// The values of the next response may tell more.
    pub is_curious: bool,
}

impl Surprise {
    /// Takes in a value that has oddly stayed the same `length` times.
    #[inline]
    pub fn note_run(&mut self, length: u32) {
        self.is_curious |= length > 0;
        self.unusual |= length >= 8;
        self.starts |= length == 8;
    }

    /// Takes in a fact that has now been seen `times` times.
    #[inline]
    pub fn note(&mut self, times: u32) {
        if times <= UNUSUAL_UNTIL {
            self.unusual = true;
            self.starts |= times <= 3;
            self.decisive |= matches!(times, 5..=12) || times.is_multiple_of(4);
        }
    }
}

#[derive(Default)]
pub struct Novelty {
    times_seen: Vec<u32>,
    /// Paths that have rarely been absent, each with the times that it was.
    dependable: Vec<(NodeId, u32)>,
    nodes_known: usize,
}

impl Novelty {
    #[inline]
    pub fn see(&mut self, id: FeatureId, surprise: &mut Surprise) {
        if self.times_seen.len() <= id as usize {
            self.times_seen.resize(id as usize + 1, 0);
        }
        let times = &mut self.times_seen[id as usize];
        *times = times.saturating_add(1);
        surprise.note(*times);
    }

    /// Takes in what the response just walked lacks. Call it before [`Self::see`].
    pub fn see_absences(&mut self, walker: &Walker, features: &Features, surprise: &mut Surprise) {
        let tree = walker.tree();
        let holder_of = |node| match tree.link(node) {
            Some(Link::Each) => Type::Array,
            Some(Link::Inside) => Type::String,
            _ => Type::Object,
        };
        for node in tree.descendants().skip(self.nodes_known) {
            // A new path was absent from every holder so far.
            let holders = features.find(tree.parent(node), Mark::Type(holder_of(node)));
            let absences = holders
                .and_then(|id| self.times_seen.get(id as usize))
                .copied()
                .unwrap_or(0);
            self.dependable.push((node, absences));
        }
        self.nodes_known = tree.descendants().len();
        self.dependable.retain_mut(|(node, absences)| {
            if walker.types_at(*node).is_empty()
                && walker
                    .types_at(tree.parent(*node))
                    .contains(holder_of(*node))
            {
                *absences += 1;
                surprise.note(*absences);
            }
            *absences < UNUSUAL_UNTIL
        });
    }
}
