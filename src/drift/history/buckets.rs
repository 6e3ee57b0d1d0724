//! Splits the counts into buckets of about a day, so that the oldest can go, and moves counts
//! into and out of the baseline.

use serde::{Deserialize, Serialize};

use super::{Aside, FactId, History};
use crate::drift::Ratio;
use crate::drift::symptom::Symptom;
use crate::drift::thresholds::FULL_BASELINE;
use crate::drift::traits::{Structure, Trait};
use crate::shape::time::{DAY, Timestamp, WEEK};
use crate::shape::{NodeId, ROOT};

/// A quiet tool's bucket stays open until it has this many calls.
const LEAST_CALLS: u64 = FULL_BASELINE / 8;
/// A tool that only ever fails must level off too.
const MOST_BUCKETS: usize = 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct Bucket {
    end: Timestamp,
    /// A count for each fact, packed: most take one byte.
    counts: Box<[u8]>,
}

/// Each bucket's counts by fact, oldest first. The last is the open one.
pub(crate) type Unpacked = Vec<Vec<u64>>;

impl History {
    pub(super) fn unpack(&mut self) -> Unpacked {
        self.flush();
        let mut open = self.counts.clone();
        let mut buckets = Vec::from_iter(self.buckets.iter().map(|bucket| {
            let mut counts: Vec<u64> = postcard::from_bytes(&bucket.counts).unwrap_or_default();
            counts.resize(open.len(), 0);
            open.iter_mut()
                .zip(&counts)
                .for_each(|(open, count)| *open -= count);
            counts
        }));
        buckets.push(open);
        buckets
    }

    pub(super) fn pack(&mut self, unpacked: &Unpacked) {
        self.counts.fill(0);
        for counts in unpacked {
            self.counts
                .iter_mut()
                .zip(counts)
                .for_each(|(sum, count)| *sum += count);
        }
        for (bucket, counts) in self.buckets.iter_mut().zip(unpacked) {
            bucket.counts = postcard::to_stdvec(counts)
                .expect("counts are numbers")
                .into();
        }
    }

    /// Whether a call at `now` starts a new bucket.
    #[inline]
    pub(crate) fn is_bucket_full(&mut self, now: Timestamp) -> bool {
        let (start, calls) = &mut self.open_bucket;
        *start = if *calls == 0 { now } else { now.min(*start) };
        *calls >= LEAST_CALLS && *start + DAY <= now
    }

    /// Closes the open bucket, whose last call came at `end`, and lets go of what is a week old.
    /// What lies at or below a `pinned` path stays for as long as nothing has taken its place.
    pub(crate) fn close_bucket(&mut self, end: Timestamp, now: Timestamp, pinned: &[NodeId]) {
        let mut unpacked = self.unpack();
        unpacked.push(vec![0; self.counts.len()]);
        self.buckets.push(Bucket {
            end,
            counts: Box::default(),
        });
        self.open_bucket = (now, 0);
        let mut is_pinned = vec![false; self.nodes.len()];
        pinned
            .iter()
            .for_each(|&node| is_pinned[node as usize] = true);
        for node in self.tree.descendants() {
            is_pinned[node as usize] |= is_pinned[self.tree.parent(node) as usize];
        }
        while let [oldest, newer @ ..] = &mut unpacked[..] {
            let is_old = self
                .buckets
                .first()
                .is_some_and(|bucket| bucket.end + WEEK <= now);
            let responses = self.sum(newer, ROOT, |class, _| is_present(class));
            if !(is_old && responses >= FULL_BASELINE || self.buckets.len() > MOST_BUCKETS) {
                break;
            }
            for node in self.nodes().filter(|&node| is_pinned[node as usize]) {
                let usual = Vec::from_iter(self.facts_at(node).filter(|&id| !self.is_aside(id)));
                for &id in &usual {
                    let class = self.facts[id as usize].class;
                    let is_alike = |other, is_aside: bool| {
                        !is_aside
                            && std::mem::discriminant(&other) == std::mem::discriminant(&class)
                    };
                    if self.sum(&newer[1..], node, is_alike) < FULL_BASELINE {
                        newer[0][id as usize] += oldest[id as usize];
                    }
                }
            }
            unpacked.remove(0);
            self.buckets.remove(0);
        }
        self.shapes.close_bucket(self.buckets.len());
        self.pack(&unpacked);
    }

    fn is_aside(&self, id: FactId) -> bool {
        self.facts[id as usize].is_aside
    }

    pub(super) fn sum(
        &self,
        buckets: &[Vec<u64>],
        node: NodeId,
        is_wanted: impl Fn(Trait, bool) -> bool,
    ) -> u64 {
        let wanted = |&id: &FactId| is_wanted(self.facts[id as usize].class, self.is_aside(id));
        let in_all = |id| buckets.iter().map(move |counts| counts[id as usize]);
        self.facts_at(node).filter(wanted).flat_map(in_all).sum()
    }

    /// Keeps the responses that show these symptoms out of the baseline from now on.
    pub(crate) fn keep_aside(&mut self, mut symptoms: Vec<Aside>) {
        symptoms.sort_unstable();
        if symptoms != self.set_aside {
            self.flush();
            self.set_aside = symptoms;
        }
    }

    /// Once a path has been known for a week, the time before it came says nothing of whether it
    /// is optional, however far back the baseline reaches.
    pub(crate) fn forget_before_birth(&mut self, now: Timestamp) {
        let is_due = |&node: &NodeId| {
            self.born(node) + WEEK <= now && self.count(node, |it| it == Structure::NOT_YET) > 0
        };
        let due = Vec::from_iter(self.tree.descendants().filter(is_due));
        if !due.is_empty() {
            let mut unpacked = self.unpack();
            for fact in Vec::from_iter(
                due.into_iter()
                    .filter_map(|it| self.fact_in(it, Structure::NOT_YET, false)),
            ) {
                unpacked
                    .iter_mut()
                    .for_each(|counts| counts[fact as usize] = 0);
            }
            self.pack(&unpacked);
        }
    }

    /// Moves counts out of the baseline or back in.
    pub(crate) fn transfer(&mut self, transfers: &[Transfer]) {
        if transfers.is_empty() {
            return;
        }
        let mut unpacked = self.unpack();
        let moves = |&Transfer {
                         node,
                         symptom,
                         which,
                     }: &Transfer| {
            // Whether they showed the symptom, whether they leave, how many, and from which end.
            let moves = match which {
                Which::Changed(since) => [
                    (true, true, since.count, true),
                    (false, true, since.others(), true),
                ],
                Which::Accepted => [(true, false, u64::MAX, true), (false, false, 0, true)],
                Which::Outdated(count) => [(false, true, count, false), (true, true, 0, false)],
            };
            moves
                .into_iter()
                .filter(|it| it.2 > 0)
                .map(move |it| (node, symptom, it))
        };
        for (node, symptom, (is_shown, to_aside, mut left, newest_first)) in
            transfers.iter().flat_map(moves)
        {
            let sources = Vec::from_iter(self.facts_at(node).filter(|&id| {
                let fact = self.facts[id as usize];
                fact.is_aside != to_aside && symptom.shown_by(fact.class) == Some(is_shown)
            }));
            let targets = Vec::from_iter(
                (sources.iter())
                    .map(|&id| self.fact_in(node, self.facts[id as usize].class, to_aside)),
            );
            let mut buckets = Vec::from_iter(unpacked.iter_mut());
            if newest_first {
                buckets.reverse();
            }
            for counts in buckets {
                counts.resize(self.facts.len(), 0);
                // The trait that came last is the likeliest to be the change.
                for (&from, to) in sources.iter().zip(&targets).rev() {
                    let moved = counts[from as usize].min(left);
                    counts[from as usize] -= moved;
                    to.iter().for_each(|&to| counts[to as usize] += moved);
                    left -= moved;
                }
            }
        }
        self.pack(&unpacked);
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub node: NodeId,
    pub symptom: Symptom,
    pub which: Which,
}

#[derive(Clone, Copy)]
pub(crate) enum Which {
    /// The latest so many responses that showed the symptom, and that did not, leave the baseline.
    Changed(Ratio),
    /// All that showed it return.
    Accepted,
    /// The earliest so many that did not show it leave, so that it is the new normal.
    Outdated(u64),
}

pub(crate) fn is_present(class: Trait) -> bool {
    Symptom::Appeared.shown_by(class) == Some(true)
}
