//! Stands between an MCP client and a server that it would have started itself.
//!
//! The pipes are served by plain threads, which costs less per message than an async runtime.
//! The server inherits standard error.

mod intercept;
mod uplink;
mod watch;

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fs, thread};

use futures_util::StreamExt;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::Interceptor;
use crate::wire::process::signals;

pub(crate) use uplink::Uplink;

const PASSED_ON: [Signal; 6] = [
    Signal::SIGTERM,
    Signal::SIGINT,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// How long an exited server's output may stay open and silent: a process that it left behind
/// can hold the pipe for ever.
const LINGER: Duration = Duration::from_millis(500);

/// What is attached to a relay.
pub(crate) enum Attached {
    Tap(Arc<Uplink>),
    Faults(Arc<dyn Interceptor>),
}

/// Runs `command` behind this process's standard input and output, until it exits.
pub(crate) async fn relay(mut command: Command, attached: Attached) -> io::Result<ExitStatus> {
    let mut signals = signals(&PASSED_ON)?;
    let (input, output) = (unbuffered(io::stdin())?, unbuffered(io::stdout())?);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (to_server, from_server) = (child.stdin.take().zip(child.stdout.take()))
        .ok_or_else(|| io::Error::other("the server has no pipes"))?;
    let pid = Pid::from_raw(child.id() as i32);
    let passing_on = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(signal) = signals.next().await {
            let _ = kill(pid, signal);
        }
    }));

    let steps = Arc::new(AtomicU64::new(0));
    let from_server = Paced(from_server, steps.clone());
    let (open, mut closed) = oneshot::channel::<()>();
    let runtime = tokio::runtime::Handle::current();
    thread::spawn(move || {
        let _open = open;
        let pipes = Pipes {
            input,
            to_server,
            from_server,
            output,
        };
        match attached {
            Attached::Tap(uplink) => watch::run(pipes, &uplink),
            Attached::Faults(interceptor) => intercept::run(pipes, interceptor, runtime, pid),
        }
    });

    let status = tokio::task::spawn_blocking(move || child.wait()).await??;
    drop(passing_on);
    let mut before = steps.load(Ordering::Relaxed);
    while tokio::time::timeout(LINGER, &mut closed).await.is_err() {
        let now = steps.load(Ordering::Relaxed);
        if now == std::mem::replace(&mut before, now) && now % 2 == 1 {
            break;
        }
    }
    Ok(status)
}

struct Pipes {
    input: fs::File,
    to_server: std::process::ChildStdin,
    from_server: Paced,
    output: fs::File,
}

/// The server's output, with a count that is odd while a read waits.
struct Paced(std::process::ChildStdout, Arc<AtomicU64>);

impl Read for Paced {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.fetch_add(1, Ordering::Relaxed);
        let outcome = self.0.read(buffer);
        self.1.fetch_add(1, Ordering::Relaxed);
        outcome
    }
}

fn unbuffered(stream: impl AsFd) -> io::Result<fs::File> {
    stream.as_fd().try_clone_to_owned().map(fs::File::from)
}

fn write_line(mut to: impl Write, line: &[u8]) -> io::Result<()> {
    to.write_all(&[line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat())
}
