//! Takes tallies in under this history's numbering, and gives them out again.

use std::sync::Arc;

use super::History;
use crate::drift::tally::{
    Counts, Dictionary, FeatureId, FeatureSet, Mark, Span, Tallies, Variant, Witness,
};
use crate::shape::{Link, MAX_PATHS, NodeId, Paths, ROOT};

const DROPPED: u32 = u32::MAX;
const MAX_TREE: usize = 2 * MAX_PATHS;
const MAX_VARIANTS: usize = 256;
const MAX_MARKS_PER_PATH: usize = 512;
const MAX_UNUSUAL_WITNESSES: usize = 96;
const MAX_ROUTINE_WITNESSES: usize = 64;
const MAX_REQUESTS: usize = 2048;

impl History {
    pub fn merge(&mut self, tallies: &Tallies) {
        let ids = match self.translation.take() {
            Some((dictionary, ids)) if dictionary == tallies.dictionary => ids,
            _ => self.translate(&tallies.dictionary),
        };
        self.total.resize(self.features.list().len(), 0);
        let mut dense = vec![0_u32; self.total.len()];
        for span in &tallies.spans {
            for (range, count) in span.counts.runs() {
                for &id in ids[range].iter().filter(|&&id| id != DROPPED) {
                    dense[id as usize] = dense[id as usize].saturating_add(count);
                }
            }
            self.push(Span {
                counts: Counts::from_dense(&dense),
                latencies: span.latencies.clone(),
                ..*span
            });
            dense.fill(0);
        }
        self.spans.sort_by_key(|span| span.start);
        self.merge_details(tallies, &ids);
        // A dictionary that no counter shares was decoded, and keeping it would double its memory.
        let is_shared = Arc::strong_count(&tallies.dictionary) > 1;
        self.translation = is_shared.then(|| (Arc::clone(&tallies.dictionary), ids));
    }

    fn push(&mut self, mut span: Span) {
        if span.start.serial == 0 {
            span.start.serial = self.last_serial + 1;
        }
        self.last_serial = self.last_serial.max(span.start.serial);
        span.counts.add_to(&mut self.total);
        span.counts.shrink();
        self.spans.push(span);
    }

    fn merge_details(&mut self, tallies: &Tallies, ids: &[FeatureId]) {
        let here = |set: &FeatureSet| {
            set.iter()
                .map(|id| ids[id as usize])
                .filter(|&id| id != DROPPED)
                .collect::<Vec<_>>()
        };
        for &Variant {
            fingerprint,
            ref features,
        } in &tallies.variants
        {
            let is_counted = || {
                self.features
                    .find(ROOT, Variant::mark_for(&fingerprint))
                    .is_some()
            };
            if self
                .variants
                .iter()
                .all(|known| known.fingerprint != fingerprint)
                && is_counted()
            {
                // Responses that share a fingerprint need not share what some holder lacked.
                let shared = here(features)
                    .into_iter()
                    .filter(|&id| self.features.list()[id as usize].1 != Mark::Partial);
                self.variants.push(Variant {
                    fingerprint,
                    features: shared.collect(),
                });
            }
        }
        for witness in &tallies.witnesses {
            let limit = if witness.unusual {
                MAX_UNUSUAL_WITNESSES
            } else {
                MAX_ROUTINE_WITNESSES
            };
            let is_peer = |other: &Witness| other.unusual == witness.unusual;
            if self.witnesses.iter().filter(|other| is_peer(other)).count() >= limit {
                self.witnesses
                    .iter()
                    .position(is_peer)
                    .map(|oldest| self.witnesses.remove(oldest));
            }
            self.witnesses.push(Witness {
                features: here(&witness.features).into_iter().collect(),
                ..witness.clone()
            });
        }
        for &(request, at) in &tallies.requests {
            if self.requests.len() >= MAX_REQUESTS && !self.requests.contains_key(&request) {
                // Any half will do: a request that recurs is soon back.
                let mut keep = false;
                self.requests.retain(|_, _| {
                    keep = !keep;
                    keep
                });
            }
            self.requests
                .entry(request)
                .and_modify(|first| *first = at.min(*first))
                .or_insert(at);
        }
    }

    /// What each of the dictionary's features is called here. Keys of known maps fold into `.*`.
    fn translate(&mut self, dictionary: &Dictionary) -> Vec<FeatureId> {
        let paths = &dictionary.paths;
        let mut nodes = vec![None; paths.count()];
        nodes[ROOT as usize] = Some(ROOT);
        for &map in &dictionary.maps {
            let map = self.translate_node(paths, map, &mut nodes);
            let map = map.filter(|map| !self.maps.contains(map));
            self.maps.extend(map);
        }
        let mut translate = |&(node, mark): &(NodeId, Mark)| {
            let node = self.translate_node(paths, node, &mut nodes)?;
            self.features.find(node, mark).or_else(|| {
                self.has_room(node, mark)
                    .then(|| self.features.intern(node, mark))
            })
        };
        dictionary
            .features
            .iter()
            .map(|feature| translate(feature).unwrap_or(DROPPED))
            .collect()
    }

    fn translate_node(
        &mut self,
        paths: &Paths,
        node: NodeId,
        nodes: &mut [Option<NodeId>],
    ) -> Option<NodeId> {
        if let (None, Some(link)) = (nodes[node as usize], paths.link(node)) {
            let parent = self.translate_node(paths, paths.parent(node), nodes)?;
            let link = if matches!(link, Link::Key(_)) && self.maps.contains(&parent) {
                Link::AnyKey
            } else {
                link
            };
            let has_room = self.tree.count() < MAX_TREE;
            nodes[node as usize] = if has_room {
                Some(self.tree.intern(parent, link))
            } else {
                self.tree.child(parent, link)
            };
            self.overflowed |= nodes[node as usize].is_none();
        }
        nodes[node as usize]
    }

    fn has_room(&self, node: NodeId, mark: Mark) -> bool {
        let marks = self.features.at(node);
        let like =
            |is_like: fn(Mark) -> bool| marks.iter().filter(|&&(mark, _)| is_like(mark)).count();
        match mark {
            Mark::Shape(_) => like(|mark| matches!(mark, Mark::Shape(_))) < MAX_VARIANTS,
            Mark::Word { .. } => like(|mark| matches!(mark, Mark::Word { .. })) < 40,
            Mark::RequestKind(_) | Mark::Kind(_) | Mark::InKind(_) => {
                marks.len() < MAX_MARKS_PER_PATH
            }
            _ => true,
        }
    }

    /// Everything, for storing. Merged into an empty history it gives this one again.
    pub fn to_tallies(&self) -> Tallies {
        self.tallies_with(self.spans.clone())
    }

    fn tallies_with(&self, spans: Vec<Span>) -> Tallies {
        let dictionary = Dictionary {
            paths: Paths::clone(&self.tree),
            features: self.features.list().to_vec(),
            maps: self.maps.clone(),
        };
        Tallies {
            dictionary: Arc::new(dictionary),
            spans,
            variants: self.variants.clone(),
            witnesses: self.witnesses.clone(),
            requests: self
                .requests
                .iter()
                .map(|(&request, &at)| (request, at))
                .collect(),
        }
    }

    pub fn from_tallies(tallies: &Tallies) -> Self {
        let mut history = Self::default();
        history.merge(tallies);
        history.translation = None;
        history.size_when_rebuilt = history.total.len();
        history
    }

    /// Starts the numbering afresh: folds the keys of maps and forgets what nothing counts.
    pub(super) fn rebuild(&mut self) {
        let kept = self.features_worth_keeping();
        let spans = std::mem::take(&mut self.spans);
        let tallies = self.tallies_with(spans);
        let mut dictionary = Dictionary::clone(&tallies.dictionary);
        let mut kept_in_order = kept.iter();
        dictionary
            .features
            .retain(|_| kept_in_order.next() == Some(&true));

        let mut new = Self {
            contract: self.contract.take(),
            last_serial: self.last_serial,
            ..Self::default()
        };
        new.maps = new.maps_in_contract();
        let mut ids = new.translate(&dictionary).into_iter();
        let ids = kept
            .iter()
            .map(|&kept| kept.then(|| ids.next()).flatten().unwrap_or(DROPPED))
            .collect();
        new.translation = Some((Arc::clone(&tallies.dictionary), ids));
        new.merge(&tallies);
        new.translation = None;
        new.count_contract();
        new.size_when_rebuilt = new.total.len();
        new.nodes_searched_for_maps = new.tree.count();
        *self = new;
    }

    fn features_worth_keeping(&self) -> Vec<bool> {
        // The commonest shapes of the week and of the moment stay; the rest make room for new ones.
        let latest = self.sum(self.spans.iter().rev().take(10));
        let mut shapes: Vec<_> = self
            .features
            .at(ROOT)
            .iter()
            .filter(|(mark, _)| matches!(mark, Mark::Shape(_)))
            .map(|&(_, id)| id as usize)
            .collect();
        for counts in [&self.total, &latest] {
            shapes.sort_by_key(|&id| counts[id]);
            shapes.truncate(shapes.len().saturating_sub(MAX_VARIANTS / 4));
        }
        let is_worth_it = |(&(node, mark), &total): (&(NodeId, Mark), &u64)| {
            total > 0
                && !(matches!(mark, Mark::Word { .. })
                    && self.count(&self.total, node, Mark::ManyWords) > 0)
        };
        let mut kept: Vec<_> = self
            .features
            .list()
            .iter()
            .zip(&self.total)
            .map(is_worth_it)
            .collect();
        shapes.into_iter().for_each(|id| kept[id] = false);
        kept
    }

    /// Whether enough was added since the last rebuild to pay for another.
    pub(super) fn has_grown(&self) -> bool {
        self.total.len() > 2 * self.size_when_rebuilt + 64 || self.variants.len() >= MAX_VARIANTS
    }
}
