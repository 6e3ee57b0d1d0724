//! The trials that run inside the daemon.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Daemon, DaemonError};
use crate::trial::{Comparison, Kept, Report, Suite, Trial, TrialHistory};

const MAX_RUNNING: usize = 8;

static ROOM: Semaphore = Semaphore::const_new(MAX_RUNNING);

pub(crate) struct Trials {
    /// Holds the runs in progress too.
    pub history: TrialHistory,
    suite: PathBuf,
    running: Mutex<HashMap<i64, CancellationToken>>,
}

impl Trials {
    pub(super) fn new(folder: &Path, data: &Path) -> Self {
        Self {
            history: TrialHistory::in_folder(data),
            suite: folder.join(Suite::FOLDER),
            running: Mutex::default(),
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

    /// The run keeps the cases that have ended.
    pub(crate) fn stop(&self, id: i64) -> Result<(), DaemonError> {
        let stop = self.running.lock().get(&id).map(CancellationToken::cancel);
        stop.ok_or_else(|| DaemonError::conflict(format!("this daemon is not running trial {id}")))
    }
}

impl Daemon {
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
