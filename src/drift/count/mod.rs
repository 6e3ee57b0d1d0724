//! The hot path: turns calls into a delta, with no lock and no knowledge of any baseline.

mod format;
mod glance;
mod log;
mod novelty;
mod outcomes;
mod pace;
mod pending;
mod run;
mod sample;
mod surprise;
mod tracker;
mod words;

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use jiter::Jiter;
use sample::KeyedHash;
use tracker::{Ending, Tracker};

use super::tally::{Delta, Mark, Tallies};
use super::{Observation, Reply, Settings, ToolKey};
use crate::shape::time::Timestamp;

pub(super) use format::is_exact_length;
pub(super) use sample::STUCK_RUN;

pub const LONGEST_NAME: usize = 200;
/// The paths and features that one counter remembers over all its tools before it starts afresh.
const MAX_SIZE: usize = 1_500_000;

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
}

/// A response that was walked where it stood, before the rest of its observation was read.
#[derive(Clone, Copy)]
pub struct Walked {
    entry: usize,
    sampled: bool,
}

/// What counting one call showed.
#[derive(Clone, Copy)]
pub struct Counted {
    /// The tool's number in this counter.
    pub tool: usize,
    pub at: Timestamp,
    /// The call may be the start of a change.
    pub starts: bool,
    /// The call may complete the evidence for a change.
    pub decisive: bool,
}

struct Entry {
    key: ToolKey,
    tracker: Tracker,
    /// What trackers that were replaced had counted.
    earlier: Vec<Tallies>,
    size: usize,
    is_listed: bool,
}

pub struct Counter {
    settings: Arc<Settings>,
    entries: Vec<Entry>,
    index: HashTable<usize>,
    hasher: foldhash::fast::RandomState,
    last_used: usize,
    /// The entries with calls since the last take.
    listed: Vec<usize>,
    size: usize,
    latest: Option<Counted>,
    is_recording: bool,
}

impl Counter {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            entries: Vec::new(),
            index: HashTable::new(),
            hasher: foldhash::fast::RandomState::default(),
            last_used: 0,
            listed: Vec::new(),
            size: 0,
            latest: None,
            is_recording: false,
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

    /// Roughly the memory that it holds, in paths and features.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// An injected call is accepted and leaves no trace.
    pub fn count(&mut self, call: &Observation, now: Timestamp) -> Result<(), Refusal> {
        self.tidy();
        self.count_walked(call, None, now)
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
        let entry = self.entry(call).ok()?;
        let Tracker {
            walker,
            sampler,
            glance,
            pace,
            ..
        } = &mut self.entries[entry].tracker;
        let sampled = pace.wants_sample(call.at.unwrap_or(now));
        let done = if sampled {
            walker.walk_next(json, data, sampler)
        } else {
            walker.walk_next(json, data, glance)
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
        let at = call.at.unwrap_or(now);
        let (at, now) = if self.is_recording {
            (at, at)
        } else {
            (at.min(now), now)
        };
        let tool = walked.map_or_else(|| self.entry(call), |walked| Ok(walked.entry))?;
        let entry = &mut self.entries[tool];
        let ending = match (call.reply, walked) {
            _ if call.has_failed() => Ending::Without(Mark::Failed),
            (Reply::Failed | Reply::Unseen, _) => Ending::Without(Mark::Unseen),
            (Reply::Bytes(response), Some(Walked { sampled, .. })) => {
                Ending::Walked { response, sampled }
            }
            (Reply::Bytes(response), _) => entry.tracker.walk(response, at),
        };
        let surprise = entry.tracker.count(call, ending, at, now);
        self.latest = Some(Counted {
            tool,
            at,
            starts: surprise.starts,
            decisive: surprise.decisive,
        });
        if !std::mem::replace(&mut entry.is_listed, true) {
            self.listed.push(tool);
        }
        Ok(())
    }

    /// The call that was counted last, once.
    #[inline]
    pub(crate) fn take_latest(&mut self) -> Option<Counted> {
        self.latest.take()
    }

    pub(crate) fn key_of(&self, tool: usize) -> &ToolKey {
        &self.entries[tool].key
    }

    /// What was counted since the last take.
    pub fn take(&mut self) -> Delta {
        let mut delta = Delta::default();
        while let Some(tool) = self.listed.pop() {
            self.entries[tool].is_listed = false;
            for tallies in self.take_tool(tool) {
                delta.push(self.entries[tool].key.clone(), tallies);
            }
        }
        delta
    }

    pub(crate) fn take_tool(&mut self, tool: usize) -> Vec<Tallies> {
        let entry = &mut self.entries[tool];
        let mut taken = std::mem::take(&mut entry.earlier);
        taken.extend(entry.tracker.take());
        taken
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
                None => self.add_entry(admit(&self.settings, name.0, name.1)?),
            };
        }
        Ok(self.last_used)
    }

    fn add_entry(&mut self, key: ToolKey) -> usize {
        let Self {
            entries,
            index,
            hasher,
            settings,
            ..
        } = self;
        let tracker = new_tracker(settings, &key, self.is_recording);
        entries.push(Entry {
            key,
            tracker,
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
                entry.tracker = new_tracker(&self.settings, &entry.key, self.is_recording);
                self.size -= std::mem::take(&mut entry.size);
            }
        }
    }
}

fn new_tracker(settings: &Settings, key: &ToolKey, is_recording: bool) -> Tracker {
    Tracker::new(
        &settings.for_tool(&key.tool),
        KeyedHash::new(&settings.secret),
        is_recording,
    )
}

#[cold]
fn admit(settings: &Settings, tool: &str, env: &str) -> Result<ToolKey, Refusal> {
    for (field, name) in [("tool", tool), ("env", env)] {
        match name.len() {
            0 => return Err(Refusal::Empty(field)),
            length if length > LONGEST_NAME => return Err(Refusal::TooLong(field)),
            _ if name.contains(char::is_control) => return Err(Refusal::Control(field)),
            _ => {}
        }
    }
    let key = ToolKey::new(tool, env);
    settings
        .roster
        .admit(&key, settings.max_tools)
        .then_some(key)
        .ok_or(Refusal::TooManyTools(settings.max_tools))
}
