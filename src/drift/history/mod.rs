//! What one tool has answered: its paths, numbered once, and how often each had each trait.
//!
//! The counts are the baseline. Those of a change that paged are set aside, so it never becomes
//! normal by lasting, while everything else goes on being learned.

mod buckets;
mod import;
mod labels;
mod rebuild;
mod requests;
mod rhythm;
mod shapes;
mod timeline;

use serde::{Deserialize, Serialize};

use buckets::Bucket;
pub(crate) use buckets::{Transfer, Which};
pub(crate) use import::Episode;
pub(crate) use labels::Labels;
pub(crate) use requests::{Request, Requests};
pub(crate) use rhythm::{Rhythm, is_busy};
use shapes::Shapes;
pub(crate) use shapes::{Attention, Variant, structure_at};
pub use timeline::Slice;
pub(crate) use timeline::{Period, Timeline};

use super::Ratio;
use super::symptom::Symptom;
use super::traits::{Structure, Trait};
use crate::shape::time::Timestamp;
use crate::shape::{Link, MAX_PATHS, NodeId, Path, PathTree, ROOT, Rules, Type};

/// A path and one of its traits.
pub(crate) type FactId = u32;

const NONE: u32 = u32::MAX;
const MAX_TREE: usize = 2 * MAX_PATHS;
/// Words, kinds and request kinds have no natural end. Past this, new ones are not counted.
const MAX_FACTS_PER_PATH: usize = 128;

#[derive(Serialize, Deserialize)]
pub(crate) struct History {
    pub tree: PathTree,
    nodes: Vec<Node>,
    facts: Vec<Fact>,
    /// The sum over all buckets and the time since the last, by fact.
    counts: Vec<u64>,
    buckets: Vec<Bucket>,
    /// When the counts that are in no bucket yet began, and how many calls they are.
    open_bucket: (Timestamp, u64),
    shapes: Shapes,
    /// Some paths were dropped, because the tool has too many.
    pub overflowed: bool,
    nodes_searched_for_maps: usize,
    /// In order.
    set_aside: Vec<Aside>,
    #[serde(skip)]
    rules: Rules,
}

/// Facts and children are linked lists, which take a third of the memory of a vector for each.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Node {
    first_fact: FactId,
    first_child: NodeId,
    next_sibling: NodeId,
    /// When it first came, in hours since 1970.
    born: i32,
    /// Its keys keep changing, so new ones are counted together under `.*`.
    is_map: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Fact {
    class: Trait,
    /// It counts responses that showed a change, which are no part of the baseline.
    is_aside: bool,
    next: FactId,
}

/// A symptom whose counts stay out of the baseline, in responses that show the change that it is
/// part of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Aside {
    pub symptom: (NodeId, Symptom),
    pub part_of: (NodeId, Symptom),
    /// Responses that do not show it stay out as well.
    pub is_frozen: bool,
}

impl Default for History {
    fn default() -> Self {
        Self {
            tree: PathTree::default(),
            nodes: vec![Node::new(NONE, 0)],
            facts: Vec::new(),
            counts: Vec::new(),
            buckets: Vec::new(),
            open_bucket: Default::default(),
            shapes: Shapes::default(),
            overflowed: false,
            nodes_searched_for_maps: 0,
            set_aside: Vec::new(),
            rules: Rules::default(),
        }
    }
}

impl Node {
    fn new(next_sibling: NodeId, born: i32) -> Self {
        Self {
            first_fact: NONE,
            first_child: NONE,
            next_sibling,
            born,
            is_map: false,
        }
    }
}

fn linked(first: u32, next: impl Fn(usize) -> u32) -> impl Iterator<Item = u32> {
    let some = |id| (id != NONE).then_some(id);
    std::iter::successors(some(first), move |&id| some(next(id as usize)))
}

impl History {
    pub(crate) fn nodes(&self) -> std::ops::Range<NodeId> {
        0..self.nodes.len() as NodeId
    }

    /// Roughly the bytes that it holds.
    pub(crate) fn size(&self) -> usize {
        // A fact also has its count, a byte or so in each bucket, and a reviewed attention.
        let fact = size_of::<Fact>() + size_of::<u64>() + self.buckets.len() + 1;
        let variant = |it: &Variant| size_of::<Variant>() + size_of_val(&*it.paths);
        2 * self.tree.size()
            + size_of_val(&*self.nodes)
            + self.facts.capacity() * fact
            + self.variants().iter().map(variant).sum::<usize>()
    }

    /// The newest first.
    pub(crate) fn children(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        linked(self.nodes[node as usize].first_child, |child| {
            self.nodes[child].next_sibling
        })
    }

    /// The children that are named fields.
    pub(crate) fn fields(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.children(node)
            .filter(|&child| self.tree.key(child).is_some())
    }

    pub(crate) fn born(&self, node: NodeId) -> Timestamp {
        Timestamp::from_secs(i64::from(self.nodes[node as usize].born) * 3600)
    }

    #[inline]
    fn facts_at(&self, node: NodeId) -> impl Iterator<Item = FactId> {
        linked(self.nodes[node as usize].first_fact, |fact| {
            self.facts[fact].next
        })
    }

    #[inline]
    fn counted(&self, node: NodeId) -> impl Iterator<Item = (Fact, u64)> {
        let facts = self
            .facts_at(node)
            .map(|id| (self.facts[id as usize], self.counts[id as usize]));
        facts.filter(|&(_, count)| count > 0)
    }

    /// Each trait that the baseline has at `node`, with its count, in the order that they came.
    #[inline]
    pub(crate) fn baseline(&self, node: NodeId) -> impl Iterator<Item = (Trait, u64)> {
        let kept = self.counted(node).filter(|(fact, _)| !fact.is_aside);
        kept.map(|(fact, count)| (fact.class, count))
    }

    /// The same, with what was set aside.
    pub(crate) fn all_seen(&self, node: NodeId) -> impl Iterator<Item = (Trait, u64)> {
        self.counted(node).map(|(fact, count)| (fact.class, count))
    }

    /// The baseline's count of the traits that `is_wanted` picks.
    pub(crate) fn count(&self, node: NodeId, is_wanted: impl Fn(Trait) -> bool) -> u64 {
        let wanted = self.baseline(node).filter(|&(class, _)| is_wanted(class));
        wanted.map(|(_, count)| count).sum()
    }

    /// How often the baseline showed a symptom, of the times that it had the chance.
    #[inline]
    pub(crate) fn measure(&self, node: NodeId, symptom: Symptom) -> Ratio {
        measure(self.baseline(node), symptom)
    }

    /// The responses of the baseline that had this type at `node`.
    pub(crate) fn with_type(&self, node: NodeId, kind: Type) -> u64 {
        self.count(
            node,
            |class| matches!(class, Trait::Structure(it) if it.types.contains(kind)),
        )
    }

    /// How a word was spelled when it first came.
    pub(crate) fn first_spelling(&self, node: NodeId, wanted: u16) -> Option<u16> {
        self.baseline(node).find_map(|(class, _)| match class {
            Trait::Word { meaning, spelling } if meaning == wanted => Some(spelling),
            _ => None,
        })
    }

    /// The calls that succeeded and had a response to read, changed or not.
    pub(crate) fn responses(&self) -> u64 {
        measure(self.all_seen(ROOT), Symptom::Appeared).count
    }

    /// The node for a step of a response's path, under the user's rules and the maps that were
    /// learned. `None` if it is left out.
    pub(crate) fn child(
        &mut self,
        parent: NodeId,
        link: Link<&str>,
        at: Timestamp,
    ) -> Option<NodeId> {
        if let Some(known) = self.tree.child(parent, link) {
            return Some(known);
        }
        let is_key = matches!(link, Link::Key(_));
        if is_key && (self.nodes[parent as usize].is_map || self.is_listed_map(parent)) {
            return self.child(parent, Link::AnyKey, at);
        }
        self.overflowed |= self.nodes.len() >= MAX_TREE;
        if self.nodes.len() >= MAX_TREE || self.is_ignored(parent, link) {
            return None;
        }
        // Every earlier response that could have had it did not.
        self.flush();
        let absences = self.with_type(parent, link.holder());
        let node = self.add_node(parent, link, (at.secs() / 3600) as i32);
        if absences > 0 {
            let absent = self.fact_in(node, Structure::NOT_YET, false);
            self.add(absent, absences);
        }
        Some(node)
    }

    /// The node of a path that a user named, which may never have come.
    pub(crate) fn intern(&mut self, path: &Path, at: Timestamp) -> Option<NodeId> {
        (path.steps().iter()).try_fold(ROOT, |node, step| self.child(node, step.into(), at))
    }

    fn add_node(&mut self, parent: NodeId, link: Link<&str>, born: i32) -> NodeId {
        let node = self.tree.intern(parent, link);
        let sibling = std::mem::replace(&mut self.nodes[parent as usize].first_child, node);
        push_sparingly(&mut self.nodes, Node::new(sibling, born));
        node
    }

    fn is_listed_map(&self, node: NodeId) -> bool {
        (self.rules.maps.iter()).any(|rule| rule.covers(&self.tree.path(node)))
    }

    fn is_ignored(&self, parent: NodeId, link: Link<&str>) -> bool {
        let path = || self.tree.path(parent).join(link.into());
        self.rules.ignore.iter().any(|rule| rule.covers(&path()))
    }

    /// Where a trait of a response with this `shape` is counted. `None` if the path has too many.
    #[inline]
    pub(crate) fn fact(
        &mut self,
        node: NodeId,
        class: Trait,
        shape: &[Structure],
    ) -> Option<FactId> {
        if matches!(class, Trait::Characters(_)) {
            return None;
        }
        let applies = |&Aside {
                           symptom: (_, symptom),
                           part_of: (main_node, main),
                           is_frozen,
                       }: &Aside| {
            if is_frozen {
                return symptom.shown_by(class).is_some();
            }
            let found = || structure_at(&self.tree, shape, main_node).map(Trait::Structure);
            symptom.shown_by(class) == Some(true)
                && (main.needs_sample() || found().and_then(|it| main.shown_by(it)) == Some(true))
        };
        let first = self
            .set_aside
            .partition_point(|aside| aside.symptom.0 < node);
        let mut here = self.set_aside[first..]
            .iter()
            .take_while(|aside| aside.symptom.0 == node);
        let is_aside = here.any(applies);
        self.fact_in(node, class, is_aside)
    }

    #[inline]
    fn fact_in(&mut self, node: NodeId, class: Trait, is_aside: bool) -> Option<FactId> {
        let (mut last, mut length) = (None, 0);
        for id in self.facts_at(node) {
            let fact = &self.facts[id as usize];
            if fact.class == class && fact.is_aside == is_aside {
                return Some(id);
            }
            (last, length) = (Some(id), length + 1);
        }
        let is_open_ended = matches!(
            class,
            Trait::Word { .. }
                | Trait::RequestKind(_)
                | Trait::Kind(_)
                | Trait::InKind { .. }
                | Trait::Label { .. }
        );
        if is_open_ended && length >= MAX_FACTS_PER_PATH {
            return None;
        }
        let id = self.facts.len() as FactId;
        match last {
            Some(last) => self.facts[last as usize].next = id,
            None => self.nodes[node as usize].first_fact = id,
        }
        push_sparingly(
            &mut self.facts,
            Fact {
                class,
                is_aside,
                next: NONE,
            },
        );
        push_sparingly(&mut self.counts, 0);
        Some(id)
    }

    #[inline]
    pub(crate) fn add(&mut self, fact: Option<FactId>, count: u64) {
        if let Some(fact) = fact {
            self.counts[fact as usize] += count;
        }
    }
}

/// How often some counted traits show a symptom, of the times that they say either way.
#[inline]
pub(crate) fn measure(counted: impl Iterator<Item = (Trait, u64)>, symptom: Symptom) -> Ratio {
    counted.fold(Ratio::default(), |sum, (class, count)| {
        match symptom.shown_by(class) {
            Some(is_shown) => {
                sum + Ratio {
                    count: count * u64::from(is_shown),
                    of: count,
                }
            }
            None => sum,
        }
    })
}

/// Grows by an eighth instead of doubling, since these lists are most of a wide tool's memory.
fn push_sparingly<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(2 + list.len() / 8);
    }
    list.push(item);
}
