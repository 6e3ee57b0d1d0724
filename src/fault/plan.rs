//! Picks the fault, if any, for each call of a run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::{Fault, Scenario, Subject};

/// Scenarios in order, with how far each has come in its schedule.
pub struct Plan {
    seed: u64,
    scenarios: Vec<Scenario>,
    entries: Vec<Entry>,
}

struct Entry {
    fits: Box<dyn Fn(&Subject) -> bool + Send + Sync>,
    fault: Arc<Fault>,
    /// Each scenario has dice of its own, so adding one leaves the others' throws as they were.
    seed: u64,
    matched: AtomicU64,
}

/// A scenario that fires on one call.
#[derive(Clone, Debug)]
pub struct Hit {
    /// Its place in the plan.
    pub scenario: usize,
    pub fault: Arc<Fault>,
    pub wait: Duration,
}

impl Plan {
    pub fn new(scenarios: Vec<Scenario>, seed: u64) -> Self {
        let entry = |scenario: &Scenario| Entry {
            fits: Box::new(scenario.matcher()),
            fault: scenario.fault.clone().into(),
            seed: scenario.name.bytes().map(u64::from).fold(seed, mix),
            matched: AtomicU64::new(0),
        };
        let entries = scenarios.iter().map(entry).collect();
        Self {
            seed,
            scenarios,
            entries,
        }
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    pub fn scenarios(&self) -> &[Scenario] {
        &self.scenarios
    }

    /// How many calls the scenario at this place has matched, fired or not.
    pub(crate) fn matched(&self, scenario: usize) -> u64 {
        self.entries[scenario].matched.load(Relaxed)
    }

    pub(crate) fn covers(&self, call: &Subject) -> bool {
        self.entries.iter().any(|entry| (entry.fits)(call))
    }

    /// The scenario at this place as a hit, with no wait.
    pub(crate) fn hit(&self, scenario: usize) -> Option<Hit> {
        let fault = self.entries.get(scenario)?.fault.clone();
        Some(Hit {
            scenario,
            fault,
            wait: Duration::ZERO,
        })
    }

    /// The first scenario that matches and fires. Later ones do not count the call.
    pub fn pick(&self, call: &Subject) -> Option<Hit> {
        let entries = self.entries.iter().enumerate();
        let mut fitting = entries.filter(|(_, entry)| (entry.fits)(call));
        fitting.find_map(|(scenario, entry)| {
            let earlier = entry.matched.fetch_add(1, Relaxed);
            let mut dice = fastrand::Rng::with_seed(mix(entry.seed, earlier));
            let fires = self.scenarios[scenario].schedule.fires(earlier, &mut dice);
            fires.then(|| Hit {
                scenario,
                fault: entry.fault.clone(),
                wait: Duration::from_millis(dice.u64(entry.fault.wait.clone())),
            })
        })
    }

    /// Starts every schedule over.
    pub(crate) fn reset(&self) {
        for entry in &self.entries {
            entry.matched.store(0, Relaxed);
        }
    }
}

fn mix(seed: u64, more: u64) -> u64 {
    fastrand::Rng::with_seed(seed).u64(..) ^ fastrand::Rng::with_seed(!more).u64(..)
}
