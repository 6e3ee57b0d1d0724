//! What survives a restart: tallies, incidents, the outbox and run history.
//!
//! Each statement is written once, over [`Db`], and runs on SQLite and on PostgreSQL.

pub mod events;
pub mod journal;
pub mod probes;
pub(crate) mod runs;
pub mod tools;
pub(crate) mod transfer;

pub(crate) mod erase;
pub(crate) mod heard;

mod db;
mod libpq;
mod postgres;
mod schema;
mod sqlite;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;

pub use db::Db;
pub(crate) use db::{Row, Value};
pub(crate) use sqlite::InUse;

/// The longest wait for a connection that another thread is using.
const BUSY: Duration = Duration::from_secs(15);

/// A handle to the database. Clones share one connection for writing and one for reading.
#[derive(Clone)]
pub struct Store(Arc<Connections>);

struct Connections {
    reader: Slot,
    writer: Slot,
    backend: Box<dyn Backend>,
}

/// A connection, made on first use and again after it broke.
type Slot = Mutex<Option<Box<dyn Db>>>;

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
}

/// All that differs between the two databases, apart from the connection itself.
trait Backend: fmt::Display + Send + Sync {
    fn connect(&self) -> Result<Box<dyn Db>>;
    /// The statement that starts a transaction. One that reads must see a single snapshot.
    fn begin(&self, access: Access) -> &'static str;
    /// Keeps other daemons from migrating until this transaction ends, and checks the format.
    fn prepare(&self, db: &mut dyn Db) -> Result<()>;
    /// Rewrites the two column types that the databases spell differently.
    fn dialect(&self, definition: &str) -> String;
    /// The query that takes or keeps the lead, where daemons share the database.
    fn election(&self) -> Option<&'static str>;
}

impl Store {
    /// Opens or creates the SQLite store in `folder`, which no other daemon may then open.
    pub fn sqlite(folder: &Path) -> Result<Self> {
        Self::open(sqlite::Folder::claim(folder)?)
    }

    /// Opens or creates the store in a PostgreSQL database, which any number of daemons may share.
    /// This blocks, so call it outside the async threads.
    pub fn postgres(url: &str) -> Result<Self> {
        Self::open(postgres::Server::at(url)?)
    }

    fn open(backend: impl Backend + 'static) -> Result<Self> {
        let store = Self(Arc::new(Connections {
            reader: Slot::default(),
            writer: Slot::default(),
            backend: Box::new(backend),
        }));
        let migrated = store.write_blocking(|db| schema::migrate(db, &*store.0.backend));
        migrated.with_context(|| format!("cannot open {store}"))?;
        Ok(store)
    }

    /// Runs `work` on one consistent snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || store.read_blocking(work)).await?
    }

    /// Runs `work` in one transaction, which would survive a crash once this returns `Ok`.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || store.write_blocking(work)).await?
    }

    pub(crate) fn read_blocking<T>(
        &self,
        work: impl FnOnce(&mut dyn Db) -> Result<T>,
    ) -> Result<T> {
        self.transaction(&self.0.reader, Access::Read, work)
    }

    pub(crate) fn write_blocking<T>(
        &self,
        work: impl FnOnce(&mut dyn Db) -> Result<T>,
    ) -> Result<T> {
        self.transaction(&self.0.writer, Access::Write, work)
    }

    /// Empties SQLite's log, which still holds the pages of what was erased. If that cannot be
    /// done now, later writes overwrite them.
    pub(crate) fn scrub(&self) {
        let writer = self.0.writer.try_lock_for(BUSY);
        if let Some(db) = writer
            .filter(|_| !self.is_shared())
            .as_mut()
            .and_then(|it| it.as_mut())
        {
            let _ = db.query("PRAGMA wal_checkpoint(TRUNCATE)", &[]);
        }
    }

    /// Whether other daemons may be using this store too.
    pub(crate) fn is_shared(&self) -> bool {
        self.0.backend.election().is_some()
    }

    /// Takes or keeps the lead, if no other daemon has it. It lapses unless renewed every few seconds.
    pub(crate) fn lead(&self) -> Result<bool> {
        match self.0.backend.election() {
            Some(query) => self.write_blocking(|db| db.one(query, &[])?.get(0)),
            None => Ok(true),
        }
    }

    /// The key of every hash of a value, made at random with the store.
    pub fn secret(&self) -> Result<[u8; 32]> {
        let row = self.read_blocking(|db| db.one("SELECT secret FROM meta", &[]))?;
        let secret: Vec<u8> = row.get(0)?;
        secret.try_into().ok().context("the secret is damaged")
    }

    fn transaction<T>(
        &self,
        slot: &Slot,
        access: Access,
        work: impl FnOnce(&mut dyn Db) -> Result<T>,
    ) -> Result<T> {
        let mut slot = slot.try_lock_for(BUSY).context("the store is busy")?;
        let begin = self.0.backend.begin(access);
        // The server may have closed an idle connection, which shows only now.
        let kept = slot.take();
        let mut db = match kept.and_then(|mut db| db.execute(begin, &[]).ok().map(|_| db)) {
            Some(db) => db,
            None => {
                let mut db = self.0.backend.connect()?;
                db.execute(begin, &[])?;
                db
            }
        };
        let result = work(&mut *db).and_then(|value| db.execute("COMMIT", &[]).map(|_| value));
        if result.is_ok() || db.execute("ROLLBACK", &[]).is_ok() {
            *slot = Some(db);
        }
        result
    }
}

/// Where the store is, without any password.
impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.backend.fmt(f)
    }
}
