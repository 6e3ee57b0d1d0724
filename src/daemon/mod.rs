//! The running monitor: its configuration, intake, replication and background work.
//!
//! It speaks no HTTP of its own. `api` and `dashboard` show what a [`Daemon`] knows.

pub(crate) mod config;

mod alerts;
mod budget;
mod capacity;
mod chaos;
mod decisions;
mod error;
mod forget;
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
mod readings;
mod reload;
mod replica;
mod startup;
mod statements;
mod trials;

use std::path::Path;

use anyhow::Result;

use crate::yaml::Loader;

pub(crate) use capacity::{Capacity, Memory};
pub(crate) use config::Config;
pub(crate) use decisions::decider;
pub(crate) use error::DaemonError;
pub(crate) use handle::Daemon;
pub(crate) use intake::Parcel;
pub(crate) use metrics::{MAX_LABELLED_TOOLS, options, register};
pub(crate) use problems::{Duty, Problems};
pub(crate) use startup::{Options, Startup, Storage, Waiting};

/// Reads every file, and fails at any mistake. It starts nothing.
pub(crate) fn check(folder: &Path, loader: Loader) -> Result<Config> {
    let config = Config::load(folder, loader)?;
    config.file.acceptor()?;
    Ok(config)
}
