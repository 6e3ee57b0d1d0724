//! The reports of chaos runs and trials, in an SQLite file of their own that needs no daemon.
//!
//! The table is AgentBreak's with two more columns, so either program reads the other's history.

use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use serde::Serialize;
use serde_json::{Value, json};

use crate::shape::time::Timestamp;

/// The kind of the rows that name none.
pub(crate) const CHAOS: &str = "chaos";

const TABLE: &str = "CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY AUTOINCREMENT,
    timestamp REAL NOT NULL, llm_scorecard TEXT, mcp_scorecard TEXT, scenarios TEXT)";

const SELECT: &str = "SELECT id, timestamp, label, report, llm_scorecard, mcp_scorecard, scenarios
    FROM runs WHERE coalesce(kind, 'chaos') = ?1";

pub(crate) struct RunArchive(Connection);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct SavedRun {
    pub id: i64,
    /// Seconds since 1970.
    pub timestamp: f64,
    pub label: Option<String>,
    /// Null in a row that AgentBreak wrote.
    pub report: Value,
    #[serde(flatten)]
    pub scorecards: Value,
}

impl SavedRun {
    pub(crate) fn at(&self) -> Timestamp {
        Timestamp::from_secs(self.timestamp as i64)
    }

    fn read(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        let json = |column| -> rusqlite::Result<Value> {
            let text: Option<String> = row.get(column)?;
            Ok(text.map_or(Value::Null, |it| {
                serde_json::from_str(&it).unwrap_or(json!(it))
            }))
        };
        Ok(Self {
            id: row.get(0)?,
            timestamp: row.get(1)?,
            label: row.get(2)?,
            report: json(3)?,
            scorecards: json!({
                "llm_scorecard": json(4)?, "mcp_scorecard": json(5)?, "scenarios": json(6)?,
            }),
        })
    }
}

impl RunArchive {
    /// Opens or creates the file. Several processes may have it open.
    pub(crate) fn open(file: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            if let Some(folder) = file.parent().filter(|it| *it != Path::new("")) {
                super::sqlite::create_private(folder)?;
            }
            let mut connection = Connection::open(file)?;
            let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            setup.execute(TABLE, [])?;
            for column in ["label", "kind", "report"] {
                if !setup.column_exists(None::<&str>, "runs", column)? {
                    setup.execute(&format!("ALTER TABLE runs ADD COLUMN {column} TEXT"), [])?;
                }
            }
            setup.commit()?;
            Ok(Self(connection))
        };
        open().with_context(|| format!("cannot open the history in {}", file.display()))
    }

    /// Returns the new run's id. A report's `llm`, `mcp` and `definitions` also go into
    /// AgentBreak's columns.
    pub(crate) fn save(
        &self,
        kind: &str,
        label: Option<&str>,
        at: Timestamp,
        report: &Value,
    ) -> Result<i64> {
        let [llm, mcp, scenarios] = ["llm", "mcp", "definitions"].map(|it| report[it].to_string());
        let seconds = at.millis() as f64 / 1000.0;
        self.0.execute(
            "INSERT INTO runs (timestamp, label, kind, report, llm_scorecard, mcp_scorecard, scenarios)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![seconds, label, kind, report.to_string(), llm, mcp, scenarios],
        )?;
        Ok(self.0.last_insert_rowid())
    }

    /// Replaces a run's report, so that a long run can keep what it has so far.
    pub(crate) fn update(&self, id: i64, report: &Value) -> Result<()> {
        let sql = "UPDATE runs SET report = ? WHERE id = ?";
        self.0.execute(sql, params![report.to_string(), id])?;
        Ok(())
    }

    /// The latest runs of one kind, newest first.
    pub(crate) fn list(&self, kind: &str, limit: u32) -> Result<Vec<SavedRun>> {
        self.page(kind, limit, 0)
    }

    /// The same, after the `skip` latest.
    pub(crate) fn page(&self, kind: &str, limit: u32, skip: u32) -> Result<Vec<SavedRun>> {
        let sql = format!("{SELECT} ORDER BY timestamp DESC, id DESC LIMIT ?2 OFFSET ?3");
        let mut statement = self.0.prepare(&sql)?;
        let runs = statement.query_map(params![kind, limit, skip], SavedRun::read)?;
        Ok(runs.collect::<Result<_, _>>()?)
    }

    pub(crate) fn get(&self, kind: &str, id: i64) -> Result<Option<SavedRun>> {
        let sql = format!("{SELECT} AND id = ?2");
        Ok((self.0.query_row(&sql, params![kind, id], SavedRun::read)).optional()?)
    }
}
