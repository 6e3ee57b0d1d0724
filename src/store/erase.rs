//! Erases what is kept of a tool beside its history and its record.

use anyhow::Result;

use super::Db;
use crate::drift::ToolKey;
use crate::params;

pub(crate) fn traces_of(db: &mut dyn Db, key: &ToolKey) -> Result<()> {
    let (tool, env) = (&*key.tool, &*key.env);
    for (table, column) in [
        ("readings", "tool"),
        ("declarations", "tool"),
        ("probe_history", "tool"),
        ("servers", "name"),
    ] {
        let sql = format!("DELETE FROM {table} WHERE {column} = $1 AND env = $2");
        db.execute(&sql, params![tool, env])?;
    }
    // An event's JSON has these two next to each other, and no text inside it has a bare quote.
    let [tool, env] = [tool, env].map(serde_json::Value::from);
    let fields = format!(r#""tool":{tool},"env":{env},"#);
    let sql = "SELECT incident FROM events WHERE replace(event, $1, '') <> event
        UNION SELECT incident FROM outbox WHERE replace(entry, $1, '') <> entry";
    for row in db.query(sql, params![fields])? {
        for table in ["events", "outbox", "acks"] {
            let sql = format!("DELETE FROM {table} WHERE incident = $1");
            db.execute(&sql, params![row.get::<String>(0)?])?;
        }
    }
    Ok(())
}
