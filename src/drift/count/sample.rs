//! Looks at the values of a sampled response, and keeps only classes and keyed hashes.

use std::hash::BuildHasher;

use foldhash::HashMap;
use siphasher::sip::SipHasher13;

use super::format::{format_of, length_class, meaning_of, order_of};
use super::run::Run;
use super::surprise::{Arrivals, NEW_UNTIL, Surprise};
use super::words::Words;
use crate::drift::tally::{Format, Mark};
use crate::shape::{Link, NodeId, PathTree, Scalar, Visitor};

/// A provider writes every element of a list one way, so the first few stand for all.
const VALUES_PER_PATH: u8 = 6;
const RECORDS_PER_RESPONSE: usize = 64;
const KINDS_PER_LIST: usize = 24;
/// After this many equal samples in a row, a value counts as [`Mark::Stuck`].
pub const STUCK_RUN: u32 = 12;

/// Hashes with the store's secret, so that a stored hash cannot be matched against guesses.
#[derive(Clone, Copy)]
pub struct KeyedHash(SipHasher13);

impl KeyedHash {
    pub fn new(secret: &[u8; 32]) -> Self {
        let mut key = [0; 16];
        key.copy_from_slice(&secret[..16]);
        Self(SipHasher13::new_with_key(&key))
    }

    pub fn of(&self, bytes: &[u8]) -> u32 {
        self.0.hash(bytes) as u32
    }
}

/// Only ever compared in memory, so it need be neither keyed nor stable.
#[inline]
pub fn quick_hash(value: impl std::hash::Hash) -> u64 {
    foldhash::fast::FixedState::default().hash_one(value)
}

/// What the current response has at one path.
#[derive(Clone, Copy, Default)]
struct Current {
    values: u8,
    numbers: u8,
    order_sum: f32,
    first: u64,
    /// Some value differed from the first.
    is_mixed: bool,
    longest_list: Option<u32>,
}

#[derive(Default)]
struct PathState {
    current: Current,
    values: Run,
    lengths: Run,
    words: Words,
    kinds: Vec<Kind>,
    is_tag: Option<bool>,
}

/// One kind of record in a list.
struct Kind {
    tag: u32,
    /// The fields that its first record had and few have lacked, each with how many did.
    dependable: Vec<(NodeId, Arrivals)>,
}

pub struct Sampler {
    hash: KeyedHash,
    paths: Vec<PathState>,
    touched: Vec<NodeId>,
    marks: Vec<(NodeId, Mark)>,
    /// The fields of the objects that are open; for each, where its fields start, and its tag.
    fields: Vec<NodeId>,
    objects: Vec<(usize, Option<u32>)>,
    records: usize,

    /// How many records of each kind had each node, their own included.
    in_kind: HashMap<(NodeId, u32), u32>,
}

impl Sampler {
    pub fn new(hash: KeyedHash) -> Self {
        Self {
            hash,
            paths: Vec::new(),
            touched: Vec::new(),
            marks: Vec::new(),
            fields: Vec::new(),
            objects: Vec::new(),
            records: 0,

            in_kind: HashMap::default(),
        }
    }

    /// The facts about the response just walked. A `repeat` of the call before says nothing
    /// about whether values and lengths still vary.
    pub fn finish(
        &mut self,
        tree: &PathTree,
        repeat: bool,
        surprise: &mut Surprise,
    ) -> &[(NodeId, Mark)] {
        // At most one sample in five finds a run by chance, however many paths there are.
        let odds = 0.2 / self.touched.len() as f32;
        let mut odd_run = 0;
        for &node in &self.touched {
            let state = &mut self.paths[node as usize];
            let Current {
                values,
                numbers,
                order_sum,
                first,
                is_mixed,
                longest_list,
            } = state.current;
            if numbers > 0 {
                let magnitude = (order_sum / f32::from(numbers) * 2.0).floor() as i8;
                self.marks.push((node, Mark::Magnitude(magnitude)));
            }
            if repeat {
                continue;
            }
            self.marks
                .extend(longest_list.map(|length| (node, Mark::Length(length_class(length)))));
            if let Some(length @ 3..) = longest_list {
                state.lengths.note(Some(length.into()));
                odd_run = odd_run.max(state.lengths.length_if_rarer_than(odds));
            }
            if values > 0
                && let Some(run) = state.values.note((!is_mixed).then_some(first))
            {
                odd_run = odd_run.max(state.values.length_if_rarer_than(odds));
                let mark = match run {
                    0 => Mark::Varied,
                    1..STUCK_RUN => Mark::Repeated,
                    _ => Mark::Stuck,
                };
                self.marks.push((node, mark));
            }
        }
        surprise.see_run(odd_run);
        let kinds_start = self.marks.len();
        for (&(node, kind), &count) in &self.in_kind {
            if tree.link(node) == Some(Link::Each) {
                self.marks.push((node, Mark::Kind(kind)));
                for known in self.paths[node as usize]
                    .kinds
                    .iter_mut()
                    .filter(|known| known.tag == kind)
                {
                    known.dependable.retain_mut(|(field, absences)| {
                        if self.in_kind.get(&(*field, kind)) < Some(&count) {
                            surprise.see(absences);
                        }
                        absences.times < NEW_UNTIL
                    });
                }
            } else if self
                .in_kind
                .get(&(tree.parent(node), kind))
                .is_some_and(|&records| count >= records)
            {
                self.marks.push((node, Mark::InKind(kind)));
            }
        }
        // The map's order is random, and feature ids should not be.
        self.marks[kinds_start..].sort_unstable_by_key(|&(node, mark)| match mark {
            Mark::Kind(kind) | Mark::InKind(kind) => (kind, node),
            _ => (0, node),
        });
        &self.marks
    }

    #[inline]
    fn touch(&mut self, node: NodeId) -> &mut PathState {
        if self.paths.len() <= node as usize {
            self.paths
                .resize_with(node as usize + 1, PathState::default);
        }
        let state = &mut self.paths[node as usize];
        if state.current.values == 0 && state.current.longest_list.is_none() {
            self.touched.push(node);
        }
        state
    }

    fn string(&mut self, node: NodeId, text: &[u8], hash: u64) {
        let state = &mut self.paths[node as usize];
        let format = format_of(text);
        let word = state.words.mark_for(text, hash, format, &self.hash);
        let is_first = state.current.values == 1;
        if format == Format::Number {
            state.current.add_number(text);
        }
        for mark in [Some(Mark::Format(format)), word].into_iter().flatten() {
            if is_first
                || !self
                    .marks
                    .iter()
                    .rev()
                    .take(256)
                    .any(|known| *known == (node, mark))
            {
                self.marks.push((node, mark));
            }
        }
    }
}

impl Current {
    fn add_number(&mut self, written: &[u8]) {
        if let Some(order) = order_of(written) {
            self.numbers += 1;
            self.order_sum += order;
        }
    }
}

/// Whether a field says which kind of record holds it, by the names that APIs give such fields.
fn is_tag(tree: &PathTree, node: NodeId) -> bool {
    let in_list = tree.link(tree.parent(node)) == Some(Link::Each);
    let name = tree
        .key(node)
        .unwrap_or_default()
        .trim_start_matches(['_', '@', '$']);
    in_list
        && ["type", "kind", "typename", "object", "role", "event", "tag"]
            .iter()
            .any(|tag| name.eq_ignore_ascii_case(tag))
}

impl Visitor for Sampler {
    fn begin(&mut self) {
        for node in self.touched.drain(..) {
            self.paths[node as usize].current = Current::default();
        }
        self.marks.clear();
        self.fields.clear();
        self.objects.clear();
        self.in_kind.clear();
        self.records = 0;
    }

    fn scalar(&mut self, tree: &PathTree, node: NodeId, value: Scalar) {
        let wants_kinds = self.records < RECORDS_PER_RESPONSE;
        let state = self.touch(node);
        let tags = wants_kinds && *state.is_tag.get_or_insert_with(|| is_tag(tree, node));
        if state.current.values < VALUES_PER_PATH {
            let hash = match value {
                Scalar::String(written) | Scalar::Number(written) => quick_hash(written),
                Scalar::Bool(truth) => 1 + u64::from(truth),
            };
            if state.current.values == 0 {
                state.current.first = hash;
            }
            state.current.is_mixed |= hash != state.current.first;
            state.current.values += 1;
            match value {
                Scalar::String(text) => self.string(node, text, hash),
                Scalar::Number(written) => state.current.add_number(written),
                Scalar::Bool(_) => {}
            }
        }
        if let (true, Scalar::String(text), Some((_, kind @ None))) =
            (tags, value, self.objects.last_mut())
        {
            *kind = Some(self.hash.of(&meaning_of(text)));
        }
    }

    fn list(&mut self, node: NodeId, length: usize) {
        let longest = &mut self.touch(node).current.longest_list;
        *longest = (*longest).max(Some(u32::try_from(length).unwrap_or(u32::MAX)));
    }

    fn open_object(&mut self) {
        self.objects.push((self.fields.len(), None));
    }

    fn field(&mut self, node: NodeId) {
        self.fields.push(node);
    }

    fn close_object(&mut self, _: &PathTree, node: NodeId) {
        let Some((start, kind)) = self.objects.pop() else {
            return;
        };
        if let Some(kind) = kind {
            // The tag's node comes after its record's, so `paths` reaches this far.
            let kinds = &mut self.paths[node as usize].kinds;
            let fields = &self.fields[start..];
            if kinds.iter().all(|known| known.tag != kind) && kinds.len() < KINDS_PER_LIST {
                kinds.push(Kind {
                    tag: kind,
                    dependable: fields
                        .iter()
                        .map(|&field| (field, Arrivals::default()))
                        .collect(),
                });
            }
            if kinds.iter().any(|known| known.tag == kind) {
                self.records += 1;
                for &member in self.fields[start..].iter().chain([&node]) {
                    *self.in_kind.entry((member, kind)).or_default() += 1;
                }
            }
        }
        self.fields.truncate(start);
    }
}
