//! A server that runs as a child process, and never outlives its client.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::StreamExt;
use nix::sys::signal::Signal;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::client::{Error, Incoming};
use super::lines;
use crate::wire::process::ProcessGroup;
use crate::yaml::Secret;

/// How long a server has to end by itself, and then again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Process {
    child: Child,
    input: Option<ChildStdin>,
    output: FramedRead<ChildStdout, AnyDelimiterCodec>,
    group: ProcessGroup,
}

impl Process {
    pub(crate) fn start(words: &[String], env: &BTreeMap<String, Secret>) -> Result<Self> {
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let mut command = Command::new(program);
        command.args(arguments);
        // Our own tokens are no business of the server's.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"SHAPEWATCH_") {
                command.env_remove(name);
            }
        }
        command.envs(env.iter().map(|(name, value)| (name, value.current())));
        // Its log may hold secrets and response values.
        command.stderr(Stdio::null());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let started = ProcessGroup::spawn(&mut command);
        let (mut child, group) = started.context("cannot start the server's command")?;
        Ok(Self {
            input: child.stdin.take(),
            output: lines(child.stdout.take().context("the server has no output")?),
            child,
            group,
        })
    }

    pub(crate) async fn notify(&mut self, message: &Value) -> Result<(), Error> {
        let input = self.input.as_mut().context("the server is closed")?;
        match input.write_all(format!("{message}\n").as_bytes()).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.ended().await),
        }
    }

    pub(crate) async fn request(&mut self, request: &Value) -> Result<Value, Error> {
        self.notify(request).await?;
        while let Some(line) = self.output.next().await {
            let line = line.context("cannot read the server's output")?;
            match Incoming::read(&line, &request["id"]) {
                Incoming::Reply(reply) => return reply,
                Incoming::Asked(answer) => self.notify(&answer).await?,
                Incoming::Other => {}
            }
        }
        Err(self.ended().await)
    }

    async fn ended(&mut self) -> Error {
        let how = match timeout(GRACE, self.child.wait()).await {
            Ok(Ok(status)) => format!("ended ({status})"),
            _ => "closed its output".into(),
        };
        anyhow!("the server {how} before it answered; run its command to see its log").into()
    }

    pub(crate) async fn close(mut self) {
        self.input = None;
        if timeout(GRACE, self.child.wait()).await.is_err() {
            self.group.signal(Signal::SIGTERM);
            let _ = timeout(GRACE, self.child.wait()).await;
        }
    }
}
