//! A baseline file, as the judge sees it: a long, clean run of responses that kept it.

use std::collections::BTreeMap;

use crate::drift::count::KeyedHash;
use crate::drift::history::History;
use crate::drift::symptom::Symptom;
use crate::drift::thresholds::CONTRACT_WEIGHT;
use crate::drift::traits::LabelId;
use crate::drift::{Contract, Field, Ratio};
use crate::shape::time::Timestamp;
use crate::shape::{Link, NodeId, Paths, Type};

#[derive(Default)]
pub(crate) struct Expected {
    fields: BTreeMap<NodeId, Field>,
    labels: BTreeMap<NodeId, Vec<LabelId>>,
}

impl Expected {
    pub(crate) fn new(
        contract: &Contract,
        hash: &KeyedHash,
        history: &mut History,
        now: Timestamp,
    ) -> Self {
        let mut fields = BTreeMap::new();
        for (path, field) in &contract.fields {
            fields.extend(history.intern(path, now).map(|node| (node, field.clone())));
        }
        // A parent that is not listed is implied by its children.
        let tree = &history.tree;
        for node in tree.descendants().rev() {
            if let Some(link) = tree.link(node).filter(|_| fields.contains_key(&node)) {
                let parent: &mut Field = fields.entry(tree.parent(node)).or_default();
                parent.types.insert(link.holder());
            }
        }
        let labels = contract.labels.iter().filter_map(|(path, labels)| {
            Some((
                history.intern(path, now)?,
                labels.iter().map(|it| hash.of_label(it)).collect(),
            ))
        });
        Self {
            labels: labels.collect(),
            fields,
        }
    }

    pub(crate) fn labels(&self, node: NodeId) -> &[LabelId] {
        self.labels.get(&node).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn field(&self, node: NodeId) -> Option<&Field> {
        self.fields.get(&node)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (NodeId, &Field)> {
        self.fields.iter().map(|(&node, field)| (node, field))
    }

    /// What the file adds to the baseline. All that it allows is taken to be normal.
    pub(crate) fn prior(&self, tree: &Paths, node: NodeId, symptom: Symptom) -> Ratio {
        let is_allowed = self.allows(tree, node, symptom);
        is_allowed.map_or(Ratio::default(), |is_allowed| Ratio {
            count: CONTRACT_WEIGHT * u64::from(is_allowed),
            of: CONTRACT_WEIGHT,
        })
    }

    /// `None` if the file says nothing of it.
    fn allows(&self, tree: &Paths, node: NodeId, symptom: Symptom) -> Option<bool> {
        if let Symptom::MissingLabel(id) = symptom {
            return self.labels(node).contains(&id).then_some(false);
        }
        let (parent, link) = (self.field(tree.parent(node))?, tree.link(node));
        let Some(field) = self.field(node) else {
            let is_new = symptom == Symptom::Appeared && parent.types.contains(&link?.holder());
            return is_new.then_some(false);
        };
        let has = |kind| field.types.contains(&kind);
        let is_filled = field.types.iter().any(|&kind| kind != Type::Null);
        Some(match symptom {
            Symptom::Missing if link == Some(Link::Each) => parent.may_be_empty,
            Symptom::Missing | Symptom::AllMissing => field.may_be_missing,
            Symptom::NoEntries => {
                let is_entry = |&(&child, _): &(&NodeId, _)| {
                    tree.parent(child) == node && tree.link(child) == Some(Link::AnyKey)
                };
                self.fields.range(node..).find(is_entry)?.1.may_be_missing
            }
            Symptom::Appeared => true,
            Symptom::Filled => is_filled,
            Symptom::Type(Type::Null) | Symptom::AllNull => has(Type::Null),
            Symptom::Type(kind) if is_filled => has(kind),
            // A file that allows text does not say which kinds.
            Symptom::Text(_) => has(Type::Text),
            _ => return None,
        })
    }
}
