//! The engine, kept equal to the store: the tools as last saved, with the journal on top.
//!
//! The same steps serve a start, a new leader, a follower that is asked something, and recovery
//! from a failed save. The store is the truth; whatever was not saved is loaded over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::problems::Problems;
use crate::drift::{DamagedError, Delta, ToolKey};
use crate::incident::{Engine, Saved};
use crate::store::tools::{self, Part};
use crate::store::{Db, Store, erase, journal};

/// No stored tool has this generation, so the next reload replaces one that has.
const IN_DOUBT: i64 = 0;

const UNREADABLE: &str = "A row of the store's journal was damaged, so its calls were not counted. It was set \
    aside in the table `damaged_journal`, and all else is judged as usual. Check the disk, then empty that table.";

pub(crate) struct Replica {
    pub engine: Engine,
    /// The bytes that its tools may take.
    room: usize,
    /// The store's generation that the engine is based on, if it can be trusted.
    generation: Option<i64>,
    /// The generation of each tool as it was loaded or saved.
    loaded: BTreeMap<ToolKey, i64>,
    /// The journal's rows that the engine has applied.
    applied: BTreeSet<i64>,
    /// Their size.
    pub backlog: usize,
    /// Those of them that could not be read.
    unreadable: Vec<i64>,
    problems: Arc<Problems>,
}

fn wake(engine: &mut Engine, db: &mut dyn Db, key: &ToolKey) -> Result<()> {
    let history = tools::load(db, key, Part::History)?;
    let woken = engine.wake(key, history.as_deref());
    woken.with_context(|| format!("what the store holds of {key} is damaged"))
}

impl Replica {
    pub(crate) fn new(engine: Engine, room: usize, problems: Arc<Problems>) -> Self {
        Self {
            engine,
            room,
            unreadable: Vec::new(),
            problems,
            generation: None,
            loaded: BTreeMap::new(),
            applied: BTreeSet::new(),
            backlog: 0,
        }
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.generation.is_some()
    }

    /// Returns false if it stopped early, because only a save can make room for more.
    pub(crate) fn catch_up(&mut self, store: &Store) -> Result<bool> {
        store.read_blocking(|db| {
            self.follow_saves(db)?;
            // Without anything to save, stopping would only stop for good.
            let is_full =
                |engine: &mut Engine, has_worked| !engine.make_room(self.room) && has_worked;
            let mut has_worked = !self.applied.is_empty();
            for key in self.engine.wanted() {
                if is_full(&mut self.engine, has_worked) {
                    return Ok(false);
                }
                wake(&mut self.engine, db, &key)?;
                has_worked = true;
            }
            let mut has_worked = !self.applied.is_empty();
            journal::read_new(db, &mut self.applied, |db, id, bytes| {
                if is_full(&mut self.engine, std::mem::replace(&mut has_worked, true)) {
                    return Ok(false);
                }
                match Delta::decode(bytes) {
                    Ok(delta) => {
                        for key in self.engine.needed_for(&delta) {
                            wake(&mut self.engine, db, &key)?;
                        }
                        self.engine.apply(&delta);
                    }
                    Err(newer @ DamagedError::Newer(_)) => return Err(newer.into()),
                    Err(_) => {
                        self.unreadable.push(id);
                        self.problems.advise(UNREADABLE.into());
                    }
                }
                self.backlog += bytes.len();
                Ok(true)
            })
        })
    }

    /// Makes sure that the tool's history is in memory.
    pub(crate) fn wake(&mut self, store: &Store, key: &ToolKey) -> Result<()> {
        self.engine.want(key);
        if !self.engine.is_away(key) {
            return Ok(());
        }
        store.read_blocking(|db| {
            self.follow_saves(db)?;
            self.engine.make_room(self.room);
            wake(&mut self.engine, db, key)
        })
    }

    fn follow_saves(&mut self, db: &mut dyn Db) -> Result<()> {
        let generation = tools::generation(db)?;
        if self.generation != Some(generation) {
            self.generation = None;
            self.reload(db)?;
            self.generation = Some(generation);
        }
        Ok(())
    }

    /// Loads every tool that has changed, here or in the store.
    fn reload(&mut self, db: &mut dyn Db) -> Result<()> {
        self.take_changes();
        self.engine.take_events();
        self.unreadable.clear();
        if journal::has_damaged(db)? {
            self.problems.advise(UNREADABLE.into());
        }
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
            self.engine.make_room(self.room);
        }
        self.loaded = stored;
        self.engine.rename_routes();
        Ok(())
    }

    /// The changed records, and the tools with changed tallies. Both are in doubt until saved.
    fn take_changes(&mut self) -> (Vec<Saved>, Vec<ToolKey>) {
        let records = self.engine.take_records();
        let histories = self.engine.take_changed_histories();
        let keys = records.iter().map(|(key, _)| key).chain(&histories);
        self.loaded.extend(keys.map(|key| (key.clone(), IN_DOUBT)));
        (records, histories)
    }

    /// Saves what changed, lets the journal go, and does `also` in the same transaction. Returns false, having written
    /// nothing, if another daemon saved first.
    pub(crate) fn save(
        &mut self,
        store: &Store,
        also: impl FnOnce(&mut dyn Db) -> Result<()>,
    ) -> Result<bool> {
        let (records, histories) = self.take_changes();
        let forgotten = self.engine.take_forgotten();
        let has_erased = records.iter().any(|(_, record)| record.is_none());
        let keys = records.iter().map(|(key, _)| key).chain(&histories);
        let keys: Vec<_> = keys.cloned().collect();
        if keys.is_empty() && self.applied.is_empty() {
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
            (forgotten.iter()).try_for_each(|key| erase::traces_of(db, key))?;
            journal::set_aside(db, &self.unreadable)?;
            journal::delete(db, &self.applied)?;
            also(db).map(|()| true)
        })?;
        if saved {
            self.generation = Some(seen + 1);
            self.loaded
                .extend(keys.into_iter().map(|key| (key, seen + 1)));
            self.applied.clear();
            self.unreadable.clear();
            self.backlog = 0;
            self.engine.make_room(self.room);
            if has_erased {
                store.scrub();
            }
        }
        Ok(saved)
    }
}
