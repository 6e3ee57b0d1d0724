//! Counts one tool's calls. A response with a known outcome costs one increment.

use std::time::Duration;

use foldhash::HashMap;

use super::format::text_kind;
use super::glance::Glance;
use super::log::{Call, Log};
use super::novelty::Novelty;
use super::outcomes::{self, Outcomes};
use super::pace::Pace;
use super::pending::Pending;
use super::run::Run;
use super::sample::{KeyedHash, Sampler, quick_hash};
use super::surprise::{NEW_UNTIL, Surprise};
use crate::drift::tally::{FeatureId, FeatureSet, Features, Mark, Tallies, Variant, Witness};
use crate::drift::{Observation, ToolSettings};
use crate::shape::time::{SECOND, Timestamp};
use crate::shape::{ROOT, Shape, Walker};

/// After this many equal samples in a row, it may be the tool that repeats itself.
const LONGEST_POLLING: u32 = 48;
const MAX_REQUEST_KINDS: usize = 64;
const MAX_PENDING_WITNESSES: usize = 256;
const MAX_PENDING_REQUESTS: usize = 1024;
const LONGEST_LABEL: usize = 128;

/// What became of a call.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    /// The walker has just read this response, with or without the sampler.
    Walked { response: &'a [u8], sampled: bool },
    /// There is no response to read, for this reason.
    Without(Mark),
}

pub struct Tracker {
    pub walker: Walker,
    pub sampler: Sampler,
    pub glance: Glance,
    pub pace: Pace,
    hash: KeyedHash,
    features: Features,
    novelty: Novelty,
    pending: Pending,
    outcomes: Outcomes,
    log: Log,
    window: Duration,
    request_kinds: HashMap<u32, FeatureId>,
    /// The current call's features, other than those of a remembered outcome.
    extras: Vec<FeatureId>,
    calls: u64,
    /// Hashes of the last response and its request, where the next may be compared with them.
    last_call: Option<(u64, Option<u64>)>,
    echoes: Run,
    next_routine_witness: Timestamp,
}

impl Tracker {
    pub fn new(settings: &ToolSettings, hash: KeyedHash, is_recording: bool) -> Self {
        Self {
            walker: Walker::new(settings.rules()),
            sampler: Sampler::new(hash),
            glance: Glance::default(),
            pace: Pace::new(is_recording),
            hash,
            features: Features::default(),
            novelty: Novelty::default(),
            pending: Pending::default(),
            outcomes: Outcomes::default(),
            log: Log::default(),
            window: settings.window,
            request_kinds: HashMap::default(),
            extras: Vec::new(),
            calls: 0,
            last_call: None,
            echoes: Run::default(),
            next_routine_witness: Timestamp::default(),
        }
    }

    /// Walks a response, with the sampler if its turn has come.
    pub fn walk<'a>(&mut self, response: &'a [u8], at: Timestamp) -> Ending<'a> {
        let sampled = self.pace.wants_sample(at);
        if sampled {
            self.walker.walk(response, &mut self.sampler);
        } else {
            self.walker.walk(response, &mut self.glance);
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
            self.pace.note(at, now, sampled, surprise);
            if std::mem::take(&mut self.glance.saw_news) {
                self.pace.look_closer();
            }
        }
        let latency_ms = call.latency_ms.map(|latency| latency as f32);
        let logged = Call {
            at,
            latency_ms,
            outcome,
            starts_unusual: surprise.starts,
        };
        if self.log.push(logged, &self.extras, now) {
            self.log
                .sum(&mut self.outcomes, &mut self.pending, self.window);
        }
        if sampled || surprise.unusual {
            self.keep_details(call, outcome, at, surprise.unusual);
        }
        surprise
    }

    /// The remembered outcome of the call. Without one, its features are in `extras`.
    #[inline]
    fn outcome(&mut self, ending: Ending, surprise: &mut Surprise) -> Option<u8> {
        let (whole, digest) = match ending {
            Ending::Without(mark) => (Some(mark), 0),
            Ending::Walked { response, .. } if self.walker.found_text() => {
                (Some(Mark::Text(text_kind(response))), 1)
            }
            Ending::Walked { .. } => (None, self.shape_digest()),
        };
        let digest = whole.map_or(digest, quick_hash);
        let walked = matches!(ending, Ending::Walked { .. });
        let known = self
            .outcomes
            .find(digest)
            .or_else(|| self.new_outcome(digest, whole, walked));
        let mut remembered = None;
        if let Some(outcome) = known.map(|place| self.outcomes.get(place)) {
            surprise.see_again(&mut outcome.arrivals);
            if outcome.arrivals.times > NEW_UNTIL {
                return known;
            }
            surprise.is_curious |= outcome.arrivals.times <= 8 && known < Some(outcomes::WELCOME);
            remembered = Some(&outcome.features);
        }
        if walked {
            self.novelty
                .see_absences(&self.walker, &self.features, surprise);
        }
        let features = remembered
            .into_iter()
            .flat_map(FeatureSet::iter)
            .chain(self.extras.iter().copied());
        features.for_each(|id| self.novelty.see(id, surprise));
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
    fn new_outcome(&mut self, digest: u64, whole: Option<Mark>, walked: bool) -> Option<u8> {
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
        let place = self.outcomes.make_room(digest, self.calls)?;
        let fingerprint =
            walked.then(|| *Shape::last_walked(&self.walker).fingerprint().as_bytes());
        let shape =
            fingerprint.map(|hash| (self.features.intern(ROOT, Variant::mark_for(&hash)), hash));
        self.outcomes
            .put(place, digest, self.extras.drain(..).collect(), shape);
        Some(place)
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
            let echoes = self.echoes.note(this_call.map(quick_hash)).unwrap_or(0);
            surprise.is_curious |= self.echoes.length_if_rarer_than(1e-3) > 0;
            let repeat = repeat && echoes < LONGEST_POLLING;
            for &(node, mark) in self.sampler.finish(self.walker.tree(), repeat, surprise) {
                let id = self.features.intern(node, mark);
                self.extras.push(id);
                self.novelty.see(id, surprise);
            }
        }
    }

    #[inline(never)]
    fn keep_details(
        &mut self,
        call: &Observation,
        outcome: Option<u8>,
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
        let shape = outcome.map(|place| self.outcomes.get(place).all_features());
        let label = |text: &str| {
            text.chars()
                .filter(|c| !c.is_control())
                .take(LONGEST_LABEL)
                .collect()
        };
        let witness = Witness {
            at,
            unusual,
            features: self.pending.set_of(
                shape
                    .into_iter()
                    .flatten()
                    .chain(self.extras.iter().copied()),
            ),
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
        self.log
            .sum(&mut self.outcomes, &mut self.pending, self.window);
        self.log.reset();
        self.outcomes.takes += 1;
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
            || self.features.at(ROOT).len() > 4 * outcomes::MOST
    }
}
