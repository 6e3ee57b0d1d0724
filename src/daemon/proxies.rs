//! Runs the daemon's proxies, counts what passes through them, and follows edits to their list.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use super::Daemon;
use super::chaos::Faults;
use super::problems::Duty;
use crate::drift::Observation;
use crate::proxy::{Config, Loss, Proxy, Tap};

/// Starts those given as `flags` and those in `shapewatch.yaml`.
pub(super) fn start(daemon: &Daemon, flags: Vec<Config>) -> Result<()> {
    let mut configs = daemon.configs();
    let mut proxies = Proxies {
        daemon: daemon.clone(),
        flags,
        running: Vec::new(),
    };
    proxies.follow_files()?;
    daemon.spawn(async move {
        let daemon = proxies.daemon.clone();
        while let Some(Ok(())) = daemon.shutdown.run_until_cancelled(configs.changed()).await {
            daemon
                .problems
                .note(Duty::Proxying, &proxies.follow_files());
        }
    });
    Ok(())
}

struct Proxies {
    daemon: Daemon,
    flags: Vec<Config>,
    running: Vec<Running>,
}

struct Running {
    config: Config,
    address: SocketAddr,
    /// An edit replaces the proxy here, and so ends no connection.
    proxy: watch::Sender<Arc<Proxy>>,
    _stop: DropGuard,
}

impl Proxies {
    /// One that cannot start stops no other, and one whose edit is refused stays as it was.
    fn follow_files(&mut self) -> Result<()> {
        let wanted = [&self.flags[..], &self.daemon.config().file.proxies].concat();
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
        let listener = bind(config.listen)?;
        let address = listener.local_addr()?;
        let (proxy, latest) = watch::channel(self.build(&config, address)?);
        let stop = self.daemon.shutdown.child_token();
        self.daemon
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
            outcome = self.build(&config, running.address).map(|proxy| {
                running.proxy.send_replace(proxy);
                running.config = config;
            });
        }
        self.running.push(running);
        outcome
    }

    fn build(&self, config: &Config, address: SocketAddr) -> Result<Arc<Proxy>> {
        ensure!(!config.upstream.is_at(address), "it is its own upstream");
        let tap = Counting {
            daemon: self.daemon.clone(),
            env: config.env.clone(),
            address,
            logged: Mutex::default(),
        };
        let proxy = Proxy::new(Some(config.upstream.clone()))
            .with_naming(config.naming())
            .with_tap(Arc::new(tap))
            .with_interceptor(Arc::new(Faults {
                daemon: self.daemon.clone(),
                env: config.env.clone(),
            }));
        tracing::info!("proxy at http://{address} for {}", config.upstream);
        Ok(Arc::new(proxy))
    }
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
