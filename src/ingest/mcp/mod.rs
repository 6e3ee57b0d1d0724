//! The one reading of an MCP tool's result, whichever way it came in.
//!
//! A result may hold the same answer as one text block, as several, and as `structuredContent`,
//! and which of them it uses varies from call to call and from release to release. So each tool
//! keeps to one [`Reading`], which its first result and its baseline settle.

mod outline;
mod result;

use std::collections::HashMap;

use parking_lot::Mutex;

pub(crate) use outline::Outline;
pub use result::{CallResult, Reading};

use super::Answer;
use crate::drift::{LONGEST_NAME, Observation, Settings, ToolKey};

/// Remembers how each tool's results are read.
pub trait Readings: Send + Sync {
    fn known(&self, key: &ToolKey) -> Option<Reading>;

    /// Chooses for a tool that is not known yet. This may wait for a store.
    fn settle(&self, key: &ToolKey, first: &CallResult, settings: &Settings) -> Reading;
}

/// Readings that last for one recording, and follow the baseline files.
#[derive(Default)]
pub struct InMemory(Mutex<HashMap<ToolKey, Reading>>);

impl Readings for InMemory {
    fn known(&self, key: &ToolKey) -> Option<Reading> {
        self.0.lock().get(key).copied()
    }

    fn settle(&self, key: &ToolKey, first: &CallResult, settings: &Settings) -> Reading {
        let baseline = settings.contract(key).map(Outline::of_contract);
        let reading = Reading::settle(first, baseline.as_ref());
        let mut known = self.0.lock();
        if known.len() < settings.max_tools {
            known.insert(key.clone(), reading);
        }
        reading
    }
}

/// What the tool of `call` answered in `result`.
pub(crate) fn answer<'a>(
    call: &Observation,
    result: &CallResult<'a>,
    readings: &dyn Readings,
    settings: &Settings,
) -> Answer<'a> {
    let key = ToolKey::new(call.tool, call.env.unwrap_or(&settings.env));
    let is_name = |name: &str| name.len() <= LONGEST_NAME && !name.contains(char::is_control);
    let may_settle =
        || result.has_output() && !call.injected && is_name(&key.tool) && is_name(&key.env);
    result.read(match readings.known(&key) {
        Some(reading) => reading,
        None if may_settle() => readings.settle(&key, result, settings),
        None => Reading::usual_for(result),
    })
}
