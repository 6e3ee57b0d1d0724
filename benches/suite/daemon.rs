//! A real daemon to measure, and a client that costs little beside it. It reads Linux's /proc.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::measure::binary;
use crate::running::Running;

pub struct Daemon {
    pub process: Running,
    /// `127.0.0.1:PORT`
    pub address: String,
    /// Its first proxy's, if it has one.
    pub proxy_address: Option<String>,
}

impl Daemon {
    /// Runs `serve` in `folder`, and returns once it listens.
    pub fn start(folder: &Path) -> Result<Self> {
        Self::start_as(folder, &["serve"], "dashboard at http://")
    }

    /// The same for any command that takes `--listen`, and logs its address after `announcement`.
    pub fn start_as(folder: &Path, command: &[&str], announcement: &str) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let mut serve = Command::new(binary());
        serve
            .args(command)
            .args(["--listen", "127.0.0.1:0"])
            .env_clear();
        let mut process = Running::start(serve.current_dir(folder).stderr(File::create(&log)?))?;
        loop {
            let log = fs::read_to_string(&log)?;
            let after = |words: &str| {
                Some(
                    log.split_once(words)?
                        .1
                        .split_once([' ', '\n'])?
                        .0
                        .to_owned(),
                )
            };
            if let Some(address) = after(announcement) {
                return Ok(Self {
                    process,
                    address,
                    proxy_address: after("proxy at http://"),
                });
            }
            ensure!(process.0.try_wait()?.is_none(), "the daemon ended: {log}");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn cpu(&self) -> Result<Duration> {
        cpu_in(&self.process.0.id().to_string())
    }

    /// The calls that it has counted, so that a cheap run cannot be one that watched nothing.
    pub fn calls(&self) -> Result<u64> {
        let tools =
            block_on(async { Connection::to(&self.address).await?.get("/v1/tools").await })?;
        let tools: Vec<serde_json::Value> = serde_json::from_str(&tools)?;
        Ok(tools.iter().filter_map(|tool| tool["calls"].as_u64()).sum())
    }

    pub fn megabytes(&self, measure: &str) -> Result<f64> {
        megabytes_in(&self.process.0.id().to_string(), measure)
    }
}

/// `VmRSS` is what `/proc/ENTRY` holds now, and `VmHWM` the most that it has held.
pub fn megabytes_in(entry: &str, measure: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{entry}/status"))?;
    let mut words = status
        .split_whitespace()
        .skip_while(|word| !word.starts_with(measure));
    Ok(words.nth(1).context("no such measure")?.parse::<f64>()? * 1024e-6)
}

/// The user and system time so far of `/proc/ENTRY`, to 10 ms.
pub fn cpu_in(entry: &str) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{entry}/stat"))?;
    let fields = stat
        .rsplit_once(") ")
        .context("an odd stat file")?
        .1
        .split(' ');
    let ticks: Result<u64, _> = fields.skip(11).take(2).map(str::parse::<u64>).sum();
    Ok(Duration::from_millis(10 * ticks?))
}

/// Runs clients on this thread alone.
pub fn block_on<T>(clients: impl Future<Output = Result<T>>) -> Result<T> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(clients)
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub async fn to(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Posts calls, as a hook does if `is_keyed`.
    pub async fn post(&mut self, calls: &str, is_keyed: bool) -> Result<()> {
        let key = is_keyed.then(|| format!("idempotency-key: {}\r\n", fastrand::u128(..)));
        let reply = self
            .ask("POST /v1/calls", &key.unwrap_or_default(), calls)
            .await?;
        ensure!(!reply.contains("error"), "calls were rejected: {reply}");
        Ok(())
    }

    /// The time until the whole reply has come.
    pub async fn time(&mut self, path: &str) -> Result<Duration> {
        let started = Instant::now();
        self.get(path).await?;
        Ok(started.elapsed())
    }

    pub async fn get(&mut self, path: &str) -> Result<String> {
        self.ask(&format!("GET {path}"), "", "").await
    }

    pub async fn ask(&mut self, route: &str, headers: &str, body: &str) -> Result<String> {
        let length = body.len();
        let request = format!(
            "{route} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
        );
        self.0.write_all(request.as_bytes()).await?;
        let mut head = String::new();
        while self.0.read_line(&mut head).await? > 2 {}
        ensure!(head.starts_with("HTTP/1.1 200"), "{route} got: {head}");
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut reply = vec![0; length.context("a reply has no length")?.parse()?];
        self.0.read_exact(&mut reply).await?;
        Ok(String::from_utf8(reply)?)
    }
}
