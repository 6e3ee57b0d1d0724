//! Runs the engine over the store: elects a leader, reads the journal every second, and saves what follows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use super::Config;
use super::budget::Budget;
use super::problems::{Duty, Problems};
use super::replica::Replica;
use crate::alert::{self, outbox};
use crate::drift::{Settings, ToolKey};
use crate::incident::{Engine, Event};
use crate::shape::time::{MINUTE, Timestamp};
use crate::store::{Db, Store, events, heard, journal, probes};
use crate::wire::clock;

/// A checkpoint is due after this long, or once the journal is this large.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
const CHECKPOINT_BYTES: usize = 128 << 10;
/// Checkpoints are spaced so that they take at most one part in this many of the time.
const CHECKPOINT_SPACING: u32 = 30;
/// A journal this large does not wait for that, since a start must read all of it.
const LONGEST_JOURNAL: usize = 32 << 20;
const LONGEST_CATCH_UP: Duration = Duration::from_secs(20);
/// Tries at a change while other daemons keep saving first.
const ATTEMPTS: usize = 20;

/// When a change to the engine is saved at once. Otherwise it waits for the next checkpoint.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Saving {
    Always,
    WithEvents,
}

pub(crate) struct Monitor {
    state: Mutex<State>,
    store: Store,
    config: watch::Receiver<Arc<Config>>,
    problems: Arc<Problems>,
    pub leading: watch::Sender<bool>,
    pub events: broadcast::Sender<Event>,
}

struct State {
    replica: Replica,
    checkpointed: Instant,
    checkpoint_took: Duration,
    expired: Instant,
}

impl Monitor {
    pub(crate) fn new(
        store: Store,
        engine: Engine,
        budget: Budget,
        config: watch::Receiver<Arc<Config>>,
        problems: Arc<Problems>,
    ) -> Self {
        let state = State {
            replica: Replica::new(engine, budget.tools(), problems.clone()),
            checkpointed: Instant::now(),
            checkpoint_took: Duration::ZERO,
            expired: Instant::now(),
        };
        Self {
            state: Mutex::new(state),
            store,
            config,
            problems,
            leading: watch::Sender::new(false),
            events: broadcast::Sender::new(1024),
        }
    }

    pub(crate) fn configure(&self, settings: Arc<Settings>) {
        self.state.lock().replica.engine.configure(settings);
    }

    /// Loads the store if this daemon leads, so that damage shows before anything is written.
    pub(crate) fn load(&self) -> Result<()> {
        if self.elect()? {
            self.state.lock().replica.catch_up(&self.store)?;
        }
        Ok(())
    }

    /// One second's work. The last tick of a daemon's life leaves no journal behind.
    pub(crate) fn tick(&self, is_last: bool) {
        let result = self.elect().and_then(|leads| {
            if !leads {
                return Ok(());
            }
            let state = &mut *self.state.lock();
            self.judge(&mut state.replica)?;
            self.tidy(state, is_last)
        });
        self.problems.note(Duty::Judging, &result);
    }

    fn elect(&self) -> Result<bool> {
        let result = self.store.lead();
        let leads = matches!(result, Ok(true));
        let changed = self
            .leading
            .send_if_modified(|was| std::mem::replace(was, leads) != leads);
        if changed && self.store.is_shared() {
            let role = if leads { "now" } else { "no longer" };
            tracing::info!("this daemon {role} judges, probes and alerts for the fleet");
        }
        result
    }

    fn judge(&self, replica: &mut Replica) -> Result<()> {
        let judge = |engine: &mut Engine, now| Ok(((), engine.judge(now)));
        self.attempt(replica, Saving::WithEvents, judge)
    }

    fn tidy(&self, state: &mut State, is_last: bool) -> Result<()> {
        let age = state.checkpointed.elapsed();
        let is_due = age >= CHECKPOINT_EVERY || state.replica.backlog >= CHECKPOINT_BYTES;
        let is_spaced = age >= (state.checkpoint_took * CHECKPOINT_SPACING).min(MINUTE);
        if is_last || (is_due && is_spaced) || state.replica.backlog >= LONGEST_JOURNAL {
            let started = Instant::now();
            state.replica.save(&self.store, |_| Ok(()))?;
            state.checkpoint_took = started.elapsed();
            state.checkpointed = Instant::now();
        }
        if state.expired.elapsed() >= MINUTE {
            self.store.write_blocking(|db| {
                journal::expire_batches(db, clock::now())?;
                outbox::expire(db, clock::now())?;
                heard::expire(db, clock::now())?;
                probes::expire(db, clock::now())?;
                events::expire(db, clock::now())
            })?;
            state.expired = Instant::now();
        }
        Ok(())
    }

    /// Looks at everything that is committed. While the store is away, it looks at the last state.
    pub(crate) fn view<T>(&self, look: impl FnOnce(&mut Engine, Timestamp) -> T) -> Result<T> {
        let replica = &mut self.state.lock().replica;
        let leads = *self.leading.borrow();
        if leads && self.problems.is_healthy() {
            // A reader sees only incidents whose events are stored.
            let stored = self.attempt(replica, Saving::WithEvents, |_, _| Ok(((), Vec::new())));
            self.problems.note(Duty::Judging, &stored);
        }
        match replica.catch_up(&self.store) {
            Err(error) if !replica.is_loaded() => Err(error),
            _ => Ok(look(&mut replica.engine, clock::now())),
        }
    }

    pub(crate) fn view_of<T>(
        &self,
        key: &ToolKey,
        look: impl FnOnce(&Engine, Timestamp) -> T,
    ) -> Result<T> {
        let replica = &mut self.state.lock().replica;
        replica.wake(&self.store, key)?;
        Ok(look(&replica.engine, clock::now()))
    }

    pub(crate) fn change<T>(
        &self,
        saving: Saving,
        change: impl FnMut(&mut Engine, Timestamp) -> Result<(T, Vec<Event>)>,
    ) -> Result<T> {
        self.attempt(&mut self.state.lock().replica, saving, change)
    }

    /// Makes a change to the latest state, and saves it with its events and those that the
    /// journal has led to. Whichever daemon saves first tells them, so each is told once.
    fn attempt<T>(
        &self,
        replica: &mut Replica,
        saving: Saving,
        mut change: impl FnMut(&mut Engine, Timestamp) -> Result<(T, Vec<Event>)>,
    ) -> Result<T> {
        for _ in 0..ATTEMPTS {
            self.catch_up(replica)?;
            let (value, own_events) = change(&mut replica.engine, clock::now())?;
            let mut events = replica.engine.take_events();
            events.extend(own_events);
            let can_wait = events.is_empty() && saving == Saving::WithEvents;
            if can_wait || replica.save(&self.store, |db| self.record(db, &events))? {
                self.tell(events);
                return Ok(value);
            }
        }
        bail!("other daemons kept changing the store: try again")
    }

    /// Reads the journal, saving whenever memory is full so that tools can be put away. It gives
    /// up after a while, since a flood must not keep others from the engine.
    fn catch_up(&self, replica: &mut Replica) -> Result<()> {
        let started = Instant::now();
        while !replica.catch_up(&self.store)? && started.elapsed() < LONGEST_CATCH_UP {
            let events = replica.engine.take_events();
            if replica.save(&self.store, |db| self.record(db, &events))? {
                self.tell(events);
            }
        }
        Ok(())
    }

    fn tell(&self, events: Vec<Event>) {
        for event in events {
            alert::log(&event);
            let _ = self.events.send(event);
        }
    }

    /// All that must be stored with an event, or not at all.
    fn record(&self, db: &mut dyn Db, new: &[Event]) -> Result<()> {
        let config = self.config.borrow().clone();
        new.iter().try_for_each(|event| {
            events::append(db, event)?;
            outbox::enqueue(db, &config.alerts, event)
        })
    }
}
