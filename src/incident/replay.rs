//! Runs the engine over a recording, in which each call's own time is the present.

use std::sync::Arc;
use std::time::Duration;

use super::{Engine, Event, EventKind};
use crate::drift::{Counter, Settings, ToolKey};
use crate::time::{HOUR, MINUTE, Timestamp};

/// With nothing unusual, a tool is judged after this long or this many calls.
const ROUTINE: (Duration, u32) = (MINUTE.saturating_mul(10), 4096);
/// And with an open incident or after something unusual, after this long or this many.
const ALERT: (Duration, u32) = (MINUTE, 1024);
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
}

#[derive(Clone, Default)]
struct Clock {
    now: Timestamp,
    previous_call: Timestamp,
    late_run: u32,
    looked_at: Timestamp,
    unjudged: u32,
    is_alert: bool,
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
            self.clocks.resize(
                call.tool + 1,
                Clock {
                    looked_at: call.at,
                    ..Clock::default()
                },
            );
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
        clock.unjudged += 1;
        clock.is_alert |= call.unusual;
        let (wait, calls) = if clock.is_alert { ALERT } else { ROUTINE };
        if call.decisive
            || clock.unjudged >= calls
            || clock.now >= clock.looked_at + wait
            || clock.now < clock.looked_at
        {
            self.look(call.tool, counter);
        }
    }

    #[inline(never)]
    fn look(&mut self, tool: usize, counter: &mut Counter) {
        let clock = &mut self.clocks[tool];
        let (secret, now) = (self.engine.settings.secret, clock.now);
        let tallies = counter.take_tool(tool);
        let watch = self.engine.merge(counter.key_of(tool), &tallies, now);
        self.events.extend(watch.look(&secret, now));
        (clock.looked_at, clock.unjudged, clock.is_alert) = (now, 0, watch.monitor.has_changes());
        if now >= self.next_sweep {
            self.next_sweep = now + ROUTINE.0;
            self.sweep(counter, now);
        }
    }

    /// A tool with calls that were not taken yet is not silent, so those come first.
    fn sweep(&mut self, counter: &mut Counter, now: Timestamp) {
        for tool in 0..self.clocks.len() {
            if self.clocks[tool].unjudged > 0 && self.clocks[tool].now + ROUTINE.0 <= now {
                self.look(tool, counter);
            }
        }
        self.events.extend(self.engine.sweep(now));
    }

    /// Judges what is left, and adds each open incident's latest figures as `updated`.
    pub fn finish(&mut self, counter: &mut Counter) {
        for tool in 0..self.clocks.len() {
            if self.clocks[tool].unjudged > 0 {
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
