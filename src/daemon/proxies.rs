//! Runs the daemon's proxies, counts what passes through them, and follows edits to their list.
//!
//! They start before the monitor and have threads of their own, so none of its work delays them.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::Daemon;
use super::chaos::Faults;
use super::problems::{Duty, Problems};
use crate::drift::Observation;
use crate::ingest::mcp::{self, CallResult};
use crate::ingest::statement::Statement;
use crate::proxy::{Config, Loss, Proxy, Tap};
use crate::shape::time::SECOND;

static THREADS: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("a second runtime starts where a first one has"));

/// Those given as flags, and those in `shapewatch.yaml`.
pub(super) struct Proxies {
    flags: Vec<Config>,
    in_file: Vec<Config>,
    running: Vec<Running>,
    daemon: Option<Daemon>,
    /// The calls that passed before there was a daemon.
    missed: Arc<AtomicU64>,
    problems: Arc<Problems>,
    shutdown: CancellationToken,
    tasks: TaskTracker,
}

struct Running {
    config: Config,
    address: SocketAddr,
    /// An edit replaces the proxy here, and so ends no connection.
    proxy: watch::Sender<Arc<Proxy>>,
    _stop: DropGuard,
}

impl Proxies {
    pub(super) fn new(
        flags: Vec<Config>,
        problems: Arc<Problems>,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            flags,
            in_file: Vec::new(),
            running: Vec::new(),
            daemon: None,
            missed: Arc::default(),
            problems,
            shutdown,
            tasks: TaskTracker::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// Has the daemon watch them, and keeps them in step with its files until it stops.
    pub(super) fn attach(mut self, daemon: &Daemon) {
        self.daemon = Some(daemon.clone());
        for running in &self.running {
            running
                .proxy
                .send_replace(self.build(&running.config, running.address));
        }
        let this = daemon.clone();
        daemon.spawn(async move {
            while this
                .shutdown
                .run_until_cancelled(sleep(SECOND / 4))
                .await
                .is_some()
            {
                let outcome = self.follow(Some(this.config().file.proxies.clone()));
                self.problems.note(Duty::Proxying, &outcome);
                this.metrics.note_lost(self.missed.swap(0, Relaxed));
            }
            self.finish().await;
        });
    }

    /// After a shutdown, waits for the calls in flight and for their counting.
    pub(super) async fn finish(self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// One that cannot start stops no other, and one whose edit is refused stays as it was.
    /// Without `in_file`, those that the file last named stay.
    pub(super) fn follow(&mut self, in_file: Option<Vec<Config>>) -> Result<()> {
        if let Some(in_file) = in_file {
            self.in_file = in_file;
        }
        let wanted = [&self.flags[..], &self.in_file].concat();
        self.running.retain(|it| {
            wanted
                .iter()
                .any(|config| config.listen == it.config.listen)
        });
        let mut earlier = std::mem::take(&mut self.running);
        let mut outcome = Ok(());
        for config in wanted {
            let listen = config.listen;
            let started = match earlier.iter().position(|it| it.config.listen == listen) {
                Some(at) => self.edit(earlier.remove(at), config),
                None => self.run(config),
            };
            outcome = outcome.and(started.with_context(|| format!("the proxy at {listen}")));
        }
        outcome
    }

    fn run(&mut self, config: Config) -> Result<()> {
        let _threads = THREADS.enter();
        let listener = bind(config.listen)?;
        let address = listener.local_addr()?;
        let (proxy, latest) = watch::channel(self.build(&config, address));
        announce(&config, address)?;
        let stop = self.shutdown.child_token();
        self.tasks
            .spawn(Proxy::serve_latest(latest, listener, stop.clone()));
        self.running.push(Running {
            config,
            address,
            proxy,
            _stop: stop.drop_guard(),
        });
        Ok(())
    }

    fn edit(&mut self, mut running: Running, config: Config) -> Result<()> {
        let mut outcome = Ok(());
        if running.config != config {
            outcome = announce(&config, running.address).map(|()| {
                running
                    .proxy
                    .send_replace(self.build(&config, running.address));
                running.config = config;
            });
        }
        self.running.push(running);
        outcome
    }

    fn build(&self, config: &Config, address: SocketAddr) -> Arc<Proxy> {
        let proxy = Proxy::new(Some(config.upstream.clone())).with_naming(config.naming());
        let Some(daemon) = &self.daemon else {
            return Arc::new(proxy.with_tap(Arc::new(Missing(self.missed.clone()))));
        };
        let tap = Counting {
            daemon: daemon.clone(),
            env: config.env.clone(),
            address,
            logged: Mutex::default(),
        };
        let faults = Faults {
            daemon: daemon.clone(),
            env: config.env.clone(),
        };
        Arc::new(
            proxy
                .with_tap(Arc::new(tap))
                .with_interceptor(Arc::new(faults)),
        )
    }
}

/// Logs a proxy that is about to serve, or refuses one that would forward to itself.
fn announce(config: &Config, address: SocketAddr) -> Result<()> {
    ensure!(!config.upstream.is_at(address), "it is its own upstream");
    tracing::info!("proxy at http://{address} for {}", config.upstream);
    Ok(())
}

fn bind(address: SocketAddr) -> Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address).context("cannot listen there")?;
    // The default backlog of 128 drops connections when a fleet of agents starts at once.
    Ok(socket.listen(4096)?)
}

/// Stands in while there is no daemon to count a call.
struct Missing(Arc<AtomicU64>);

impl Tap for Missing {
    fn observe(&self, _: Observation<'_>) {
        self.0.fetch_add(1, Relaxed);
    }

    fn lost(&self, _: Loss) {
        self.0.fetch_add(1, Relaxed);
    }
}

struct Counting {
    daemon: Daemon,
    env: Option<String>,
    address: SocketAddr,
    logged: Mutex<HashSet<Loss>>,
}

impl Tap for Counting {
    fn observe(&self, call: Observation<'_>) {
        let call = Observation {
            env: self.env.as_deref(),
            ..call
        };
        self.daemon.observe(&call);
        self.daemon.witness(&call);
    }

    fn asked_for_oauth(&self) {
        self.daemon.problems.advise(format!(
            "the server behind the proxy at {} asks for OAuth, and an MCP client that signs in \
             refuses a server at another address: point that client at the server itself, and \
             watch it with watch_mcp in Python or watchMcp in TypeScript",
            self.address
        ));
    }

    fn observe_result(&self, call: Observation<'_>, result: &CallResult<'_>) {
        let env = self.env.as_deref();
        let (call, settings) = (Observation { env, ..call }, self.daemon.settings());
        if let Some(reply) = mcp::answer(&call, result, &self.daemon, &settings).reply() {
            self.observe(Observation { reply, ..call });
        }
    }

    fn hear(&self, statement: Statement) {
        let env = self.env.clone();
        self.daemon.hear_soon(Statement { env, ..statement });
    }

    fn lost(&self, loss: Loss) {
        self.daemon.metrics.note_lost(1);
        if self.logged.lock().insert(loss) {
            let address = self.address;
            tracing::warn!(
                "the proxy at {address} passed a call unwatched: {loss}. `status` counts the rest"
            );
        }
    }
}
