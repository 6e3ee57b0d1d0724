//! The call being read, with all that is known of it.

use super::suspicion::word_of;
use crate::drift::history::{History, Request, structure_at};
use crate::drift::symptom::Symptom;
use crate::drift::traits::{Structure, Trait};
use crate::shape::time::Timestamp;
use crate::shape::{NodeId, Paths, ROOT};

#[derive(Default)]
pub(crate) struct Response<'a> {
    pub at: Timestamp,
    /// Its number among the tool's calls, and the responses before it.
    pub serial: u64,
    pub responses_before: u64,
    /// By node. Empty for no call at all.
    pub shape: &'a [Structure],
    pub variant: u32,
    /// The variant of the response before it.
    pub previous_variant: u32,
    /// The start of its fingerprint, if some fingerprint is retired.
    pub fingerprint: Option<[u8; 8]>,
    pub is_sampled: bool,
    /// The traits of its values, in the order of their nodes.
    pub traits: &'a [(NodeId, Trait)],
    /// Keyed hashes, 0 if unknown.
    pub request: u32,
    pub request_kind: u16,
    /// What was known of its request before this call.
    pub earlier: Option<Request>,
    /// How many responses it counts as if it has no request: 0 for a caller's repeat.
    pub weight: u64,
    pub agent: Option<&'a str>,
    pub trace_id: Option<&'a str>,
}

impl Response<'_> {
    pub(crate) fn has(&self, node: NodeId) -> bool {
        self.shape
            .get(node as usize)
            .is_some_and(|found| found.is_present())
    }

    /// Whether there was a response to read.
    #[inline]
    pub(crate) fn is_answered(&self) -> bool {
        self.has(ROOT)
    }

    pub(crate) fn traits_at(&self, node: NodeId) -> impl Iterator<Item = Trait> {
        let here = self.traits[self.traits.partition_point(|&(other, _)| other < node)..].iter();
        here.map_while(move |&(other, class)| (other == node).then_some(class))
    }

    pub(crate) fn word_at(&self, node: NodeId) -> Option<u16> {
        self.traits_at(node).find_map(word_of)
    }

    /// `None` if it had no chance to.
    #[inline]
    pub(crate) fn shows(&self, tree: &Paths, node: NodeId, symptom: Symptom) -> Option<bool> {
        match symptom {
            Symptom::Shape(wanted) => self.fingerprint.map(|found| found == wanted),
            // Another value that repeats is the end of this one's run.
            Symptom::Stuck(word @ 1..) => self
                .shows(tree, node, Symptom::Stuck(0))
                .map(|is_repeat| is_repeat && self.word_at(node) == Some(word)),
            _ if symptom.needs_sample() => self
                .traits_at(node)
                .filter_map(|class| symptom.shown_by(class))
                .max(),
            _ => symptom.shown_by(Trait::Structure(structure_at(tree, self.shape, node)?)),
        }
    }

    /// Whether its request was last answered without a symptom that it shows.
    pub(crate) fn has_flipped(&self, history: &History, node: NodeId, symptom: Symptom) -> bool {
        let earlier = self
            .earlier
            .filter(|earlier| earlier.variant != self.variant);
        earlier
            .filter(|_| !symptom.needs_sample())
            .is_some_and(|earlier| {
                history.variant(earlier.variant).is_none_or(|old| {
                    let found = structure_at(&history.tree, &old.paths, node);
                    found.and_then(|found| symptom.shown_by(Trait::Structure(found))) == Some(false)
                })
            })
    }

    /// Whether one of a request's times is that of call number `serial` or a later one.
    pub(crate) fn is_since(&self, time: u32, serial: u64) -> bool {
        u64::from((self.serial as u32).wrapping_sub(time)) <= self.serial - serial
    }
}
