//! All tools together: takes in tallies and verdicts, and decides whose turn it is to be judged.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::lifecycle::Cause;
use super::watch::Watch;
use super::{Event, Verdict};
use crate::drift::{Contract, DamagedError, Delta, Settings, Tallies, ToolKey};
use crate::shape::time::{MINUTE, Timestamp};

/// Tools whose new calls held nothing unusual take turns, so many at each judging. That keeps
/// the cost level with a thousand busy tools.
const ROUTINE_LOOKS: usize = 24;
/// A longer pause between judgings is downtime or a clock that jumped, not time spent listening.
const LONGEST_TICK: Duration = MINUTE.saturating_mul(15);

/// A tool's stored history or record. `None` means that the tool is gone.
pub type Saved = (ToolKey, Option<Vec<u8>>);

pub struct Engine {
    pub(super) settings: Arc<Settings>,
    pub(super) watches: BTreeMap<ToolKey, Watch>,
    urgent: BTreeSet<ToolKey>,
    routine: VecDeque<ToolKey>,
    listened: Duration,
    last_sweep: Option<Timestamp>,
    gone_records: Vec<ToolKey>,
    gone_histories: Vec<ToolKey>,
}

impl Engine {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            watches: BTreeMap::new(),
            urgent: BTreeSet::new(),
            routine: VecDeque::new(),
            listened: Duration::ZERO,
            last_sweep: None,
            gone_records: Vec::new(),
            gone_histories: Vec::new(),
        }
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub fn configure(&mut self, settings: Arc<Settings>) {
        for (key, watch) in &mut self.watches {
            settings.roster.admit(key, usize::MAX);
            watch.monitor.configure(key, &settings);
            if watch.monitor.has_changes() {
                self.urgent.insert(key.clone());
            }
        }
        self.settings = settings;
    }

    /// Adds calls to the tallies. [`Self::judge`] says what they mean.
    pub fn apply(&mut self, delta: &Delta, now: Timestamp) {
        for (key, parts) in delta.tools() {
            let watch = self.merge(key, parts, now);
            let was_waiting = std::mem::replace(&mut watch.is_waiting, true);
            if parts.iter().any(Tallies::has_surprises) {
                self.urgent.insert(key.clone());
            } else if !was_waiting {
                self.routine.push_back(key.clone());
            }
        }
    }

    pub(super) fn merge(&mut self, key: &ToolKey, parts: &[Tallies], now: Timestamp) -> &mut Watch {
        let listened = self.listened;
        let watch = self.watch(key);
        parts
            .iter()
            .for_each(|tallies| watch.monitor.merge(tallies, now));
        (watch.heard, watch.unsaved.history) = (listened, true);
        watch
    }

    fn watch(&mut self, key: &ToolKey) -> &mut Watch {
        self.watches
            .entry(key.clone())
            .or_insert_with(|| Watch::new(key.clone(), &self.settings, self.listened))
    }

    /// Opens, updates and resolves incidents. Call it about once a second.
    pub fn judge(&mut self, now: Timestamp) -> Vec<Event> {
        let mut due = Vec::from_iter(std::mem::take(&mut self.urgent));
        due.extend(self.routine.drain(..ROUTINE_LOOKS.min(self.routine.len())));
        due.sort_unstable();
        due.dedup();
        let secret = self.settings.secret;
        let mut events: Vec<_> = due
            .iter()
            .filter_map(|key| self.watches.get_mut(key)?.look(&secret, now))
            .collect();
        events.extend(self.sweep(now));
        events
    }

    /// Once a minute, sees to what time alone changes: silence, adoption and abandoned tools.
    pub(super) fn sweep(&mut self, now: Timestamp) -> Vec<Event> {
        let last = *self.last_sweep.get_or_insert(now);
        if (last..last + MINUTE).contains(&now) {
            return Vec::new();
        }
        self.last_sweep = Some(now);
        self.listened += now.since(last).min(LONGEST_TICK);
        let (listened, secret) = (self.listened, self.settings.secret);
        let mut events = Vec::new();
        for watch in self.watches.values_mut().filter(|watch| !watch.is_waiting) {
            if watch.monitor.listen(listened - watch.heard, now)
                || watch.monitor.may_end_with_time(now)
            {
                events.extend(watch.look(&secret, now));
            }
        }
        for watch in self.watches.values_mut() {
            if watch.record.probes.adopt(now) {
                events.extend(watch.settle(Cause::Probe, &secret, now));
            }
        }
        for (key, _) in self.watches.extract_if(.., |_, watch| {
            !watch.is_waiting && watch.is_abandoned(listened, now)
        }) {
            self.settings.roster.remove(&key);
            self.gone_records.push(key.clone());
            self.gone_histories.push(key);
        }
        events
    }

    pub fn record_probe(&mut self, verdict: Verdict) -> Vec<Event> {
        let (secret, now) = (self.settings.secret, verdict.status.at);
        let watch = self.watch(&verdict.key);
        watch.record.probes.record(verdict);
        if watch.record.probes.has_broken_assertion() {
            watch.monitor.note_failed_probe();
        }
        // An event that is already out may be later than the start of the probe's run.
        let now = watch
            .record
            .incident
            .as_ref()
            .map_or(now, |incident| incident.latest.at.max(now));
        Vec::from_iter(watch.settle(Cause::Probe, &secret, now))
    }

    /// Forgets the verdicts of probes that are no longer configured.
    pub fn forget_probes_except(
        &mut self,
        kept: &[(ToolKey, String)],
        now: Timestamp,
    ) -> Vec<Event> {
        let kept: BTreeSet<_> = kept
            .iter()
            .map(|(key, name)| (key, name.as_str()))
            .collect();
        let mut events = Vec::new();
        for (key, watch) in &mut self.watches {
            if watch
                .record
                .probes
                .retain(|name| kept.contains(&(key, name)))
            {
                events.extend(watch.settle(Cause::ProbeRemoved, &self.settings.secret, now));
            }
        }
        events
    }

    pub fn keys(&self) -> impl Iterator<Item = &ToolKey> {
        self.watches.keys()
    }

    /// What is normal or accepted for a tool. `None` if no response is known.
    pub fn export(&self, key: &ToolKey, now: Timestamp) -> Option<Contract> {
        self.watches.get(key)?.monitor.contract(key, now)
    }

    /// What a probe may hold a tool to: its baseline file until a change is accepted, else what
    /// was learned. `None` while it is still learning.
    pub fn accepted_contract(&self, key: &ToolKey, now: Timestamp) -> Option<Contract> {
        let monitor = self.watches.get(key).map(|watch| &watch.monitor);
        let written = self
            .settings
            .contract(key)
            .filter(|_| monitor.is_none_or(|monitor| monitor.rules().is_empty()));
        written.cloned().or_else(|| {
            monitor
                .filter(|monitor| !monitor.is_learning())?
                .contract(key, now)
        })
    }

    /// The incidents and decisions that changed since they were last taken.
    pub fn take_records(&mut self) -> Vec<Saved> {
        let gone = self.gone_records.drain(..).map(|key| (key, None));
        let changed = self.watches.iter_mut().filter_map(|(key, watch)| {
            watch
                .take_record()
                .map(|record| (key.clone(), Some(record)))
        });
        gone.chain(changed).collect()
    }

    /// The tools whose tallies changed, or went, since this was last asked.
    pub fn take_changed_histories(&mut self) -> Vec<ToolKey> {
        let changed = self.watches.iter_mut().filter_map(|(key, watch)| {
            std::mem::take(&mut watch.unsaved.history).then(|| key.clone())
        });
        self.gone_histories.drain(..).chain(changed).collect()
    }

    /// A tool's tallies, for storing.
    pub fn history(&self, key: &ToolKey) -> Option<Vec<u8>> {
        Some(self.watches.get(key)?.monitor.encode_history())
    }

    /// A tool's history and record, for [`Self::restore`] in another engine.
    pub fn snapshot(&self, key: &ToolKey) -> Option<(Vec<u8>, Vec<u8>)> {
        self.watches
            .get(key)
            .map(|watch| (watch.monitor.encode_history(), watch.encode_record()))
    }

    /// Replaces a tool with what was stored of it, or removes it if nothing was.
    pub fn restore(
        &mut self,
        key: ToolKey,
        history: Option<&[u8]>,
        record: Option<&[u8]>,
    ) -> Result<(), DamagedError> {
        if history.or(record).is_none() {
            self.watches.remove(&key);
            return Ok(());
        }
        let heard = self
            .watches
            .get(&key)
            .map_or(self.listened, |watch| watch.heard);
        let mut watch = Watch::restore(key.clone(), history, record, &self.settings, heard)?;
        // Its last calls may have been saved before their turn came.
        watch.is_waiting = true;
        if !self
            .watches
            .insert(key.clone(), watch)
            .is_some_and(|old| old.is_waiting)
        {
            self.routine.push_back(key);
        }
        Ok(())
    }
}
