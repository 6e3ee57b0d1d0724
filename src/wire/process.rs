//! Child processes that never outlive this one, and the signals that this one hears.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};

use futures_util::{Stream, StreamExt, stream};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

/// Leads a process group, and kills it when its own input ends. The kernel closes that pipe
/// however this process ends, so not even SIGKILL leaves a child behind.
const WATCHDOG: &str = "trap '' TERM; read _; kill -s KILL 0";

/// A child with all that it starts. Dropping this kills them.
pub(crate) struct ProcessGroup {
    /// The watchdog, and the child in case it starts a group of its own, as `timeout` does.
    leaders: [Pid; 2],
    /// Not reaped before the group is dropped, so its id can name no other group.
    _watchdog: Child,
}

impl ProcessGroup {
    /// The watchdog starts first, so that there is no moment at which the child is unwatched.
    pub(crate) fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().process_group(0);
        watchdog
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let no_shell = |error| io::Error::other(format!("cannot start /bin/sh: {error}"));
        let watchdog = watchdog.spawn().map_err(no_shell)?;
        let id = |it: &Child| it.id().map(u32::cast_signed).ok_or(io::ErrorKind::NotFound);
        let child = command
            .process_group(id(&watchdog)?)
            .kill_on_drop(true)
            .spawn()?;
        let group = Self {
            leaders: [id(&watchdog)?, id(&child)?].map(Pid::from_raw),
            _watchdog: watchdog,
        };
        Ok((child, group))
    }

    pub(crate) fn signal(&self, signal: Signal) {
        for leader in self.leaders {
            // An error only means that there is no such group.
            let _ = killpg(leader, signal);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

/// Each arrival of one of these. None of them ends the process again, even once this is dropped.
pub(crate) fn signals(
    kinds: &[Signal],
) -> io::Result<impl Stream<Item = Signal> + Unpin + Send + use<>> {
    let mut streams = Vec::new();
    for &kind in kinds {
        let mut heard = signal(SignalKind::from_raw(kind as i32))?;
        streams.push(stream::poll_fn(move |context| {
            heard.poll_recv(context).map(|it| it.map(|()| kind))
        }));
    }
    Ok(stream::select_all(streams))
}

/// Ends at the first SIGINT or SIGTERM after this call.
pub(crate) fn interruption() -> io::Result<impl Future<Output = ()>> {
    let mut heard = signals(&[Signal::SIGINT, Signal::SIGTERM])?;
    Ok(async move {
        heard.next().await;
    })
}

/// Ends this process as a child ended: with its exit code, or by its signal.
pub(crate) fn exit_like(status: ExitStatus) -> ! {
    let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
    if let Some(signal) = status.signal() {
        // Replacing the program is the one safe way to be rid of this process's signal handlers.
        let script = format!("kill -{signal} $$; exit {code}");
        let _ = std::process::Command::new("/bin/sh")
            .args(["-c", &script])
            .exec();
    }
    std::process::exit(code)
}
