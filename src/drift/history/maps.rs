//! Finds objects whose keys are data although they look like names, as packages and users do.
//!
//! Such an object keeps gaining keys, few of them come often, and its values are all alike.

use foldhash::HashMap;

use super::History;
use crate::drift::tally::Mark;
use crate::shape::{NodeId, Step, Type};

/// The keys that it takes to call an object a map, if its values are records with a field in
/// common, if they are anything else, and if a key or two are always there.
const KEYS_WITH_RECORDS: usize = 10;
const KEYS_WITH_OTHER_VALUES: usize = 24;
const KEYS_BESIDE_FIXED_ONES: usize = 64;

impl History {
    /// Whether a new map was found. A rebuild then folds it.
    pub(super) fn learn_maps(&mut self) -> bool {
        let grown_by = self
            .tree
            .count()
            .saturating_sub(self.nodes_searched_for_maps);
        if grown_by <= self.tree.count() / 16 {
            return false;
        }
        self.nodes_searched_for_maps = self.tree.count();
        let children = self.tree.children();
        let found: Vec<_> = (0..self.tree.count() as NodeId)
            .filter(|&node| self.is_map(node, &children))
            .collect();
        self.maps.extend(&found);
        !found.is_empty()
    }

    fn is_map(&self, node: NodeId, children: &[Vec<NodeId>]) -> bool {
        if children[node as usize].len() < KEYS_WITH_RECORDS {
            return false;
        }
        let total = &self.total;
        let times = |child| self.count(total, child, Mark::Present);
        let keys: Vec<_> = children[node as usize]
            .iter()
            .copied()
            .filter(|&child| self.tree.key(child).is_some() && times(child) > 0)
            .collect();
        let objects = self.count(total, node, Mark::Type(Type::Object));
        let fixed = keys
            .iter()
            .filter(|&&key| times(key) * 10 >= objects * 9)
            .count();
        let rare = keys
            .iter()
            .filter(|&&key| times(key) * 4 <= objects)
            .count();
        let with_type = |kind| {
            keys.iter()
                .filter(|&&key| self.count(total, key, Mark::Type(kind)) > 0)
                .count()
        };
        let alike = Type::ALL.into_iter().map(with_type).max().unwrap_or(0);
        let needed = match fixed {
            0 if self.share_a_field(&keys, children) => KEYS_WITH_RECORDS,
            0 => KEYS_WITH_OTHER_VALUES,
            1 | 2 => KEYS_BESIDE_FIXED_ONES,
            _ => return false,
        };
        keys.len() >= needed && rare * 10 >= keys.len() * 7 && alike * 20 >= keys.len() * 19
    }

    fn share_a_field(&self, keys: &[NodeId], children: &[Vec<NodeId>]) -> bool {
        let mut holders = HashMap::<&str, usize>::default();
        for &field in keys.iter().flat_map(|&key| &children[key as usize]) {
            *holders
                .entry(self.tree.key(field).unwrap_or_default())
                .or_default() += 1;
        }
        holders
            .iter()
            .any(|(name, count)| !name.is_empty() && count * 10 >= keys.len() * 9)
    }

    /// The objects for which the contract lists `.*` and no key.
    pub(super) fn maps_in_contract(&mut self) -> Vec<NodeId> {
        let Some(contract) = &self.contract else {
            return Vec::new();
        };
        let mut only_data = std::collections::BTreeMap::new();
        for path in contract.fields.keys() {
            for (depth, step) in path
                .steps()
                .iter()
                .enumerate()
                .filter(|(_, step)| matches!(step, Step::AnyKey | Step::Key(_)))
            {
                *only_data.entry(&path.steps()[..depth]).or_insert(true) &= *step == Step::AnyKey;
            }
        }
        let maps = only_data.into_iter().filter(|&(_, only_data)| only_data);
        maps.map(|(steps, _)| self.tree.intern_path(&steps.iter().cloned().collect()))
            .collect()
    }
}
