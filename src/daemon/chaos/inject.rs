//! Where the daemon's proxies and hooks meet its experiments, which follow the store.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::live::{Running, Witness};
use crate::chaos::drill::Progress;
use crate::chaos::experiment::{Experiment, Part};
use crate::chaos::hook::{self, Answer, Question};
use crate::chaos::{Injector, Limits, Request, stored};
use crate::daemon::Daemon;
use crate::drift::{Counter, Observation, ToolKey};
use crate::fault::Plan;
use crate::ingest::mcp::Readings;
use crate::proxy::{Exchange, Interceptor, Reset, Response};
use crate::wire::clock;

/// The one gate to every injection: the call's own environment must be open at this moment.
fn running_in(daemon: &Daemon, env: Option<&str>) -> Option<Arc<Running>> {
    let running = daemon.chaos.running.read();
    running.first()?;
    let file = &daemon.config().file;
    let env = Some(env.unwrap_or(&file.env)).filter(|it| file.chaos.is_open(it))?;
    let is_on =
        |it: &&Arc<Running>| clock::now() < it.experiment.ends && !it.injector.stop.is_cancelled();
    running
        .iter()
        .filter(is_on)
        .find(|it| it.experiment.env == env)
        .cloned()
}

impl Daemon {
    /// Tells a hook what becomes of its call.
    pub(crate) async fn answer_hook(&self, question: &Question) -> Answer {
        let running = running_in(self, question.env.as_deref());
        let running = running.filter(|it| {
            question
                .read_ticket()
                .is_none_or(|(id, _)| id == it.experiment.id)
        });
        let Some(running) = running.filter(|it| it.takes(&question.to_request())) else {
            return Answer::default();
        };
        let answer = hook::answer(&running.injector, &running.experiment.id, None, question).await;
        let reading = self.known(&ToolKey::new(&question.tool, &running.experiment.env));
        question.observe(&answer, reading, |call| running.witness(call));
        answer
    }

    /// Shows a proxy's call to the drill that may be running in its environment.
    pub(crate) fn witness(&self, call: &Observation) {
        if let Some(running) = running_in(self, call.env) {
            running.witness(call);
        }
    }
}

/// Attaches experiments to one of the daemon's proxies.
pub(crate) struct Faults {
    pub daemon: Daemon,
    /// The proxy's environment, if it is not the daemon's.
    pub env: Option<String>,
}

impl Interceptor for Faults {
    fn active(&self) -> bool {
        running_in(&self.daemon, self.env.as_deref()).is_some()
    }

    fn intercept(&self, mut exchange: Exchange) -> BoxFuture<'_, Result<Response, Reset>> {
        Box::pin(async move {
            let request = Request::of(&exchange, "");
            // A real probe that met a fault would open a real incident.
            let running =
                running_in(&self.daemon, self.env.as_deref()).filter(|_| !exchange.call.probe);
            let Some(running) = running.filter(|it| it.takes(&request)) else {
                return Ok(exchange.forward().await);
            };
            let attempt = running.injector.begin(request);
            attempt.prepare(&mut exchange.head.headers);
            attempt.carry_out(exchange.forward()).await
        })
    }
}

/// Starts and stops injecting as the store says, and stores what this daemon has seen. Returns the
/// experiments that are not settled.
pub(super) async fn sync(daemon: &Daemon) -> Result<Vec<(Experiment, Progress)>> {
    let _turn = daemon.chaos.syncing.lock().await;
    let unsettled = daemon.store.read(stored::unsettled).await?;
    let now = clock::now();
    let wanted = || {
        unsettled
            .iter()
            .map(|(it, _)| it)
            .filter(|it| it.ends > now)
    };
    let mut running = daemon.chaos.running.read().clone();
    for old in running
        .iter()
        .filter(|old| wanted().all(|it| it.id != old.experiment.id))
    {
        old.injector.stop.cancel();
    }
    for one in &running {
        save(daemon, one.clone()).await?;
    }
    running.retain(|old| wanted().any(|it| it.id == old.experiment.id));
    for experiment in wanted() {
        if running.iter().all(|it| it.experiment.id != experiment.id) {
            running.push(Arc::new(begin(daemon, experiment.clone()).await?));
        }
    }
    *daemon.chaos.running.write() = running;
    Ok(unsettled)
}

async fn begin(daemon: &Daemon, experiment: Experiment) -> Result<Running> {
    let counter = Counter::new(super::drills::settings(daemon).await?);
    Ok(Running {
        part: format!("{:x}", fastrand::u64(..)),
        injector: Injector::new(
            Plan::new(experiment.scenarios.clone(), experiment.seed),
            Limits::NONE,
        ),
        first_injection: OnceLock::new(),
        drill: experiment.is_drill.then(|| {
            Mutex::new(Witness {
                tools: HashSet::new(),
                counter,
            })
        }),
        experiment,
    })
}

async fn save(daemon: &Daemon, running: Arc<Running>) -> Result<()> {
    let saving = daemon.store.write(move |db| {
        let id = &running.experiment.id;
        let calls = running.drill.as_ref().map(|it| it.lock().counter.take());
        calls
            .iter()
            .filter(|it| !it.is_empty())
            .try_for_each(|it| stored::add_calls(db, id, it))?;
        let part = Part {
            tally: running.injector.tally(),
            first_injection: running.first_injection.get().copied(),
        };
        stored::save_part(db, id, &running.part, &part)
    });
    saving.await
}
