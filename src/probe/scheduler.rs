//! Runs probes on time. Each has a task of its own, so its runs never overlap and a hung probe
//! delays no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{Effort, Probe, ProbeRun};
use crate::drift::{Contract, ToolKey};
use crate::incident::ProbeOutcome;
use crate::shape::time::{SECOND, Timestamp};
use crate::wire::clock;

/// New probes start spread over this time, so that they do not all connect at once.
const SPREAD: Duration = Duration::from_millis(500);
/// How soon a probe that got no answer tries once more, rather than waiting for its next time.
const SECOND_TRY: Duration = Duration::from_secs(10);

/// What a scheduler needs of the program around it.
pub trait Host: Send + Sync + 'static {
    fn baseline(&self, key: &ToolKey) -> impl Future<Output = Option<Contract>> + Send;
    fn finished(&self, probe: Arc<Probe>, run: ProbeRun) -> impl Future<Output = ()> + Send;
}

/// A probe's last run before this scheduler had it.
#[derive(Clone, Copy)]
pub struct Earlier {
    pub outcome: ProbeOutcome,
    /// With a time, the probe keeps that rhythm. Without one, it runs at once.
    pub at: Option<Timestamp>,
}

/// Dropping it ends every run.
pub struct Scheduler<H> {
    host: Arc<H>,
    tasks: BTreeMap<String, Task>,
}

type Task = (Arc<Slot>, AbortOnDropHandle<()>);

struct Slot {
    probe: Mutex<Arc<Probe>>,
    /// A run that is wanted before the next one is due.
    wanted: Mutex<Option<Effort>>,
    wake: Notify,
}

impl<H: Host> Scheduler<H> {
    pub fn new(host: Arc<H>) -> Self {
        let tasks = BTreeMap::new();
        Self { host, tasks }
    }

    /// Makes these the probes. New and edited ones run at once; the others keep their rhythm.
    pub fn replace(
        &mut self,
        probes: &[Arc<Probe>],
        mut earlier: impl FnMut(&Probe) -> Option<Earlier>,
    ) {
        let mut old = std::mem::take(&mut self.tasks);
        let now = clock::now();
        for (place, probe) in (0..).zip(probes) {
            let start = now + SPREAD * place / probes.len() as u32;
            let task = old.remove(&probe.name);
            let task = task.unwrap_or_else(|| self.start(probe.clone(), start, earlier(probe)));
            let before = std::mem::replace(&mut *task.0.probe.lock(), probe.clone());
            if before.origin.digest != probe.origin.digest || before.key != probe.key {
                task.0.want(Effort::Usual);
            }
            self.tasks.insert(probe.name.clone(), task);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Whether it runs a probe of this name for the same tool.
    pub fn has(&self, probe: &Probe) -> bool {
        let task = self.tasks.get(&probe.name);
        task.is_some_and(|(slot, _)| slot.probe.lock().key == probe.key)
    }

    /// Runs a tool's probes now, and thoroughly.
    pub fn confirm(&self, key: &ToolKey) {
        let slots = self.tasks.values().map(|(slot, _)| slot);
        let of_tool = slots.filter(|slot| slot.probe.lock().key == *key);
        of_tool.for_each(|slot| slot.want(Effort::Thorough));
    }

    fn start(&self, probe: Arc<Probe>, start: Timestamp, earlier: Option<Earlier>) -> Task {
        let slot = Arc::new(Slot {
            probe: Mutex::new(probe),
            wanted: Mutex::new(None),
            wake: Notify::new(),
        });
        let task = tokio::spawn(slot.clone().keep_running(self.host.clone(), start, earlier));
        (slot, AbortOnDropHandle::new(task))
    }
}

impl Slot {
    fn want(&self, effort: Effort) {
        let mut wanted = self.wanted.lock();
        *wanted = Some(effort).max(*wanted);
        self.wake.notify_one();
    }

    async fn keep_running(
        self: Arc<Self>,
        host: Arc<impl Host>,
        start: Timestamp,
        earlier: Option<Earlier>,
    ) {
        let mut last = earlier.map_or(ProbeOutcome::Passed, |run| run.outcome);
        let (start, mut due) = match earlier.and_then(|run| Some(run.at?.min(start))) {
            Some(at) => (at, self.probe.lock().schedule.next(at, at)),
            None => (start, Some(start)),
        };
        loop {
            let mut effort = self.wait(start, due).await;
            // One lucky call must not clear a failure that hits only some.
            if last == ProbeOutcome::Failed {
                effort = Effort::Thorough;
            }
            let probe = self.probe.lock().clone();
            let baseline = match probe.needs_baseline() {
                true => host.baseline(&probe.key).await,
                false => None,
            };
            let run = probe.run(effort, baseline.as_ref()).await;
            let before = std::mem::replace(&mut last, run.status.outcome);
            host.finished(probe.clone(), run).await;
            let now = clock::now();
            due = probe.schedule.next(start, now);
            if last == ProbeOutcome::Unreachable && before != last {
                due = due.into_iter().chain([now + SECOND_TRY]).min();
            }
        }
    }

    /// Goes by the wall clock, which a timer leaves behind when the machine sleeps.
    async fn wait(&self, start: Timestamp, mut due: Option<Timestamp>) -> Effort {
        let mut now = clock::now();
        loop {
            let before = std::mem::replace(&mut now, clock::now());
            // The clock was set back, and the probe must not wait for it to catch up.
            if now < before {
                due = self.probe.lock().schedule.next(start, now);
            }
            let left = due.map_or(Duration::MAX, |due| due.since(now));
            match self.wanted.lock().take() {
                Some(effort) => return effort,
                None if left.is_zero() => return Effort::Usual,
                None => {}
            }
            let _ = tokio::time::timeout(left.min(30 * SECOND), self.wake.notified()).await;
        }
    }
}
