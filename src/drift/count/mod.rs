//! The hot path: turns calls into a delta, with no shared lock and no knowledge of any baseline.

mod classify;
mod hash;
mod kinds;
mod sampling;
mod text;
mod tracker;
mod values;
mod words;

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use jiter::Jiter;
use parking_lot::Mutex;

pub(super) use classify::is_exact_length;
pub(super) use hash::KeyedHash;
pub(super) use kinds::is_tag;
pub(super) use tracker::digest;
use tracker::{Content, Tracker};

use super::delta::{Batch, Delta, Part};
use super::thresholds::TOO_OLD;
use super::traits::Structure;
use super::{Observation, Reply, Settings, ToolKey};
use crate::shape::time::{DAY, Timestamp};

pub const LONGEST_NAME: usize = 200;
/// The paths that one counter remembers over all its tools before the largest start afresh.
const MAX_SIZE: usize = 500_000;

/// Why a call was not counted.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("`{0}` is empty")]
    Empty(&'static str),
    #[error("`{0}` is longer than the limit of {LONGEST_NAME} bytes")]
    TooLong(&'static str),
    #[error("`{0}` holds a control character")]
    Control(&'static str),
    #[error("the limit of {0} tools is reached: keep ids out of tool names, or raise `max_tools`")]
    TooManyTools(usize),
    #[error(
        "`at` is {0} days ago, which is too old to count in the week that is kept: check the \
         sender's clock, or use `shapewatch replay` for old calls"
    )]
    TooOld(u64),
}

/// The tools being watched. Counters and the engine share it, so that a flood of new names is
/// refused at the door while every known tool still gets in.
#[derive(Clone, Debug, Default)]
pub struct Roster(Arc<Mutex<HashSet<ToolKey>>>);

impl Roster {
    pub(crate) fn admit(&self, key: &ToolKey, limit: usize) -> bool {
        let mut tools = self.0.lock();
        tools.contains(key) || (tools.len() < limit && tools.insert(key.clone()))
    }

    pub(crate) fn remove(&self, key: &ToolKey) {
        self.0.lock().remove(key);
    }
}

/// A response that was walked where it stood, before the rest of its observation was read.
#[derive(Clone, Copy)]
pub(crate) struct Walked {
    entry: usize,
    sampled: bool,
}

struct Entry {
    key: ToolKey,
    tracker: Tracker,
    /// What trackers that were replaced had counted.
    earlier: Vec<Batch>,
    size: usize,
    is_listed: bool,
}

pub struct Counter {
    settings: Arc<Settings>,
    roster: Roster,
    entries: Vec<Entry>,
    index: HashTable<usize>,
    hasher: foldhash::fast::RandomState,
    last_used: usize,
    /// The entries with calls since the last take.
    listed: Vec<usize>,
    size: usize,
    /// The entry and the time of the call that was counted last.
    latest: Option<(usize, Timestamp)>,
    is_recording: bool,
    /// When the calls being counted were sent, by their sender's clock.
    sent_at: Option<Timestamp>,
}

impl Counter {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self::sharing(settings, Roster::default())
    }

    /// A counter whose limit on tools also counts those that others have put on the `roster`.
    pub fn sharing(settings: Arc<Settings>, roster: Roster) -> Self {
        Self {
            settings,
            roster,
            entries: Vec::new(),
            index: HashTable::new(),
            hasher: foldhash::fast::RandomState::default(),
            last_used: 0,
            listed: Vec::new(),
            size: 0,
            latest: None,
            is_recording: false,
            sent_at: None,
        }
    }

    /// A counter for a recording, where each call's own time is the present.
    pub(crate) fn for_recording(settings: Arc<Settings>) -> Self {
        Self {
            is_recording: true,
            ..Self::new(settings)
        }
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.is_recording
    }

    /// The paths that it remembers, which is roughly the memory that it holds.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// Says what the sender's clock read when it sent the next calls, so that their times can be
    /// put right.
    pub fn set_sent_at(&mut self, sent_at: Option<Timestamp>) {
        self.sent_at = sent_at;
    }

    /// An injected call is accepted and leaves no trace.
    pub fn count(&mut self, call: &Observation, now: Timestamp) -> Result<(), Refusal> {
        self.tidy();
        self.count_walked(call, None, now)
    }

    #[inline]
    fn time_of(&self, call: &Observation, now: Timestamp) -> Timestamp {
        match (call.at, self.sent_at) {
            (None, _) => now,
            (Some(at), _) if self.is_recording => at,
            (Some(at), Some(sent_at)) => now - sent_at.since(at),
            (Some(at), None) => at.min(now),
        }
    }

    /// Walks the next value of `json`, which reads `data`, as a response of `call`'s tool. After
    /// `None`, `json` is in no known place.
    #[inline]
    pub(crate) fn walk_next(
        &mut self,
        call: &Observation,
        json: &mut Jiter,
        data: &[u8],
        now: Timestamp,
    ) -> Option<Walked> {
        let at = self.time_of(call, now);
        let entry = self.entry(call).ok()?;
        let tracker = &mut self.entries[entry].tracker;
        // The call's time may follow its response. A wrong guess only costs a second walk.
        let is_known = call.at.is_some() || !self.is_recording;
        let sampled = tracker
            .sampling
            .wants(if is_known { at } else { Timestamp::default() });
        let done = if sampled {
            tracker.walker.walk_next(json, data, &mut tracker.sampler)
        } else {
            (tracker.walker).walk_next(json, data, &mut tracker.sampler.lengths)
        };
        done.then_some(Walked { entry, sampled })
    }

    /// Counts a call whose response [`Self::walk_next`] may have just walked, under the same
    /// tool and environment.
    #[inline]
    pub(crate) fn count_walked(
        &mut self,
        call: &Observation,
        walked: Option<Walked>,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if call.injected {
            return Ok(());
        }
        let at = self.time_of(call, now);
        let now = if self.is_recording { at } else { now };
        if at + TOO_OLD < now {
            return Err(Refusal::TooOld(now.since(at).as_secs() / DAY.as_secs()));
        }
        let tool = walked.map_or_else(|| self.entry(call), |walked| Ok(walked.entry))?;
        let entry = &mut self.entries[tool];
        let content = match (call.reply, walked) {
            _ if call.has_failed() => Content::Without(Structure::FAILED),
            (Reply::Failed | Reply::Unseen, _) => Content::Without(Structure::UNSEEN),
            (Reply::Bytes(response), Some(Walked { sampled, .. }))
                if sampled == entry.tracker.sampling.wants(at) =>
            {
                Content::Walked { response, sampled }
            }
            (Reply::Bytes(response), _) => entry.tracker.walk(response, at),
        };
        entry.tracker.count(call, content, at, now);
        self.latest = Some((tool, at));
        if !std::mem::replace(&mut entry.is_listed, true) {
            self.listed.push(tool);
        }
        Ok(())
    }

    /// The tool's number in this counter and the time of the call that was counted last, once.
    #[inline]
    pub(crate) fn take_latest(&mut self) -> Option<(usize, Timestamp)> {
        self.latest.take()
    }

    pub(crate) fn key_of(&self, tool: usize) -> &ToolKey {
        &self.entries[tool].key
    }

    /// What was counted since the last take.
    pub fn take(&mut self) -> Delta {
        let mut delta = Delta::default();
        for tool in self.listed.drain(..) {
            let entry = &mut self.entries[tool];
            entry.is_listed = false;
            for batch in entry.earlier.drain(..).chain(entry.tracker.take()) {
                delta.push(entry.key.clone(), Part::Calls(batch));
            }
        }
        delta
    }

    #[inline]
    fn entry(&mut self, call: &Observation) -> Result<usize, Refusal> {
        let name = (call.tool, call.env.unwrap_or(&self.settings.env));
        let is_it = |entry: &Entry| (&*entry.key.tool, &*entry.key.env) == name;
        if !self.entries.get(self.last_used).is_some_and(is_it) {
            let found = self.index.find(self.hasher.hash_one(name), |&index| {
                is_it(&self.entries[index])
            });
            self.last_used = match found {
                Some(&index) => index,
                None => self.add_entry(self.admit(name.0, name.1)?),
            };
        }
        Ok(self.last_used)
    }

    #[cold]
    fn admit(&self, tool: &str, env: &str) -> Result<ToolKey, Refusal> {
        for (field, name) in [("tool", tool), ("env", env)] {
            match name.len() {
                0 => return Err(Refusal::Empty(field)),
                length if length > LONGEST_NAME => return Err(Refusal::TooLong(field)),
                _ if name.contains(char::is_control) => return Err(Refusal::Control(field)),
                _ => {}
            }
        }
        let (key, limit) = (ToolKey::new(tool, env), self.settings.max_tools);
        let is_admitted = self.roster.admit(&key, limit);
        is_admitted
            .then_some(key)
            .ok_or(Refusal::TooManyTools(limit))
    }

    fn add_entry(&mut self, key: ToolKey) -> usize {
        let Self {
            entries,
            index,
            hasher,
            settings,
            ..
        } = self;
        entries.push(Entry {
            tracker: new_tracker(settings, &key),
            key,
            earlier: Vec::new(),
            size: 0,
            is_listed: false,
        });
        let hash =
            |&index: &usize| hasher.hash_one((&*entries[index].key.tool, &*entries[index].key.env));
        index.insert_unique(hash(&(entries.len() - 1)), entries.len() - 1, hash);
        entries.len() - 1
    }

    /// Keeps memory bounded, by looking at the tool that was used last. Call it between calls.
    ///
    /// Starting a tracker afresh loses nothing: no count or fingerprint depends on its memory.
    #[inline]
    pub(crate) fn tidy(&mut self) {
        let Some(entry) = self.entries.get_mut(self.last_used) else {
            return;
        };
        let size = entry.tracker.size();
        if size != entry.size {
            self.size += size - std::mem::replace(&mut entry.size, size);
            if entry.tracker.is_cluttered()
                || (self.size > MAX_SIZE && size > MAX_SIZE / self.settings.max_tools.max(1))
            {
                entry.earlier.extend(entry.tracker.take());
                let old =
                    std::mem::replace(&mut entry.tracker, new_tracker(&self.settings, &entry.key));
                entry.tracker.sampling = old.sampling;
                self.size -= std::mem::take(&mut entry.size);
            }
        }
    }
}

fn new_tracker(settings: &Settings, key: &ToolKey) -> Tracker {
    let hash = KeyedHash::new(&settings.secret);
    let mut tracker = Tracker::new(&settings.for_tool(&key.tool), hash);
    tracker.sampling.takes_all = settings.strict;
    tracker
}
