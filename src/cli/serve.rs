//! `shapewatch serve`: runs the daemon until it is told to stop.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Exit, Outcome, block_on, output};
use crate::daemon::{Daemon, Options, Startup, Storage};
use crate::shape::time::SECOND;
use crate::wire::process::{interruption, signals};
use crate::yaml::Loader;
use crate::{api, dashboard};

pub(crate) const USUAL_ADDRESS: &str = "127.0.0.1:7433";
pub(crate) const USUAL_DATA: &str = ".shapewatch";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen. Anywhere but loopback needs a token
    #[arg(long, value_name = "ADDR", value_parser = socket_address, default_value = USUAL_ADDRESS)]
    listen: SocketAddr,
    /// The folder of the trials' history, and of the SQLite store unless there is a --database
    #[arg(long, value_name = "DIR", default_value = USUAL_DATA)]
    data: PathBuf,
    /// A PostgreSQL database to share with other daemons, instead of SQLite
    #[arg(
        long,
        value_name = "URL",
        env = "SHAPEWATCH_DATABASE",
        hide_env_values = true
    )]
    database: Option<String>,
    /// Forward what arrives at ADDR to the URL UPSTREAM, and watch the responses. May be repeated
    #[arg(long, value_name = "ADDR=UPSTREAM")]
    proxy: Vec<String>,
}

pub(crate) fn socket_address(text: &str) -> Result<SocketAddr, String> {
    crate::wire::net::socket_address(text)
        .ok_or_else(|| "write a host and a port, as in 127.0.0.1:7433".into())
}

pub(crate) fn run(args: Args) -> Outcome {
    let storage = match args.database.filter(|url| !url.is_empty()) {
        Some(url) => Storage::Postgres(url),
        None => Storage::Folder(args.data.clone()),
    };
    // Read here, since clap would quote a wrong one, and its URL may hold a secret.
    let proxies = args.proxy.iter().map(|flag| flag.parse());
    let options = Options {
        listen: args.listen,
        storage,
        data: args.data,
        folder: PathBuf::new(),
        loader: Loader::new(),
        proxies: proxies.collect::<Result<_>>().context("in --proxy")?,
    };
    block_on(async {
        if let Some(daemon) = start(options).await? {
            tracing::info!("storing in {}", daemon.store);
            tracing::info!("API and dashboard at {}", daemon.local_url());
            daemon.finish().await?;
        }
        tracing::info!("stopped");
        Ok(Exit::Fine)
    })
}

pub(crate) fn openapi() -> Outcome {
    output::json(&api::document())?;
    Ok(Exit::Fine)
}

/// Starts a daemon that SIGINT or SIGTERM stops, however long that takes. There is none if the
/// signal comes first.
pub(crate) async fn start(options: Options) -> Result<Option<Daemon>> {
    // Many systems allow only 1,024 connections unless asked.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most.min(65_536), most);
    // With a handler, passing a file size limit is a failed write and not the end of the process.
    drop(signals(&[Signal::SIGXFSZ])?);
    let shutdown = CancellationToken::new();
    let on_signal = shutdown.clone();
    tokio::spawn(interruption()?.map(move |()| on_signal.cancel()));

    let mut startup = Startup::new(options, shutdown.clone()).await?;
    let Some(daemon) = shutdown
        .run_until_cancelled(keep_trying(&mut startup))
        .await
    else {
        startup.give_up().await;
        return Ok(None);
    };
    let daemon = daemon?;
    api::serve(&daemon, &startup, dashboard::pages())?;
    startup.hand_over(&daemon);
    Ok(Some(daemon))
}

async fn keep_trying(startup: &mut Startup) -> Result<Daemon> {
    if let Some(daemon) = startup.attempt().await? {
        return Ok(daemon);
    }
    let _answering = api::stand_by(startup)?;
    let address = startup.address;
    tracing::warn!("forwarding only, and trying again every few seconds; status at {address}");
    let mut pause = SECOND;
    loop {
        sleep(pause).await;
        if let Some(daemon) = startup.attempt().await? {
            return Ok(daemon);
        }
        pause = (pause + SECOND).min(5 * SECOND);
    }
}
