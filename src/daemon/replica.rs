//! The engine, kept equal to the store: the tools as last saved, with the journal on top.
//!
//! The same steps serve a start, a new leader, a follower that is asked something, and recovery
//! from a failed save. The store is the truth; whatever was not saved is loaded over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::drift::{Delta, Settings, ToolKey};
use crate::incident::{Engine, Saved};
use crate::shape::time::Timestamp;
use crate::store::tools::{self, Part};
use crate::store::{Db, Store, journal};

/// No stored tool has this generation, so the next reload replaces one that has.
const IN_DOUBT: i64 = 0;

pub(crate) struct Replica {
    pub engine: Engine,
    /// The store's generation that the engine is based on, if it can be trusted.
    generation: Option<i64>,
    /// The generation of each tool as it was loaded or saved.
    loaded: BTreeMap<ToolKey, i64>,
    /// The journal's rows that the engine has applied.
    applied: BTreeSet<i64>,
    /// Their size.
    pub backlog: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    /// Incidents and decisions only.
    Records,
    /// Tallies too, which lets the journal go.
    Checkpoint,
}

impl Replica {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self {
            engine: Engine::new(settings),
            generation: None,
            loaded: BTreeMap::new(),
            applied: BTreeSet::new(),
            backlog: 0,
        }
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.generation.is_some()
    }

    pub(crate) fn catch_up(&mut self, store: &Store, now: Timestamp) -> Result<()> {
        store.read_blocking(|db| {
            let generation = tools::generation(db)?;
            if self.generation != Some(generation) {
                self.generation = None;
                self.reload(db)?;
                self.generation = Some(generation);
            }
            journal::read_new(db, &mut self.applied, |bytes| {
                let delta = Delta::decode(bytes).context("the store's journal is damaged")?;
                self.engine.apply(&delta, now);
                self.backlog += bytes.len();
                Ok(())
            })
        })
    }

    /// Loads every tool that has changed, here or in the store.
    fn reload(&mut self, db: &mut dyn Db) -> Result<()> {
        self.take_changes(Depth::Checkpoint);
        self.applied.clear();
        self.backlog = 0;
        let stored = tools::list(db)?;
        let keys: BTreeSet<_> = stored.keys().chain(self.loaded.keys()).collect();
        for key in keys
            .into_iter()
            .filter(|key| stored.get(key) != self.loaded.get(key))
        {
            let history = tools::load(db, key, Part::History)?;
            let record = tools::load(db, key, Part::Record)?;
            let restored = self
                .engine
                .restore(key.clone(), history.as_deref(), record.as_deref());
            restored.with_context(|| format!("what the store holds of {key} is damaged"))?;
        }
        self.loaded = stored;
        Ok(())
    }

    /// The changed records, and the tools with changed tallies. Both are in doubt until saved.
    fn take_changes(&mut self, depth: Depth) -> (Vec<Saved>, Vec<ToolKey>) {
        let records = self.engine.take_records();
        let histories = match depth {
            Depth::Records => Vec::new(),
            Depth::Checkpoint => self.engine.take_changed_histories(),
        };
        let keys = records.iter().map(|(key, _)| key).chain(&histories);
        self.loaded.extend(keys.map(|key| (key.clone(), IN_DOUBT)));
        (records, histories)
    }

    /// Saves what changed, and does `also` in the same transaction. Returns false, having written
    /// nothing, if another daemon saved first.
    pub(crate) fn save(
        &mut self,
        store: &Store,
        depth: Depth,
        also: impl FnOnce(&mut dyn Db) -> Result<()>,
    ) -> Result<bool> {
        let (records, histories) = self.take_changes(depth);
        let keys = records.iter().map(|(key, _)| key).chain(&histories);
        let keys: Vec<_> = keys.cloned().collect();
        if depth == Depth::Checkpoint && keys.is_empty() && self.applied.is_empty() {
            return Ok(true);
        }
        let seen = self.generation.take().context("the store is not loaded")?;
        let saved = store.write_blocking(|db| {
            if !tools::advance(db, seen)? {
                return Ok(false);
            }
            for (key, record) in records {
                tools::save(db, &key, Part::Record, record)?;
            }
            // One at a time, as a thousand together would take much memory.
            for key in &histories {
                tools::save(db, key, Part::History, self.engine.history(key))?;
            }
            if depth == Depth::Checkpoint {
                journal::delete(db, &self.applied)?;
            }
            also(db).map(|()| true)
        })?;
        if saved {
            self.generation = Some(seen + 1);
            self.loaded
                .extend(keys.into_iter().map(|key| (key, seen + 1)));
            if depth == Depth::Checkpoint {
                self.applied.clear();
                self.backlog = 0;
            }
        }
        Ok(saved)
    }
}
