//! Chaos in the daemon: starts, stops and reports its experiments and drills.

mod conductor;
mod drills;
mod inject;
mod live;

use anyhow::Result;

use super::decisions::decider;
use super::{Daemon, DaemonError};
use crate::alert::outbox;
use crate::chaos::drill::Progress;
use crate::chaos::experiment::{Experiment, Order};
use crate::chaos::{AgentEnd, ExperimentView, Overall, Published, stored, tally};
use crate::incident::Event;
use crate::store::Db;
use crate::wire::clock;

pub(crate) use conductor::start;
pub(crate) use inject::Faults;
pub(crate) use live::Live;

impl Daemon {
    pub(crate) async fn start_experiment(
        &self,
        order: Order,
    ) -> Result<ExperimentView, DaemonError> {
        let experiment = self.config().file.chaos.prepare(order, clock::now());
        let experiment = experiment.map_err(DaemonError::invalid)?;
        let open = self.view(|engine, now| engine.incidents(now)).await?;
        let is_drilled = |it: &&Event| {
            it.env == experiment.env && experiment.scenarios.iter().any(|s| s.names(&it.tool))
        };
        if let Some(real) = open.iter().find(is_drilled).filter(|_| experiment.is_drill) {
            return Err(DaemonError::conflict(format!(
                "{} has a real incident open in {}, and a drill could not be told from it\n  \
                 fix: drill in another environment, or once incident {} has ended",
                real.tool, real.env, real.id
            )));
        }
        let Experiment {
            id,
            name,
            env,
            by,
            ends,
            ..
        } = experiment.clone();
        let adding = self.store.write(move |db| {
            let mut others = stored::unsettled(db)?.into_iter().map(|(it, _)| it);
            if let Some(Experiment { id, env, .. }) = others.find(|it| it.env == experiment.env && it.ends > experiment.started) {
                let problem = format!("experiment {id} is running in {env}\n  fix: end it with `shapewatch chaos stop {id}`");
                return Err(DaemonError::conflict(problem).into());
            }
            stored::add(db, &experiment)
        });
        adding.await?;
        tracing::warn!("{by} started chaos experiment {id} ({name}) in {env}, until {ends}");
        self.experiment(&id).await
    }

    /// Stopping one that has ended changes nothing.
    pub(crate) async fn stop_experiment(
        &self,
        id: &str,
        by: &str,
    ) -> Result<ExperimentView, DaemonError> {
        let (wanted, by) = (id.to_owned(), decider(Some(by.into()))?);
        // Before the store is asked, since it may be away.
        self.chaos.halt(id);
        let stopping = self
            .store
            .write(move |db| match stored::find(db, &wanted)? {
                Some((running, _)) if running.ends > clock::now() => {
                    tracing::info!("{by} stopped chaos experiment {wanted}");
                    stored::update(
                        db,
                        &Experiment {
                            ends: clock::now(),
                            stopped_by: Some(by),
                            ..running
                        },
                    )
                }
                _ => Ok(()),
            });
        stopping.await?;
        self.experiment(id).await
    }

    pub(crate) async fn experiment(&self, id: &str) -> Result<ExperimentView, DaemonError> {
        let wanted = id.to_owned();
        let found = self
            .look_at(move |db| Ok(Vec::from_iter(stored::find(db, &wanted)?)))
            .await?
            .pop();
        found.ok_or_else(|| DaemonError::not_found(format!("there is no experiment {id:?}")))
    }

    /// Newest first.
    pub(crate) async fn experiments(&self) -> Result<Vec<ExperimentView>, DaemonError> {
        Ok(self.look_at(stored::all).await?)
    }

    /// Newest first.
    pub(crate) async fn chaos_reports(&self) -> Result<Vec<Published>, DaemonError> {
        Ok(self.store.read(stored::reports).await?)
    }

    async fn look_at(
        &self,
        select: impl FnOnce(&mut dyn Db) -> Result<Vec<(Experiment, Progress)>> + Send + 'static,
    ) -> Result<Vec<ExperimentView>> {
        inject::sync(self).await?;
        let has_sinks = self.config().alerts.iter().any(|route| route.drills);
        let views = move |db: &mut dyn Db| {
            select(db)?
                .into_iter()
                .map(|(it, progress)| view(db, it, &progress, has_sinks))
                .collect()
        };
        self.store.read(views).await
    }
}

fn view(
    db: &mut dyn Db,
    experiment: Experiment,
    progress: &Progress,
    has_sinks: bool,
) -> Result<ExperimentView> {
    let parts = stored::parts(db, &experiment.id)?;
    let tally = tally::sum(parts.iter().map(|it| &it.tally));
    let injected = parts.iter().filter_map(|it| it.first_injection).min();
    let alerts = progress
        .incidents
        .keys()
        .map(|id| outbox::of_incident(db, id));
    let alerts = alerts.collect::<Result<Vec<_>>>()?.concat();
    Ok(ExperimentView {
        running: experiment.ends > clock::now(),
        scorecard: Overall::of(&tally, &experiment.scenarios, &AgentEnd::Survived),
        drill: experiment
            .is_drill
            .then(|| progress.report(&experiment, injected, &alerts, has_sinks)),
        experiment,
    })
}
