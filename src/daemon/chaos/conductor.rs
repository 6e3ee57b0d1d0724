//! Once a second: follows the store's experiments, and on the leader starts the scheduled ones and
//! runs the drills.

use std::collections::HashMap;

use anyhow::Result;

use super::drills::{self, Drill};
use super::inject;
use crate::chaos::experiment::Order;
use crate::daemon::Daemon;
use crate::shape::time::Timestamp;
use crate::wire::clock;

pub(crate) fn start(daemon: &Daemon) {
    let conductor = Conductor {
        daemon: daemon.clone(),
        drills: HashMap::new(),
        last_round: clock::now(),
        has_work: true,
    };
    daemon.spawn(conductor.run());
}

struct Conductor {
    daemon: Daemon,
    drills: HashMap<String, Drill>,
    last_round: Timestamp,
    /// Whether the store may hold an experiment that is not settled.
    has_work: bool,
}

impl Conductor {
    async fn run(mut self) {
        let mut was_stuck = false;
        loop {
            let is_last = self.daemon.shutdown.is_cancelled();
            let round = self.round().await;
            if let (Err(error), false) = (&round, was_stuck) {
                tracing::warn!("cannot keep up with the chaos experiments: {error:#}");
            }
            was_stuck = round.is_err();
            if is_last {
                return;
            }
            self.daemon.next_second().await;
        }
    }

    async fn round(&mut self) -> Result<()> {
        let (daemon, now) = (&self.daemon, clock::now());
        let (config, since) = (
            daemon.config(),
            std::mem::replace(&mut self.last_round, now),
        );
        let settings = &config.file.chaos;
        if settings.environments.is_empty() && !self.has_work && daemon.chaos.is_idle() {
            return Ok(());
        }
        let unsettled = inject::sync(daemon).await?;
        self.has_work = !unsettled.is_empty();
        let leads = *daemon.leading().borrow();
        self.drills
            .retain(|id, _| leads && unsettled.iter().any(|(it, _)| it.id == *id));
        if !leads {
            return Ok(());
        }
        let is_due = |it: &&Order| {
            it.schedule
                .as_ref()
                .and_then(|it| it.after(since))
                .is_some_and(|it| it <= now)
        };
        for order in settings.experiments.iter().filter(is_due) {
            if let Err(refusal) = daemon.start_experiment(order.clone()).await {
                tracing::warn!(
                    "the chaos experiment {:?} did not start: {refusal}",
                    order.name.as_deref().unwrap_or_default()
                );
            }
        }
        for (experiment, mut progress) in unsettled {
            let has_ended = experiment.ends <= now;
            if !has_ended && !settings.is_open(&experiment.env) {
                daemon
                    .stop_experiment(&experiment.id, "the settings")
                    .await?;
            }
            let mut events = Vec::new();
            if experiment.is_drill {
                if !self.drills.contains_key(&experiment.id) {
                    self.drills.insert(
                        experiment.id.clone(),
                        Drill::new(daemon, &experiment).await?,
                    );
                }
                if let Some(drill) = self.drills.get_mut(&experiment.id) {
                    events = drill.advance(daemon, &experiment, &mut progress).await?;
                }
            }
            if has_ended {
                events.extend(progress.resolutions(now));
            }
            if has_ended || experiment.is_drill {
                drills::announce(daemon, experiment.id, progress, events, has_ended).await?;
            }
        }
        Ok(())
    }
}
