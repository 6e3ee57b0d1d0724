//! Runs a drill on the leader: a copy of the engine, and the probes behind the same faults.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use crate::alert::{self, outbox};
use crate::chaos::drill::Progress;
use crate::chaos::experiment::Experiment;
use crate::chaos::stored;
use crate::daemon::Daemon;
use crate::drift::{Settings, ToolKey};
use crate::fault::{Drift, Plan, Scenario, Subject, Target};
use crate::incident::{Engine, Event, ProbeStatus, Verdict};
use crate::probe::{Effort, Probe};
use crate::shape::time::Timestamp;
use crate::store::events;
use crate::wire::clock;

pub(crate) struct Drill {
    engine: Engine,
    tools: BTreeSet<ToolKey>,
    /// The drifts that probes meet, however they reach their tool.
    plan: Arc<Plan>,
    /// When each probe last started.
    started: BTreeMap<String, Timestamp>,
    probing: BTreeMap<String, (ToolKey, AbortOnDropHandle<ProbeStatus>)>,
}

pub(super) async fn settings(daemon: &Daemon) -> Result<Arc<Settings>> {
    daemon.view(|engine, _| engine.settings().clone()).await
}

impl Drill {
    pub(crate) async fn new(daemon: &Daemon, experiment: &Experiment) -> Result<Self> {
        let drifts = experiment
            .scenarios
            .iter()
            .filter(|it| it.fault.effect.drifts().is_some());
        let by_name_alone = |scenario: &Scenario| {
            let mut scenario = Scenario {
                target: Target::Tool,
                ..scenario.clone()
            };
            (
                scenario.matches.route,
                scenario.matches.method,
                scenario.matches.model,
            ) = (None, None, None);
            scenario
        };
        Ok(Self {
            engine: Engine::new(settings(daemon).await?),
            tools: BTreeSet::new(),
            plan: Plan::new(drifts.map(by_name_alone).collect(), experiment.seed).into(),
            started: BTreeMap::new(),
            probing: BTreeMap::new(),
        })
    }

    /// Judges the calls and the probe runs that have come in. Returns the events to announce.
    pub(crate) async fn advance(
        &mut self,
        daemon: &Daemon,
        drill: &Experiment,
        progress: &mut Progress,
    ) -> Result<Vec<Event>> {
        let (id, config) = (drill.id.clone(), daemon.config());
        let calls = daemon
            .store
            .write(move |db| stored::take_calls(db, &id))
            .await?;
        let probed = config.probes.iter().map(|it| &it.key);
        let named = probed.filter(|key| {
            *key.env == drill.env && drill.scenarios.iter().any(|it| it.names(&key.tool))
        });
        let keys: Vec<_> = calls
            .tools()
            .map(|(key, _)| key)
            .chain(named)
            .cloned()
            .collect();
        for key in keys {
            self.take_on(daemon, key, progress).await?;
        }
        let now = clock::now();
        self.engine.apply(&calls);
        let mut events = self.engine.judge(now);

        let drilled = config
            .probes
            .iter()
            .filter(|it| self.tools.contains(&it.key));
        for probe in drilled
            .filter(|it| !progress.occupied.contains(&*it.key.tool))
            .cloned()
            .collect::<Vec<_>>()
        {
            progress.probes.entry(probe.name.clone()).or_default();
            // As for real: at once when the tool drifts, and otherwise on schedule.
            let last = self
                .started
                .get(&probe.name)
                .copied()
                .unwrap_or(drill.started);
            if events.iter().any(|it| it.tool == *probe.key.tool) {
                self.run_probe(probe, Effort::Thorough, now);
            } else if probe
                .schedule
                .next(drill.started, last)
                .is_some_and(|it| it <= now)
                && !self.probing.contains_key(&probe.name)
            {
                self.run_probe(probe, Effort::Usual, now);
            }
        }
        for (_, (key, run)) in self.probing.extract_if(.., |_, (_, run)| run.is_finished()) {
            if let Some(Ok(status)) = run.now_or_never() {
                progress.note_probe(&status);
                events.extend(self.engine.record_probe(Verdict {
                    key,
                    status,
                    declared: Vec::new(),
                }));
            }
        }

        events.retain(|it| !progress.occupied.contains(&it.tool));
        let events = events
            .into_iter()
            .map(|it| progress.adopt(&drill.id, it))
            .collect();
        for figures in self.engine.incidents(now) {
            if !progress.occupied.contains(&figures.tool) {
                progress.adopt(&drill.id, figures);
            }
        }
        Ok(events)
    }

    /// Copies a tool from the real engine, the first time that the drill meets it.
    async fn take_on(
        &mut self,
        daemon: &Daemon,
        key: ToolKey,
        progress: &mut Progress,
    ) -> Result<()> {
        if self.tools.contains(&key) {
            return Ok(());
        }
        let wanted = key.clone();
        let real = daemon.view_of(wanted.clone(), move |engine, now| {
            (engine.snapshot(&wanted), engine.incident(&wanted, now))
        });
        let (snapshot, incident) = real.await?;
        if incident.is_some() {
            progress.occupied.insert(key.tool.to_string());
        }
        if let Some((history, record)) = snapshot {
            self.engine
                .restore(key.clone(), Some(&history), Some(&record))?;
        }
        self.tools.insert(key);
        Ok(())
    }

    fn run_probe(&mut self, probe: Arc<Probe>, effort: Effort, now: Timestamp) {
        let (name, key, plan) = (probe.name.clone(), probe.key.clone(), self.plan.clone());
        let baseline = self.engine.accepted_contract(&key);
        let run = tokio::spawn(async move {
            let call = Subject {
                target: Target::Rest,
                tool: &probe.key.tool,
                route: "",
                method: "",
                model: None,
            };
            let alter = |response: &[u8]| {
                let hit = plan.pick(&call)?;
                Drift::apply_all(hit.fault.effect.drifts()?, str::from_utf8(response).ok()?)
                    .map(Vec::from)
            };
            probe
                .run_through(effort, baseline.as_ref(), &alter)
                .await
                .status
        });
        self.started.insert(name.clone(), now);
        self.probing
            .insert(name, (key, AbortOnDropHandle::new(run)));
    }
}

/// Stores a drill's progress together with its events and their alerts.
pub(crate) async fn announce(
    daemon: &Daemon,
    id: String,
    progress: Progress,
    new: Vec<Event>,
    has_ended: bool,
) -> Result<()> {
    let config = daemon.config();
    new.iter().for_each(alert::log);
    let storing = daemon.store.write(move |db| {
        for event in &new {
            events::append(db, event)?;
            outbox::enqueue(db, &config.alerts, event)?;
        }
        stored::save_progress(db, &id, &progress, has_ended)
    });
    storing.await
}
