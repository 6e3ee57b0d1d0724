//! Keeps runs. One in progress is saved as it goes, so that any process can follow it and a crash
//! loses little.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{Report, Standing, State, Summary, Trial};
use crate::shape::time::{MINUTE, SECOND};
use crate::store::runs;
use crate::wire::clock;

const KIND: &str = "trial";

#[derive(Clone, Debug)]
pub(crate) struct TrialHistory {
    file: PathBuf,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Kept{T}")]
pub(crate) struct Kept<T> {
    pub id: i64,
    #[serde(flatten)]
    pub run: T,
}

impl TrialHistory {
    /// The history in a data folder. Neither need exist yet.
    pub(crate) fn in_folder(data: &Path) -> Self {
        Self {
            file: data.join("history.db"),
        }
    }

    /// Enters a trial that is about to run, and returns its id.
    pub(crate) async fn begin(&self, trial: &Trial) -> Result<i64> {
        let report = Report::begin(trial, clock::now());
        self.with(move |runs| {
            let Summary { label, started, .. } = &report.summary;
            runs.save(
                KIND,
                label.as_deref(),
                *started,
                &serde_json::to_value(&report)?,
            )
        })
        .await
    }

    /// Does [`Trial::run`] for the entry `id`. A report that cannot be saved is still returned.
    pub(crate) async fn run(
        &self,
        id: i64,
        trial: &Trial,
        stop: &CancellationToken,
        progress: impl FnMut(&Summary),
    ) -> Kept<Report> {
        let report = Mutex::new(Report::begin(trial, clock::now()));
        let ended = CancellationToken::new();
        let running = async {
            trial.fill(&report, stop, progress).await;
            ended.cancel();
        };
        // A long report takes longer to write.
        let gap = SECOND + Duration::from_millis(trial.cases.len() as u64);
        let saving = async {
            loop {
                let is_last = ended
                    .run_until_cancelled(tokio::time::sleep(gap))
                    .await
                    .is_none();
                let so_far = report.lock().clone();
                let saved = self.update(id, so_far).await;
                if is_last {
                    return saved;
                }
            }
        };
        if let ((), Err(error)) = tokio::join!(running, saving) {
            tracing::error!("trial {id} is not saved: {error:#}");
        }
        Kept {
            id,
            run: report.into_inner(),
        }
    }

    async fn update(&self, id: i64, report: Report) -> Result<()> {
        self.with(move |runs| runs.update(id, &serde_json::to_value(&report)?))
            .await
    }

    /// The runs after the `skip` latest, newest first.
    pub(crate) async fn list(&self, limit: u32, skip: u32) -> Result<Vec<Kept<Summary>>> {
        if !self.file.exists() {
            return Ok(Vec::new());
        }
        let summary = |row| {
            read(row).map(|Kept { id, run }| Kept {
                id,
                run: run.summary,
            })
        };
        self.with(move |runs| {
            runs.page(KIND, limit, skip)?
                .into_iter()
                .map(summary)
                .collect()
        })
        .await
    }

    pub(crate) async fn get(&self, id: i64) -> Result<Option<Kept<Report>>> {
        if !self.file.exists() {
            return Ok(None);
        }
        self.with(move |runs| runs.get(KIND, id)?.map(read).transpose())
            .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(runs::RunArchive) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = self.file.clone();
        tokio::task::spawn_blocking(move || work(runs::RunArchive::open(&file)?)).await?
    }
}

fn read(row: runs::SavedRun) -> Result<Kept<Report>> {
    let mut run: Report = serde_json::from_value(row.report)?;
    let Summary {
        state,
        updated,
        outcome,
        ..
    } = run.summary;
    if state == State::Running && clock::now().since(updated) > MINUTE {
        run.end(Some("its process ended".into()));
    } else if outcome == Standing::Running {
        // Also what 0.1.0 saved, which has no outcome.
        run.conclude();
    }
    Ok(Kept { id: row.id, run })
}
