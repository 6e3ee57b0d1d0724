//! What the counters and the engine of one daemon know together.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};

use super::routes::Routes;
use crate::drift::ToolKey;
use crate::shape::Path;

/// The tools being watched. Counters and the engine share it, so that a flood of new names is
/// refused at the door while every known tool still gets in.
#[derive(Clone, Debug, Default)]
pub struct Roster(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// Each with the objects whose keys it has learned to be data.
    tools: Mutex<HashMap<ToolKey, Vec<Path>>>,
    routes: Mutex<Routes>,
    is_full: AtomicBool,
}

impl Roster {
    pub(crate) fn admit(&self, key: &ToolKey, limit: usize) -> bool {
        let mut tools = self.0.tools.lock();
        let has_room = tools.contains_key(key) || (tools.len() < limit && !self.is_full());
        if has_room {
            tools.entry(key.clone()).or_default();
        }
        has_room
    }

    /// Whether the known tools take all the memory that tools have.
    pub(crate) fn is_full(&self) -> bool {
        self.0.is_full.load(Ordering::Relaxed)
    }

    pub(crate) fn set_full(&self, is_full: bool) {
        self.0.is_full.store(is_full, Ordering::Relaxed);
    }

    pub(crate) fn has(&self, key: &ToolKey) -> bool {
        self.0.tools.lock().contains_key(key)
    }

    pub(crate) fn remove(&self, key: &ToolKey) {
        self.0.tools.lock().remove(key);
    }

    pub(crate) fn maps(&self, key: &ToolKey) -> Vec<Path> {
        self.0.tools.lock().get(key).cloned().unwrap_or_default()
    }

    /// Puts the tool on the roster, whatever the limit.
    pub(crate) fn set_maps(&self, key: &ToolKey, maps: Vec<Path>) {
        self.0.tools.lock().insert(key.clone(), maps);
    }

    pub(crate) fn routes(&self) -> MutexGuard<'_, Routes> {
        self.0.routes.lock()
    }
}
