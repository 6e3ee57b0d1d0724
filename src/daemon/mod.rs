//! The running monitor: its configuration, intake, replication and background work.
//!
//! It speaks no HTTP of its own. `api` and `dashboard` show what a [`Daemon`] knows.

pub(crate) mod config;

mod alerts;
mod capacity;
mod chaos;
mod decisions;
mod error;
mod handle;
mod intake;
mod lookup;
mod metrics;
mod monitor;
mod mutes;
mod probe_metrics;
mod probes;
mod problems;
mod proxies;
mod reload;
mod replica;
mod trials;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::store::Store;
use crate::yaml::Loader;

pub(crate) use capacity::{Capacity, Memory};
pub(crate) use config::Config;
pub(crate) use decisions::decider;
pub(crate) use error::DaemonError;
pub(crate) use handle::Daemon;
pub(crate) use intake::Parcel;
pub(crate) use metrics::{MAX_LABELLED_TOOLS, options, register};
pub(crate) use problems::Duty;

pub(crate) enum Storage {
    Folder(PathBuf),
    Postgres(String),
}

pub(crate) struct Options {
    pub listen: SocketAddr,
    pub storage: Storage,
    /// Holds `shapewatch.yaml`, `probes/`, `alerts/` and `baselines/`.
    pub folder: PathBuf,
    pub loader: Loader,
    /// Run besides those in `shapewatch.yaml`.
    pub proxies: Vec<crate::proxy::Config>,
}

/// The daemon's own port: bound, but not yet served.
pub(crate) struct Port {
    pub listener: TcpListener,
    pub tls: Option<TlsAcceptor>,
}

/// Reads every file as a start would, and starts nothing.
pub(crate) fn check(folder: &Path, loader: Loader) -> Result<Config> {
    let config = Config::load(folder, loader)?;
    config
        .file
        .tls
        .as_ref()
        .map(config::Tls::acceptor)
        .transpose()?;
    Ok(config)
}

/// Starts a daemon, which runs until its `shutdown` is cancelled. It needs a multi-threaded runtime.
pub(crate) async fn start(options: Options) -> Result<(Daemon, Port)> {
    let data = match &options.storage {
        Storage::Folder(folder) => folder.clone(),
        Storage::Postgres(_) => options.folder.join(".shapewatch"),
    };
    let trials = trials::Trials::new(&options.folder, &data);
    let files = reload::Files::new(options.folder, options.loader);
    let config: Config = files.load()?;
    config.check_exposure(options.listen)?;
    let tls = config
        .file
        .tls
        .as_ref()
        .map(config::Tls::acceptor)
        .transpose()?;
    let listener = TcpListener::bind(options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    let address = listener.local_addr()?;

    let daemon = tokio::task::block_in_place(|| {
        let store = match &options.storage {
            Storage::Folder(folder) => Store::sqlite(folder)?,
            Storage::Postgres(url) => Store::postgres(url)?,
        };
        Daemon::start(store, config, address, trials)
    })?;
    alerts::start(&daemon)?;
    probes::start(&daemon)?;
    proxies::start(&daemon, options.proxies)?;
    chaos::start(&daemon);
    daemon.spawn(reload::follow(daemon.clone(), files));
    Ok((daemon, Port { listener, tls }))
}
