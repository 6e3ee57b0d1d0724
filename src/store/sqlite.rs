//! The store as one SQLite file, in a folder that a single daemon holds.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rusqlite::config::DbConfig;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, params_from_iter};

use super::{Access, Backend, Db, Row, Value, schema};

pub(crate) const FILE: &str = "shapewatch.db";

/// The log is cut back to its usual size after a burst has stretched it.
const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA journal_size_limit = 1048576; PRAGMA wal_autocheckpoint = 250; PRAGMA cache_size = -1024;
    PRAGMA secure_delete = ON";

#[derive(Debug, thiserror::Error)]
#[error(
    "another daemon is using {}\n  fix: stop it, give this one its own --data, \
     or let both share a PostgreSQL --database",
    .0.display()
)]
pub(crate) struct InUse(PathBuf);

pub(crate) struct Folder {
    file: PathBuf,
    _lock: File,
}

impl Folder {
    pub(crate) fn claim(folder: &Path) -> Result<Self> {
        let file = folder.join(FILE);
        let cannot = || format!("cannot use {} as the data folder", folder.display());
        create_private(folder).with_context(cannot)?;
        let lock = File::open(folder).with_context(cannot)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(InUse(folder.into())),
            locked => locked.with_context(cannot)?,
        }
        if file.exists() {
            open_checked(&file)?;
        } else {
            File::create_new(&file).with_context(cannot)?;
        }
        Ok(Self { file, _lock: lock })
    }
}

/// Makes a folder that only its owner can read and that git ignores, unless it is there.
pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700).create(folder)?;
    fs::write(folder.join(".gitignore"), "*\n")
}

fn open(file: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Connection::open_with_flags(file, flags)
}

/// Opens a store that is sound and of a known format, without changing a byte of it.
pub(crate) fn open_checked(file: &Path) -> Result<Connection> {
    let damaged = |how: &dyn fmt::Display| {
        anyhow!(
            "it is damaged ({how}) and is left as it is\n  \
             fix: restore a backup, or move the folder away to start afresh"
        )
    };
    let check = || {
        let connection = open(file)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let verdict = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0));
        let verdict: String = verdict.map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(&error),
            _ => error.into(),
        })?;
        ensure!(verdict == "ok", damaged(&verdict.replace('\n', " ")));
        schema::check_format(connection.query_row("PRAGMA user_version", [], |row| row.get(0))?)?;
        Ok(connection)
    };
    check().with_context(|| format!("cannot open {}", file.display()))
}

impl Backend for Folder {
    fn connect(&self) -> Result<Box<dyn Db>> {
        let connection = open(&self.file)?;
        connection.execute_batch(PRAGMAS)?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Box::new(connection))
    }

    fn begin(&self, access: Access) -> &'static str {
        match access {
            Access::Read => "BEGIN",
            Access::Write => "BEGIN IMMEDIATE",
        }
    }

    fn prepare(&self, db: &mut dyn Db) -> Result<()> {
        // Opening an existing store writes nothing, so a daemon can start on a full disk.
        if db.one("PRAGMA user_version", &[])?.get::<i64>(0)? < schema::FORMAT {
            db.execute(&format!("PRAGMA user_version = {}", schema::FORMAT), &[])?;
        }
        Ok(())
    }

    fn dialect(&self, definition: &str) -> String {
        definition.replace("ROW_ID", "INTEGER PRIMARY KEY AUTOINCREMENT")
    }

    fn election(&self) -> Option<&'static str> {
        None
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.display().fmt(f)
    }
}

/// SQLite numbers `$2` by where it first appears, and `?2` by its digits.
fn numbered(sql: &str) -> String {
    sql.replace('$', "?")
}

impl Db for Connection {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        let mut statement = self.prepare_cached(&numbered(sql))?;
        Ok(statement.execute(params_from_iter(params))? as u64)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        let mut statement = self.prepare_cached(&numbered(sql))?;
        let columns = statement.column_count();
        let rows = statement.query_and_then(params_from_iter(params), |row| {
            let values = (0..columns).map(|column| load(row.get_ref(column)?));
            values.collect::<Result<_>>().map(Row)
        })?;
        rows.collect()
    }

    fn skip_locked(&self) -> &'static str {
        ""
    }
}

fn load(value: ValueRef<'_>) -> Result<Value> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Text(text) => Value::Text(str::from_utf8(text)?.into()),
        ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
        ValueRef::Real(_) => bail!("the store has no fractional columns"),
    })
}

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Int(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }))
    }
}
