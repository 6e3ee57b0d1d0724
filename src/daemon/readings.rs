//! Keeps each MCP tool's reading in the store, so that it holds across restarts and for a fleet.

use std::collections::HashMap;

use anyhow::Result;
use parking_lot::RwLock;
use tokio::task::block_in_place;

use super::Daemon;
use crate::drift::{Settings, ToolKey};
use crate::ingest::mcp::{CallResult, Outline, Reading, Readings};
use crate::store::heard;
use crate::wire::clock;

pub(super) type Cache = RwLock<HashMap<ToolKey, Reading>>;

impl Readings for Daemon {
    fn known(&self, key: &ToolKey) -> Option<Reading> {
        self.readings.read().get(key).copied()
    }

    fn settle(&self, key: &ToolKey, first: &CallResult, settings: &Settings) -> Reading {
        // Calls are not stored while the store is away, so a guess does no harm then.
        let stored = (self.problems.is_healthy())
            .then(|| block_in_place(|| self.stored_reading(key, first, settings)));
        let Some(Ok(reading)) = stored else {
            return Reading::usual_for(first);
        };
        let mut cache = self.readings.write();
        if cache.len() >= 2 * settings.max_tools {
            cache.clear();
        }
        cache.insert(key.clone(), reading);
        reading
    }
}

impl Daemon {
    fn stored_reading(
        &self,
        key: &ToolKey,
        first: &CallResult,
        settings: &Settings,
    ) -> Result<Reading> {
        if let Some(reading) = self.store.read_blocking(|db| heard::reading(db, key))? {
            return Ok(reading);
        }
        let baseline = match settings.contract(key) {
            Some(contract) => Some(Outline::of_contract(contract)),
            // This runs while calls are being counted, so it cannot wait for those.
            None => (self.monitor.view(|_, _| ()))
                .and_then(|()| {
                    self.monitor
                        .view_of(key, |engine, now| engine.detail(key, now))
                })?
                .and_then(|tool| Outline::of_history(&tool.paths)),
        };
        let (chosen, most) = (
            Reading::settle(first, baseline.as_ref()),
            settings.max_tools,
        );
        self.store
            .write_blocking(|db| heard::settle_reading(db, key, chosen, most, clock::now()))
    }
}
