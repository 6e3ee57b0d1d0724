//! Runs the probes inside the leading daemon: on schedule, and at once when a tool drifts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc;

use super::Daemon;
use super::probe_metrics::ProbeMetrics;
use crate::drift::{Change, ChangeKind, Contract, ToolKey};
use crate::incident::{Event, EventKind, Verdict};
use crate::probe::{Declarations, Earlier, Host, Probe, ProbeRun, Scheduler, put_first};
use crate::shape::Path;
use crate::shape::time::SECOND;
use crate::store::probes as stored;
use crate::wire::mcp::Tool;

/// Runs that end together are stored in one transaction.
const RUNS_AT_ONCE: usize = 256;

type Finished = (Arc<Probe>, ProbeRun);

pub(crate) fn start(daemon: &Daemon) -> Result<()> {
    let (finished, runs) = mpsc::channel(RUNS_AT_ONCE);
    let host = Probing {
        daemon: daemon.clone(),
        finished,
    };
    let supervisor = Supervisor {
        daemon: daemon.clone(),
        scheduler: Scheduler::new(Arc::new(host)),
        metrics: ProbeMetrics::new(&daemon.registry)?,
    };
    daemon.spawn(supervisor.follow(runs));
    Ok(())
}

struct Probing {
    daemon: Daemon,
    finished: mpsc::Sender<Finished>,
}

impl Host for Probing {
    async fn baseline(&self, key: &ToolKey) -> Option<Contract> {
        let key = key.clone();
        let accepted = self
            .daemon
            .view_of(key.clone(), move |engine, _| engine.accepted_contract(&key));
        accepted.await.ok()?
    }

    async fn finished(&self, probe: Arc<Probe>, run: ProbeRun) {
        // An error means that the daemon is stopping.
        let _ = self.finished.send((probe, run)).await;
    }
}

/// One task both records runs and forgets probes, so no late run brings a removed probe back.
struct Supervisor {
    daemon: Daemon,
    scheduler: Scheduler<Probing>,
    metrics: ProbeMetrics,
}

impl Supervisor {
    /// Keeps the scheduler in step with the files, the fleet's leadership and the incidents.
    async fn follow(mut self, mut runs: mpsc::Receiver<Finished>) {
        let daemon = self.daemon.clone();
        let (mut configs, mut leading) = (daemon.configs(), daemon.leading());
        let (mut events, mut confirmed) = (daemon.events(), Confirmed::default());
        configs.mark_changed();
        loop {
            let mut finished = Vec::new();
            tokio::select! {
                biased;
                () = daemon.shutdown.cancelled() => return,
                _ = leading.changed() => configs.mark_changed(),
                _ = configs.changed() => if let Err(error) = self.reschedule().await {
                    tracing::warn!("cannot schedule the probes: {error:#}");
                    tokio::time::sleep(SECOND).await;
                    configs.mark_changed();
                },
                event = events.recv() => if let Ok(event) = event && confirmed.is_news(&event) {
                    self.scheduler.confirm(&ToolKey::new(&event.tool, &event.env));
                },
                _ = runs.recv_many(&mut finished, RUNS_AT_ONCE) => if let Err(error) = self.record(finished).await {
                    tracing::warn!("cannot record what probes found: {error:#}");
                },
            }
        }
    }

    async fn reschedule(&mut self) -> Result<()> {
        if !*self.daemon.leading().borrow() {
            self.scheduler.replace(&[], |_| None);
            self.metrics.forget_except(&[]);
            return Ok(());
        }
        let config = self.daemon.config();
        let (store, probes) = (&self.daemon.store, &config.probes);
        let latest = store.read(stored::latest).await?.into_iter();
        let latest: BTreeMap<_, _> = latest
            .map(|(key, run)| ((key, run.name.clone()), run))
            .collect();
        // The last leader may have run this tick already.
        let takes_over = store.is_shared() && self.scheduler.is_empty();
        self.scheduler.replace(probes, |probe| {
            let run = latest.get(&identity(probe))?;
            self.metrics.resume(probe, run.outcome);
            Some(Earlier {
                outcome: run.outcome,
                at: takes_over.then_some(run.at),
            })
        });
        self.metrics.forget_except(probes);
        // A probe whose file has a mistake is not gone, and its failure has not ended.
        if config.is_partial {
            return Ok(());
        }
        let kept: Vec<_> = probes.iter().map(|probe| identity(probe)).collect();
        let forget = self
            .daemon
            .change(move |engine, now| Ok(((), engine.forget_probes_except(&kept, now))));
        forget.await
    }

    async fn record(&mut self, mut finished: Vec<Finished>) -> Result<()> {
        finished.retain(|(probe, _)| self.scheduler.has(probe));
        finished
            .iter()
            .for_each(|(probe, run)| self.metrics.note(probe, run));
        let mut verdicts = Vec::new();
        for (
            probe,
            ProbeRun {
                status,
                listing,
                notices,
                ..
            },
        ) in finished
        {
            let key = probe.key.clone();
            let declared = match probe.watches_tools() {
                true => self.redeclared(probe, listing).await?,
                false => notices,
            };
            let verdict = Verdict {
                key,
                status,
                declared,
            };
            self.daemon.record_probe(verdict.clone()).await?;
            verdicts.push(verdict);
        }
        let append = self.daemon.store.write(move |db| {
            verdicts
                .iter()
                .try_for_each(|verdict| stored::append(db, verdict))
        });
        append.await
    }

    async fn redeclared(
        &self,
        probe: Arc<Probe>,
        listing: Option<Vec<Tool>>,
    ) -> Result<Vec<Change>> {
        let key = probe.key.clone();
        let accepted = self
            .daemon
            .view(move |engine, _| engine.accepted(&key))
            .await?;
        let compare = self.daemon.store.write(move |db| {
            let before: Declarations = stored::declarations(db, &probe.key, &probe.name)?;
            let mut known = before.clone();
            let mut changes = known.compare(listing.as_deref(), &accepted);
            put_first(&mut changes, probe.calls().unwrap_or(&probe.key.tool));
            if known != before {
                stored::save_declarations(db, &probe.key, &probe.name, &known)?;
            }
            Ok(changes)
        });
        compare.await
    }
}

fn identity(probe: &Probe) -> (ToolKey, String) {
    (probe.key.clone(), probe.name.clone())
}

/// The changes of each open incident that probes have been sent after.
#[derive(Default)]
struct Confirmed(BTreeMap<String, BTreeSet<(ChangeKind, Path)>>);

impl Confirmed {
    /// What probes found themselves is no news, or they would keep calling each other up.
    fn is_news(&mut self, event: &Event) -> bool {
        if event.event == EventKind::Resolved {
            self.0.remove(&event.id);
            return false;
        }
        let known = self.0.entry(event.id.clone()).or_default();
        let before = known.len();
        let drift = event
            .changes
            .iter()
            .filter(|c| c.kind != ChangeKind::Redeclared);
        known.extend(drift.map(|change| (change.kind, change.path.clone())));
        known.len() > before
    }
}
