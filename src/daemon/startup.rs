//! Starts the proxies first, and the monitor once it can, so that the agent's traffic never waits
//! for a store or for a file to be mended.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tokio::sync::watch;
use tokio::task::{block_in_place, spawn_blocking};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::config::{DaemonFile, Salvage};
use super::proxies::Proxies;
use super::reload::{self, Files};
use super::trials::Trials;
use super::{Config, Daemon, Duty, Problems, alerts, chaos, probes, statements};
use crate::store::{InUse, Store};
use crate::yaml::Loader;

#[derive(Clone)]
pub(crate) enum Storage {
    Folder(PathBuf),
    Postgres(String),
}

pub(crate) struct Options {
    pub listen: SocketAddr,
    pub storage: Storage,
    /// Holds the history of trials, whatever the storage.
    pub data: PathBuf,
    /// Holds `shapewatch.yaml`, `probes/`, `alerts/` and `baselines/`.
    pub folder: PathBuf,
    pub loader: Loader,
    /// Run besides those in `shapewatch.yaml`.
    pub proxies: Vec<crate::proxy::Config>,
}

/// What the daemon's port can go by while there is no daemon yet.
#[derive(Default)]
pub(crate) struct Waiting {
    pub file: DaemonFile,
    pub tls: Option<TlsAcceptor>,
}

/// A daemon on its way up. It needs a multi-threaded runtime.
pub(crate) struct Startup {
    pub address: SocketAddr,
    pub problems: Arc<Problems>,
    /// As of the latest attempt.
    pub waiting: watch::Sender<Waiting>,
    listener: TcpListener,
    options: Options,
    shutdown: CancellationToken,
    proxies: Proxies,
    is_first_attempt: bool,
}

impl Startup {
    /// All that it starts runs until `shutdown` is cancelled.
    pub(crate) async fn new(options: Options, shutdown: CancellationToken) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind(options.listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
        let problems = Arc::new(Problems::default());
        Ok(Self {
            address: listener.local_addr()?,
            listener: listener.into_std()?,
            proxies: Proxies::new(options.proxies.clone(), problems.clone(), shutdown.clone()),
            waiting: watch::Sender::default(),
            is_first_attempt: true,
            problems,
            options,
            shutdown,
        })
    }

    /// The daemon's own port. It stays open while one server hands over to the next.
    pub(crate) fn listener(&self) -> Result<tokio::net::TcpListener> {
        Ok(self.listener.try_clone()?.try_into()?)
    }

    /// Reads the files, brings the proxies in line with them, and starts the daemon if it can.
    /// If not, `problems` says why. An error is a mistake in how the command was run.
    pub(crate) async fn attempt(&mut self) -> Result<Option<Daemon>> {
        let is_first = std::mem::take(&mut self.is_first_attempt);
        let files = Files::new(self.options.folder.clone(), self.options.loader.clone());
        let Salvage {
            config,
            proxies,
            mistakes,
            can_monitor,
        } = block_in_place(|| files.salvage());
        if is_first && can_monitor {
            config.check_exposure(self.options.listen)?;
        }
        let forwarding = self.proxies.follow(proxies);
        if is_first && self.proxies.is_empty() {
            forwarding?;
        } else {
            self.problems.note(Duty::Proxying, &forwarding);
        }
        self.problems.note(Duty::Reloading, &mistakes);

        let (file, tls) = (config.file.clone(), config.file.acceptor());
        let usable_tls = tls.as_ref().ok().cloned().flatten();
        self.waiting.send_replace(Waiting {
            file,
            tls: usable_tls,
        });
        let opened = match tls.and_then(|_| config.check_exposure(self.address)) {
            _ if !can_monitor => Err(anyhow!("shapewatch.yaml or baselines/ has a mistake")),
            Ok(()) => self.open(config).await,
            Err(error) => Err(error),
        };
        match opened {
            Err(error) if is_first && error.is::<InUse>() => Err(error),
            opened => {
                self.problems.note(Duty::Starting, &opened);
                opened.ok().map(|daemon| staff(daemon, files)).transpose()
            }
        }
    }

    async fn open(&self, config: Config) -> Result<Daemon> {
        let Options {
            storage,
            folder,
            data,
            ..
        } = &self.options;
        let trials = Trials::new(folder, data);
        let (storage, address) = (storage.clone(), self.address);
        let (problems, shutdown) = (self.problems.clone(), self.shutdown.clone());
        let opening = spawn_blocking(move || {
            let store = match &storage {
                Storage::Folder(folder) => Store::sqlite(folder)?,
                Storage::Postgres(url) => Store::postgres(url)?,
            };
            Daemon::start(store, config, address, trials, problems, shutdown)
        });
        opening.await?
    }

    /// From now on the daemon watches the proxies, and stops them with itself.
    pub(crate) fn hand_over(self, daemon: &Daemon) {
        self.proxies.attach(daemon);
    }

    /// After `shutdown`, with no daemon: lets the calls in flight end.
    pub(crate) async fn give_up(self) {
        self.proxies.finish().await;
    }
}

/// Starts its background work.
fn staff(daemon: Daemon, files: Files) -> Result<Daemon> {
    alerts::start(&daemon)?;
    probes::start(&daemon)?;
    statements::start(&daemon);
    chaos::start(&daemon);
    daemon.spawn(reload::follow(daemon.clone(), files));
    Ok(daemon)
}
