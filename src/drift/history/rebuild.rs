//! Numbers a history's paths afresh: to fold the keys of maps, to apply a user's `ignore` and
//! `maps` to the past, and to forget what no longer comes.

use std::collections::BTreeMap;

use super::History;
use super::buckets::is_present;
use crate::drift::symptom::Symptom;
use crate::drift::traits::{Structure, Trait};
use crate::shape::{Link, NodeId, Path, ROOT, Rules, Type};

/// The keys that it takes to call an object a map, if its values are records with a field in
/// common, if they are anything else, and if a key or two are always there.
const KEYS_WITH_RECORDS: usize = 10;
const KEYS_WITH_OTHER_VALUES: usize = 24;
const KEYS_BESIDE_FIXED_ONES: usize = 64;

/// Each old node's new one. `None` if it is gone, or was folded together with others.
pub(crate) type Renumbered = Vec<Option<NodeId>>;

impl History {
    /// Whether the history holds anything that the rules leave out, so that it needs a rebuild.
    pub(crate) fn set_rules(&mut self, rules: Rules) -> bool {
        self.rules = rules;
        let is_left_out = |node| {
            let (parent, link) = (self.tree.parent(node), self.tree.link(node));
            link.is_some_and(|link| self.is_ignored(parent, link))
                || matches!(link, Some(Link::Key(_))) && self.is_listed_map(parent)
        };
        self.tree.descendants().any(is_left_out)
    }

    /// Finds objects whose keys are data although they look like names, as packages and users
    /// do. Says whether there is a new one, which needs a rebuild.
    #[inline]
    pub(crate) fn learn_maps(&mut self) -> bool {
        if self.nodes.len() <= self.nodes_searched_for_maps + self.nodes.len() / 16 {
            return false;
        }
        self.flush();
        self.nodes_searched_for_maps = self.nodes.len();
        let found = Vec::from_iter(self.nodes().filter(|&node| self.keeps_gaining_keys(node)));
        found
            .iter()
            .for_each(|&node| self.nodes[node as usize].is_map = true);
        !found.is_empty()
    }

    /// A map has many keys, few of them come often, and its values are all alike.
    fn keeps_gaining_keys(&self, node: NodeId) -> bool {
        let rate = |key| self.measure(key, Symptom::Appeared).rate();
        let keys = Vec::from_iter(self.fields(node).filter(|&key| rate(key) > 0.0));
        if keys.len() < KEYS_WITH_RECORDS {
            return false;
        }
        let with = |is_so: &dyn Fn(NodeId) -> bool| keys.iter().filter(|&&key| is_so(key)).count();
        let with_type = |kind| with(&|key| self.with_type(key, kind) > 0);
        let alike = Type::ALL.into_iter().map(with_type).max().unwrap_or(0);
        let needed = match with(&|key| self.is_fixed(key)) {
            0 if self.share_a_field(&keys) => KEYS_WITH_RECORDS,
            0 => KEYS_WITH_OTHER_VALUES,
            1 | 2 => KEYS_BESIDE_FIXED_ONES,
            _ => return false,
        };
        let rare = with(&|key| rate(key) <= 0.25);
        keys.len() >= needed && rare * 10 >= keys.len() * 7 && alike * 20 >= keys.len() * 19
    }

    pub(crate) fn learned_maps(&self) -> Vec<Path> {
        let maps = self.nodes().filter(|&it| self.nodes[it as usize].is_map);
        maps.map(|node| self.tree.path(node)).collect()
    }

    fn is_fixed(&self, key: NodeId) -> bool {
        self.measure(key, Symptom::Appeared).rate() >= 0.9
    }

    fn share_a_field(&self, keys: &[NodeId]) -> bool {
        let mut holders = BTreeMap::<_, usize>::new();
        for field in keys.iter().flat_map(|&key| self.fields(key)) {
            *holders.entry(self.tree.key(field)).or_default() += 1;
        }
        holders.values().any(|count| count * 10 >= keys.len() * 9)
    }

    /// Whether a good part of what it holds no longer comes.
    pub(crate) fn has_much_to_forget(&self) -> bool {
        let unused = self.counts.iter().filter(|&&count| count == 0).count();
        let gone = self.nodes().filter(|&node| !self.still_comes(node)).count();
        unused > 16 + self.counts.len() / 8 || gone > self.nodes.len() / 8
    }

    fn still_comes(&self, node: NodeId) -> bool {
        self.all_seen(node).any(|(class, _)| is_present(class))
    }

    /// Keeps the paths that still come, and those in `wanted`.
    pub(crate) fn rebuild(&mut self, wanted: impl IntoIterator<Item = NodeId>) -> Renumbered {
        let old_counts = self.unpack();
        let mut is_kept = Vec::from_iter(self.nodes().map(|node| self.still_comes(node)));
        wanted
            .into_iter()
            .for_each(|node| is_kept[node as usize] = true);
        for node in self.tree.descendants().rev() {
            is_kept[self.tree.parent(node) as usize] |= is_kept[node as usize];
        }
        let mut new = Self {
            buckets: std::mem::take(&mut self.buckets),
            open_bucket: self.open_bucket,
            rules: self.rules.clone(),
            ..Self::default()
        };
        new.nodes[ROOT as usize].is_map = self.nodes[ROOT as usize].is_map;
        let mut nodes = vec![Some(ROOT)];
        let mut is_folded = vec![false];
        for node in self.tree.descendants() {
            let (old, old_parent) = (self.nodes[node as usize], self.tree.parent(node));
            let (Some(parent), Some(link), true) = (
                nodes[old_parent as usize],
                self.tree.link(node),
                is_kept[node as usize],
            ) else {
                nodes.push(None);
                is_folded.push(false);
                continue;
            };
            let folds = matches!(link, Link::Key(_))
                && (new.is_listed_map(parent)
                    || new.nodes[parent as usize].is_map
                        && (is_folded[old_parent as usize] || !self.is_fixed(node)));
            let link = if folds { Link::AnyKey } else { link };
            let known = new.tree.child(parent, link);
            let child = (!new.is_ignored(parent, link))
                .then(|| known.unwrap_or_else(|| new.add_node(parent, link, old.born)));
            child
                .iter()
                .for_each(|&child| new.nodes[child as usize].is_map |= old.is_map);
            nodes.push(child);
            is_folded.push(folds || is_folded[old_parent as usize]);
        }

        let mut counts = vec![Vec::new(); old_counts.len()];
        for (old, node) in self
            .nodes()
            .filter_map(|old| Some((old, nodes[old as usize]?)))
        {
            let has_many_words = self.count(old, |class| class == Trait::ManyWords) > 0;
            for id in self
                .facts_at(old)
                .filter(|&id| self.counts[id as usize] > 0)
            {
                let fact = self.facts[id as usize];
                let is_useless = has_many_words && matches!(fact.class, Trait::Word { .. })
                    || is_folded[old as usize]
                        && (fact.class == Structure::NOT_YET || fact.class.compares_values());
                let new_id = (!is_useless).then(|| new.fact_in(node, fact.class, fact.is_aside));
                for (new_id, (new_counts, old_counts)) in new_id
                    .flatten()
                    .into_iter()
                    .cycle()
                    .zip(counts.iter_mut().zip(&old_counts))
                {
                    new_counts.resize(new.facts.len(), 0);
                    new_counts[new_id as usize] += old_counts[id as usize];
                }
            }
        }
        let folded = self.nodes().filter(|&old| is_folded[old as usize]);
        let mut folded = Vec::from_iter(folded.filter_map(|old| nodes[old as usize]));
        folded.sort_unstable();
        folded.dedup();
        counts
            .iter_mut()
            .for_each(|counts| new.entries_to_responses(&folded, counts));
        new.pack(&counts);
        new.adopt_variants(std::mem::take(&mut self.shapes), &nodes);
        new.nodes_searched_for_maps = new.nodes.len();
        *self = new;
        let unfolded = |(node, is_folded): (Option<_>, bool)| node.filter(|_| !is_folded);
        nodes.into_iter().zip(is_folded).map(unfolded).collect()
    }

    /// Turns counts of a map's entries into counts of responses, at the `folded` nodes. A trait
    /// of some entries is taken to have been in as many responses as it could have been.
    pub(super) fn entries_to_responses(&mut self, folded: &[NodeId], counts: &mut Vec<u64>) {
        let absent = Vec::from_iter(
            folded
                .iter()
                .map(|&it| self.fact_in(it, Structure::ABSENT, false)),
        );
        counts.resize(self.facts.len(), 0);
        let objects = |counts: &Vec<u64>, node| {
            let is_object = |class, _| Symptom::NoEntries.shown_by(class).is_some();
            self.sum(std::slice::from_ref(counts), node, is_object)
        };
        for (&node, absent) in folded.iter().zip(absent) {
            if let Some(absent) = absent.filter(|_| self.tree.key(node).is_some()) {
                let present = self.sum(std::slice::from_ref(counts), node, |class, _| {
                    is_present(class)
                });
                counts[absent as usize] =
                    objects(counts, self.tree.parent(node)).saturating_sub(present);
            }
        }
        for &node in folded {
            let map = self
                .tree
                .lineage(node)
                .find(|above| folded.binary_search(above).is_err());
            let responses = objects(counts, map.unwrap_or(ROOT));
            for id in self.facts_at(node) {
                counts[id as usize] = counts[id as usize].min(responses);
            }
        }
    }
}
