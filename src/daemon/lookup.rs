//! Finds the tool or the incident that a person means.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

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

    /// The tools that a person means, by one's name, an open incident's id, a group or a pattern.
    /// A name that a tool has is never read as a pattern.
    pub(crate) async fn find_tools(
        &self,
        wanted: &str,
        env: Option<&str>,
    ) -> Result<Vec<ToolKey>, DaemonError> {
        let name = wanted.to_owned();
        let found = self.view(move |engine, now| {
            if engine.keys().any(|key| *key.tool == name) {
                return Vec::new();
            }
            let open = engine.incidents(now).into_iter();
            let named = open.filter(|it| it.id == name || it.group_name() == name);
            let pattern = WildMatch::new(&name);
            let matching = engine.keys().filter(|key| pattern.matches(&key.tool));
            named
                .map(|it| ToolKey::new(&it.tool, &it.env))
                .chain(matching.cloned())
                .collect()
        });
        let mut keys = found.await?;
        let own = self.config().file.env.clone();
        let has_own = keys.iter().any(|key| *key.env == own);
        let only = env.or(has_own.then_some(own.as_str()));
        keys.retain(|key| only.is_none_or(|env| env == &*key.env));
        if keys.is_empty() {
            return Ok(vec![self.find_tool(wanted, env).await?]);
        }
        check_one_env(wanted, keys.iter().map(|key| &*key.env))?;
        Ok(keys)
    }

    /// The open incidents that a person means, by an id, a group, a tool's name or a pattern.
    pub(crate) async fn find_open(
        &self,
        wanted: &str,
        env: Option<&str>,
    ) -> Result<Vec<Event>, DaemonError> {
        let name = wanted.to_owned();
        let found = self.view(move |engine, now| {
            let is_name = engine.keys().any(|key| *key.tool == name);
            let (mut open, pattern) = (engine.incidents(now), WildMatch::new(&name));
            open.retain(|it| {
                [&it.id, &it.tool, &it.group_name()].contains(&&name)
                    || !is_name && pattern.matches(&it.tool)
            });
            open
        });
        let mut open = found.await?;
        open.retain(|event| env.is_none_or(|env| env == event.env));
        if open.is_empty() {
            let problem =
                format!("{wanted:?} has no open incident: `shapewatch incidents` lists them");
            return Err(DaemonError::not_found(problem));
        }
        check_one_env(wanted, open.iter().map(|event| &*event.env))?;
        Ok(open)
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

fn check_one_env<'a>(wanted: &str, envs: impl Iterator<Item = &'a str>) -> Result<(), DaemonError> {
    match Vec::from_iter(BTreeSet::from_iter(envs)).as_slice() {
        [] | [_] => Ok(()),
        envs => Err(DaemonError::conflict(format!(
            "{wanted:?} is in several environments: name one of its environments, {}",
            envs.join(", ")
        ))),
    }
}
