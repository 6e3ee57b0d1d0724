//! Watches an MCP server's `tools/list` against the declarations that were accepted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::narrowing::{Side, differences, from_to, keys};
use crate::drift::{Change, ChangeKind};
use crate::incident::Accepted;
use crate::shape::{Path, Step};
use crate::wire::mcp::Tool;

/// What one probe knows of its server's tools. It is stored, to outlast restarts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declarations {
    /// The first listing is accepted as it is.
    tools: Option<BTreeMap<String, Versions>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Versions {
    latest: Option<Tool>,
    accepted: Option<Tool>,
    /// What `accepted` replaced, and the changes whose acceptance did that.
    replaced: Option<(Option<Tool>, Vec<Change>)>,
}

impl Declarations {
    /// How the latest listing differs from the accepted one. A tool whose changes are all among
    /// `accepted` has its new declaration adopted. No `listing` leaves the last one standing.
    pub fn compare(&mut self, listing: Option<&[Tool]>, accepted: &[Accepted]) -> Vec<Change> {
        if let Some(listing) = listing {
            self.see(listing);
        }
        let tools = self.tools.iter_mut().flatten();
        tools
            .flat_map(|(name, versions)| versions.compare(name, accepted))
            .collect()
    }

    fn see(&mut self, listing: &[Tool]) {
        let is_first = self.tools.is_none();
        let tools = self.tools.get_or_insert_default();
        tools.values_mut().for_each(|tool| tool.latest = None);
        for tool in listing {
            let versions = tools.entry(tool.name.clone()).or_default();
            versions.latest = Some(tool.clone());
            if is_first {
                versions.accepted = Some(tool.clone());
            }
        }
        tools.retain(|_, versions| *versions != Versions::default());
    }
}

impl Versions {
    fn compare(&mut self, name: &str, accepted: &[Accepted]) -> Vec<Change> {
        let rule = |change: &Change| {
            let same =
                |a: &&Accepted| (&a.change.path, &a.change.now) == (&change.path, &change.now);
            accepted.iter().find(same)
        };
        if let Some((old, changes)) = self.replaced.take() {
            let rules: Option<Vec<_>> = changes.iter().map(rule).collect();
            match rules {
                // The acceptance was undone.
                None => self.accepted = old,
                Some(rules) if rules.iter().any(|rule| rule.retired) => {}
                Some(_) => self.replaced = Some((old, changes)),
            }
        }
        if matches!(&self.replaced, Some((old, _)) if *old == self.latest) {
            return Vec::new();
        }
        let all = changes(name, self.accepted.as_ref(), self.latest.as_ref());
        let (mut allowed, open): (Vec<_>, _) = all.into_iter().partition(|c| rule(c).is_some());
        if open.is_empty() && self.accepted != self.latest {
            let old = std::mem::replace(&mut self.accepted, self.latest.clone());
            // Going back on a harmless change can do harm, so only a migration keeps its old side.
            allowed.retain(|change| change.breaking);
            if !allowed.is_empty() {
                self.replaced = Some((old, allowed));
            }
        }
        open
    }
}

fn changes(name: &str, old: Option<&Tool>, new: Option<&Tool>) -> Vec<Change> {
    let key = |word: &str| Step::Key(word.into());
    let root: Path = [key("tools"), key(name)].into_iter().collect();
    let name = name.escape_debug();
    let change = |path, words: String, breaking| Change {
        now: Some(words),
        breaking,
        ..Change::new(ChangeKind::Redeclared, path)
    };
    let (old, new) = match (old, new) {
        (None, None) => return Vec::new(),
        (None, Some(_)) => return vec![change(root, format!("the tool {name} is new"), false)],
        (Some(_), None) => return vec![change(root, format!("the tool {name} was removed"), true)],
        (Some(old), Some(new)) => (old, new),
    };
    let [old, new] = [old, new].map(|tool| match serde_json::to_value(tool) {
        Ok(Value::Object(parts)) => parts,
        _ => Default::default(),
    });

    let mut found = Vec::new();
    for part in keys(&old, &new).into_iter().filter(|part| *part != "_meta") {
        let path = root.join(key(part));
        let (was, now) = (old.get(part), new.get(part));
        let (side, noun, schemas) = match (part, was.zip(now)) {
            _ if was == now => continue,
            ("inputSchema", Some(both)) => (Side::Arguments, "argument", both),
            ("outputSchema", Some(both)) => (Side::Result, "result", both),
            _ => {
                let words = format!(
                    "{name} changed its {} {}",
                    part.escape_debug(),
                    from_to(was, now)
                );
                found.push(change(path, words, part == "outputSchema" && now.is_none()));
                continue;
            }
        };
        for one in differences(schemas.0, schemas.1, side) {
            let steps = path.steps().iter().chain(one.path.steps()).cloned();
            let place = steps.chain([key(&one.keyword)]).collect();
            let words = format!("{name}: {noun} {} {}", one.path, one.what);
            found.push(change(place, words, one.breaking));
        }
    }
    found
}
