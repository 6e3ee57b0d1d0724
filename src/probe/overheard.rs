//! Judges what an MCP server declares to its own clients, as a probe judges what it declares to one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::declared::{Declarations, reworded, tool_of};
use crate::drift::{Change, ChangeKind, ToolKey};
use crate::incident::{Accepted, Engine, Upgrade, Verdict};
use crate::ingest::statement::Declared;
use crate::shape::Step;
use crate::shape::time::{DAY, Timestamp};
use crate::wire::mcp::Tool;

const LONGEST_VERSION: usize = 60;

/// What one agent has seen of one server. It is stored, to outlast restarts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Overheard {
    tools: Declarations,
    version: Option<String>,
    /// The version before, and when it gave way.
    former: Option<(String, Timestamp)>,
    /// The accepted instructions, and the latest.
    instructions: Option<(String, String)>,
    /// The tools that were last given any change, and so must hear when it is over.
    told: BTreeSet<String>,
    /// The day on which it was last seen, so that a server in use is saved now and then.
    day: Timestamp,
}

/// The tools that are watched under a server's prefix, each with its accepted changes.
pub(crate) struct Watched(BTreeMap<String, Vec<Accepted>>);

impl Watched {
    pub(crate) fn beside(server: &ToolKey, prefix: &str, engine: &Engine) -> Self {
        let is_near = |key: &&ToolKey| key.env == server.env && key.tool.starts_with(prefix);
        let near = engine.keys().filter(is_near);
        Self(
            near.map(|key| (key.tool.to_string(), engine.accepted(key)))
                .collect(),
        )
    }
}

impl Overheard {
    /// A change to a tool that has traffic joins that tool's incident. The others are the server's.
    pub(crate) fn take_in(
        &mut self,
        (server, agent): (&ToolKey, &str),
        declared: &Declared,
        Watched(watched): &Watched,
        now: Timestamp,
    ) -> Vec<Verdict> {
        let named = |tool: &str| format!("{}{tool}", declared.prefix);
        let mut ours: BTreeSet<_> = self.tools.names().map(named).collect();
        ours.insert(server.tool.to_string());
        let accepted = ours.iter().filter_map(|name| watched.get(name));
        let accepted: Vec<_> = accepted.flatten().cloned().collect();

        // What was accepted since the last listing is adopted before the next one replaces it.
        self.tools.compare(None, &accepted);
        let mut changes = self.tools.compare(listing(declared).as_deref(), &accepted);
        changes.extend(self.see_instructions(declared.instructions.as_ref(), &accepted));
        let upgrade = self.see_version(declared.version.as_deref(), now);
        self.day = now.floor(DAY);

        let mut by_tool: BTreeMap<String, Vec<Change>> = BTreeMap::new();
        for change in changes {
            let own = tool_of(&change)
                .map(named)
                .filter(|it| watched.contains_key(it));
            let tool = own.unwrap_or_else(|| server.tool.to_string());
            by_tool.entry(tool).or_default().push(change);
        }
        if let Some(upgrade) = upgrade {
            for tool in ours.into_iter().filter(|it| watched.contains_key(it)) {
                by_tool.entry(tool).or_default();
            }
            by_tool.values_mut().for_each(|it| it.push(upgrade.clone()));
        }
        let formerly = std::mem::replace(&mut self.told, by_tool.keys().cloned().collect());
        for tool in formerly.into_iter().filter(|it| watched.contains_key(it)) {
            by_tool.entry(tool).or_default();
        }
        let source = format!("{} for {agent}", server.tool);
        let verdict = |(tool, changes): (String, _)| {
            Verdict::overheard(ToolKey::new(&tool, &server.env), &source, changes, now)
        };
        by_tool.into_iter().map(verdict).collect()
    }

    fn see_instructions(&mut self, seen: Option<&String>, accepted: &[Accepted]) -> Option<Change> {
        let change = |old: &str, new: &str| {
            let path = ["server", "instructions"].map(|word| Step::Key(word.into()));
            Change {
                now: Some(reworded("the server changed its instructions", old, new)),
                breaking: false,
                ..Change::new(ChangeKind::Redeclared, path.into_iter().collect())
            }
        };
        let first = seen.map(|text| (text.clone(), text.clone()));
        self.instructions = self.instructions.take().or(first);
        let (old, latest) = self.instructions.as_mut()?;
        let open = change(old, latest);
        if accepted.iter().any(|it| it.change.is_same(&open)) {
            old.clone_from(latest);
        }
        *latest = seen.unwrap_or(latest).clone();
        (old != latest).then(|| change(old, latest))
    }

    fn see_version(&mut self, seen: Option<&str>, now: Timestamp) -> Option<Change> {
        if let Some(seen) = seen.filter(|it| !it.is_empty()) {
            let printable = seen.chars().filter(|c| !c.is_control());
            let seen: String = printable.take(LONGEST_VERSION).collect();
            if let Some(former) = self.version.replace(seen.clone()).filter(|it| *it != seen) {
                self.former = Some((former, now));
            }
        }
        self.former.take_if(|(_, at)| now.since(*at) >= DAY);
        Some(Upgrade::change(
            &self.former.as_ref()?.0,
            self.version.as_ref()?,
        ))
    }
}

/// `None` if any entry is no tool, since the rest would make it look removed.
fn listing(declared: &Declared) -> Option<Vec<Tool>> {
    let tools = declared.tools.as_ref()?.iter();
    tools.map(|tool| Tool::deserialize(tool).ok()).collect()
}
