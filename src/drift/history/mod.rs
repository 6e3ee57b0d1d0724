//! One tool's merged tallies: about a week of spans, finer the more recent they are.

mod aging;
mod maps;
mod merge;

use std::sync::Arc;

use foldhash::HashMap;

use super::Contract;
use super::tally::{Dictionary, FeatureId, Features, Mark, Span, Variant, Witness};
use crate::shape::time::Timestamp;
use crate::shape::{Link, NodeId, PathTree, ROOT, Type};

pub use aging::Keep;

/// A contract weighs as much as this many responses that kept it.
const CONTRACT_WEIGHT: u64 = 2000;

#[derive(Default)]
pub struct History {
    pub tree: PathTree,
    pub features: Features,
    /// In order of their start.
    pub spans: Vec<Span>,
    /// The sum of all spans, by feature.
    pub total: Vec<u64>,
    /// The contract as counts, by feature. Empty without one.
    pub prior: Vec<u64>,
    pub variants: Vec<Variant>,
    pub witnesses: Vec<Witness>,
    /// When each sampled request was first made.
    pub requests: HashMap<u32, Timestamp>,
    /// Some paths were dropped, because the tool has too many.
    pub overflowed: bool,
    maps: Vec<NodeId>,
    contract: Option<Contract>,
    last_serial: u64,
    /// The last dictionary merged, and what its features are called here.
    translation: Option<(Arc<Dictionary>, Vec<FeatureId>)>,
    nodes_searched_for_maps: usize,
    size_when_rebuilt: usize,
}

/// Anything that can say how often a feature was counted.
pub trait Source: Copy {
    fn get(self, id: FeatureId) -> u64;
}

impl Source for &[u64] {
    fn get(self, id: FeatureId) -> u64 {
        <[u64]>::get(self, id as usize).copied().unwrap_or(0)
    }
}

impl Source for &Vec<u64> {
    fn get(self, id: FeatureId) -> u64 {
        Source::get(self.as_slice(), id)
    }
}

impl Source for &Span {
    fn get(self, id: FeatureId) -> u64 {
        self.counts.get(id)
    }
}

impl Source for &super::tally::FeatureSet {
    fn get(self, id: FeatureId) -> u64 {
        self.contains(id).into()
    }
}

impl History {
    #[inline]
    pub fn count(&self, source: impl Source, node: NodeId, mark: Mark) -> u64 {
        self.features
            .find(node, mark)
            .map_or(0, |id| source.get(id))
    }

    /// Each mark at `node` that `source` counted, with its count.
    pub fn marks(&self, source: impl Source, node: NodeId) -> impl Iterator<Item = (Mark, u64)> {
        let counted = self
            .features
            .at(node)
            .iter()
            .map(move |&(mark, id)| (mark, source.get(id)));
        counted.filter(|&(_, count)| count > 0)
    }

    pub fn types(&self, source: impl Source, node: NodeId) -> impl Iterator<Item = (Type, u64)> {
        let counted = Type::ALL
            .into_iter()
            .map(move |kind| (kind, self.count(source, node, Mark::Type(kind))));
        counted.filter(|&(_, count)| count > 0)
    }

    /// The calls that succeeded and had a response to read.
    pub fn responses(&self, source: impl Source) -> u64 {
        self.count(source, ROOT, Mark::Present)
    }

    /// The responses that could have had `node`: its parent was there, and of the right type.
    pub fn holders(&self, source: impl Source, node: NodeId) -> u64 {
        match self.tree.link(node) {
            Some(link) => self.count(source, self.tree.parent(node), Mark::Type(link.holder())),
            None => self.responses(source),
        }
    }

    pub fn sum<'a>(&self, spans: impl IntoIterator<Item = &'a Span>) -> Vec<u64> {
        let mut sum = vec![0; self.total.len()];
        spans
            .into_iter()
            .for_each(|span| span.counts.add_to(&mut sum));
        sum
    }

    /// The spans' sum, with the contract's counts added.
    pub fn sum_with_prior<'a>(&self, spans: impl IntoIterator<Item = &'a Span>) -> Vec<u64> {
        let mut sum = self.sum(spans);
        sum.iter_mut()
            .zip(&self.prior)
            .for_each(|(sum, prior)| *sum += prior);
        sum
    }

    pub fn variant_count(&self, source: impl Source, variant: &Variant) -> u64 {
        self.count(source, ROOT, Variant::mark_for(&variant.fingerprint))
    }

    pub fn last_call(&self) -> Option<Timestamp> {
        self.spans.iter().map(|span| span.last).max()
    }

    /// Whether `node` stands for the values of a learned map.
    pub fn is_map_entry(&self, node: NodeId) -> bool {
        node != ROOT && self.maps.contains(&self.tree.parent(node))
    }

    /// The entry of the outermost learned map that `node` lies in.
    pub fn map_entry_above(&self, node: NodeId) -> Option<NodeId> {
        let entries = self
            .tree
            .lineage(node)
            .filter(|&node| self.is_map_entry(node));
        (!self.maps.is_empty()).then(|| entries.last()).flatten()
    }

    pub fn contract(&self) -> Option<&Contract> {
        self.contract.as_ref()
    }

    pub fn set_contract(&mut self, contract: Option<Contract>) {
        if self.contract != contract {
            self.contract = contract;
            self.rebuild();
        }
    }

    /// Counts the contract as if it were traffic in which all that it allows is common.
    fn count_contract(&mut self) {
        let Some(contract) = self.contract.clone() else {
            return;
        };
        let mut counts = Vec::new();
        for (path, field) in &contract.fields {
            // A parent that is not listed is implied by its children.
            let mut node = ROOT;
            for link in path.steps().iter().map(Link::from) {
                counts.extend(
                    [Mark::Present, Mark::Type(link.holder())]
                        .map(|mark| (self.features.intern(node, mark), CONTRACT_WEIGHT)),
                );
                node = self.tree.intern(node, link);
            }
            let marks = field
                .types
                .iter()
                .map(|&kind| Mark::Type(kind))
                .chain([Mark::Present]);
            counts.extend(marks.map(|mark| (self.features.intern(node, mark), CONTRACT_WEIGHT)));
        }
        self.total.resize(self.features.list().len(), 0);
        self.prior = vec![0; self.total.len()];
        counts
            .into_iter()
            .for_each(|(id, count)| self.prior[id as usize] = count);
        for (path, field) in &contract.fields {
            let node = self.tree.intern_path(path);
            let elements = self
                .tree
                .child(node, Link::Each)
                .filter(|_| field.may_be_empty);
            for absent in elements
                .into_iter()
                .chain(field.may_be_missing.then_some(node))
            {
                if let Some(id) = self.features.find(absent, Mark::Present) {
                    self.prior[id as usize] = CONTRACT_WEIGHT / 2;
                }
            }
        }
    }
}
