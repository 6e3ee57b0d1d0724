//! All tools together: takes in calls and verdicts, and keeps time for those that are not being called.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::lifecycle::Cause;
use super::memory::Load;
use super::tool::Tool;
use super::{Event, Verdict};
use crate::drift::{
    Contract, DamagedError, Delta, LEAST_SILENCE, Part, Reader, Roster, Settings, ToolKey,
};
use crate::shape::time::{MINUTE, Timestamp};

/// A longer pause between judgings is downtime or a clock that jumped, not time spent listening.
const LONGEST_TICK: Duration = MINUTE.saturating_mul(15);

/// A tool's stored history or record. `None` means that the tool is gone.
pub type Saved = (ToolKey, Option<Vec<u8>>);

pub struct Engine {
    pub(super) settings: Arc<Settings>,
    pub(super) tools: BTreeMap<ToolKey, Tool>,
    pub(super) roster: Roster,
    /// What was known of routes when the tools were last named. `None` after one was loaded.
    pub(super) routes_version: Option<u64>,
    pub(super) load: Load,
    pub(super) forgotten: Vec<ToolKey>,
    /// The events that calls and settings have led to since they were last taken.
    pub(super) events: Vec<Event>,
    listened: Duration,
    last_sweep: Option<Timestamp>,
    pub(super) gone_records: Vec<ToolKey>,
    pub(super) gone_histories: Vec<ToolKey>,
}

impl Engine {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self::sharing(settings, Roster::default())
    }

    /// An engine that keeps the `roster` of the counters that feed it up to date.
    pub fn sharing(settings: Arc<Settings>, roster: Roster) -> Self {
        Self {
            settings,
            tools: BTreeMap::new(),
            roster,
            routes_version: None,
            load: Load::default(),
            forgotten: Vec::new(),
            events: Vec::new(),
            listened: Duration::ZERO,
            last_sweep: None,
            gone_records: Vec::new(),
            gone_histories: Vec::new(),
        }
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// Applies new settings, to the past as well.
    pub fn configure(&mut self, settings: Arc<Settings>) {
        for (key, tool) in &mut self.tools {
            let has_erased = tool.monitor.configure(key, &settings);
            if tool.presence.is_away {
                tool.presence.is_wanted |=
                    self.settings.for_tool(&key.tool) != settings.for_tool(&key.tool);
            } else if has_erased {
                tool.mark_unsaved();
            }
        }
        self.settings = settings;
    }

    /// Counts and judges calls, each at its own time. The events wait to be taken.
    pub fn apply(&mut self, delta: &Delta) {
        let mut events = Vec::new();
        for (key, parts) in delta.tools() {
            events.extend(self.read(key, parts).into_iter().map(|(_, event)| event));
        }
        self.group(&mut events);
        self.events.extend(events);
        self.rename_routes();
    }

    /// Each event comes with the place of the call at which it happened.
    pub(super) fn read(&mut self, key: &ToolKey, parts: &[Part]) -> Vec<(usize, Event)> {
        let (listened, secret) = (self.listened, self.settings.secret);
        let route = parts.last().and_then(|part| part.route(key));
        let route = route.map(|places| self.route_name(key, places));
        let route = route.map(|(name, places)| match self.is_away(&name) {
            // It got that name only now, and will be merged once its namesake is woken.
            true => (key.clone(), places),
            false => (name, places),
        });
        if route.as_ref().is_some_and(|(name, _)| name != key) {
            self.roster.remove(key);
        }
        let key = route.as_ref().map_or(key, |(name, _)| name);
        if route.is_some() && !self.tools.contains_key(key) {
            // The tool may be here under the name that it had while its words were waiting.
            self.rename_routes();
        }
        let roster = self.roster.clone();
        let tool = self.tool(key);
        tool.record.route = route.as_ref().map(|&(_, places)| places);
        (tool.heard, tool.unsaved.history, tool.unsaved.record) = (listened, true, true);
        let (mut events, mut calls) = (Vec::new(), 0);
        for mut reader in parts.iter().map(Reader::new) {
            while let Some(turn) = tool.monitor.read(&mut reader) {
                events.extend(
                    tool.settle_turn(turn, &secret)
                        .map(|it| (calls + reader.place, it)),
                );
            }
            calls += reader.calls;
        }
        roster.set_maps(key, tool.monitor.learned_maps());
        self.want(key);
        events
    }

    fn tool(&mut self, key: &ToolKey) -> &mut Tool {
        self.tools.entry(key.clone()).or_insert_with(|| {
            self.roster.admit(key, usize::MAX);
            Tool::new(key.clone(), &self.settings, self.listened)
        })
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Sees to what time and settings change, and takes all events. Call it about once a second.
    pub fn judge(&mut self, now: Timestamp) -> Vec<Event> {
        let grouped = self.events.len();
        for tool in self.tools.values_mut() {
            self.events
                .extend(tool.settle_settings(&self.settings.secret, now));
        }
        let last = *self.last_sweep.get_or_insert(now);
        if !(last..last + MINUTE).contains(&now) {
            self.sweep(now);
        }
        let mut events = self.take_events();
        self.group(&mut events[grouped..]);
        events
    }

    /// Looks for silence, adoptions and abandoned tools.
    fn sweep(&mut self, now: Timestamp) {
        self.pass_time(now);
        let (listened, secret) = (self.listened, self.settings.secret);
        for tool in self.tools.values_mut() {
            if tool.record.probes.adopt(now) {
                self.events.extend(tool.settle(Cause::Probe, &secret, now));
            }
            let silence = listened - tool.heard;
            if tool.presence.is_away {
                tool.presence.is_wanted |= tool.monitor.odd_silence(silence, now).is_some();
                continue;
            }
            // A tool that is being called keeps its own time, which may be behind.
            while silence >= LEAST_SILENCE
                && let Some(turn) = tool
                    .monitor
                    .adopt(now)
                    .or_else(|| tool.monitor.listen(silence, now))
            {
                tool.unsaved.history = true;
                self.events.extend(tool.settle_turn(turn, &secret));
            }
        }
        let abandoned = (self.tools.iter()).filter(|(_, tool)| tool.is_abandoned(listened, now));
        for key in Vec::from_iter(abandoned.map(|(key, _)| key.clone())) {
            self.remove(&key);
        }
    }

    /// Notes that calls could have come until `now`.
    pub(super) fn pass_time(&mut self, now: Timestamp) {
        let last = self.last_sweep.replace(now).unwrap_or(now);
        self.listened += now.since(last).min(LONGEST_TICK);
    }

    pub fn record_probe(&mut self, verdict: Verdict) -> Vec<Event> {
        let (secret, now) = (self.settings.secret, verdict.status.at);
        let tool = self.tool(&verdict.key);
        tool.record.probes.record(verdict);
        let mut events = Vec::from_iter(tool.settle(Cause::Probe, &secret, now));
        self.group(&mut events);
        events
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
        for (key, tool) in &mut self.tools {
            if tool
                .record
                .probes
                .retain(|name| kept.contains(&(key, name)))
            {
                events.extend(tool.settle(Cause::ProbeRemoved, &self.settings.secret, now));
            }
        }
        events
    }

    pub fn keys(&self) -> impl Iterator<Item = &ToolKey> {
        self.tools.keys()
    }

    /// What is normal or accepted for a tool. `None` if no response is known.
    pub fn export(&self, key: &ToolKey) -> Option<Contract> {
        self.tools.get(key)?.monitor.contract(key)
    }

    /// What a probe may hold a tool to: its baseline file until a change is accepted, else what
    /// was learned. `None` while it is still learning.
    pub fn accepted_contract(&self, key: &ToolKey) -> Option<Contract> {
        let monitor = self.tools.get(key).map(|tool| &tool.monitor);
        let written = self
            .settings
            .contract(key)
            .filter(|_| monitor.is_none_or(|monitor| monitor.rules().is_empty()));
        written.cloned().or_else(|| {
            monitor
                .filter(|monitor| !monitor.is_learning())?
                .contract(key)
        })
    }

    /// The incidents and decisions that changed since they were last taken.
    pub fn take_records(&mut self) -> Vec<Saved> {
        let gone = self.gone_records.drain(..).map(|key| (key, None));
        let changed = self
            .tools
            .iter_mut()
            .filter_map(|(key, tool)| tool.take_record().map(|record| (key.clone(), Some(record))));
        gone.chain(changed).collect()
    }

    /// The tools whose tallies changed, or went, since this was last asked.
    pub fn take_changed_histories(&mut self) -> Vec<ToolKey> {
        let changed = self.tools.iter_mut().filter_map(|(key, tool)| {
            std::mem::take(&mut tool.unsaved.history).then(|| key.clone())
        });
        self.gone_histories.drain(..).chain(changed).collect()
    }

    /// A tool's tallies, for storing.
    pub fn history(&self, key: &ToolKey) -> Option<Vec<u8>> {
        Some(self.tools.get(key)?.monitor.encode_history())
    }

    /// A tool's history and record, for [`Self::restore`] in another engine.
    pub fn snapshot(&self, key: &ToolKey) -> Option<(Vec<u8>, Vec<u8>)> {
        self.tools
            .get(key)
            .map(|tool| (tool.monitor.encode_history(), tool.encode_record()))
    }

    /// Replaces a tool with what was stored of it, or removes it if nothing was.
    pub fn restore(
        &mut self,
        key: ToolKey,
        history: Option<&[u8]>,
        record: Option<&[u8]>,
    ) -> Result<(), DamagedError> {
        if history.or(record).is_none() {
            self.tools
                .remove(&key)
                .inspect(|old| self.load.release(old));
            self.roster.remove(&key);
            return Ok(());
        }
        let heard = self
            .tools
            .get(&key)
            .map_or(self.listened, |tool| tool.heard);
        let mut tool = Tool::restore(key.clone(), history, record, &self.settings, heard)?;
        self.roster.set_maps(&key, tool.monitor.learned_maps());
        self.routes_version.take_if(|_| tool.record.route.is_some());
        self.load.note_use(&mut tool);
        self.tools
            .insert(key, tool)
            .inspect(|old| self.load.release(old));
        Ok(())
    }
}
