//! The daemon: wires the engine, the store, probes and alerts together behind one HTTP port.

pub mod calls;
pub mod chaos;
pub mod decisions;
pub mod mutes;
pub mod status;
pub mod tools;
pub mod trials;

mod access;
mod alerts;
mod api;
mod baselines;
mod daemon;
mod dashboard;
mod error;
mod intake;
mod listen;
mod metrics;
mod monitor;
mod probe_metrics;
mod probes;
mod problems;
mod proxies;
mod reload;
mod replica;
mod traces;
mod upload;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

pub use api::{Api, Operation};
pub use daemon::Daemon;
pub use error::{ApiError, Json, Query, Reply};
pub use upload::Upload;

use crate::config::{Config, Loader};
use crate::store::Store;

pub enum Storage {
    Folder(PathBuf),
    Postgres(String),
}

pub struct Options {
    pub listen: SocketAddr,
    pub storage: Storage,
    /// Holds `shapewatch.yaml`, `probes/`, `alerts/` and `baselines/`.
    pub folder: PathBuf,
    pub loader: Loader,
    /// Run besides those in `shapewatch.yaml`.
    pub proxies: Vec<crate::proxy::Config>,
}

/// Every route.
pub fn api() -> Api {
    Api::default()
        .with(calls::routes)
        .with(traces::routes)
        .with(tools::routes)
        .with(decisions::routes)
        .with(mutes::routes)
        .with(chaos::routes)
        .with(dashboard::routes)
        .with(baselines::routes)
        .with(trials::routes)
        .with(status::routes)
        .with(metrics::routes)
}

/// Reads every file as a start would, and starts nothing.
pub fn check(folder: &Path, loader: Loader) -> Result<Config> {
    let config = Config::load(folder, loader)?;
    config.file.tls.as_ref().map(listen::acceptor).transpose()?;
    Ok(config)
}

/// Starts a daemon, which runs until its `shutdown` is cancelled. It needs a multi-threaded runtime.
pub async fn start(options: Options) -> Result<Daemon> {
    let data = match &options.storage {
        Storage::Folder(folder) => folder.clone(),
        Storage::Postgres(_) => options.folder.join(".shapewatch"),
    };
    let trials = trials::Trials::new(&options.folder, &data);
    let files = reload::Files::new(options.folder, options.loader);
    let config: Config = files.load()?;
    access::check_exposure(&config, options.listen)?;
    let tls = config.file.tls.as_ref().map(listen::acceptor).transpose()?;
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
    daemon.spawn(listen::serve(daemon.clone(), listener, tls, api().router()));
    Ok(daemon)
}
