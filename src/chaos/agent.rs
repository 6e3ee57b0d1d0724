//! Runs the command under test, and the check that judges its answer.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::score::AgentEnd;
use crate::wire::process::ProcessGroup;

/// Output past this is passed on and not kept.
const MOST_OUTPUT: usize = 16 << 20;
/// A process that the command left behind can hold its pipes open for ever.
const LINGER: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct Agent {
    pub command: Vec<OsString>,
    /// A shell command that reads the agent's output, and exits 0 if it is right.
    pub check: Option<String>,
    pub timeout: Option<Duration>,
}

/// Where a command's output goes, besides being kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Echo {
    Stdout,
    Stderr,
    Nowhere,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Finished {
    /// `None` if it ran out of time.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// What the check said, if it ran.
    pub is_right: Option<bool>,
}

impl Finished {
    pub(crate) fn ending(&self) -> AgentEnd {
        let Some(status) = self.status else {
            return AgentEnd::Crashed("ran out of time".into());
        };
        match (status.code(), self.is_right) {
            (Some(0), None) => AgentEnd::Survived,
            (Some(0), Some(true)) => AgentEnd::Verified,
            (Some(0), Some(false)) => AgentEnd::Wrong,
            (Some(code), _) => AgentEnd::Crashed(format!("exited with status {code}")),
            (None, _) => AgentEnd::Crashed(format!(
                "was ended by signal {}",
                status.signal().unwrap_or(0)
            )),
        }
    }
}

impl Agent {
    /// Dropping the future ends the command and all that it started.
    pub(crate) async fn run(
        &self,
        variables: &BTreeMap<String, String>,
        echo: Echo,
    ) -> Result<Finished> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(variables);
        let input = if echo == Echo::Nowhere {
            Some(&[][..])
        } else {
            None
        };
        let finished = execute(command, input, echo, self.timeout).await;
        let mut finished =
            finished.with_context(|| format!("cannot run {}", self.command[0].display()))?;
        if let (Some(check), AgentEnd::Survived) = (&self.check, finished.ending()) {
            let mut shell = Command::new("sh");
            shell.args(["-c", check]);
            let checked = execute(shell, Some(&finished.stdout), echo, self.timeout).await?;
            let code = checked
                .status
                .context("the --check command ran out of time")?
                .code();
            ensure!(
                !matches!(code, Some(126 | 127)),
                "the shell cannot run the --check command: {check}"
            );
            finished.is_right = Some(code == Some(0));
        }
        Ok(finished)
    }
}

/// Without `input`, the command reads this process's own.
async fn execute(
    mut command: Command,
    input: Option<&[u8]>,
    echo: Echo,
    limit: Option<Duration>,
) -> io::Result<Finished> {
    // Only the terminal's own process group may read from it.
    let is_apart = input.is_some() || !io::stdin().is_terminal();
    command.stdin(input.map_or_else(Stdio::inherit, |_| Stdio::piped()));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, _group) = match is_apart {
        true => ProcessGroup::spawn(&mut command).map(|(child, group)| (child, Some(group)))?,
        false => (command.kill_on_drop(true).spawn()?, None),
    };
    if let Some((mut pipe, input)) = child.stdin.take().zip(input.map(Vec::from)) {
        tokio::spawn(async move { pipe.write_all(&input).await });
    }
    let mut finished = Finished::default();
    let errors = if echo == Echo::Nowhere {
        echo
    } else {
        Echo::Stderr
    };
    let stdout = drain(child.stdout.take(), &mut finished.stdout, echo);
    let stderr = drain(child.stderr.take(), &mut finished.stderr, errors);
    let (drained, is_drained) = tokio::sync::oneshot::channel::<()>();
    let draining = async {
        tokio::join!(stdout, stderr);
        drop(drained);
        std::future::pending().await
    };
    let waiting = async {
        let status = timeout(limit.unwrap_or(Duration::MAX), child.wait())
            .await
            .ok();
        tokio::select! { _ = is_drained => {}, () = sleep(LINGER) => {} }
        status.transpose()
    };
    let status = tokio::select! { biased; never = draining => never, status = waiting => status }?;
    Ok(Finished { status, ..finished })
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>, echo: Echo) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        let chunk = &buffer[..length];
        let _ = match echo {
            Echo::Stdout => io::stdout()
                .write_all(chunk)
                .and_then(|()| io::stdout().flush()),
            Echo::Stderr => io::stderr().write_all(chunk),
            Echo::Nowhere => Ok(()),
        };
        if kept.len() < MOST_OUTPUT {
            kept.extend_from_slice(chunk);
        }
    }
}
