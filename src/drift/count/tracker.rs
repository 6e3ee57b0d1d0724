//! Writes one tool's calls into a batch.

use foldhash::HashMap;

use super::classify::text_kind;
use super::hash::{KeyedHash, quick_hash, stand_in};
use super::keys::Keys;
use super::sampling::Sampling;
use super::values::Sampler;
use crate::drift::delta::{Batch, Call, Detail};
use crate::drift::thresholds::LATE;
use crate::drift::traits::Structure;
use crate::drift::{Observation, ToolSettings};
use crate::shape::time::Timestamp;
use crate::shape::{Link, NodeId, Path, ROOT, Walker};

/// The first calls with a shape keep their agent and trace id, since an alert may quote them.
const CALLS_WITH_CALLER: u8 = 16;
const RECENT_SHAPES: usize = 32;
/// The bytes of a shape's list and of its entry in a table.
const SHAPE_OVERHEAD: usize = 64;
const LONGEST_LABEL: usize = 128;

/// What there is to read of a call.
#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    /// The walker has just read this response, with or without the sampler.
    Walked { response: &'a [u8], sampled: bool },
    /// Nothing, for the reason that this flag of [`Structure`] gives.
    Without(u8),
}

pub(crate) struct Tracker {
    pub walker: Walker,
    pub sampler: Sampler,
    pub sampling: Sampling,
    hash: KeyedHash,
    /// `None` if every key may be shown.
    keys: Option<Keys>,
    batch: Batch,
    /// The bytes that the batch's shapes take.
    shapes_size: usize,
    /// The bytes of paths that the batch has been charged with.
    paths_weighed: usize,
    /// The place of each shape in the batch, by its digest.
    shapes: HashMap<u64, u32>,
    /// Digests of shapes, each in the slot that it names, with how often it has come.
    recent_shapes: [(u32, u8); RECENT_SHAPES],
    last_sample: (u32, u32),
}

impl Tracker {
    pub(crate) fn new(settings: &ToolSettings, hash: KeyedHash, must_wait: bool) -> Self {
        Self {
            walker: Walker::new(settings.rules()),
            sampler: Sampler::new(hash),
            sampling: Sampling::default(),
            hash,
            keys: must_wait.then(Keys::default),
            batch: Batch::default(),
            shapes_size: 0,
            paths_weighed: 0,
            shapes: HashMap::default(),
            recent_shapes: [(0, 0); RECENT_SHAPES],
            last_sample: (0, 0),
        }
    }

    /// Walks a response, with the sampler if its turn has come.
    pub(crate) fn walk<'a>(&mut self, response: &'a [u8], at: Timestamp) -> Content<'a> {
        let sampled = self.sampling.wants(at);
        if sampled {
            self.walker.walk(response, &mut self.sampler);
        } else {
            self.walker.walk(response, &mut self.sampler.lengths);
        }
        Content::Walked { response, sampled }
    }

    /// The keys that need wait no longer, now that they have come in this call too.
    #[inline]
    pub(crate) fn note_keys(&mut self, seen: &Observation, content: Content) -> Vec<NodeId> {
        let (Some(keys), Content::Walked { .. }) = (&mut self.keys, content) else {
            return Vec::new();
        };
        keys.note(&self.walker, quick_hash(seen.request) as u32)
    }

    pub(crate) fn show_keys(&mut self, nodes: &[NodeId]) {
        self.keys.iter_mut().for_each(|keys| keys.show(nodes));
    }

    pub(crate) fn count(
        &mut self,
        seen: &Observation,
        content: Content,
        at: Timestamp,
        now: Timestamp,
    ) {
        let content = match content {
            Content::Walked { .. } if self.walker.truncated() => {
                Content::Without(Structure::TRUNCATED)
            }
            content => content,
        };
        let (shape, is_unusual) = self.shape(content);
        let hash = |text: Option<&str>| text.map_or(0, |text| self.hash.of(text.as_bytes()));
        let error = seen.has_failed().then(|| seen.cause_of_failure()).flatten();
        let mut call = Call {
            at,
            latency_ms: seen.latency_ms.map(|latency| latency as f32),
            shape,
            content: 0,
            request: hash(seen.request),
            request_kind: hash(seen.request_kind) as u16,
            is_sampled: false,
            has_detail: error.is_some() || is_unusual && seen.agent.or(seen.trace_id).is_some(),
            is_late: at + LATE < now,
        };
        let (mut traits, mut names) = (&[][..], Vec::new());
        if let Content::Walked { response, sampled } = content {
            call.content = self.hash.of_response(response);
            let mut gave_hint = std::mem::take(&mut self.sampler.lengths.has_news);
            if sampled {
                let this = (call.content, call.request);
                let is_echo = std::mem::replace(&mut self.last_sample, this) == this;
                let whole = self.walker.found_text().then_some(response);
                let request = if call.request == 0 {
                    call.content
                } else {
                    call.request
                };
                self.sampler.read_texts(whole, request, is_echo, &mut names);
                let (found, has_odd_run) = self.sampler.finish(at, is_echo);
                (traits, gave_hint) = (found, gave_hint || has_odd_run);
                (call.is_sampled, call.has_detail) = (true, true);
            }
            self.sampling.note(at, gave_hint);
        }
        if call.has_detail {
            let detail = Detail {
                names,
                agent: seen.agent.map(label),
                trace_id: seen.trace_id.map(label),
                error: error.as_deref(),
                traits,
            };
            let details = std::mem::take(&mut self.batch.details);
            self.batch.details = postcard::to_extend(&detail, details).expect("it is plain data");
        }
        self.batch.lag = u32::try_from(now.since(at).as_secs()).unwrap_or(u32::MAX);
        self.batch.calls.push(call);
        self.paths_weighed = self.walker.tree().size();
    }

    /// Roughly the bytes that the next take will hold.
    #[inline]
    pub(crate) fn weight(&self) -> usize {
        let batch = &self.batch;
        self.paths_weighed + self.shapes_size + size_of_val(&*batch.calls) + batch.details.len()
    }

    /// The place of the call's shape in the batch, and whether that shape has been rare lately.
    #[inline]
    fn shape(&mut self, content: Content) -> (u32, bool) {
        let whole = match content {
            Content::Without(flag) => Some(Structure::flagged(flag)),
            Content::Walked { response, .. } if self.walker.found_text() => Some(Structure {
                types: self.walker.types_at(ROOT),
                flags: text_kind(response).flag(),
            }),
            Content::Walked { .. } => None,
        };
        let paths = || {
            self.walker.sightings().map(|seen| {
                let (types, flags) = (seen.types, u8::from(seen.partial) * Structure::PARTIAL);
                (seen.node, Structure { types, flags })
            })
        };
        let digest = whole.map_or_else(|| digest(paths()), quick_hash);
        let place = *self.shapes.entry(digest).or_insert_with(|| {
            let shape = whole.map_or_else(|| paths().collect(), |whole| vec![(ROOT, whole)]);
            self.shapes_size += SHAPE_OVERHEAD + size_of_val(&*shape);
            self.batch.shapes.push(shape);
            self.batch.shapes.len() as u32 - 1
        });
        let (tag, times) = &mut self.recent_shapes[(digest >> 32) as usize % RECENT_SHAPES];
        let is_same = std::mem::replace(tag, digest as u32) == digest as u32;
        *times = if is_same { times.saturating_add(1) } else { 1 };
        (place, *times <= CALLS_WITH_CALLER)
    }

    /// What was counted since the last take, if anything was. The keys of `maps` are withheld.
    pub(crate) fn take(&mut self, maps: &[Path]) -> Option<Batch> {
        self.batch.calls.first()?;
        (self.shapes, self.shapes_size) = Default::default();
        self.paths_weighed = 0;
        self.sampler.rest();
        let (mut batch, tree) = (std::mem::take(&mut self.batch), self.walker.tree());
        let mut places = vec![None; tree.count()];
        for &(node, _) in batch.shapes.iter().flatten() {
            places[node as usize] = Some(ROOT);
        }
        let withheld = self.keys.as_ref().map(|keys| keys.withheld(tree, maps));
        batch.ids.push(ROOT);
        for node in tree.descendants() {
            let parent = places[tree.parent(node) as usize];
            if let (Some(_), Some(parent), Some(link)) =
                (places[node as usize], parent, tree.link(node))
            {
                let is_withheld = withheld.as_ref().is_some_and(|all| all[node as usize]);
                let key = tree.key(node).filter(|_| is_withheld);
                let hidden = key.map(|key| stand_in(self.hash.of(key.as_bytes())));
                let link = hidden.as_deref().map_or(link, Link::Key);
                places[node as usize] = Some(batch.paths.push(parent, link));
                batch.ids.push(node);
            }
        }
        Some(batch)
    }

    /// The paths that it remembers.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.walker.tree().count()
    }

    /// Whether it mostly remembers paths that no longer come, as the keys of a map soon are.
    #[inline]
    pub(crate) fn is_cluttered(&self) -> bool {
        self.size() > 5000 && self.size() > 4 * self.walker.sightings().len()
    }
}

/// A sum, so that the order of keys does not matter.
#[inline]
pub(crate) fn digest(paths: impl Iterator<Item = (NodeId, Structure)>) -> u64 {
    paths.fold(0, |sum: u64, (node, found)| {
        let fact =
            u64::from(node) << 16 | u64::from(found.types.bits()) << 8 | u64::from(found.flags);
        let mixed =
            u128::from(fact ^ 0x243f_6a88_85a3_08d3) * u128::from(fact ^ 0x9e37_79b9_7f4a_7c15);
        sum.wrapping_add(mixed as u64 ^ (mixed >> 64) as u64)
    })
}

fn label(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_LABEL)]
}
