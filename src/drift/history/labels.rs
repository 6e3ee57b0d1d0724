//! Which labels of a tool's texts are counted, and what they are called.
//!
//! Most labels belong to one answer's content. Only those that keep coming are counted, as fields are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::History;
use crate::drift::traits::{LabelId, Trait};
use crate::shape::NodeId;
use crate::shape::text::Label;

/// A label is counted once it has come this many times more than it has not.
const COUNTED_AFTER: u8 = 5;
const MOST_COUNTED: usize = 40;
const MOST_NAMES: usize = 512;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Labels {
    /// The labels that are not counted yet, each with how often it came, less how often not.
    candidates: BTreeMap<NodeId, BTreeMap<LabelId, u8>>,
    /// Only of labels that are plainly the provider's, or that a baseline file names.
    names: BTreeMap<LabelId, Label>,
}

impl Labels {
    pub(crate) fn name(&self, id: LabelId) -> Option<&Label> {
        self.names.get(&id)
    }

    pub(crate) fn learn_name(&mut self, id: LabelId, label: Label) {
        if self.names.len() < MOST_NAMES {
            self.names.insert(id, label);
        }
    }

    /// After nodes were numbered afresh. Names of labels that are no longer counted go too.
    pub(crate) fn tidy(&mut self, history: &History) {
        self.candidates.clear();
        let counted = Vec::from_iter(history.nodes().flat_map(|node| history.labels(node)));
        self.names.retain(|id, _| counted.contains(id));
    }

    /// Takes in the labels that a text at `node` had, and says for each that is counted or
    /// `listed` in a baseline file whether it had it.
    pub(crate) fn judge(
        &mut self,
        history: &mut History,
        node: NodeId,
        found: &[LabelId],
        listed: &[LabelId],
    ) -> impl Iterator<Item = Trait> + use<> {
        let mut counted = Vec::from_iter(history.labels(node).chain(listed.iter().copied()));
        counted.sort_unstable();
        counted.dedup();
        let earlier = self.candidates.remove(&node).unwrap_or_default();
        let mut scores = BTreeMap::from_iter(earlier.iter().map(|(&id, &score)| (id, score - 1)));
        for id in found.iter().filter(|id| counted.binary_search(id).is_err()) {
            scores.insert(
                *id,
                earlier
                    .get(id)
                    .map_or(1, |score| COUNTED_AFTER.min(score + 1)),
            );
        }
        scores.retain(|&id, score| {
            let is_counted = *score == COUNTED_AFTER && counted.len() < MOST_COUNTED;
            if is_counted {
                counted.push(id);
                let fact = history.fact_in(node, Trait::Label { id, had: true }, false);
                history.add(fact, u64::from(COUNTED_AFTER) - 1);
                // A label that the earlier texts lacked came with some answers' content. Each text
                // that lacked it took back the score of one that had it, so at least half did.
                let texts = history.count(node, |it| matches!(it, Trait::Form(_)));
                let fact = history.fact_in(node, Trait::Label { id, had: false }, false);
                history.add(fact, texts.saturating_sub(COUNTED_AFTER.into()) / 2);
            }
            *score > 0 && !is_counted
        });
        self.candidates
            .extend((!scores.is_empty()).then_some((node, scores)));
        Vec::from_iter(counted.into_iter().map(|id| Trait::Label {
            id,
            had: found.contains(&id),
        }))
        .into_iter()
    }
}

impl History {
    /// The labels that are counted at `node`.
    pub(crate) fn labels(&self, node: NodeId) -> impl Iterator<Item = LabelId> {
        self.baseline(node).filter_map(|(class, _)| match class {
            Trait::Label { id, had: true } => Some(id),
            _ => None,
        })
    }
}
