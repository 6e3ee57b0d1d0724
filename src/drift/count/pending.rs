//! One tool's calls since the last take, in the numbering that a delta carries.

use std::sync::Arc;
use std::time::Duration;

use crate::drift::tally::{Counts, Dictionary, FeatureId, FeatureSet, Features, Span, Tallies};
use crate::shape::{NodeId, Paths, ROOT};
use crate::time::{HOUR, MINUTE, Timestamp};

const UNUSED: u32 = u32::MAX;
/// Calls in order of time seldom make this many spans in one take.
const SPANS_BEFORE_GATHERING: usize = 1024;

/// A delta names only the paths that were in use of late. Its dictionary is shared from one
/// delta to the next for as long as it fits, so a steady tool's deltas cost no copying.
#[derive(Default)]
pub struct Pending {
    pub tallies: Tallies,
    /// The span being filled. Its counts are in `dense` until it is closed.
    pub span: Option<Span>,
    dense: Vec<u32>,
    /// The tracker's features in the delta's order, and the other way round.
    exported: Vec<FeatureId>,
    exported_as: Vec<FeatureId>,
    most_in_use: usize,
    /// How many spans were left when they were last gathered.
    gathered: usize,
}

impl Pending {
    #[inline]
    fn export(&mut self, id: FeatureId) -> FeatureId {
        match self.exported_as.get(id as usize) {
            Some(&known) if known != UNUSED => known,
            _ => self.export_new(id),
        }
    }

    #[cold]
    fn export_new(&mut self, id: FeatureId) -> FeatureId {
        if self.exported_as.len() <= id as usize {
            self.exported_as.resize(id as usize + 1, UNUSED);
        }
        self.exported_as[id as usize] = self.exported.len() as FeatureId;
        self.exported.push(id);
        self.dense.push(0);
        self.exported_as[id as usize]
    }

    #[inline]
    pub fn add(&mut self, id: FeatureId, count: u32) {
        let id = self.export(id);
        self.dense[id as usize] += count;
    }

    pub fn set_of(&mut self, ids: impl IntoIterator<Item = FeatureId>) -> FeatureSet {
        ids.into_iter().map(|id| self.export(id)).collect()
    }

    pub fn close_span(&mut self) {
        if let Some(span) = self.span.take() {
            let counts = Counts::from_dense(&self.dense);
            self.most_in_use = self
                .most_in_use
                .max(counts.runs().map(|(ids, _)| ids.len()).sum());
            self.tallies.spans.push(Span { counts, ..span });
            self.dense.fill(0);
            if self.tallies.spans.len() > SPANS_BEFORE_GATHERING + 2 * self.gathered {
                self.gather_spans();
            }
        }
    }

    /// Calls that come in no order open a span each. This sums those that belong together.
    #[cold]
    fn gather_spans(&mut self) {
        let spans = &mut self.tallies.spans;
        spans.sort_by_key(|span| span.start);
        let newest = spans.last().map(|span| span.last).unwrap_or_default();
        spans.dedup_by(|later, earlier| {
            let joins =
                !later.starts_unusual && earlier.can_absorb(later, period_of(later.last, newest));
            if joins {
                earlier.absorb(later);
            }
            joins
        });
        self.gathered = spans.len();
    }

    pub fn take(&mut self, paths: &Paths, features: &Features) -> Tallies {
        self.close_span();
        if self.gathered > 0 {
            self.gather_spans();
            self.gathered = 0;
        }
        if self.tallies.dictionary.features.len() != self.exported.len() {
            self.tallies.dictionary = Arc::new(self.dictionary(paths, features));
        }
        let next = Tallies {
            dictionary: Arc::clone(&self.tallies.dictionary),
            ..Tallies::default()
        };
        let taken = std::mem::replace(&mut self.tallies, next);
        if self.exported.len() > 256 + 4 * std::mem::take(&mut self.most_in_use) {
            *self = Self::default();
        }
        taken
    }

    fn dictionary(&self, paths: &Paths, features: &Features) -> Dictionary {
        let mut dictionary = Dictionary::default();
        dictionary.features.reserve_exact(self.exported.len());
        let mut copies = vec![UNUSED; paths.count()];
        copies[ROOT as usize] = ROOT;
        for &id in &self.exported {
            let (node, mark) = features.list()[id as usize];
            let copy = copy_path(paths, node, &mut dictionary.paths, &mut copies);
            dictionary.features.push((copy, mark));
        }
        dictionary
    }
}

/// A backfilled call is summed as coarsely as it would be by now.
#[inline]
pub fn period_of(at: Timestamp, now: Timestamp) -> Duration {
    if at + 2 * HOUR < now { HOUR } else { MINUTE }
}

fn copy_path(from: &Paths, node: NodeId, to: &mut Paths, copies: &mut [NodeId]) -> NodeId {
    if let (UNUSED, Some(link)) = (copies[node as usize], from.link(node)) {
        let parent = copy_path(from, from.parent(node), to, copies);
        copies[node as usize] = to.push(parent, link);
    }
    copies[node as usize]
}
