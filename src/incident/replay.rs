//! Runs the engine over a recording, in which each call's own time is the present.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Engine, Event, EventKind};
use crate::drift::{Counter, Roster, Settings, ToolKey, is_busy};
use crate::shape::time::{MINUTE, Timestamp};

/// Calls are handed to the engine so many at a time. That changes no event, only the cost.
const BATCH: usize = 32_768;
const SWEEP_EVERY: Duration = MINUTE.saturating_mul(10);

pub struct Replay {
    engine: Engine,
    /// By the tool's number in the counter.
    tools: Vec<Calls>,
    /// The tool of each call that the engine has not seen yet.
    waiting: Vec<usize>,
    next_sweep: Timestamp,
    events: Vec<Event>,
    calls: u64,
    steps_back: u64,
}

#[derive(Clone, Default)]
struct Calls {
    first: Timestamp,
    last: Timestamp,
    count: u64,
}

impl Replay {
    /// The replay, and the counter whose every call it must [`Self::follow`].
    pub fn new(settings: Arc<Settings>) -> (Self, Counter) {
        let roster = Roster::default();
        let replay = Self {
            engine: Engine::sharing(Arc::clone(&settings), roster.clone()),
            tools: Vec::new(),
            waiting: Vec::new(),
            next_sweep: Timestamp::default(),
            events: Vec::new(),
            calls: 0,
            steps_back: 0,
        };
        (replay, Counter::for_recording(settings, roster))
    }

    /// Takes in the call that `counter` has just counted.
    #[inline]
    pub fn follow(&mut self, counter: &mut Counter) {
        let Some((tool, at)) = counter.take_latest() else {
            return;
        };
        if self.tools.len() <= tool {
            self.tools.resize(tool + 1, Calls::default());
        }
        let calls = &mut self.tools[tool];
        calls.first = if calls.count == 0 { at } else { calls.first };
        self.steps_back += u64::from(at < std::mem::replace(&mut calls.last, at));
        (calls.count, self.calls) = (calls.count + 1, self.calls + 1);
        self.waiting.push(tool);
        if at >= self.next_sweep {
            self.sweep(counter, at);
        } else if self.waiting.len() >= BATCH {
            self.catch_up(counter);
        }
    }

    /// Judges the calls so far. Their events come in the order of the calls that led to them.
    pub fn catch_up(&mut self, counter: &mut Counter) {
        let mut events = Vec::new();
        for (key, parts) in counter.take().tools() {
            events.extend(
                self.engine
                    .read(key, parts)
                    .into_iter()
                    .map(|(call, it)| (key.clone(), call, it)),
            );
        }
        if !events.is_empty() {
            let mut places = BTreeMap::<_, Vec<usize>>::new();
            for (place, &tool) in self.waiting.iter().enumerate() {
                places.entry(counter.key_of(tool)).or_default().push(place);
            }
            events.sort_by_key(|(key, call, _)| places[key][*call]);
            self.engine
                .group(events.iter_mut().map(|(.., event)| event));
            self.events
                .extend(events.into_iter().map(|(.., event)| event));
        }
        self.waiting.clear();
        self.engine.rename_routes();
        self.events.extend(self.engine.take_events());
    }

    /// Lets the engine look at the time, if some busy tool has paused for long enough to matter.
    #[inline(never)]
    fn sweep(&mut self, counter: &mut Counter, now: Timestamp) {
        self.next_sweep = now + SWEEP_EVERY;
        let has_paused = |calls: &Calls| {
            now.since(calls.last) >= SWEEP_EVERY
                && is_busy(calls.count, calls.last.since(calls.first))
        };
        if self.tools.iter().any(has_paused) {
            self.catch_up(counter);
            self.events.extend(self.engine.judge(now));
        } else {
            self.engine.pass_time(now);
        }
    }

    /// Judges what is left, and adds each open incident's latest figures as `updated`.
    pub fn finish(&mut self, counter: &mut Counter) {
        self.catch_up(counter);
        for tool in 0..self.tools.len() {
            let tool = self.engine.tools.get(counter.key_of(tool));
            let open = tool.and_then(|tool| {
                let told_at = tool.record.incident.as_ref()?.latest.at;
                tool.incident(tool.monitor.last_call()?.max(told_at))
            });
            self.events.extend(open.map(|open| Event {
                event: EventKind::Updated,
                sequence: open.sequence + 1,
                ..open
            }));
        }
    }

    pub(crate) fn record(&mut self, verdict: super::Verdict) {
        self.events.extend(self.engine.record_probe(verdict));
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The time that the recording has reached.
    pub fn now(&self) -> Timestamp {
        self.tools
            .iter()
            .map(|calls| calls.last)
            .max()
            .unwrap_or_default()
    }

    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// Whether the recording is far from oldest first, so that its changes have no "before".
    pub fn is_out_of_order(&self) -> bool {
        self.steps_back >= 5 && self.steps_back * 3 > self.calls * 2
    }

    pub fn tools(&self) -> impl Iterator<Item = &ToolKey> {
        self.engine.keys()
    }

    /// The tools with too little history for a change to show.
    pub fn learning(&self) -> impl Iterator<Item = &ToolKey> {
        let tools = self.engine.tools.iter();
        tools
            .filter(|(_, tool)| tool.monitor.is_learning())
            .map(|(key, _)| key)
    }
}
