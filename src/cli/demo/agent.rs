//! The demo's agent: calls the inventory API, and reports each raw response as a hook would.

use std::time::Instant;

use anyhow::Result;
use fastrand::Rng;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::inventory;
use crate::cli::client::Remote;
use crate::shape::time::{SECOND, WEEK};
use crate::wire::{clock, net};

pub(crate) const TOOL: &str = "lookup_inventory";
pub(crate) const WEEKLY_CALLS: u32 = 14_000;
/// One item in this many is in no warehouse: an odd shape that is no change.
const HOMELESS: u32 = 77;

pub(crate) struct Agent {
    client: reqwest::Client,
    inventory: String,
    daemon: Remote,
    rng: Rng,
}

impl Agent {
    pub(crate) fn new(inventory: String, daemon: Remote) -> Result<Self> {
        let client = net::client().no_proxy().timeout(10 * SECOND).build()?;
        Ok(Self {
            client,
            inventory,
            daemon,
            rng: Rng::new(),
        })
    }

    /// Reports a made-up healthy week.
    pub(crate) async fn backfill(&mut self) -> Result<()> {
        let (now, rng) = (clock::now(), &mut self.rng);
        let calls = (0..WEEKLY_CALLS).rev().map(|ago| {
            let at = now - WEEK / WEEKLY_CALLS * ago;
            let mut body = inventory::record(&inventory::sku(rng), at, rng);
            if ago % HOMELESS == HOMELESS - 1 {
                body["warehouse"] = Value::Null;
            }
            let latency_ms = inventory::latency(rng).as_millis();
            json!({"tool": TOOL, "at": at, "status": 200, "latency_ms": latency_ms, "body": body})
        });
        let calls = calls.collect();
        self.report(calls).await
    }

    /// Makes one real call. Returns the response, and whether it has what the agent looks for.
    pub(crate) async fn look_up(&mut self) -> Result<(String, bool)> {
        let url = format!("{}/items/{}", self.inventory, inventory::sku(&mut self.rng));
        let started = Instant::now();
        let response = self.client.get(url).send().await?;
        let status = response.status().as_u16();
        let text = response.text().await?;
        let call = json!({
            "tool": TOOL,
            "agent": "shop-assistant",
            "trace_id": format!("{:016x}", self.rng.u64(..)),
            "status": status,
            "latency_ms": started.elapsed().as_millis(),
            "text": text,
        });
        self.report(call).await?;
        let is_understood = serde_json::from_str::<Value>(&text)?["available"].is_boolean();
        Ok((text, is_understood))
    }

    async fn report(&self, calls: Value) -> Result<()> {
        self.daemon
            .post(&["v1", "calls"], &calls)
            .await
            .map(|IgnoredAny| ())
    }
}
