//! Tells the kinds of record in a list apart by their tag, such as `"type": "image"`, and notes
//! which fields each kind has. A shift in the mix of kinds is then no loss of a field.

use std::collections::BTreeMap;

use super::classify::meaning_of;
use super::hash::KeyedHash;
use crate::drift::traits::Trait;
use crate::shape::{Link, NodeId, PathTree};

/// The names that APIs give the field that says what a record is.
const TAGS: [&str; 7] = ["type", "kind", "typename", "object", "role", "event", "tag"];
const RECORDS_PER_RESPONSE: usize = 32;
const KINDS_PER_LIST: usize = 24;

#[derive(Default)]
pub(crate) struct Kinds {
    /// The kinds that each list has had.
    known: BTreeMap<NodeId, Vec<u16>>,
    /// The fields of the objects that are open; for each, where its fields start, and its kind.
    fields: Vec<NodeId>,
    objects: Vec<(usize, Option<u16>)>,
    /// For each kind of record in the response, the fields that all of them had.
    shared: BTreeMap<(NodeId, u16), Vec<NodeId>>,
    records: usize,
}

impl Kinds {
    pub(crate) fn begin(&mut self) {
        self.fields.clear();
        self.objects.clear();
        self.shared.clear();
        self.records = 0;
    }

    pub(crate) fn open_object(&mut self) {
        self.objects.push((self.fields.len(), None));
    }

    pub(crate) fn field(&mut self, node: NodeId) {
        self.fields.push(node);
    }

    #[inline]
    pub(crate) fn string(&mut self, tree: &PathTree, node: NodeId, text: &[u8], hash: &KeyedHash) {
        if let Some((_, kind @ None)) = self.objects.last_mut()
            && self.records < RECORDS_PER_RESPONSE
            && is_tag(tree, node)
        {
            *kind = Some(hash.short(&meaning_of(text)));
        }
    }

    pub(crate) fn close_object(&mut self, node: NodeId) {
        let Some((start, kind)) = self.objects.pop() else {
            return;
        };
        if let Some(kind) = kind {
            let known = self.known.entry(node).or_default();
            if !known.contains(&kind) && known.len() < KINDS_PER_LIST {
                known.push(kind);
            }
            if known.contains(&kind) {
                let fields = &self.fields[start..];
                let shared = self.shared.entry((node, kind));
                let shared = shared.or_insert_with(|| fields.to_vec());
                if shared != fields {
                    shared.retain(|field| fields.contains(field));
                }
                self.records += 1;
            }
        }
        self.fields.truncate(start);
    }

    pub(crate) fn finish(&self, traits: &mut Vec<(NodeId, Trait)>) {
        for (&(record, kind), fields) in &self.shared {
            traits.push((record, Trait::Kind(kind)));
            // With one kind of record, the shape already says which fields it has.
            if self.known[&record].len() > 1 {
                traits.extend(
                    fields
                        .iter()
                        .map(|&it| (it, Trait::InKind { kind, had: true })),
                );
            }
        }
    }
}

/// Whether the field says which kind of record holds it.
pub(crate) fn is_tag(tree: &PathTree, node: NodeId) -> bool {
    let is_named_so = |name: &str| {
        let name = name.trim_start_matches(['_', '@', '$']);
        TAGS.iter().any(|tag| name.eq_ignore_ascii_case(tag))
    };
    tree.link(tree.parent(node)) == Some(Link::Each) && tree.key(node).is_some_and(is_named_so)
}
