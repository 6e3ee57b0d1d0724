//! The experiments that this daemon is carrying out.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use crate::chaos::experiment::Experiment;
use crate::chaos::{Injector, Request};
use crate::drift::{Counter, Observation};
use crate::shape::time::Timestamp;
use crate::wire::clock;

/// The most tools that one drill follows.
const MOST_TOOLS: usize = 100;

#[derive(Default)]
pub(crate) struct Live {
    pub(super) running: RwLock<Vec<Arc<Running>>>,
    pub(super) syncing: tokio::sync::Mutex<()>,
}

pub(super) struct Running {
    pub(super) experiment: Experiment,
    /// Names this daemon's part of the results.
    pub(super) part: String,
    pub(super) injector: Arc<Injector>,
    pub(super) first_injection: OnceLock<Timestamp>,
    pub(super) drill: Option<Mutex<Witness>>,
}

/// Counts a drill's calls, injected or not, apart from the real tallies.
pub(super) struct Witness {
    pub(super) tools: HashSet<String>,
    pub(super) counter: Counter,
}

impl Live {
    pub(super) fn halt(&self, id: &str) {
        let running = self.running.read();
        running
            .iter()
            .filter(|it| it.experiment.id == id)
            .for_each(|it| it.injector.stop.cancel());
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running.read().is_empty()
    }
}

impl Running {
    pub(super) fn takes(&self, request: &Request) -> bool {
        let is_covered = request.is_call() && self.injector.plan.covers(&request.subject());
        if is_covered && let Some(witness) = &self.drill {
            let tools = &mut witness.lock().tools;
            if tools.len() < MOST_TOOLS && !tools.contains(&request.tool) {
                tools.insert(request.tool.clone());
            }
        }
        is_covered
    }

    pub(super) fn witness(&self, call: &Observation) {
        let Some(witness) = &self.drill else { return };
        let mut witness = witness.lock();
        if witness.tools.contains(call.tool) {
            if call.injected {
                self.first_injection.get_or_init(clock::now);
            }
            let call = Observation {
                env: Some(&self.experiment.env),
                injected: false,
                route: None,
                ..*call
            };
            // What the real counter refuses, a drill does without.
            let _ = witness.counter.count(&call, clock::now());
        }
    }
}
