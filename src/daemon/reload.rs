//! Loads changed files without a restart. After a broken edit the last good configuration stays.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::config::{FILE, FOLDERS, Salvage};
use super::problems::Duty;
use super::{Config, Daemon};
use crate::shape::time::SECOND;
use crate::yaml::{Loader, yaml_files};

/// Each file's name, size and time. Polling these also works on mounts that send no notifications.
type Listing = Vec<(PathBuf, u64, Option<SystemTime>)>;

pub(crate) struct Files {
    folder: PathBuf,
    loader: Loader,
    loaded: Listing,
}

impl Files {
    pub(crate) fn new(folder: PathBuf, loader: Loader) -> Self {
        let mut files = Self {
            folder,
            loader,
            loaded: Vec::new(),
        };
        files.loaded = files.list();
        files
    }

    pub(super) fn salvage(&self) -> Salvage {
        Config::salvage(&self.folder, self.loader.clone())
    }

    fn list(&self) -> Listing {
        let in_folder = |name| yaml_files(&self.folder.join(name)).unwrap_or_default();
        let paths = FOLDERS.into_iter().flat_map(in_folder);
        let entry = |path: PathBuf| {
            let file = path.metadata().ok()?;
            Some((path, file.len(), file.modified().ok()))
        };
        paths
            .chain([self.folder.join(FILE)])
            .filter_map(entry)
            .collect()
    }

    fn apply(&self, daemon: &Daemon) -> Result<()> {
        let config = Config::load(&self.folder, self.loader.clone())?;
        config.check_exposure(daemon.address)?;
        daemon.configure(config);
        tracing::info!("reloaded the changed files");
        Ok(())
    }
}

pub(crate) async fn follow(daemon: Daemon, mut files: Files) {
    while daemon.next_second().await {
        let listing = block_in_place(|| files.list());
        // What was missing at the start may be a secret's file, which is not listed.
        if listing == files.loaded && !daemon.config().is_partial {
            continue;
        }
        // An editor or a checkout may be halfway through.
        sleep(SECOND / 4).await;
        block_in_place(|| {
            if files.list() == listing {
                files.loaded = listing;
                daemon.problems.note(Duty::Reloading, &files.apply(&daemon));
            }
        });
    }
}
