//! One tool's calls since the last take, in the numbering that a delta carries.

use std::sync::Arc;

use crate::drift::tally::{Counts, Dictionary, FeatureId, FeatureSet, Features, Span, Tallies};
use crate::shape::{NodeId, Paths, ROOT};

const UNUSED: u32 = u32::MAX;

/// A delta names only the paths that were in use of late. Its dictionary is shared from one
/// delta to the next for as long as it fits, so a steady tool's deltas cost no copying.
#[derive(Default)]
pub struct Pending {
    pub tallies: Tallies,
    /// The counts of the span being summed.
    dense: Vec<u32>,
    /// The tracker's features in the delta's order, and the other way round.
    exported: Vec<FeatureId>,
    exported_as: Vec<FeatureId>,
    most_in_use: usize,
}

impl Pending {
    #[inline]
    fn export(&mut self, id: FeatureId) -> FeatureId {
        match self.exported_as.get(id as usize) {
            Some(&known) if known != UNUSED => known,
            _ => self.export_new(id),
        }
    }

    #[cold]
    fn export_new(&mut self, id: FeatureId) -> FeatureId {
        if self.exported_as.len() <= id as usize {
            self.exported_as.resize(id as usize + 1, UNUSED);
        }
        self.exported_as[id as usize] = self.exported.len() as FeatureId;
        self.exported.push(id);
        self.dense.push(0);
        self.exported_as[id as usize]
    }

    #[inline]
    pub fn add(&mut self, id: FeatureId, count: u32) {
        let id = self.export(id);
        self.dense[id as usize] += count;
    }

    pub fn set_of(&mut self, ids: impl IntoIterator<Item = FeatureId>) -> FeatureSet {
        ids.into_iter().map(|id| self.export(id)).collect()
    }

    pub fn close_span(&mut self, span: Span) {
        let counts = Counts::from_dense(&self.dense);
        self.most_in_use = self
            .most_in_use
            .max(counts.runs().map(|(ids, _)| ids.len()).sum());
        self.tallies.spans.push(Span { counts, ..span });
        self.dense.fill(0);
    }

    pub fn take(&mut self, paths: &Paths, features: &Features) -> Tallies {
        if self.tallies.dictionary.features.len() != self.exported.len() {
            self.tallies.dictionary = Arc::new(self.dictionary(paths, features));
        }
        let next = Tallies {
            dictionary: Arc::clone(&self.tallies.dictionary),
            ..Tallies::default()
        };
        let taken = std::mem::replace(&mut self.tallies, next);
        if self.exported.len() > 256 + 4 * std::mem::take(&mut self.most_in_use) {
            *self = Self::default();
        }
        taken
    }

    fn dictionary(&self, paths: &Paths, features: &Features) -> Dictionary {
        let mut dictionary = Dictionary::default();
        dictionary.features.reserve_exact(self.exported.len());
        let mut copies = vec![UNUSED; paths.count()];
        copies[ROOT as usize] = ROOT;
        for &id in &self.exported {
            let (node, mark) = features.list()[id as usize];
            let copy = copy_path(paths, node, &mut dictionary.paths, &mut copies);
            dictionary.features.push((copy, mark));
        }
        dictionary
    }
}

fn copy_path(from: &Paths, node: NodeId, to: &mut Paths, copies: &mut [NodeId]) -> NodeId {
    if let (UNUSED, Some(link)) = (copies[node as usize], from.link(node)) {
        let parent = copy_path(from, from.parent(node), to, copies);
        copies[node as usize] = to.push(parent, link);
    }
    copies[node as usize]
}
