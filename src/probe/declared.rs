//! Watches an MCP server's `tools/list` against the declarations that were accepted.

use std::collections::BTreeMap;

use indexmap::IndexSet;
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
        let changes = tools.flat_map(|(name, versions)| versions.compare(name, accepted));
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by_key(|change| (!change.breaking, !is_description(change)));
        changes
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().flatten().map(|(name, _)| &**name)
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

/// Moves what matters most about one tool ahead of the other tools' changes, since an alert has
/// room for few. A new description is often the only sign that a tool now does something else.
pub(crate) fn put_first(changes: &mut [Change], tool: &str) {
    changes.sort_by_key(|change| {
        let is_own = tool_of(change) == Some(tool);
        let matters = change.breaking || is_own && is_description(change);
        (!matters, !is_own)
    });
}

pub(super) fn tool_of(change: &Change) -> Option<&str> {
    match change.path.steps() {
        [Step::Key(top), Step::Key(name), ..] if &**top == "tools" => Some(name),
        _ => None,
    }
}

fn is_description(change: &Change) -> bool {
    matches!(change.path.steps(), [_, _, Step::Key(part)] if &**part == "description")
}

/// `words`, and under them a `-` line for each sentence that went and a `+` line for each that came.
pub(super) fn reworded(words: &str, old: &str, new: &str) -> String {
    const MOST_SENTENCES: usize = 6;
    const LONGEST_SENTENCE: usize = 300;
    let sentences = |text: &str| -> IndexSet<String> {
        let all = text.lines().flat_map(|line| line.split_inclusive(". "));
        let tidy = all.map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
        tidy.filter(|it| !it.is_empty()).collect()
    };
    let (old, new) = (sentences(old), sentences(new));
    let mut lines = vec![words.to_owned()];
    for (sign, one, other) in [('-', &old, &new), ('+', &new, &old)] {
        let mut only = one.difference(other);
        for sentence in only.by_ref().take(MOST_SENTENCES) {
            let shown = &sentence[..sentence.floor_char_boundary(LONGEST_SENTENCE)];
            let dots = if shown.len() < sentence.len() {
                "…"
            } else {
                ""
            };
            lines.push(format!(
                "{sign}{}{dots}",
                shown.replace(char::is_control, " ")
            ));
        }
        if let more @ 1.. = only.count() {
            lines.push(format!("{sign}… and {more} more"));
        }
    }
    lines.join("\n")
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
            ("description", _) => {
                let [was, now] =
                    [was, now].map(|it| it.and_then(Value::as_str).unwrap_or_default());
                let words = reworded(&format!("{name} changed its description"), was, now);
                found.push(change(path, words, false));
                continue;
            }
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
