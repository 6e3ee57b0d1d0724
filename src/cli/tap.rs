//! `shapewatch tap`: watches a stdio MCP server from between it and its client.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use reqwest::Method;
use tokio_util::sync::CancellationToken;

use super::Outcome;
use super::client::Remote;
use crate::chaos::Relay;
use crate::proxy::stdio::{self, Attached, Uplink};
use crate::wire::process::exit_like;

/// Clients kill a server that takes about two seconds to exit.
const FLUSH: Duration = Duration::from_millis(1500);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    remote: Remote,
    /// The environment of the calls [default: the daemon's]
    #[arg(long, env = "SHAPEWATCH_ENV")]
    env: Option<String>,
    /// The agent that makes the calls
    #[arg(long, value_name = "NAME", env = "SHAPEWATCH_AGENT")]
    agent: Option<String>,
    /// Put before each tool's name, to keep two servers with the same tools apart
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    prefix: String,
    /// Ask the daemon, or `chaos run`, whether each call is to get a fault
    #[arg(long, env = "SHAPEWATCH_CHAOS", value_parser = clap::builder::BoolishValueParser::new())]
    chaos: bool,
    /// The server's command
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> Outcome {
    super::start_logging();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let status = runtime.block_on(tap(args))?;
    exit_like(status)
}

async fn tap(args: Args) -> anyhow::Result<ExitStatus> {
    let uplink = Arc::new(Uplink::new(
        args.env.as_deref(),
        args.agent.as_deref(),
        &args.prefix,
        &Path::new(&args.command[0])
            .file_name()
            .unwrap_or_default()
            .to_string_lossy(),
    ));
    let attached = match args.chaos {
        true => Attached::Faults(Arc::new(Relay {
            ask: args
                .remote
                .request(Method::POST, &["v1", "chaos", "calls"])?,
            env: args.env,
            prefix: args.prefix,
            uplink: uplink.clone(),
        })),
        false => Attached::Tap(uplink.clone()),
    };
    let stop = CancellationToken::new();
    let sending = tokio::spawn(send(uplink, args.remote, stop.clone()));
    let mut server = Command::new(&args.command[0]);
    server.args(&args.command[1..]);
    let status = (stdio::relay(server, attached).await)
        .with_context(|| format!("cannot run {}", args.command[0].display()))?;
    stop.cancel();
    let _ = tokio::time::timeout(FLUSH, sending).await;
    Ok(status)
}

async fn send(uplink: Arc<Uplink>, remote: Remote, stop: CancellationToken) {
    match remote.request(Method::POST, &["v1", "calls"]) {
        Ok(post) => uplink.run(post, &stop).await,
        Err(error) => tracing::warn!("shapewatch tap watches nothing: {error:#}"),
    }
}
