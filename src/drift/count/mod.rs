//! The hot path: turns calls into a delta, with no shared lock and no knowledge of any baseline.

mod classify;
mod hash;
mod keys;
mod kinds;
mod roster;
mod routes;
mod sampling;
mod text;
mod tracker;
mod values;
mod words;

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use jiter::Jiter;

pub(super) use classify::is_exact_length;
pub(super) use hash::{KeyedHash, stand_in, stood_for};
pub(super) use kinds::is_tag;
pub use roster::Roster;
pub(crate) use routes::{DataPlaces, Witness};
pub(super) use tracker::digest;
use tracker::{Content, Tracker};

use super::delta::{Batch, Delta, Part};
use super::thresholds::TOO_OLD;
use super::traits::Structure;
use super::{Observation, Reply, Settings, ToolKey};
use crate::shape::route;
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
        "the known tools fill `max_memory`, so new ones are refused: raise it, or `forget` some"
    )]
    NoMemory,
    #[error(
        "the calls before it took all that `max_memory` allows one request: send smaller batches"
    )]
    NoRoom,
    #[error(
        "`at` is {0} days ago, which is too old to count in the week that is kept: check the \
         sender's clock, or use `shapewatch replay` for old calls"
    )]
    TooOld(u64),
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
    /// The name whose settings apply.
    alias: Arc<str>,
    route: Option<DataPlaces>,
    /// Batches that were closed before the next take.
    earlier: Vec<Batch>,
    size: usize,
    is_listed: bool,
}

impl Entry {
    fn close_batch(&mut self, roster: &Roster) {
        let (batch, route) = (self.tracker.take(&roster.maps(&self.key)), self.route);
        self.earlier.extend(batch.map(|it| Batch { route, ..it }));
    }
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
    max_size: usize,
    /// The bytes that calls have added since [`Self::set_room`], and the most that they may.
    used: usize,
    room: usize,
    /// The entry and the time of the call that was counted last.
    latest: Option<(usize, Timestamp)>,
    is_recording: bool,
    /// What it counts is stored, so words must prove to be the provider's before they are written.
    must_wait: bool,
    /// When the calls being counted were sent, by their sender's clock.
    sent_at: Option<Timestamp>,
}

impl Counter {
    /// A counter for one's own eyes, which shows every word at once.
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            must_wait: false,
            ..Self::sharing(settings, Roster::default())
        }
    }

    /// A daemon's counter. Its limit on tools also counts those that others put on the `roster`.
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
            max_size: MAX_SIZE,
            used: 0,
            room: usize::MAX,
            latest: None,
            is_recording: false,
            must_wait: true,
            sent_at: None,
        }
    }

    /// A counter for a recording, where each call's own time is the present.
    pub(crate) fn for_recording(settings: Arc<Settings>, roster: Roster) -> Self {
        Self {
            roster,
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

    /// Lets it remember only so many paths.
    pub(crate) fn limited_to(self, max_size: usize) -> Self {
        Self { max_size, ..self }
    }

    /// The names that it has met.
    pub(crate) fn tools(&self) -> usize {
        self.entries.len()
    }

    /// Refuses calls once they have added `room` more bytes. Returns what the last ones added.
    pub(crate) fn set_room(&mut self, room: usize) -> usize {
        self.room = room;
        std::mem::take(&mut self.used)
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
        // Naming a route counts its words, which must happen once.
        let entry = call.route.is_none().then(|| self.entry(call))?.ok()?;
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
        if let proved @ [_, ..] = &entry.tracker.note_keys(call, content)[..] {
            // A key shows from this call on, however the calls are batched.
            entry.close_batch(&self.roster);
            entry.tracker.show_keys(proved);
        }
        let before = entry.tracker.weight();
        entry.tracker.count(call, content, at, now);
        self.used += entry.tracker.weight() - before;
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
            entry.close_batch(&self.roster);
            for batch in std::mem::take(&mut entry.earlier) {
                delta.push(entry.key.clone(), Part::Calls(batch));
            }
        }
        delta
    }

    #[inline]
    fn entry(&mut self, call: &Observation) -> Result<usize, Refusal> {
        if self.used > self.room {
            return Err(Refusal::NoRoom);
        }
        let (Some(path), env) = (call.route, call.env) else {
            return self.entry_named(call.tool, call.env, call.tool);
        };
        let given = ToolKey::new(call.tool, env.unwrap_or(&self.settings.env));
        if self.settings.names(&given) {
            return self.entry_named(call.tool, env, call.tool);
        }
        let must_wait = self.must_wait;
        let (key, places) = self.roster.routes().name(
            (&given.tool, &given.env),
            Witness::Call { path, must_wait },
            &self.settings.secret,
        );
        let is_waiting = (route::parts(&key.tool).1.split('/'))
            .any(|segment| stood_for(route::split_suffix(segment).0).is_some());
        let alias = if is_waiting { call.tool } else { &key.tool };
        let entry = self.entry_named(&key.tool, env, alias)?;
        self.entries[entry].route = Some(places);
        Ok(entry)
    }

    #[inline]
    fn entry_named(
        &mut self,
        tool: &str,
        env: Option<&str>,
        alias: &str,
    ) -> Result<usize, Refusal> {
        let name = (tool, env.unwrap_or(&self.settings.env));
        let is_it = |entry: &Entry| (&*entry.key.tool, &*entry.key.env) == name;
        if !self.entries.get(self.last_used).is_some_and(is_it) {
            let found = self.index.find(self.hasher.hash_one(name), |&index| {
                is_it(&self.entries[index])
            });
            self.last_used = match found {
                Some(&index) => index,
                None => self.add_entry(self.admit(name.0, name.1)?, alias),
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
        match self.roster.admit(&key, limit) {
            true => Ok(key),
            false if self.roster.is_full() => Err(Refusal::NoMemory),
            false => Err(Refusal::TooManyTools(limit)),
        }
    }

    fn add_entry(&mut self, key: ToolKey, alias: &str) -> usize {
        let Self {
            entries,
            index,
            hasher,
            settings,
            ..
        } = self;
        entries.push(Entry {
            tracker: new_tracker(settings, alias, self.must_wait),
            alias: alias.into(),
            route: None,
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
                || (self.size > self.max_size
                    && size > self.max_size / self.settings.max_tools.max(1))
            {
                entry.close_batch(&self.roster);
                let old = std::mem::replace(
                    &mut entry.tracker,
                    new_tracker(&self.settings, &entry.alias, self.must_wait),
                );
                entry.tracker.sampling = old.sampling;
                self.size -= std::mem::take(&mut entry.size);
            }
        }
    }
}

fn new_tracker(settings: &Settings, tool: &str, must_wait: bool) -> Tracker {
    let hash = KeyedHash::new(&settings.secret);
    let mut tracker = Tracker::new(&settings.for_tool(tool), hash, must_wait);
    tracker.sampling.takes_all = settings.strict;
    tracker
}
