//! What is wrong with the daemon itself. Each problem is logged once, and so is its end.

use std::collections::BTreeMap;
use std::fmt::Display;

use parking_lot::RwLock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Duty {
    Storing,
    Judging,
    Reloading,
    Proxying,
}

impl Duty {
    fn words(self) -> &'static str {
        match self {
            Self::Storing => "store calls",
            Self::Judging => "keep incidents up to date",
            Self::Proxying => "start a changed proxy",
            Self::Reloading => "use the changed files",
        }
    }
}

#[derive(Default)]
pub(crate) struct Problems(RwLock<BTreeMap<Duty, String>>);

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
            self.0.write().insert(duty, problem);
        } else {
            tracing::info!("able to {} again", duty.words());
            self.0.write().remove(&duty);
        }
    }

    pub(crate) fn of(&self, duty: Duty) -> Option<String> {
        self.0.read().get(&duty).cloned()
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.0.read().values().cloned().collect()
    }

    /// A broken edit leaves the daemon healthy, since it goes on with the last good files.
    pub(crate) fn is_healthy(&self) -> bool {
        self.0
            .read()
            .keys()
            .all(|&duty| matches!(duty, Duty::Reloading | Duty::Proxying))
    }
}
