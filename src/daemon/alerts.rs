//! Delivers the outbox: one task for each sink, so that a dead one delays no other.
//!
//! In a fleet only the leader sends. An entry is marked after its attempt, so a crash in between
//! repeats a message under the same id and never loses one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use prometheus::{IntCounterVec, IntGaugeVec, Registry};
use tokio_util::sync::CancellationToken;

use super::metrics::{options, register};
use super::{Config, Daemon};
use crate::alert::{Alert, Entry, Failure, Message, Mutes, Queue, Route, mutes, outbox};
use crate::shape::time::SECOND;
use crate::wire::clock;

/// How often a sink looks for work when no event wakes it.
const TICK: Duration = SECOND;
/// How long an attempt may hold up a shutdown.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct Metrics {
    attempts: IntCounterVec,
    pending: IntGaugeVec,
    failing: IntGaugeVec,
}

impl Metrics {
    fn new(registry: &Registry) -> Result<Self> {
        let gauge =
            |name, help| register(registry, IntGaugeVec::new(options(name, help), &["sink"])?);
        let attempts = options("deliveries_total", "Attempts to send a message.");
        Ok(Self {
            attempts: register(registry, IntCounterVec::new(attempts, &["sink", "result"])?)?,
            pending: gauge("deliveries_pending", "Alerts not yet sent.")?,
            failing: gauge("sink_failing", "1 while a sink takes no alerts.")?,
        })
    }
}

pub(crate) fn start(daemon: &Daemon) -> Result<()> {
    let metrics = Metrics::new(&daemon.registry)?;
    daemon.spawn(staff(daemon.clone(), metrics));
    Ok(())
}

/// Keeps one courier running for each queue of the sinks in `alerts/`.
async fn staff(daemon: Daemon, metrics: Metrics) {
    let mut configs = daemon.configs();
    let mut running: HashMap<String, CancellationToken> = HashMap::new();
    while !daemon.shutdown.is_cancelled() {
        let config = configs.borrow_and_update().clone();
        let is_gone = |name: &String| lanes(&config).all(|(_, lane)| lane.name != *name);
        running
            .extract_if(|name, _| is_gone(name))
            .for_each(|(_, stop)| stop.cancel());
        for (route, lane) in lanes(&config) {
            running.entry(lane.name.clone()).or_insert_with(|| {
                let stop = daemon.shutdown.child_token();
                let courier = Courier {
                    daemon: daemon.clone(),
                    metrics: metrics.clone(),
                    stop: stop.clone(),
                    route: route.clone(),
                    queue: Queue::new(lane),
                    is_loaded: false,
                    unsaved: Vec::new(),
                };
                daemon.spawn(courier.run());
                stop
            });
        }
        daemon.shutdown.run_until_cancelled(configs.changed()).await;
    }
}

/// The route of each queue, after that of the sink which it belongs to.
fn lanes(config: &Config) -> impl Iterator<Item = (&Route, Route)> {
    let routes = config.alerts.iter();
    routes.flat_map(|route| route.lanes().into_iter().map(move |lane| (route, lane)))
}

/// Keeps one queue in step with the store, and makes its attempts.
struct Courier {
    daemon: Daemon,
    metrics: Metrics,
    stop: CancellationToken,
    /// The whole sink, which is what the log and the metrics speak of.
    route: Route,
    queue: Queue,
    /// False at first, and once another daemon may have changed the entries.
    is_loaded: bool,
    /// Outcomes that the store has not taken yet.
    unsaved: Vec<Entry>,
}

impl Courier {
    async fn run(mut self) {
        for result in ["sent", "failed"] {
            self.metrics
                .attempts
                .with_label_values(&[self.sink(), result]);
        }
        let mut events = self.daemon.events();
        let mut was_stuck = false;
        while !self.stop.is_cancelled() {
            events = events.resubscribe();
            let round = self.round().await;
            if let (Err(error), false) = (&round, was_stuck) {
                tracing::warn!(sink = self.sink(), "cannot use the outbox: {error:#}");
            }
            was_stuck = round.is_err();
            if !round.unwrap_or(false) {
                let idle = tokio::time::timeout(TICK, events.recv());
                self.stop.run_until_cancelled(idle).await;
            }
        }
        self.step_down();
    }

    fn sink(&self) -> &str {
        &self.route.name
    }

    fn may_send(&self) -> bool {
        *self.daemon.leading().borrow() && !self.stop.is_cancelled()
    }

    fn step_down(&mut self) {
        self.is_loaded = false;
        for gauge in [&self.metrics.pending, &self.metrics.failing] {
            // An error only means that it was not set.
            let _ = gauge.remove_label_values(&[self.sink()]);
        }
    }

    /// Works for about one tick. Returns whether there may be more to send at once.
    async fn round(&mut self) -> Result<bool> {
        self.save(Vec::new()).await?;
        if !self.may_send() {
            self.step_down();
            return Ok(false);
        }
        let mutes = self.catch_up().await?;
        let skipped = self.queue.skip_stale(&mutes, clock::now());
        self.save(skipped).await?;
        self.remind(&mutes).await?;

        let started = Instant::now();
        while self.may_send()
            && let Some(alerts) = self.queue.next(&mutes, clock::now())
        {
            let outcome = self.attempt(alerts.clone()).await;
            let tried = self.queue.record(&alerts, &outcome, clock::now());
            self.save(tried).await?;
            if started.elapsed() > TICK {
                return Ok(true);
            }
        }
        if let Some(alerts) = self.queue.refresh(clock::now()) {
            // A failure is counted and logged, and the next refresh makes up for it.
            let _ = self.attempt(alerts).await;
        }
        Ok(false)
    }

    /// Takes in an edited definition and new entries. Returns the mutes.
    async fn catch_up(&mut self) -> Result<Mutes> {
        let (config, name) = (self.daemon.config(), self.queue.route().name.clone());
        if let Some((route, lane)) = lanes(&config).find(|(_, lane)| lane.name == name)
            && !Arc::ptr_eq(&lane.sink, &self.queue.route().sink)
        {
            (self.route, self.queue, self.is_loaded) = (route.clone(), Queue::new(lane), false);
        }
        if !self.is_loaded {
            let (store, route) = (&self.daemon.store, self.queue.route().clone());
            store.write(move |db| outbox::introduce(db, &route)).await?;
        }
        let pending = self.queue.entries().filter(|entry| entry.is_pending());
        let known = self.is_loaded.then_some(pending.count() as u64);
        let read = self.daemon.store.read(move |db| {
            // Only this task settles entries, so the same count means the same entries.
            let is_behind = Some(outbox::count_pending(db, &name)?) != known;
            let entries = is_behind.then(|| outbox::of_sink(db, &name, clock::now()));
            Ok((entries.transpose()?, mutes::active(db, clock::now())?))
        });
        let (entries, mutes) = read.await?;
        if let Some(entries) = entries {
            self.queue.load(entries);
            self.is_loaded = true;
            self.publish().await?;
        }
        Ok(mutes)
    }

    async fn remind(&mut self, mutes: &Mutes) -> Result<()> {
        let overdue = self.queue.overdue(mutes, clock::now());
        if overdue.is_empty() {
            return Ok(());
        }
        let open = self
            .daemon
            .view(|engine, now| engine.incidents(now))
            .await?;
        let due = open.into_iter().filter(|event| overdue.contains(&event.id));
        let reminders = due.filter_map(|event| self.queue.remind(event, clock::now()));
        let reminders = reminders.collect();
        self.save(reminders).await
    }

    async fn attempt(&self, alerts: Vec<Alert>) -> Result<(), Failure> {
        let message = Message {
            alerts,
            at: clock::now(),
            dashboard: Some(self.daemon.url()),
        };
        let outcome = tokio::select! {
            outcome = self.queue.route().sink.send(&message) => outcome,
            () = self.stop.cancelled().then(|()| tokio::time::sleep(GRACE)) => {
                Err(Failure::unavailable("it had not answered when the daemon stopped"))
            }
        };
        let (sink, id) = (self.sink(), message.id());
        match &outcome {
            Ok(()) => tracing::debug!(sink, id, "alert delivered"),
            Err(failure) => tracing::warn!(sink, id, "alert not delivered: {failure}"),
        }
        let result = if outcome.is_ok() { "sent" } else { "failed" };
        self.metrics
            .attempts
            .with_label_values(&[sink, result])
            .inc();
        outcome
    }

    async fn save(&mut self, entries: Vec<Entry>) -> Result<()> {
        self.unsaved.extend(entries);
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let (store, entries) = (&self.daemon.store, self.unsaved.clone());
        let saved = store.write(move |db| entries.iter().try_for_each(|e| outbox::save(db, e)));
        saved.await?;
        self.unsaved.clear();
        self.publish().await
    }

    async fn publish(&self) -> Result<()> {
        let (store, route) = (&self.daemon.store, self.route.clone());
        let status = store
            .read(move |db| outbox::status(db, &route, clock::now()))
            .await?;
        let set = |gauge: &IntGaugeVec, value| gauge.with_label_values(&[self.sink()]).set(value);
        set(&self.metrics.pending, status.pending as i64);
        set(&self.metrics.failing, status.error.is_some().into());
        Ok(())
    }
}
