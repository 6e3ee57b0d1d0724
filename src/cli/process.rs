//! What every command needs of its process: an exit status, a runtime and a log.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

/// How a command that did its work ends. One that could not returns an error, and exits 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Fine = 0,
    Finding = 1,
}

pub(crate) type Outcome = anyhow::Result<Exit>;

impl Exit {
    pub(crate) fn finding_if(found: bool) -> Self {
        if found { Self::Finding } else { Self::Fine }
    }
}

/// Runs a command that uses the network, with its log on standard error.
/// Offline commands never call this, and so start no threads.
pub(crate) fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    start_logging();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A thread that is blocked on standard input must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Logs to standard error, as much as `SHAPEWATCH_LOG` asks for.
pub(crate) fn start_logging() {
    start_logging_at("warn,shapewatch=info");
}

/// The first call decides what is logged where `SHAPEWATCH_LOG` is not set.
pub(crate) fn start_logging_at(usual: &str) {
    let filter =
        EnvFilter::try_from_env("SHAPEWATCH_LOG").unwrap_or_else(|_| EnvFilter::new(usual));
    let _ = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .try_init();
}
