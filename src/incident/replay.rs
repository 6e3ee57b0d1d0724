//! Runs the engine over a recording, in which each call's own time is the present.

use std::sync::Arc;
use std::time::Duration;

use super::watch::Watch;
use super::{Engine, Event, EventKind};
use crate::drift::{Counter, Settings, ToolKey, is_busy};
use crate::shape::time::{HOUR, MINUTE, Timestamp};

/// A call that may complete some evidence is judged at once. Other calls are judged together, a
/// quarter as many as came since the tool's last event, within these bounds.
const BATCH: (u64, u64) = (8, 2048);
/// The most looks in a row that such calls can claim, and the calls that earn another.
const PROMPT_LOOKS: u64 = 96;
const CALLS_PER_PROMPT_LOOK: u64 = 128;
const SWEEP_EVERY: Duration = MINUTE.saturating_mul(10);
/// After this many late calls in a row, it was the early one that had the wrong time.
const LATE_RUN: u32 = 8;

pub struct Replay {
    engine: Engine,
    /// By the tool's number in the counter.
    clocks: Vec<Clock>,
    next_sweep: Timestamp,
    events: Vec<Event>,
    calls: u64,
    steps_back: u64,
    /// The first sight of something may already be a change.
    is_impatient: bool,
}

#[derive(Clone, Default)]
struct Clock {
    now: Timestamp,
    previous_call: Timestamp,
    late_run: u32,
    first_call: Timestamp,
    calls: u64,
    /// Its number of calls at its last event, at its last look, and at its next routine one.
    told_at: u64,
    looked_at: u64,
    due_at: u64,
    /// The call up to which its prompt looks have used what calls earn.
    spent: u64,
}

impl Clock {
    fn claim_prompt_look(&mut self) -> bool {
        let is_allowed = self.spent < self.calls + PROMPT_LOOKS * CALLS_PER_PROMPT_LOOK;
        if is_allowed {
            self.spent = self.spent.max(self.calls) + CALLS_PER_PROMPT_LOOK;
        }
        is_allowed
    }
}

impl Replay {
    /// The replay, and the counter whose every call it must [`Self::follow`].
    pub fn new(settings: Arc<Settings>) -> (Self, Counter) {
        let engine = Engine::new(Arc::clone(&settings));
        let replay = Self {
            engine,
            clocks: Vec::new(),
            next_sweep: Timestamp::default(),
            events: Vec::new(),
            calls: 0,
            steps_back: 0,
            is_impatient: settings.strict
                || settings.tools.values().any(|tool| tool.min_changed <= 2),
        };
        (replay, Counter::for_recording(settings))
    }

    /// Takes in the call that `counter` has just counted.
    #[inline]
    pub fn follow(&mut self, counter: &mut Counter) {
        let Some(call) = counter.take_latest() else {
            return;
        };
        if self.clocks.len() <= call.tool {
            self.clocks.resize(call.tool + 1, Clock::default());
        }
        let clock = &mut self.clocks[call.tool];
        self.calls += 1;
        self.steps_back +=
            u64::from(call.at < std::mem::replace(&mut clock.previous_call, call.at));
        clock.late_run = if call.at + HOUR < clock.now {
            clock.late_run + 1
        } else {
            0
        };
        clock.now = if clock.late_run >= LATE_RUN {
            call.at
        } else {
            clock.now.max(call.at)
        };
        clock.calls += 1;
        if clock.calls == 1 {
            clock.first_call = call.at;
        }
        let now = clock.now;
        let is_breach = call.starts && self.is_impatient;
        if clock.calls >= clock.due_at || is_breach || call.decisive && clock.claim_prompt_look() {
            self.look(call.tool, counter);
        }
        if now >= self.next_sweep {
            self.sweep(counter, now);
        }
    }

    #[inline(never)]
    fn look(&mut self, tool: usize, counter: &mut Counter) -> &mut Watch {
        let clock = &mut self.clocks[tool];
        let secret = self.engine.settings.secret;
        let tallies = counter.take_tool(tool);
        let watch = self.engine.merge(counter.key_of(tool), &tallies, clock.now);
        if let Some(event) = watch.look(&secret, clock.now) {
            self.events.push(event);
            clock.told_at = clock.calls;
        }
        clock.looked_at = clock.calls;
        clock.due_at = clock.calls + ((clock.calls - clock.told_at) / 4).clamp(BATCH.0, BATCH.1);
        // The counter may soon hold calls that the engine has not seen, so this is no silence.
        watch.is_waiting = true;
        watch
    }

    /// Hands the engine the tools that have paused, where time alone may change something.
    #[inline(never)]
    fn sweep(&mut self, counter: &mut Counter, now: Timestamp) {
        self.next_sweep = now + SWEEP_EVERY;
        for tool in 0..self.clocks.len() {
            let clock = &self.clocks[tool];
            let is_busy = || is_busy(clock.calls, clock.now.since(clock.first_call));
            if clock.due_at > 0
                && clock.now + 2 * SWEEP_EVERY <= now
                && (clock.told_at > 0 || is_busy())
            {
                self.look(tool, counter).is_waiting = false;
                self.clocks[tool].due_at = 0;
            }
        }
        self.events.extend(self.engine.sweep(now));
    }

    /// Judges what is left, and adds each open incident's latest figures as `updated`.
    pub fn finish(&mut self, counter: &mut Counter) {
        for tool in 0..self.clocks.len() {
            if self.clocks[tool].calls > self.clocks[tool].looked_at {
                self.look(tool, counter);
            }
        }
        for (tool, clock) in self.clocks.iter().enumerate() {
            let Some(watch) = self.engine.watches.get(counter.key_of(tool)) else {
                continue;
            };
            let told_at = watch
                .record
                .incident
                .as_ref()
                .map(|incident| incident.latest.at)
                .unwrap_or_default();
            let open = watch.incident(clock.now.max(told_at));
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

    /// The engine, and the time that the recording has reached.
    pub fn state(&self) -> (&Engine, Timestamp) {
        let now = self.clocks.iter().map(|clock| clock.now).max();
        (&self.engine, now.unwrap_or_default())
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
        self.engine
            .watches
            .iter()
            .filter(|(_, watch)| watch.monitor.is_learning())
            .map(|(key, _)| key)
    }
}
