//! Each tool's state, as the engine encodes it.
//!
//! Every save raises the store's generation by one, and only a daemon that has seen the latest
//! generation can save. So no two daemons ever both open an incident, whoever thinks that it leads.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Db;
use crate::drift::ToolKey;
use crate::params;

pub(super) const TABLES: &str = "
    CREATE TABLE tools (
        tool TEXT NOT NULL, env TEXT NOT NULL, part TEXT NOT NULL,
        generation BIGINT NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (tool, env, part))";

#[derive(Clone, Copy)]
pub enum Part {
    /// The tallies, saved at checkpoints.
    History,
    /// The incident and people's decisions, saved with their events.
    Record,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::History => "history",
            Self::Record => "record",
        }
    }
}

pub(crate) fn generation(db: &mut dyn Db) -> Result<i64> {
    db.one("SELECT generation FROM meta", &[])?.get(0)
}

/// Starts the generation after `seen`, unless another daemon has.
pub fn advance(db: &mut dyn Db, seen: i64) -> Result<bool> {
    let sql = "UPDATE meta SET generation = generation + 1 WHERE generation = $1";
    Ok(db.execute(sql, params![seen])? == 1)
}

/// Every tool, with the generation that last changed it.
pub fn list(db: &mut dyn Db) -> Result<BTreeMap<ToolKey, i64>> {
    let sql = "SELECT tool, env, MAX(generation) FROM tools GROUP BY tool, env";
    let entry = |row: &super::Row| {
        let key = ToolKey::new(&row.get::<String>(0)?, &row.get::<String>(1)?);
        Ok((key, row.get(2)?))
    };
    db.query(sql, &[])?.iter().map(entry).collect()
}

pub fn load(db: &mut dyn Db, key: &ToolKey, part: Part) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT data FROM tools WHERE tool = $1 AND env = $2 AND part = $3";
    let rows = db.query(sql, params![&*key.tool, &*key.env, part.name()])?;
    rows.first().map(|row| row.get(0)).transpose()
}

/// Stores one part in the current generation. `None` deletes it.
pub fn save(db: &mut dyn Db, key: &ToolKey, part: Part, data: Option<Vec<u8>>) -> Result<u64> {
    let (tool, env) = (&*key.tool, &*key.env);
    let Some(data) = data else {
        let touch = "UPDATE tools SET generation = (SELECT generation FROM meta)
            WHERE tool = $1 AND env = $2";
        db.execute(touch, params![tool, env])?;
        let delete = "DELETE FROM tools WHERE tool = $1 AND env = $2 AND part = $3";
        return db.execute(delete, params![tool, env, part.name()]);
    };
    let sql = "INSERT INTO tools VALUES ($1, $2, $3, (SELECT generation FROM meta), $4)
        ON CONFLICT (tool, env, part)
        DO UPDATE SET generation = excluded.generation, data = excluded.data";
    db.execute(sql, params![tool, env, part.name(), data])
}
