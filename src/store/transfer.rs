//! Copies a whole SQLite store: to a backup, or into PostgreSQL.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Db, Store, sqlite};
use crate::params;

/// Rows per query, which bounds the memory that a copy needs.
const PAGE: i64 = 100;

/// Copies the store in the folder `from`, which a daemon may be using, to the new folder `to`.
pub(crate) fn backup(from: &Path, to: &Path) -> Result<()> {
    let mut source = sqlite::open_checked(&from.join(sqlite::FILE))?;
    let target = to.join(sqlite::FILE);
    ensure!(
        !target.exists(),
        "{} already holds a store\n  fix: name a new folder",
        to.display()
    );
    sqlite::create_private(to).with_context(|| format!("cannot create {}", to.display()))?;
    // Only a whole copy gets the real name.
    let partial = tempfile::NamedTempFile::new_in(to)?;
    let path = std::path::absolute(partial.path())?;
    let path = path.to_str().context("the path is not UTF-8")?;
    Db::execute(&mut source, "VACUUM INTO $1", params![path])?;
    partial.as_file().sync_all()?;
    partial.persist_noclobber(target)?;
    Ok(File::open(to)?.sync_all()?)
}

/// Copies the store in the folder `from` to a PostgreSQL store that has seen no calls.
/// Returns the number of rows.
pub(crate) fn import(from: &Path, url: &str) -> Result<u64> {
    let file = from.join(sqlite::FILE);
    ensure!(file.is_file(), "{} holds no store", from.display());
    let (source, target) = (Store::sqlite(from)?, Store::postgres(url)?);
    ensure!(
        target.lead()?,
        "a daemon is using {target}\n  fix: stop every daemon first"
    );
    source.read_blocking(|source| {
        target.write_blocking(|db| {
            let used = "SELECT generation FROM tools UNION ALL SELECT id FROM journal LIMIT 1";
            ensure!(
                db.query(used, &[])?.is_empty(),
                "{target} already holds tools\n  fix: name an empty database"
            );
            let tables = "SELECT name FROM sqlite_schema WHERE type = 'table'
                AND name NOT LIKE 'sqlite%' ORDER BY rowid";
            let tables = source.query(tables, &[])?;
            let copy = |table: &super::Row| copy_table(source, db, &table.get::<String>(0)?);
            tables.iter().map(copy).sum()
        })
    })
}

fn copy_table(source: &mut dyn Db, target: &mut dyn Db, table: &str) -> Result<u64> {
    target.execute(&format!("DELETE FROM {table}"), &[])?;
    let page = format!("SELECT rowid, * FROM {table} WHERE rowid > $1 ORDER BY rowid LIMIT $2");
    let (mut last, mut copied) = (0_i64, 0);
    loop {
        let rows = source.query(&page, params![last, PAGE])?;
        if rows.is_empty() {
            break;
        }
        for row in rows {
            last = row.get(0)?;
            let marks: Vec<_> = (1..row.0.len()).map(|i| format!("${i}")).collect();
            let insert = format!("INSERT INTO {table} VALUES ({})", marks.join(", "));
            copied += target.execute(&insert, &row.0[1..])?;
        }
    }
    // New rows must count on from the copied ones.
    let counter = "SELECT seq FROM sqlite_sequence WHERE name = $1";
    if let Some(row) = source.query(counter, params![table])?.first() {
        let set = "SELECT setval(pg_get_serial_sequence(table_name, column_name), $2)
            FROM information_schema.columns WHERE table_schema = 'shapewatch'
            AND table_name = $1::text AND column_default LIKE 'nextval%'";
        target.execute(set, params![table, row.get::<i64>(0)?])?;
    }
    Ok(copied)
}
