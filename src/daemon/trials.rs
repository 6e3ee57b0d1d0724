//! The trials that run inside the daemon.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Daemon, DaemonError};
use crate::trial::{Comparison, Kept, Report, Suite, Trial, TrialHistory};

const MAX_RUNNING: usize = 8;

/// A second click comes within this time, even if the first one's trials ended at once.
const DOUBLE_CLICK: Duration = Duration::from_secs(2);

static ROOM: Semaphore = Semaphore::const_new(MAX_RUNNING);

pub(crate) struct Trials {
    /// Holds the runs in progress too.
    pub history: TrialHistory,
    suite: PathBuf,
    running: Mutex<HashMap<i64, CancellationToken>>,
    /// The trials that each form started, by its digest, and when.
    ordered: tokio::sync::Mutex<HashMap<blake3::Hash, (Vec<i64>, Instant)>>,
}

impl Trials {
    pub(super) fn new(folder: &Path, data: &Path) -> Self {
        Self {
            history: TrialHistory::in_folder(data),
            suite: folder.join(Suite::FOLDER),
            running: Mutex::default(),
            ordered: Default::default(),
        }
    }

    /// The built-in tasks and those in `trials/`, as they are now.
    pub(crate) fn suite(&self) -> Result<Suite> {
        Ok(Suite::load(&self.suite)?)
    }

    pub(crate) async fn get(&self, id: i64) -> Result<Kept<Report>, DaemonError> {
        let found = self.history.get(id).await?;
        found.ok_or_else(|| DaemonError::not_found(format!("there is no trial {id}")))
    }

    pub(crate) async fn compare(&self, a: i64, b: i64) -> Result<Comparison, DaemonError> {
        let (a, b) = (self.get(a).await?, self.get(b).await?);
        tokio::task::block_in_place(|| Comparison::of(&a.run, &b.run))
            .map_err(DaemonError::conflict)
    }

    /// Whether this daemon runs it, and so can stop it.
    pub(crate) fn runs(&self, id: i64) -> bool {
        self.running.lock().contains_key(&id)
    }

    /// The run keeps the cases that have ended.
    pub(crate) fn stop(&self, id: i64) -> Result<(), DaemonError> {
        let stop = self.running.lock().get(&id).map(CancellationToken::cancel);
        stop.ok_or_else(|| DaemonError::conflict(format!("this daemon is not running trial {id}")))
    }
}

impl Daemon {
    /// Starts the trials of a form, unless the same form's are running: each costs money.
    pub(crate) async fn start_trials_once(
        &self,
        form: blake3::Hash,
        trials: Vec<Trial>,
    ) -> Result<Vec<i64>, DaemonError> {
        let daemon = self.clone();
        // A task of its own, since a browser drops its first request at the second click.
        let starting = tokio::spawn(async move {
            let mut ordered = daemon.trials.ordered.lock().await;
            ordered.retain(|_, (ids, at)| {
                at.elapsed() < DOUBLE_CLICK || ids.iter().any(|&id| daemon.trials.runs(id))
            });
            if let Some((ids, _)) = ordered.get(&form) {
                return Ok(ids.clone());
            }
            let ids = daemon.start_trials(trials).await?;
            ordered.insert(form, (ids.clone(), Instant::now()));
            Ok(ids)
        });
        starting.await.map_err(anyhow::Error::from)?
    }

    /// Returns the id of each model's run, which goes on in the background.
    pub(crate) async fn start_trials(&self, trials: Vec<Trial>) -> Result<Vec<i64>, DaemonError> {
        let full = |_| {
            DaemonError::conflict(format!(
                "at most {MAX_RUNNING} trials run at once: wait, or stop one"
            ))
        };
        let mut room = ROOM.try_acquire_many(trials.len() as u32).map_err(full)?;
        let mut ids = Vec::new();
        for trial in trials {
            let id = self.trials.history.begin(&trial).await?;
            let (daemon, stop, place) = (self.clone(), self.shutdown.child_token(), room.split(1));
            self.trials.running.lock().insert(id, stop.clone());
            // Not supervised: no reply of a model's may take monitoring down.
            let running = tokio::spawn(async move {
                daemon.trials.history.run(id, &trial, &stop, |_| {}).await;
                daemon.trials.running.lock().remove(&id);
                drop(place);
            });
            self.spawn(async { drop(running.await) });
            ids.push(id);
        }
        Ok(ids)
    }
}
