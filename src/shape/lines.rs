//! A shape as people read it: sorted `path:type` lines, their fingerprint and their diff.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{NodeId, Paths, Rules, TypeSet, Walker};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    lines: Vec<String>,
    truncated: bool,
}

impl Shape {
    /// The shape of a raw response, with no user's rules.
    pub fn of(response: &[u8]) -> Self {
        Self::under(Rules::default(), response)
    }

    pub fn under(rules: Rules, response: &[u8]) -> Self {
        let mut walker = Walker::new(rules);
        walker.walk(response, &mut ());
        Self::last_walked(&walker)
    }

    pub fn last_walked(walker: &Walker) -> Self {
        let nodes = walker.sightings().map(|seen| (seen.node, seen.types));
        Self {
            truncated: walker.truncated(),
            ..Self::from_nodes(walker.tree(), nodes)
        }
    }

    pub(crate) fn from_nodes(
        paths: &Paths,
        nodes: impl IntoIterator<Item = (NodeId, TypeSet)>,
    ) -> Self {
        let mut lines = Vec::new();
        for (node, types) in nodes {
            let path = paths.path(node).to_string();
            lines.extend(types.iter().map(|kind| [&path, ":", kind.name()].concat()));
        }
        lines.sort_unstable();
        lines.dedup();
        Self {
            lines,
            truncated: false,
        }
    }

    /// In byte order.
    pub fn lines(&self) -> &[String] {
        &self.lines
    }

    /// Whether the response had more paths than are followed.
    pub fn truncated(&self) -> bool {
        self.truncated
    }

    /// The BLAKE3 hash of the lines, joined by line feeds.
    pub fn fingerprint(&self) -> blake3::Hash {
        blake3::hash(self.lines.join("\n").as_bytes())
    }

    /// The lines that only this shape has, each after `-`; then those only `new` has, after `+`.
    pub(crate) fn diff(&self, new: &Self) -> Vec<String> {
        let in_order = |shape: &Self| {
            let mut lines = shape.lines.clone();
            lines.sort_by(|a, b| path_of(a).cmp(path_of(b)));
            lines
        };
        diff_lines(&in_order(self), &in_order(new))
    }
}

/// The lines that only `old` has, marked `-`, and then those that only `new` has, marked `+`.
pub(crate) fn diff_lines(old: &[String], new: &[String]) -> Vec<String> {
    let only = |sign: char, these: &[String], those: &[String]| {
        let those = BTreeSet::from_iter(those);
        let lines = these.iter().filter(|line| !those.contains(line));
        Vec::from_iter(lines.map(|line| format!("{sign}{line}")))
    };
    [only('-', old, new), only('+', new, old)].concat()
}

/// Sorting by this puts a parent before its children, which byte order does not.
fn path_of(line: &str) -> &str {
    line.rsplit_once(':').map_or(line, |(path, _)| path)
}

/// One line per path and type, each parent before its children.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> = self.lines.iter().collect();
        lines.sort_by_key(|line| path_of(line));
        lines.into_iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}
