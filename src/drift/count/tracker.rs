//! Counts one tool's calls. A response with a known outcome costs one increment.

use foldhash::HashMap;

use super::format::text_kind;
use super::novelty::Novelty;
use super::pace::Pace;
use super::pending::{Pending, period_of};
use super::sample::{KeyedHash, Sampler, quick_hash};
use super::surprise::{Arrivals, NEW_UNTIL, Surprise};
use crate::drift::Observation;
use crate::drift::tally::{FeatureId, Features, Mark, Position, Span, Tallies, Variant, Witness};
use crate::shape::{ROOT, Rules, Shape, Walker};
use crate::time::{SECOND, Timestamp};

/// The outcomes that are remembered as soon as they appear. Later ones must appear twice, so a
/// tool whose every response differs never pays for a fingerprint.
const WELCOME_OUTCOMES: usize = 32;
const MAX_OUTCOMES: usize = 256;
/// Callers repeat themselves, so a streak of one outcome must be very unlikely to surprise.
const OUTCOME_STREAK_ODDS: f32 = 1e-7;
const MAX_REQUEST_KINDS: usize = 64;
const MAX_PENDING_WITNESSES: usize = 256;
const MAX_PENDING_REQUESTS: usize = 1024;
/// In one period of one take. A tool whose every response is new would open a span for each.
const MAX_UNUSUAL_STARTS: u32 = 128;
const LONGEST_LABEL: usize = 128;

/// What became of a call.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    /// The walker has just read this response, with or without the sampler.
    Walked { response: &'a [u8], sampled: bool },
    /// There is no response to read, for this reason.
    Without(Mark),
}

/// All that a response adds to the shape tallies. Equal shapes can differ in it.
struct Outcome {
    digest: u64,
    features: Vec<FeatureId>,
    fingerprint: Option<[u8; 32]>,
    /// Its calls in the open span.
    uncounted: u32,
    /// The take in which its variant was last described.
    described_in: u64,
    arrivals: Arrivals,
}

pub struct Tracker {
    pub walker: Walker,
    pub sampler: Sampler,
    pub pace: Pace,
    hash: KeyedHash,
    features: Features,
    novelty: Novelty,
    pending: Pending,
    outcomes: Vec<Outcome>,
    outcome_index: HashMap<u64, usize>,
    /// Digests of outcomes that appeared once, each in the slot that its low bits name.
    seen_once: Vec<u64>,
    uncounted: Vec<usize>,
    request_kinds: HashMap<u32, FeatureId>,
    /// The current call's features, other than those of a remembered outcome.
    extras: Vec<FeatureId>,
    span_period: std::ops::Range<Timestamp>,
    unusual_starts: u32,
    calls: u64,
    takes: u64,
    /// Hashes of the last response and its request, where the next may be compared with them.
    last_call: Option<(u64, Option<u64>)>,
    next_routine_witness: Timestamp,
}

impl Tracker {
    pub fn new(rules: Rules, hash: KeyedHash) -> Self {
        Self {
            walker: Walker::new(rules),
            sampler: Sampler::new(hash),
            pace: Pace::default(),
            hash,
            features: Features::default(),
            novelty: Novelty::default(),
            pending: Pending::default(),
            outcomes: Vec::new(),
            outcome_index: HashMap::default(),
            seen_once: Vec::new(),
            uncounted: Vec::new(),
            request_kinds: HashMap::default(),
            extras: Vec::new(),
            span_period: Timestamp::default()..Timestamp::default(),
            unusual_starts: 0,
            calls: 0,
            takes: 1,
            last_call: None,
            next_routine_witness: Timestamp::default(),
        }
    }

    /// Walks a response, with the sampler if its turn has come.
    pub fn walk<'a>(&mut self, response: &'a [u8], at: Timestamp) -> Ending<'a> {
        let sampled = self.pace.wants_sample(at);
        if sampled {
            self.walker.walk(response, &mut self.sampler);
        } else {
            self.walker.walk(response, &mut ());
        }
        Ending::Walked { response, sampled }
    }

    pub fn count(
        &mut self,
        call: &Observation,
        ending: Ending,
        at: Timestamp,
        now: Timestamp,
    ) -> Surprise {
        self.calls += 1;
        self.extras.clear();
        let ending = match ending {
            Ending::Walked { .. } if self.walker.truncated() => Ending::Without(Mark::Truncated),
            ending => ending,
        };
        let mut surprise = Surprise::of_call(self.calls);
        let outcome = self.outcome(ending, &mut surprise);
        let sampled = matches!(ending, Ending::Walked { sampled: true, .. });
        if let Ending::Walked { response, .. } = ending {
            self.note_context(call, response, sampled, at, &mut surprise);
            self.pace.note(at, sampled, surprise);
        }
        self.enter_span(at, now, surprise.starts, call.latency_ms);
        if let Some(outcome) = outcome {
            if self.outcomes[outcome].uncounted == 0 {
                self.uncounted.push(outcome);
            }
            self.outcomes[outcome].uncounted += 1;
        }
        self.extras.iter().for_each(|&id| self.pending.add(id, 1));
        if sampled || surprise.unusual {
            self.keep_details(call, outcome, at, surprise.unusual);
        }
        surprise
    }

    /// The remembered outcome of the call. Without one, its features are in `extras`.
    #[inline]
    fn outcome(&mut self, ending: Ending, surprise: &mut Surprise) -> Option<usize> {
        let (whole, digest) = match ending {
            Ending::Without(mark) => (Some(mark), 0),
            Ending::Walked { response, .. } if self.walker.found_text() => {
                (Some(Mark::Text(text_kind(response))), 1)
            }
            Ending::Walked { .. } => (None, self.shape_digest()),
        };
        let digest = whole.map_or(digest, |mark| {
            std::hash::BuildHasher::hash_one(self.outcome_index.hasher(), mark)
        });
        let walked = matches!(ending, Ending::Walked { .. });
        let known = self
            .outcome_index
            .get(&digest)
            .copied()
            .or_else(|| self.new_outcome(digest, whole, walked));
        let features = match known.map(|index| &mut self.outcomes[index]) {
            Some(outcome) => {
                surprise.see_again(&mut outcome.arrivals, OUTCOME_STREAK_ODDS);
                if outcome.arrivals.times > NEW_UNTIL {
                    return known;
                }
                surprise.is_curious |=
                    outcome.arrivals.times <= 8 && known < Some(WELCOME_OUTCOMES);
                // A new fingerprint is no surprise by itself, and it comes last.
                &outcome.features[..outcome.features.len() - usize::from(walked)]
            }
            None => &self.extras,
        };
        if walked {
            self.novelty
                .see_absences(&self.walker, &self.features, surprise);
        }
        features
            .iter()
            .for_each(|&id| self.novelty.see(id, surprise));
        known
    }

    /// A sum, so that key order does not matter.
    #[inline]
    fn shape_digest(&self) -> u64 {
        self.walker.sightings().fold(0, |sum: u64, seen| {
            let fact = u64::from(seen.node) << 16
                | u64::from(seen.types.bits()) << 1
                | u64::from(seen.partial);
            let mixed =
                u128::from(fact ^ 0x243f_6a88_85a3_08d3) * u128::from(fact ^ 0x9e37_79b9_7f4a_7c15);
            sum.wrapping_add(mixed as u64 ^ (mixed >> 64) as u64)
        })
    }

    /// Lists a new outcome's features, and remembers them if it seems worth it.
    #[inline(never)]
    fn new_outcome(&mut self, digest: u64, whole: Option<Mark>, walked: bool) -> Option<usize> {
        for seen in self.walker.sightings().filter(|_| walked) {
            let marks = seen
                .types
                .iter()
                .map(Mark::Type)
                .chain(seen.partial.then_some(Mark::Partial));
            self.extras
                .push(self.features.intern(seen.node, Mark::Present));
            self.extras
                .extend(marks.map(|mark| self.features.intern(seen.node, mark)));
        }
        self.extras
            .extend(whole.map(|mark| self.features.intern(ROOT, mark)));
        if self.outcomes.len() >= WELCOME_OUTCOMES {
            self.seen_once.resize(MAX_OUTCOMES / 2, 0);
            if std::mem::replace(
                &mut self.seen_once[digest as usize % (MAX_OUTCOMES / 2)],
                digest,
            ) != digest
            {
                return None;
            }
        }
        let index = self.free_outcome()?;
        let fingerprint =
            walked.then(|| *Shape::last_walked(&self.walker).fingerprint().as_bytes());
        self.extras
            .extend(fingerprint.map(|hash| self.features.intern(ROOT, Variant::mark_for(&hash))));
        let outcome = Outcome {
            digest,
            features: self.extras.split_off(0),
            fingerprint,
            uncounted: 0,
            described_in: 0,
            arrivals: Arrivals::default(),
        };
        match self.outcomes.get_mut(index) {
            Some(evicted) => *evicted = outcome,
            None => self.outcomes.push(outcome),
        }
        self.outcome_index.insert(digest, index);
        Some(index)
    }

    /// A place for one more outcome: a new one, or that of an outcome long out of use.
    fn free_outcome(&mut self) -> Option<usize> {
        if self.outcomes.len() < MAX_OUTCOMES {
            return Some(self.outcomes.len());
        }
        let index = self.calls as usize % MAX_OUTCOMES;
        let old = &self.outcomes[index];
        let is_stale =
            old.uncounted == 0 && self.calls - old.arrivals.last > 16 * MAX_OUTCOMES as u64;
        is_stale
            .then(|| self.outcome_index.remove(&old.digest))
            .flatten()
    }

    /// Adds what is known of a response beyond its shape to `extras`.
    #[inline]
    fn note_context(
        &mut self,
        call: &Observation,
        response: &[u8],
        sampled: bool,
        at: Timestamp,
        surprise: &mut Surprise,
    ) {
        let is_compared =
            sampled || surprise.unusual || surprise.is_curious || self.pace.may_sample_next(at);
        let this_call = is_compared.then(|| {
            (
                quick_hash(response),
                call.request.map(|request| quick_hash(request.as_bytes())),
            )
        });
        let repeat = std::mem::replace(&mut self.last_call, this_call) == this_call;
        if let Some(kind) = call.request_kind.map(|kind| self.hash.of(kind.as_bytes())) {
            if !self.request_kinds.contains_key(&kind)
                && self.request_kinds.len() < MAX_REQUEST_KINDS
            {
                self.request_kinds
                    .insert(kind, self.features.intern(ROOT, Mark::RequestKind(kind)));
            }
            self.extras.extend(self.request_kinds.get(&kind));
        }
        if sampled {
            self.extras.push(self.features.intern(ROOT, Mark::Sampled));
            self.extras
                .extend(repeat.then(|| self.features.intern(ROOT, Mark::Echo)));
            for &(node, mark) in self.sampler.finish(self.walker.tree(), repeat, surprise) {
                let id = self.features.intern(node, mark);
                self.extras.push(id);
                self.novelty.see(id, surprise);
            }
        }
    }

    /// Makes the open span the one that this call belongs to, and counts the call in it.
    #[inline]
    fn enter_span(
        &mut self,
        at: Timestamp,
        now: Timestamp,
        starts_unusual: bool,
        latency_ms: Option<f64>,
    ) {
        let is_new_period = !self.span_period.contains(&at);
        if is_new_period || (starts_unusual && self.unusual_starts < MAX_UNUSUAL_STARTS) {
            self.unusual_starts = if is_new_period {
                0
            } else {
                self.unusual_starts + 1
            };
            self.close_span();
            let period = period_of(at, now);
            self.span_period = at.floor(period)..at.floor(period) + period;
        }
        let start = Position { at, serial: 0 };
        let span = self.pending.span.get_or_insert_with(|| Span {
            start,
            last: at,
            starts_unusual,
            ..Span::default()
        });
        span.longest_gap = span.longest_gap.max(span.gap_to(at));
        span.start.at = span.start.at.min(at);
        span.last = span.last.max(at);
        span.calls += 1;
        if let Some(latency) = latency_ms {
            span.latencies.record(latency);
        }
    }

    fn close_span(&mut self) {
        for index in self.uncounted.drain(..) {
            let outcome = &mut self.outcomes[index];
            let count = std::mem::take(&mut outcome.uncounted);
            outcome
                .features
                .iter()
                .for_each(|&id| self.pending.add(id, count));
            if let Some(fingerprint) = outcome
                .fingerprint
                .filter(|_| outcome.described_in != self.takes)
            {
                outcome.described_in = self.takes;
                let features = self.pending.set_of(outcome.features.iter().copied());
                self.pending.tallies.variants.push(Variant {
                    fingerprint,
                    features,
                });
            }
        }
        self.pending.close_span();
    }

    #[inline(never)]
    fn keep_details(
        &mut self,
        call: &Observation,
        outcome: Option<usize>,
        at: Timestamp,
        unusual: bool,
    ) {
        let request = call.request.map(|request| self.hash.of(request.as_bytes()));
        if self.pending.tallies.requests.len() < MAX_PENDING_REQUESTS {
            self.pending
                .tallies
                .requests
                .extend(request.map(|request| (request, at)));
        }
        let has_context = [call.request, call.request_kind, call.agent, call.trace_id]
            .iter()
            .any(Option::is_some);
        // After an unusual call, the usual ones around it are evidence too.
        if !(unusual || has_context && (at >= self.next_routine_witness || self.pace.is_eager())) {
            return;
        }
        self.next_routine_witness = at + SECOND;
        let shape = outcome
            .iter()
            .flat_map(|&index| &self.outcomes[index].features);
        let label = |text: &str| {
            text.chars()
                .filter(|c| !c.is_control())
                .take(LONGEST_LABEL)
                .collect()
        };
        let witness = Witness {
            at,
            unusual,
            features: self.pending.set_of(shape.chain(&self.extras).copied()),
            content: self
                .hash
                .of(&self.last_call.unwrap_or_default().0.to_le_bytes()),
            request,
            agent: call.agent.map(label),
            trace_id: call.trace_id.map(label),
        };
        let witnesses = &mut self.pending.tallies.witnesses;
        if witnesses.len() == MAX_PENDING_WITNESSES {
            witnesses.drain(..MAX_PENDING_WITNESSES / 2);
        }
        witnesses.push(witness);
    }

    /// What was counted since the last take, if anything was.
    pub fn take(&mut self) -> Option<Tallies> {
        self.close_span();
        self.takes += 1;
        self.unusual_starts = 0;
        let counted = !self.pending.tallies.spans.is_empty();
        counted.then(|| self.pending.take(self.walker.tree(), &self.features))
    }

    /// Roughly the memory that it holds, in paths and features.
    #[inline]
    pub fn size(&self) -> usize {
        self.walker.tree().count() + self.features.list().len()
    }

    /// Whether it mostly remembers things that no longer come, as the keys of a map soon are.
    #[inline]
    pub fn is_cluttered(&self) -> bool {
        let in_use = || self.walker.sightings().len();
        self.size() > 30_000 && self.size() > 12 * in_use()
            || self.features.at(ROOT).len() > 4 * MAX_OUTCOMES
    }
}
