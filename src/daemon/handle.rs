//! The handle that routes, probes, alerts and proxies use to reach the running daemon.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use parking_lot::RwLock;
use tokio::sync::{broadcast, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::budget::Budget;
use super::capacity::Capacity;
use super::intake::Intake;
use super::metrics::Metrics;
use super::monitor::{Monitor, Saving};
use super::problems::Problems;
use super::trials::Trials;
use super::{Config, DaemonError, Parcel};
use crate::drift::{Counter, Observation, Roster, Settings, ToolKey};
use crate::incident::{Engine, Event, Verdict};
use crate::shape::time::{SECOND, Timestamp};
use crate::store::Store;

#[derive(Clone)]
pub(crate) struct Daemon(Arc<Parts>);

pub(crate) struct Parts {
    pub store: Store,
    /// What `/metrics` shows.
    pub registry: prometheus::Registry,
    /// Cancel it to stop the daemon. Every task must end soon after.
    pub shutdown: CancellationToken,
    pub address: SocketAddr,
    pub trials: Trials,
    pub capacity: Capacity,
    pub(super) chaos: super::chaos::Live,
    pub(super) intake: Intake,
    pub roster: Roster,
    pub metrics: Arc<Metrics>,
    pub problems: Arc<Problems>,
    pub(super) monitor: Monitor,
    pub(super) readings: super::readings::Cache,
    pub(super) statements: super::statements::Inbox,
    config: watch::Sender<Arc<Config>>,
    settings: RwLock<Arc<Settings>>,
    scheme: &'static str,
    tasks: TaskTracker,
    /// The committer outlasts the tasks, since they wait for it as they drain.
    committer: TaskTracker,
    drained: CancellationToken,
    has_crashed: AtomicBool,
}

impl Deref for Daemon {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Daemon {
    /// Loads the store, which blocks, and starts committing and judging.
    pub(super) fn start(
        store: Store,
        config: Config,
        address: SocketAddr,
        trials: Trials,
        problems: Arc<Problems>,
        shutdown: CancellationToken,
    ) -> Result<Self> {
        let settings = Arc::new(config.settings(store.secret()?));
        let scheme = if config.file.tls.is_some() {
            "https"
        } else {
            "http"
        };
        let budget = Budget(usize::try_from(config.file.max_memory.as_u64())?);
        let config = watch::Sender::new(Arc::new(config));
        let registry = prometheus::Registry::new();
        let metrics = Arc::new(Metrics::new(&registry)?);
        let roster = Roster::default();
        let monitor = Monitor::new(
            store.clone(),
            Engine::sharing(settings.clone(), roster.clone()),
            budget,
            config.subscribe(),
            problems.clone(),
        );
        monitor.load()?;
        let cores = tokio::runtime::Handle::current().metrics().num_workers();
        let daemon = Self(Arc::new(Parts {
            capacity: Capacity::new(cores, budget.bodies()),
            chaos: Default::default(),
            readings: Default::default(),
            statements: Default::default(),
            intake: Intake::new(
                2 * cores + 1,
                &settings,
                roster.clone(),
                budget,
                metrics.clone(),
                problems.clone(),
            ),
            roster,
            shutdown,
            tasks: TaskTracker::new(),
            committer: TaskTracker::new(),
            drained: CancellationToken::new(),
            has_crashed: AtomicBool::new(false),
            store,
            registry,
            address,
            trials,
            metrics,
            problems,
            monitor,
            config,
            settings: RwLock::new(settings),
            scheme,
        }));
        let this = daemon.clone();
        let committer = spawn_blocking(move || this.intake.run(&this.store, &this.drained));
        daemon.committer.spawn(daemon.clone().supervise(committer));
        daemon.spawn(daemon.clone().keep_judging());
        Ok(daemon)
    }

    /// Waits a second. Returns false at once if the daemon is stopping.
    pub(super) async fn next_second(&self) -> bool {
        let pause = tokio::time::sleep(SECOND);
        self.shutdown.run_until_cancelled(pause).await.is_some()
    }

    async fn keep_judging(self) {
        while self.next_second().await {
            self.blocking(|monitor| monitor.tick(false)).await;
        }
    }

    /// Runs a task that shutdown waits for. If it panics, the daemon stops rather than limp on.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.clone().supervise(tokio::spawn(task)));
    }

    async fn supervise(self, task: JoinHandle<()>) {
        if task.await.is_err() {
            self.has_crashed.store(true, Ordering::Relaxed);
            self.shutdown.cancel();
        }
    }

    /// Waits for `shutdown`, then for the work in progress, and saves everything.
    pub(crate) async fn finish(&self) -> Result<()> {
        self.shutdown.cancelled().await;
        self.tasks.close();
        let _ = tokio::time::timeout(10 * SECOND, self.tasks.wait()).await;
        self.drained.cancel();
        drop(self.intake.flush());
        self.committer.close();
        self.committer.wait().await;
        let has_crashed = self.has_crashed.load(Ordering::Relaxed);
        ensure!(
            !has_crashed,
            "a part of the daemon failed, so all of it stopped"
        );
        self.blocking(|monitor| monitor.tick(true)).await;
        Ok(())
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// Changes whenever the files are reloaded.
    pub(crate) fn configs(&self) -> watch::Receiver<Arc<Config>> {
        self.config.subscribe()
    }

    pub(super) fn configure(&self, config: Config) {
        let settings = Arc::new(config.settings(self.settings().secret));
        self.intake.configure(&settings);
        self.monitor.configure(settings.clone());
        *self.settings.write() = settings;
        self.config.send_replace(Arc::new(config));
    }

    /// The detection settings in force.
    pub(super) fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    /// Where it listens, as a URL.
    pub(crate) fn local_url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// Where people reach it, without a final slash.
    pub(crate) fn url(&self) -> String {
        match &self.config().file.url {
            Some(url) => url.as_str().trim_end_matches('/').into(),
            None => self.local_url(),
        }
    }

    /// Whether this daemon is the one that judges, probes and alerts. On SQLite it always is.
    pub(crate) fn leading(&self) -> watch::Receiver<bool> {
        self.monitor.leading.subscribe()
    }

    /// Each event that this daemon commits from now on.
    pub(crate) fn events(&self) -> broadcast::Receiver<Event> {
        self.monitor.events.subscribe()
    }

    /// How many requests wait for the next commit.
    pub(crate) fn queue_depth(&self) -> usize {
        self.intake.depth()
    }

    /// Counts a call without waiting for anything. It is lost if the store is away.
    pub(crate) fn observe(&self, call: &Observation) {
        self.intake.observe(call);
    }

    /// Counts the calls in a parcel, and returns once they would survive a crash.
    pub(crate) async fn count<T>(
        &self,
        parcel: &Parcel,
        count: impl FnOnce(&mut Counter, Timestamp) -> T,
    ) -> Result<T, DaemonError> {
        self.intake.availability()?;
        let count = || (self.intake.has_room()).map(|()| self.intake.count(parcel, count));
        let (counted, committed) = self.capacity.work(parcel.size, count).await?;
        let stopping = |_| DaemonError::unavailable("the daemon is stopping");
        committed.await.map_err(stopping)?.map(|()| counted)
    }

    /// Reads the engine, with every call that this daemon has counted.
    pub(crate) async fn view<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Engine, Timestamp) -> T + Send + 'static,
    ) -> Result<T> {
        if self.problems.is_healthy() && !self.drained.is_cancelled() {
            let _ = self.intake.flush().await;
        }
        self.blocking(|monitor| monitor.view(|engine, now| look(engine, now)))
            .await
    }

    /// Like [`Self::view`], for a look at one tool's paths, which may have been put away.
    pub(crate) async fn view_of<T: Send + 'static>(
        &self,
        key: ToolKey,
        look: impl FnOnce(&Engine, Timestamp) -> T + Send + 'static,
    ) -> Result<T> {
        self.view(|_, _| ()).await?;
        self.blocking(move |monitor| monitor.view_of(&key, look))
            .await
    }

    /// Makes a change that is stored, with its events, before this returns. It works on any daemon
    /// of a fleet, where `change` may run more than once.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        change: impl FnMut(&mut Engine, Timestamp) -> Result<(T, Vec<Event>)> + Send + 'static,
    ) -> Result<T> {
        self.blocking(|monitor| monitor.change(Saving::Always, change))
            .await
    }

    pub(crate) async fn record_probe(&self, verdict: Verdict) -> Result<()> {
        let record = move |engine: &mut Engine, _| Ok(((), engine.record_probe(verdict.clone())));
        self.blocking(|monitor| monitor.change(Saving::WithEvents, record))
            .await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Monitor) -> T + Send + 'static,
    ) -> T {
        let this = self.clone();
        match spawn_blocking(move || work(&this.monitor)).await {
            Ok(value) => value,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is shutting down, and takes this task with it.
            Err(_) => std::future::pending().await,
        }
    }
}
