//! Finds the tool or the incident that a person means.

use super::{Daemon, DaemonError};
use crate::drift::ToolKey;
use crate::incident::Event;
use crate::store::events;

impl Daemon {
    /// The tool that a person means.
    pub(crate) async fn find_tool(
        &self,
        tool: &str,
        env: Option<&str>,
    ) -> Result<ToolKey, DaemonError> {
        let name = tool.to_owned();
        let named = self.view(move |engine, _| {
            let named = engine.keys().filter(|key| *key.tool == name);
            named.cloned().collect::<Vec<_>>()
        });
        let named = named.await?;
        let preferred = ToolKey::new(tool, env.unwrap_or(&self.config().file.env));
        match named.as_slice() {
            named if named.contains(&preferred) => Ok(preferred),
            [only] if env.is_none() => Ok(only.clone()),
            [] => Err(DaemonError::not_found(format!(
                "no tool is named {tool:?}: `shapewatch status` lists them"
            ))),
            named => {
                let envs: Vec<_> = named.iter().map(|key| &*key.env).collect();
                let envs = envs.join(", ");
                Err(DaemonError::not_found(format!(
                    "there is no {preferred}: name one of its environments, {envs}"
                )))
            }
        }
    }

    /// An incident that is open, or was resolved within the last month: how it stands now, and
    /// its events, oldest first.
    pub(crate) async fn find_incident(&self, id: &str) -> Result<(Event, Vec<Event>), DaemonError> {
        let open = self.view(|engine, now| engine.incidents(now)).await?;
        let wanted = id.to_owned();
        let events = self
            .store
            .read(move |db| events::of_incident(db, &wanted))
            .await?;
        let latest = open.into_iter().find(|event| event.id == id);
        let latest = latest.or_else(|| events.last().cloned());
        let latest = latest
            .ok_or_else(|| DaemonError::not_found(format!("no incident has the id {id:?}")))?;
        Ok((latest, events))
    }
}
