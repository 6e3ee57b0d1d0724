//! `demo`: the real daemon, on the example's files, beside an inventory API that drifts.

mod agent;
mod inventory;

use std::fmt::Display;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use agent::{Agent, TOOL, WEEKLY_CALLS};
use anyhow::{Context, Result};
use inventory::Inventory;
use tokio::sync::broadcast;
use tokio::time::{sleep, timeout};

use super::client::Remote;
use super::output::{BOLD, DIM, WARN, paint, say};
use super::serve::{self, USUAL_ADDRESS, USUAL_DATA, socket_address};
use super::{Exit, Outcome, incidents, init};
use crate::daemon::{Daemon, Options, Storage};
use crate::incident::{Event, Severity};
use crate::shape::time::{MINUTE, SECOND};
use crate::yaml::Loader;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the daemon listens [default: 127.0.0.1:7433, or a free port if that is taken]
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    listen: Option<SocketAddr>,
    /// Exit after the critical alert, instead of staying up
    #[arg(long)]
    once: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    // The story prints each alert itself.
    super::start_logging_at("warn,shapewatch::alert=off");
    let folder = tempfile::Builder::new()
        .prefix("shapewatch-demo-")
        .tempdir()?;
    for (name, content) in init::EXAMPLE {
        init::create(&folder.path().join(name), content)?;
    }
    super::block_on(async {
        let inventory = Arc::new(Inventory::default());
        let inventory_url = inventory.serve().await?;
        let daemon = serve::start(Options {
            proxies: Vec::new(),
            listen: args.listen.map_or_else(free_address, Ok)?,
            storage: Storage::Folder(folder.path().join(USUAL_DATA)),
            data: folder.path().join(USUAL_DATA),
            folder: folder.path().into(),
            loader: Loader::new().with_variable("INVENTORY_URL", &inventory_url),
        })
        .await?;
        let Some(daemon) = daemon else {
            return Ok(Exit::Fine);
        };
        let url = daemon.local_url().parse()?;
        let mut story = Story {
            agent: Agent::new(inventory_url, Remote { url })?,
            events: daemon.events(),
            daemon: &daemon,
        };
        let telling = async {
            let told = timeout(MINUTE, story.tell(&inventory)).await;
            told.context("the demo's alerts did not come")??;
            if args.once {
                Ok(())
            } else {
                story.stay_up(folder.path()).await
            }
        };
        let told = daemon.shutdown.run_until_cancelled(telling).await;
        daemon.shutdown.cancel();
        daemon.finish().await?;
        told.transpose()?;
        Ok(Exit::Fine)
    })
}

fn free_address() -> std::io::Result<SocketAddr> {
    let listener = TcpListener::bind(USUAL_ADDRESS).or_else(|_| TcpListener::bind("127.0.0.1:0"));
    listener?.local_addr()
}

struct Story<'a> {
    daemon: &'a Daemon,
    agent: Agent,
    events: broadcast::Receiver<Event>,
}

fn narrate(text: impl Display) -> std::io::Result<()> {
    say(format_args!("\n{}", paint(BOLD, text)))
}

impl Story<'_> {
    async fn tell(&mut self, inventory: &Inventory) -> Result<()> {
        say(format_args!(
            "API and dashboard at {}",
            self.daemon.local_url()
        ))?;
        self.agent.backfill().await?;
        narrate(format_args!(
            "An agent calls {TOOL}. shapewatch has seen a healthy week of it: {WEEKLY_CALLS} calls."
        ))?;
        for _ in 0..3 {
            self.show_call().await?;
        }

        narrate("The provider starts to wrap half of its replies, still with status 200.")?;
        inventory.roll_out();
        let mut changed = 0;
        while self.events.is_empty() {
            changed += u32::from(!self.show_call().await?);
            // Asking makes the daemon judge now, so that the alert follows the call that caused it.
            self.daemon.view(|_, _| ()).await?;
        }
        narrate(format_args!(
            "One odd reply is only an observation. After {changed} there is an alert."
        ))?;
        if self.show_alert().await? < Severity::Critical {
            narrate("That sets off the tool's probe, which requires sku, available and quantity.")?;
            while self.show_alert().await? < Severity::Critical {}
        }
        Ok(())
    }

    /// Returns whether the agent understood the response.
    async fn show_call(&mut self) -> Result<bool> {
        let (response, is_understood) = self.agent.look_up().await?;
        say(format_args!(
            "  200 {}",
            paint(if is_understood { DIM } else { WARN }, response)
        ))?;
        Ok(is_understood)
    }

    async fn show_alert(&mut self) -> Result<Severity> {
        let event = self.events.recv().await?;
        say(format_args!(
            "\n{}",
            incidents::in_full(&event, &self.daemon.url())
        ))?;
        Ok(event.severity)
    }

    /// Keeps the calls coming, and plays the part of whoever updates the probe after an `accept`.
    async fn stay_up(&mut self, folder: &Path) -> Result<()> {
        let url = self.daemon.local_url();
        narrate(format_args!(
            "The daemon stays up until Ctrl-C. Open {url}, or in another terminal:"
        ))?;
        let is_usual = self.daemon.address.to_string() == USUAL_ADDRESS;
        let flag = if is_usual {
            String::new()
        } else {
            format!(" --url {url}")
        };
        say(format_args!(
            "  shapewatch status{flag}\n  shapewatch accept {TOOL}{flag}"
        ))?;
        let mut is_migrating = false;
        loop {
            self.agent.look_up().await?;
            if !is_migrating && self.is_accepted().await? {
                is_migrating = true;
                narrate(
                    "Accepted. A failing probe keeps the incident open, so the demo edits the probe to pass on both variants.",
                )?;
                std::fs::write(
                    folder.join("probes/inventory.yaml"),
                    include_str!("migrating.yaml"),
                )?;
            }
            while !self.events.is_empty() {
                self.show_alert().await?;
            }
            sleep(SECOND / 2).await;
        }
    }

    async fn is_accepted(&self) -> Result<bool> {
        let key = self.daemon.find_tool(TOOL, None).await?;
        let detail = self
            .daemon
            .view(move |engine, now| engine.detail(&key, now));
        Ok(detail.await?.is_some_and(|tool| !tool.accepted.is_empty()))
    }
}
