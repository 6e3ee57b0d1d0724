//! What is wrong with the daemon itself. Each problem is logged once, and so is its end.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use parking_lot::RwLock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Duty {
    Starting,
    Storing,
    Judging,
    Reloading,
    Proxying,
}

impl Duty {
    fn words(self) -> &'static str {
        match self {
            Self::Starting => "start monitoring",
            Self::Storing => "store calls",
            Self::Judging => "keep incidents up to date",
            Self::Proxying => "start a proxy",
            Self::Reloading => "use the changed files",
        }
    }
}

#[derive(Default)]
pub(crate) struct Problems {
    failing: RwLock<BTreeMap<Duty, String>>,
    advice: RwLock<BTreeSet<String>>,
}

impl Problems {
    /// Records how the latest attempt at a duty went.
    pub(crate) fn note<T>(&self, duty: Duty, result: &Result<T, impl Display>) {
        let problem = result.as_ref().err();
        let problem = problem.map(|error| format!("cannot {}: {error:#}", duty.words()));
        if problem == self.of(duty) {
            return;
        }
        if let Some(problem) = problem {
            tracing::error!("{problem}");
            self.failing.write().insert(duty, problem);
        } else {
            tracing::info!("able to {} again", duty.words());
            self.failing.write().remove(&duty);
        }
    }

    /// Records something that may be wrong with how the daemon is used.
    pub(crate) fn advise(&self, advice: String) {
        if self.advice.write().insert(advice.clone()) {
            tracing::warn!("{advice}");
        }
    }

    pub(crate) fn advice(&self) -> Vec<String> {
        self.advice.read().iter().cloned().collect()
    }

    pub(crate) fn of(&self, duty: Duty) -> Option<String> {
        self.failing.read().get(&duty).cloned()
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.failing.read().values().cloned().collect()
    }

    /// A broken edit leaves the daemon healthy, since it goes on with the last good files.
    pub(crate) fn is_healthy(&self) -> bool {
        self.failing
            .read()
            .keys()
            .all(|&duty| matches!(duty, Duty::Reloading | Duty::Proxying))
    }
}
