//! Decides which of a tool's keys may be written down. The others go by a keyed hash.
//!
//! A hash stands for its key in every count, so waiting changes what a path is called, and no verdict.

use foldhash::HashMap;

use super::routes::TIMES_TO_SHOW;
use crate::shape::{NodeId, Path, Paths, Step, Walker, is_field_name};

/// After so many responses with a new key, an object's new keys must wait, whatever they look like.
const ARRIVALS_TO_WAIT: u32 = 3;
/// After so many, a key must also come five times within [`SHORT_RUN`] responses.
const ARRIVALS_OF_DATA: u32 = 16;
const SHORT_RUN: u64 = 20;
/// An object that has gained no key in this many responses is steady again.
const STEADY_AFTER: u64 = 100;
const TIMES: usize = TIMES_TO_SHOW as usize;

#[derive(Default)]
pub(crate) struct Keys {
    /// The walker's nodes below this have been looked at.
    known: NodeId,
    responses: u64,
    /// The first few different requests.
    requests: Vec<u32>,
    objects: HashMap<NodeId, Object>,
    waiting: HashMap<NodeId, Waiting>,
}

#[derive(Default)]
struct Object {
    /// The responses that brought it a new key, and the last of them.
    arrivals: u32,
    last_arrival: u64,
}

#[derive(Default)]
struct Waiting {
    /// The numbers of its latest responses, oldest first, or 0.
    times: [u64; TIMES],
    requests: Vec<u32>,
}

fn remember(requests: &mut Vec<u32>, request: u32) {
    if requests.len() < TIMES && !requests.contains(&request) {
        requests.push(request);
    }
}

impl Keys {
    /// Notes the keys of the response just walked, and returns those that need wait no longer.
    #[inline]
    pub(crate) fn note(&mut self, walker: &Walker, request: u32) -> Vec<NodeId> {
        self.responses += 1;
        remember(&mut self.requests, request);
        if self.known as usize != walker.tree().count() {
            self.meet(walker.tree());
        }
        if self.waiting.is_empty() {
            return Vec::new();
        }
        let nodes = walker.sightings().map(|seen| seen.node);
        Vec::from_iter(nodes.filter(|&node| self.has_proved(walker.tree(), node, request)))
    }

    #[cold]
    fn meet(&mut self, tree: &Paths) {
        let first = std::mem::replace(&mut self.known, tree.count() as NodeId);
        for (node, key) in (first..self.known).filter_map(|it| Some((it, tree.key(it)?))) {
            let object = self.objects.entry(tree.parent(node)).or_default();
            match self.responses - std::mem::replace(&mut object.last_arrival, self.responses) {
                0 => {}
                STEADY_AFTER.. if object.arrivals < ARRIVALS_OF_DATA => object.arrivals = 1,
                _ => object.arrivals += 1,
            }
            if object.arrivals > ARRIVALS_TO_WAIT || !is_field_name(key) {
                self.waiting.insert(node, Waiting::default());
            }
        }
    }

    fn has_proved(&mut self, tree: &Paths, node: NodeId, request: u32) -> bool {
        let Some(key) = self.waiting.get_mut(&node) else {
            return false;
        };
        key.times.rotate_left(1);
        key.times[TIMES - 1] = self.responses;
        remember(&mut key.requests, request);
        let is_data = self.objects[&tree.parent(node)].arrivals >= ARRIVALS_OF_DATA;
        key.times[0] > 0
            && key.requests.len() >= self.requests.len()
            && (!is_data || self.responses - key.times[0] < SHORT_RUN)
    }

    pub(crate) fn show(&mut self, nodes: &[NodeId]) {
        for node in nodes {
            self.waiting.remove(node);
        }
    }

    /// For each node, whether its key is waiting or lies in one of the `maps` that were learned.
    pub(crate) fn withheld(&self, tree: &Paths, maps: &[Path]) -> Vec<bool> {
        let mut withheld = vec![false; tree.count()];
        for &node in self.waiting.keys() {
            withheld[node as usize] = true;
        }
        for steps in maps.iter().map(Path::steps) {
            // How many of the map's steps lead to each node, if they lead there.
            let mut depths = vec![Some(0)];
            for node in tree.descendants() {
                let above = depths[tree.parent(node) as usize];
                withheld[node as usize] |= above == Some(steps.len());
                let leads_here = |step: &Step| {
                    tree.link(node) == Some(step.into())
                        || (*step == Step::AnyKey && tree.key(node).is_some())
                };
                let above = above.filter(|&depth| steps.get(depth).is_some_and(leads_here));
                depths.push(above.map(|depth| depth + 1));
            }
        }
        withheld
    }
}
