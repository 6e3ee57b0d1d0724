//! Remembers which features and absences are still new to a counter.

use super::surprise::{Arrivals, NEW_UNTIL, Surprise};
use crate::drift::tally::{FeatureId, Features, Mark};
use crate::shape::{Link, NodeId, Type, Walker};

#[derive(Default)]
pub struct Novelty {
    features: Vec<Arrivals>,
    /// Paths that have rarely been absent, each with the times that it was.
    dependable: Vec<(NodeId, Arrivals)>,
    nodes_known: usize,
}

impl Novelty {
    #[inline]
    pub fn see(&mut self, id: FeatureId, surprise: &mut Surprise) {
        if self.features.len() <= id as usize {
            self.features.resize(id as usize + 1, Arrivals::default());
        }
        surprise.see(&mut self.features[id as usize]);
    }

    /// Takes in what the response just walked lacks. Call it before [`Self::see`].
    pub fn see_absences(&mut self, walker: &Walker, features: &Features, surprise: &mut Surprise) {
        let tree = walker.tree();
        let holder_of = |node| tree.link(node).map_or(Type::Object, Link::holder);
        for node in tree.descendants().skip(self.nodes_known) {
            // A new path was absent from every holder so far.
            let holders = features.find(tree.parent(node), Mark::Type(holder_of(node)));
            let absences = holders
                .and_then(|id| self.features.get(id as usize))
                .copied()
                .unwrap_or_default();
            self.dependable.push((node, absences));
        }
        self.nodes_known = tree.descendants().len();
        self.dependable.retain_mut(|(node, absences)| {
            if walker.types_at(*node).is_empty()
                && walker
                    .types_at(tree.parent(*node))
                    .contains(holder_of(*node))
            {
                surprise.see(absences);
            }
            absences.times < NEW_UNTIL
        });
    }
}
