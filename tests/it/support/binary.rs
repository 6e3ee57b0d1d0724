//! Runs the real binary in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::{NamedTempFile, TempDir};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::{PATIENCE, wait_for};

/// A working directory, and the environment of the commands that run in it.
pub struct Folder {
    dir: TempDir,
    env: Vec<(String, String)>,
    pub(super) database: OnceLock<String>,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A running command. It is killed when dropped, and a failing test prints its log.
pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
}

impl Folder {
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        Self {
            dir,
            env: vec![],
            database: OnceLock::new(),
        }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        // Another build can be put through the same tests.
        let binary = std::env::var("SHAPEWATCH_BINARY");
        let mut command = Command::new(
            binary
                .as_deref()
                .unwrap_or(env!("CARGO_BIN_EXE_shapewatch")),
        );
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("SHAPEWATCH_")) {
            command.env_remove(name);
        }
        command.envs(self.database().map(|url| ("SHAPEWATCH_DATABASE", url)));
        command.args(args).envs(self.env.clone());
        command.current_dir(self.path()).kill_on_drop(true);
        command
    }

    pub async fn run(&self, args: &[&str]) -> Output {
        self.run_with_input(args, "").await
    }

    pub async fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        let mut command = self.command(args);
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let input = input.as_ref().to_vec();
        tokio::spawn(async move { stdin.write_all(&input).await });
        let ended = timeout(PATIENCE, child.wait_with_output()).await;
        let output = ended.expect("the command ends").unwrap();
        Output {
            code: output.status.code().expect("no signal ends the command"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::start(self.command(args))
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let file = || Stdio::from(log.as_file().try_clone().unwrap());
        command.stdin(Stdio::null()).stdout(file()).stderr(file());
        let child = command.kill_on_drop(true).spawn().unwrap();
        Self { child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id().expect("the process runs")
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into()
    }

    /// Waits for `prefix` in the log, and returns the rest of its line.
    pub async fn logged(&mut self, prefix: &str) -> String {
        wait_for(prefix, async || {
            let ended = self.child.try_wait().unwrap();
            let log = self.log();
            let rest = log.split_once(prefix).and_then(|s| s.1.split_once('\n'));
            assert!(rest.is_some() || ended.is_none(), "ended before {prefix:?}");
            rest.map(|(line, _)| line.to_owned())
        })
        .await
    }

    /// Sends a signal and waits for the end. Returns the exit status, if there is one.
    pub async fn stop(&mut self, signal: Signal) -> Option<i32> {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
        self.ended().await
    }

    pub async fn ended(&mut self) -> Option<i32> {
        let ended = timeout(PATIENCE, self.child.wait()).await;
        ended.expect("the process ends").unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- log of the process ---\n{}", self.log());
        }
    }
}
