//! Erases tools at a person's wish.

use wildmatch::WildMatch;

use super::{Daemon, DaemonError};
use crate::drift::ToolKey;

impl Daemon {
    /// Returns each tool that `pattern` names, and the id of the incident that it had open.
    pub(crate) async fn forget(
        &self,
        pattern: &str,
        env: Option<String>,
        dry_run: bool,
    ) -> Result<Vec<(ToolKey, Option<String>)>, DaemonError> {
        let _ = self.intake.flush().await;
        let (name, matcher) = (pattern.to_owned(), WildMatch::new(pattern));
        let found = self.change(move |engine, now| {
            let in_env = |key: &&ToolKey| env.as_ref().is_none_or(|env| **env == *key.env);
            let mut keys = Vec::from_iter(engine.keys().filter(in_env).cloned());
            // A name may itself hold a `*`.
            let is_exact = keys.iter().any(|key| *key.tool == name);
            keys.retain(|key| *key.tool == name || (!is_exact && matcher.matches(&key.tool)));
            let mut found = Vec::new();
            for key in keys {
                let incident = engine.incident(&key, now).map(|open| open.id);
                if !dry_run {
                    engine.forget(&key);
                }
                found.push((key, incident));
            }
            Ok((found, Vec::new()))
        });
        let found = found.await?;
        if found.is_empty() {
            return Err(DaemonError::not_found(format!(
                "no tool matches {pattern:?}: `shapewatch status` lists them"
            )));
        }
        if !dry_run {
            self.readings.write().clear();
            self.statements.forget_notices();
            self.intake.configure(&self.settings());
            tracing::info!(tools = found.len(), "forgot");
        }
        Ok(found)
    }
}
