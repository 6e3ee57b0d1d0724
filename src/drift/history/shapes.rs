//! A tool's commonest and latest whole shapes. Counts by path cannot say which paths came
//! together, and a response of a known shape is counted with one addition.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::History;
use crate::drift::count::digest;
use crate::drift::traits::{Structure, Trait};
use crate::shape::time::Timestamp;
use crate::shape::{Link, NodeId, Paths, ROOT, Shape, Type};

const MOST_VARIANTS: usize = 64;
/// So many of the newest stay, however seldom they have come.
const NEWEST_KEPT: u32 = 16;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Shapes {
    list: Vec<Variant>,
    last_id: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Variant {
    /// Never 0, and never used again.
    pub id: u32,
    digest: u64,
    /// By node, up to the last that is present.
    pub paths: Arc<[Structure]>,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub calls: u64,
    /// Its calls in each of the latest buckets, oldest first.
    by_bucket: Vec<u64>,
    /// Its calls that the counts by path lack so far.
    pending: u64,
    /// The most attention that any of its paths needed, and the review that said so.
    #[serde(skip)]
    pub attention: (Attention, u32),
}

/// Which responses with some trait could be the start of a change.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Attention {
    /// None: it is how the tool normally answers.
    Never,
    /// It is common, so looking at the samples is enough.
    Samples,
    #[default]
    Always,
}

/// What a shape has at `node`. `None` if nothing there could have held it.
#[inline]
pub(crate) fn structure_at(tree: &Paths, paths: &[Structure], node: NodeId) -> Option<Structure> {
    let at = |node: NodeId| paths.get(node as usize).copied().unwrap_or_default();
    let found = at(node);
    let has_holder = |link: Link<&str>| at(tree.parent(node)).types.contains(link.holder());
    (found.is_present() || tree.link(node).is_none_or(has_holder)).then_some(found)
}

impl Variant {
    /// Failed calls have a variant too, with no shape.
    pub(crate) fn is_response(&self) -> bool {
        self.paths[ROOT as usize].is_present()
    }

    pub(crate) fn shape(&self, tree: &Paths) -> Shape {
        Shape::from_nodes(tree, (0..).zip(self.paths.iter().map(|found| found.types)))
    }
}

impl Shapes {
    pub(crate) fn close_bucket(&mut self, buckets: usize) {
        for variant in &mut self.list {
            variant
                .by_bucket
                .push(variant.calls - variant.by_bucket.iter().sum::<u64>());
            let expired = variant.by_bucket.len().saturating_sub(buckets);
            variant.calls -= variant.by_bucket.drain(..expired).sum::<u64>();
        }
        self.list.retain(|variant| variant.calls > 0);
    }
}

impl History {
    pub(crate) fn variants(&self) -> &[Variant] {
        &self.shapes.list
    }

    pub(crate) fn variant(&self, id: u32) -> Option<&Variant> {
        self.shapes.list.iter().find(|variant| variant.id == id)
    }

    /// The place among the variants of a shape whose paths have these nodes, parents first.
    pub(crate) fn admit(&mut self, shape: &[(NodeId, Structure)], at: Timestamp) -> usize {
        let paths = self.by_node(shape);
        let present = (0..).zip(paths.iter().copied());
        let digest = digest(present.filter(|&(_, found)| found != Structure::default()));
        let list = &self.shapes.list;
        if let Some(known) = list.iter().position(|variant| variant.digest == digest) {
            return known;
        }
        let id = self.shapes.last_id.wrapping_add(1).max(1);
        let variant = Variant {
            id,
            digest,
            paths: paths.into(),
            first_seen: at,
            last_seen: at,
            calls: 0,
            by_bucket: Vec::new(),
            pending: 0,
            attention: Default::default(),
        };
        let worth = |it: &Variant| {
            (
                id.wrapping_sub(it.id) <= NEWEST_KEPT,
                it.calls,
                it.last_seen,
            )
        };
        let least = (0..list.len()).min_by_key(|&place| worth(&list[place]));
        let evicted = least.filter(|_| list.len() >= MOST_VARIANTS);
        self.shapes.last_id = id;
        let Some(place) = evicted else {
            self.shapes.list.push(variant);
            return self.shapes.list.len() - 1;
        };
        self.flush_variant(place);
        self.shapes.list[place] = variant;
        place
    }

    /// Several paths of a shape have one node where a map's keys were folded.
    fn by_node(&self, shape: &[(NodeId, Structure)]) -> Vec<Structure> {
        let length = shape
            .iter()
            .map(|&(node, _)| node as usize + 1)
            .max()
            .unwrap_or(1);
        let mut paths = vec![Structure::default(); length];
        // How many of the shape's paths have each node, and how many of those are objects.
        let mut times = vec![(0_u32, 0_u32); length];
        for &(node, found) in shape {
            let (merged, (all, objects)) = (&mut paths[node as usize], &mut times[node as usize]);
            let is_object = found.types.contains(Type::Object);
            merged.types = merged.types.union(found.types);
            merged.flags |= found.flags | (u8::from(is_object) * Structure::NO_KEYS);
            (*all, *objects) = (*all + 1, *objects + u32::from(is_object));
        }
        for &(node, _) in shape {
            let (node, parent, link) =
                (node as usize, self.tree.parent(node), self.tree.link(node));
            if link.is_some_and(|link| link.holder() == Type::Object) {
                paths[parent as usize].flags &= !Structure::NO_KEYS;
            }
            if !matches!(link, Some(Link::Key(_))) {
                paths[node].flags &= !Structure::PARTIAL;
            } else if times[node].0 < times[parent as usize].1 {
                paths[node].flags |= Structure::PARTIAL;
            }
        }
        paths
    }

    #[inline]
    pub(crate) fn variant_at(&mut self, place: usize) -> &mut Variant {
        &mut self.shapes.list[place]
    }

    /// Counts a call. The counts by path have it after the next [`Self::flush`].
    #[inline]
    pub(crate) fn count_call(&mut self, place: usize, at: Timestamp) {
        let variant = &mut self.shapes.list[place];
        (variant.calls, variant.pending) = (variant.calls + 1, variant.pending + 1);
        variant.first_seen = variant.first_seen.min(at);
        variant.last_seen = variant.last_seen.max(at);
        self.open_bucket.1 += 1;
    }

    pub(crate) fn flush(&mut self) {
        (0..self.shapes.list.len()).for_each(|place| self.flush_variant(place));
    }

    #[inline]
    fn flush_variant(&mut self, place: usize) {
        let variant = &mut self.shapes.list[place];
        if let calls @ 1.. = std::mem::take(&mut variant.pending) {
            let paths = Arc::clone(&variant.paths);
            for node in self.nodes() {
                if let Some(found) = structure_at(&self.tree, &paths, node) {
                    let fact = self.fact(node, Trait::Structure(found), &paths);
                    self.add(fact, calls);
                }
            }
        }
    }

    /// Takes over another history's variants, whose nodes are `renumbered` here.
    pub(super) fn adopt_variants(&mut self, shapes: Shapes, renumbered: &[Option<NodeId>]) {
        for old in shapes.list {
            let present = renumbered.iter().zip(old.paths.iter());
            let present = present.filter(|(_, found)| **found != Structure::default());
            let shape =
                Vec::from_iter(present.filter_map(|(node, found)| Some(((*node)?, *found))));
            let place = self.admit(&shape, old.first_seen);
            let new = &mut self.shapes.list[place];
            (new.id, new.calls) = (old.id, new.calls + old.calls);
            new.first_seen = new.first_seen.min(old.first_seen);
            new.last_seen = new.last_seen.max(old.last_seen);
            let missing = old.by_bucket.len().saturating_sub(new.by_bucket.len());
            new.by_bucket.splice(..0, vec![0; missing]);
            let both = new
                .by_bucket
                .iter_mut()
                .rev()
                .zip(old.by_bucket.iter().rev());
            both.for_each(|(new, old)| *new += old);
        }
        self.shapes.last_id = shapes.last_id;
    }
}
